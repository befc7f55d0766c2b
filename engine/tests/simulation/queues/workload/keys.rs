//! Reading and changing keys.

use restante::Bytes;

use super::{NOISE, Outcome, one_in};
use crate::queues::model::{Change, Transaction};
use crate::queues::run::{Promise, Run};

const KEYS: [&[u8]; 6] = [b"", b"user", b"user/ada", b"user/bob", b"\x00", b"\xff\xff"];

fn key(run: &mut Run) -> Bytes {
    Bytes::from_static(run.chance.choice(KEYS).unwrap())
}

/// A condition is the present value as a rule. It may be out of date by the commit.
pub fn pick_change(run: &mut Run) -> Change {
    let (key, chance) = (key(run), &mut run.chance);
    let present = run.history.model().keys.get(&key).cloned();
    let bytes = chance.choice([0, 8, 8, 8, 100, 5000]).unwrap();
    let value = (!one_in(chance, 4)).then(|| NOISE.slice(chance.usize(..100_000)..).slice(..bytes));
    let expected = chance.bool().then(|| present.filter(|_| !one_in(chance, 5)));
    Change { key, expected, value }
}

pub fn change(run: &mut Run) -> Outcome {
    let (change, keys) = (pick_change(run), run.store().keys());
    let changed = match &change {
        Change { key, expected: Some(old), value } => {
            keys.compare_and_set(key, old.as_deref(), value.as_deref())
        }
        Change { key, value: Some(value), .. } => keys.put(key, value),
        Change { key, .. } => keys.delete(key),
    };
    let transaction = Transaction { changes: vec![change], ..Transaction::default() };
    run.call(Promise::Durable, (changed, |()| Vec::new()), |model| model.commit(&transaction))
}

pub fn get(run: &mut Run) -> Outcome {
    fn numbers(value: Option<Bytes>) -> Vec<u64> {
        value.map_or(vec![u64::MAX], |value| value.into_iter().map(u64::from).collect())
    }
    let key = key(run);
    let promise = Promise::Step(run.history.model().key_steps.get(&key).copied().unwrap_or(0));
    run.call(promise, (run.store().keys().get(&key), numbers), |model| {
        Ok(numbers(model.keys.get(&key).cloned()))
    })
}
