//! What comes from other machines. Each part is an envelope or a receipt without its checksum.
//!
//! Whatever another machine says, the store must stay sound.
#![no_main]

use std::time::Duration;

use restante::simulation;
use restante::{Envelope, Receipt, Receive, Result, Verdict};
use restante_fuzz::exercise::Subject;
use restante_fuzz::image::UUID;
use restante_fuzz::parts;
use restante_fuzz::specimen::{self, MACHINE, SETTLED};

restante_fuzz::target!(seeds, run);

const CHECKSUM_BYTES: usize = 4;

fn open() -> Subject {
    Subject::open(SETTLED.disk()).expect("the specimen is sound")
}

fn seeds() -> Vec<Vec<u8>> {
    let seed = |queue| {
        let mut items = conversation(queue).expect("the specimen is sound");
        items.iter_mut().for_each(|item| item.truncate(item.len() - CHECKSUM_BYTES));
        parts::join(&[], &items)
    };
    ["inbox", "jobs", "news", "carts", "news/on", "nowhere"].map(seed).into()
}

/// All that passes when the specimen sends to one of its queues.
fn conversation(queue: &str) -> Result<Vec<Vec<u8>>> {
    let store = &open().store;
    let outgoing = store.outgoing(MACHINE).wait()?;
    specimen::send_letters(store, &outgoing.to(queue)?)?;
    let letters = outgoing.take(9, Receive::new()).wait()?;
    let first_receipts = store.accept(letters.clone()).wait()?;
    let receipts = [first_receipts, store.incoming(UUID).wait()?.take(2, Duration::ZERO).wait()?].concat();
    let thanks = store.acknowledge(receipts.clone()).wait()?;
    Ok(letters
        .iter()
        .chain(&thanks)
        .map(Envelope::to_bytes)
        .chain(receipts.iter().map(Receipt::to_bytes))
        .collect())
}

/// Those that decode. Their bytes are compared, since a property that is not a number does not equal itself.
fn decoded<T>(items: &[Vec<u8>], decode: fn(&[u8]) -> Result<T>, encode: fn(&T) -> Vec<u8>) -> Vec<T> {
    let values = Vec::from_iter(items.iter().filter_map(|item| decode(item).ok()));
    for bytes in values.iter().map(encode) {
        assert_eq!(encode(&decode(&bytes).expect("what was encoded decodes")), bytes);
    }
    values
}

fn run(input: &[u8]) -> bool {
    let sealed = |part: &[u8]| [part, &crc32c::crc32c(part).to_le_bytes()].concat();
    let items = Vec::from_iter(parts::split(input).into_iter().map(sealed));
    let envelopes = decoded(&items, Envelope::from_bytes, Envelope::to_bytes);
    let receipts = decoded(&items, Receipt::from_bytes, Receipt::to_bytes);
    let all_decode = envelopes.len() + receipts.len() == items.len();
    if envelopes.is_empty() && receipts.is_empty() {
        return false;
    }
    let subject = open();
    let (store, next_id) = (&subject.store, || simulation::next_id(&subject.store).ok());
    let answers = subject.answer(store.accept(envelopes.clone())).expect("each letter gets a receipt");
    let after_the_first = next_id();
    subject.answer(store.accept(envelopes));
    let may_enter_now = answers.iter().any(|receipt| receipt.verdict() == Verdict::Later);
    assert!(may_enter_now || next_id() == after_the_first, "a letter has entered twice");
    for receipt in receipts {
        drop(store.acknowledge([receipt]));
    }
    subject.work();
    subject.clock.advance(Duration::from_secs(3600));
    subject.assert_replays();
    assert!(subject.close(), "the store has failed");
    all_decode
}
