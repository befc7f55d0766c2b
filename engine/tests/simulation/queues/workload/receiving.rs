//! Receives and settlements.

use std::collections::BTreeSet;
use std::time::Duration;

use restante::{
    Cause, Delivery, Error, MessageState, Queue, Receive, Receiver, Settlement, Token, Transaction,
};

use super::{Outcome, lock_time, one_in, priority, queue_with_messages, seconds};
use crate::harm;
use crate::machine::{Struck, answer};
use crate::queues::model::{Ending, receiver_name};
use crate::queues::picture::Shown;
use crate::queues::run::{Promise, Run};

type HandOver = Box<dyn FnOnce() -> restante::Result<Vec<Delivery>>>;

pub fn receive(run: &mut Run) -> Outcome {
    receive_next(run, None)
}

/// `inside` is the index of an open transaction.
pub fn receive_next(run: &mut Run, inside: Option<usize>) -> Outcome {
    let Some(queue) = queue_with_messages(run)? else { return Ok(()) };
    let count = run.chance.choice([1, 1, 2, 4, 12]).unwrap();
    let ids = run.history.model().queues[queue.name()].next(count);
    // Dead-letter queues and journals would take the lock time of their queue.
    let lock = (queue.name().contains('$') || run.chance.bool()).then(|| lock_time(&mut run.chance));
    deliver(run, (&queue, &ids), lock, inside, |receiver, transaction, receive| {
        let _ = receiver.watch(&queue);
        let pending = match transaction {
            Some(transaction) => transaction.receive_batch(receiver, count, receive),
            None => receiver.receive_batch(count, receive),
        };
        Box::new(move || pending.wait())
    })
}

pub fn receive_by_id(run: &mut Run) -> Outcome {
    let Some(queue) = queue_with_messages(run)? else { return Ok(()) };
    let unlocked =
        run.history.model().queues[queue.name()].messages.iter().filter(|held| held.lock.is_none());
    let Some(id) = run.chance.choice(Vec::from_iter(unlocked.map(|held| held.id))) else { return Ok(()) };
    // The rules leave open whether a lock that ends, or a message that is due, reaches the tail first.
    deliver(run, (&queue, &[id]), Some(Duration::MAX), None, |receiver, _, receive| {
        let pending = receiver.receive_id(&queue, id, receive);
        Box::new(move || pending.wait().map(|delivery| vec![delivery]))
    })
}

/// Receives the messages with these ids: locking or deleting them, and now and then giving up half-way.
fn deliver(
    run: &mut Run,
    (queue, ids): (&Queue, &[u64]),
    lock: Option<Duration>,
    inside: Option<usize>,
    ask: impl FnOnce(&Receiver, Option<&mut Transaction>, Receive) -> HandOver,
) -> Outcome {
    let (name, receiver) = (queue.name(), run.chance.usize(..run.receivers.len()));
    let delete = inside.is_none() && one_in(&mut run.chance, 4);
    let receive = lock.map_or(Receive::new(), |lock| Receive::new().lock(lock));
    let transaction = inside.map(|index| &mut run.transactions[index].real);
    let hand_over =
        ask(&run.receivers[receiver], transaction, if delete { receive.delete() } else { receive });
    let (numbers, expected) = run.history.step(|model| {
        let numbers = model.lock(name, ids, receiver, lock);
        (numbers, Vec::from_iter(ids.iter().map(|id| model.message(name, *id).clone())))
    });
    if delete {
        run.history.step(|model| model.mark_taken(name, ids));
    }
    let taken_at = run.history.model().step;
    let end = |run: &mut Run, cause| run.history.step(|model| model.settle(&numbers, &Ending::by(cause)));
    // A failure drops the receive, which gives back what it has locked by then.
    run.serve_line().inspect_err(|_| drop(end(run, Cause::NotHandedOver)))?;
    if run.machine.reported().iter().any(|error| matches!(error, Error::MessageDamaged { .. })) {
        let compared = check_set_aside(run, queue, hand_over, delete);
        compared.unwrap_or_else(|struck| run.machine.explain(&struck));
        return Err(Struck::SetAside);
    }
    run.receivers[receiver].unwatch(queue)?;
    // Whether a deleting receive had read its bodies is not known to one who gives it up.
    if !delete && one_in(&mut run.chance, 10) {
        drop(hand_over);
        end(run, Cause::NotHandedOver).unwrap();
        return run.serve_line();
    }
    let deliveries = hand_over().inspect_err(|_| drop(end(run, Cause::NotHandedOver)))?;
    let found = Vec::from_iter(deliveries.iter().map(|delivery| Shown::stored(delivery)));
    assert_eq!(found, Vec::from_iter(expected.iter().map(Shown::modelled)), "a receive from {name}");
    for message in &expected {
        run.history.shown_id = run.history.shown_id.max(message.id);
        run.history.confirm(if message.sent.express { 0 } else { message.rests_on });
    }
    if delete && !ids.is_empty() {
        run.history.confirm(taken_at);
        end(run, Cause::Taken).unwrap();
    }
    if let Some(open) = inside.map(|index| &mut run.transactions[index]) {
        open.modelled.received.extend(&numbers);
        open.receivers.push(receiver);
    }
    run.tokens.extend(deliveries.iter().map(|delivery| delivery.token()).zip(numbers));
    Ok(())
}

/// What a receive has reported as damaged is kept as such, and what it delivers in its place is right.
///
/// The model cannot follow the locks from here, but each message must still be where it has it.
fn check_set_aside(run: &mut Run, queue: &Queue, hand_over: HandOver, delete: bool) -> Outcome {
    run.machine.disk.calm();
    let held = &run.history.model().queues[queue.name()].messages;
    let deliveries = hand_over().unwrap_or_default();
    for delivery in &deliveries {
        let sent = &held.iter().find(|message| message.id == delivery.id()).unwrap().sent;
        assert!(*delivery.body() == sent.body, "message {} is delivered wrong", delivery.id());
    }
    for error in run.machine.reported() {
        if let Error::MessageDamaged { id, .. } = error
            && let Ok(kept) = answer(&run.store(), queue.peek_id(id))
        {
            assert_eq!(kept.state(), MessageState::Damaged);
        }
    }
    // A look might wait for a segment, which only the upkeep that it interrupts could give it.
    if run.is_in_upkeep {
        return Ok(());
    }
    let stays = |id: u64| !delete || deliveries.iter().all(|delivery| delivery.id() != id);
    let mut modelled = BTreeSet::new();
    for (name, queue) in &run.history.model().queues {
        modelled
            .extend(queue.messages.iter().filter(|held| stays(held.id)).map(|held| (name.clone(), held.id)));
    }
    let found = BTreeSet::from_iter(harm::bodies(&run.store())?.into_keys().filter(|(_, id)| stays(*id)));
    assert_eq!(found, modelled, "the messages after one was set aside");
    run.tick()
}

/// Mostly of locks that last.
pub fn pick_tokens(run: &mut Run, most: usize) -> Vec<(Token, u64)> {
    let (locks, chance) = (run.history.model().locks(), &mut run.chance);
    let with_ended = one_in(chance, 12);
    let lasts = |number: u64| locks.iter().any(|(.., lock)| lock.delivery == number);
    let candidates = run.tokens.iter().copied().filter(|(_, number)| with_ended || lasts(*number));
    let count = chance.usize(1..=most);
    chance.choose_multiple(candidates, count)
}

/// One that keeps the messages.
pub fn pick_ending(run: &mut Run, deliveries: &[u64]) -> Ending {
    let (locks, chance) = (run.history.model().locks(), &mut run.chance);
    let causes = [Cause::Abandoned, Cause::Abandoned, Cause::Released, Cause::Deferred, Cause::Rejected];
    let cause = chance.choice(causes).unwrap();
    let may_wait = cause != Cause::Rejected
        && !locks.iter().any(|(name, _, lock)| name.contains('$') && deliveries.contains(&lock.delivery));
    Ending {
        cause,
        priority: one_in(chance, 4).then(|| priority(chance)),
        note: one_in(chance, 4).then(|| format!("note {}", chance.u8(..))),
        delay: (may_wait && one_in(chance, 3)).then(|| seconds(chance, 5)),
    }
}

pub fn settle(run: &mut Run) -> Outcome {
    let (tokens, numbers): (Vec<_>, Vec<_>) = pick_tokens(run, 7).into_iter().unzip();
    let ending = if run.chance.bool() { pick_ending(run, &numbers) } else { Ending::by(Cause::Completed) };
    if tokens.is_empty() {
        return Ok(());
    }
    let settled = run.store().settle_batch(tokens, settlement_of(&ending));
    run.call(Promise::Durable, (settled, |()| Vec::new()), |model| model.settle(&numbers, &ending))
}

pub fn settlement_of(ending: &Ending) -> Settlement {
    let settlement = match ending.cause {
        Cause::Abandoned => Settlement::abandon(),
        Cause::Released => Settlement::release(),
        Cause::Deferred => Settlement::defer(),
        Cause::Rejected => Settlement::dead_letter("reason", "description"),
        _ => Settlement::complete(),
    };
    let settlement = ending.priority.into_iter().fold(settlement, Settlement::priority);
    let settlement = ending.delay.into_iter().fold(settlement, Settlement::delay);
    ending.note.iter().fold(settlement, Settlement::note)
}

pub fn replace_receiver(run: &mut Run) -> Outcome {
    let receiver = run.chance.usize(..run.receivers.len());
    if run.transactions.iter().any(|open| open.receivers.contains(&receiver)) {
        return Ok(());
    }
    let fresh = run.store().receiver(&receiver_name(receiver));
    if run.chance.bool() {
        run.call(Promise::Durable, (run.receivers[receiver].close(), |()| Vec::new()), |model| {
            model.end_locks(Cause::ReceiverClosed, |lock| lock.receiver == receiver);
            Ok(Vec::new())
        })?;
    }
    run.receivers[receiver] = fresh;
    run.history.change(|model| model.end_locks(Cause::ReceiverDropped, |lock| lock.receiver == receiver));
    run.serve_line()
}
