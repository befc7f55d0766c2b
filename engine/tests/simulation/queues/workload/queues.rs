//! What an operator does to queues.

use std::time::Duration;

use restante::{QueueOptions, Redrive, Transactions, WhenFull};

use super::{NAMES, Outcome, lock_time, one_in, queue_where, queue_with_messages, seconds};
use crate::queues::model;
use crate::queues::run::{Promise, Run};

pub fn define(run: &mut Run, name: &str) -> Outcome {
    let before = run.history.model().queues.get(name).and_then(|queue| queue.options.clone());
    let chance = &mut run.chance;
    let fixed = QueueOptions::new().order_by_id(one_in(chance, 3));
    let fixed = match chance.u32(..6) {
        0 => fixed.max_messages(chance.u64(5..40)),
        1 => fixed.max_messages(chance.u64(5..40)).when_full(WhenFull::DiscardOldest),
        2 => fixed.max_bytes(chance.u64(20_000..200_000)),
        _ => fixed,
    };
    let transactions = match chance.u32(..12) {
        0 => Transactions::Required,
        1 => Transactions::Forbidden,
        _ => Transactions::Allowed,
    };
    let options = (before.clone().unwrap_or(fixed))
        .lock(lock_time(chance))
        .ttl(one_in(chance, 3).then(|| seconds(chance, 12)))
        .discard_expired(one_in(chance, 3))
        .duplicate_window((!one_in(chance, 3)).then(|| seconds(chance, 12)))
        .transactions(transactions)
        .require_authenticated(one_in(chance, 6))
        .require_encrypted(one_in(chance, 6))
        .journal(chance.bool())
        .max_deliveries(chance.choice([None, Some(1), Some(2), Some(3)]).unwrap())
        .backoff(Duration::from_secs(chance.choice([0, 0, 1, 2]).unwrap()))
        .max_backoff(Duration::from_secs(chance.u64(..6)));
    let rule = |model: &mut model::Model| model.define(name, options.clone());
    if before.is_some() {
        let changed = run.store().queue(name)?.set_options(options.clone());
        return run.call(Promise::Durable, (changed, |()| Vec::new()), rule);
    }
    run.call(Promise::Durable, (run.store().create_queue(name, options.clone()), |_| Vec::new()), rule)
}

pub fn define_or_delete(run: &mut Run) -> Outcome {
    let name = run.chance.choice(NAMES).unwrap();
    if !run.history.model().queues.contains_key(name) || !one_in(&mut run.chance, 3) {
        return define(run, name);
    }
    let deleted = run.store().queue(name)?.delete();
    run.call(Promise::Durable, (deleted, |count| vec![count]), |model| model.delete(name))
}

pub fn purge(run: &mut Run) -> Outcome {
    let Some(queue) = queue_where(run, |_, _| true)? else { return Ok(()) };
    run.call(Promise::Durable, (queue.purge(), |count| vec![count]), |model| model.purge(queue.name()))
}

pub fn remove(run: &mut Run) -> Outcome {
    let Some(queue) = queue_with_messages(run)? else { return Ok(()) };
    let id = run.chance.choice(&run.history.model().queues[queue.name()].messages).unwrap().id;
    run.call(Promise::Durable, (queue.remove(id), |()| Vec::new()), |model| model.remove(queue.name(), id))
}

pub fn make_ready(run: &mut Run) -> Outcome {
    let Some(queue) = queue_with_messages(run)? else { return Ok(()) };
    let id = run.chance.choice(&run.history.model().queues[queue.name()].messages).unwrap().id;
    run.call(Promise::Durable, (queue.make_ready(id), |_| Vec::new()), |model| {
        model.make_ready(queue.name(), id)
    })
}

pub fn redrive(run: &mut Run) -> Outcome {
    let source = queue_where(run, |name, queue| name.ends_with("$deadletter") && !queue.messages.is_empty())?;
    let Some((source, target)) = source.zip(queue_where(run, |_, queue| queue.options.is_some())?) else {
        return Ok(());
    };
    let count = run.chance.usize(1..6);
    let redriven = source.redrive(Redrive::all().first(count as u64).to(target.name()));
    let rule = |model: &mut model::Model| model.redrive(source.name(), target.name(), count);
    run.call(Promise::Durable, (redriven, |count| vec![count]), rule)
}
