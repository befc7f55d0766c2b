//! The calls that a seed picks. Each is made of the store and of the model.
//!
//! Time moves in whole seconds and locks end between them, so no outcome hangs on a millisecond.

use std::sync::LazyLock;
use std::time::Duration;

use fastrand::Rng;
use restante::simulation;
use restante::{Bytes, Message, Queue, QueueOptions, Receive, Redrive, Sent, Settlement, WhenFull};

use crate::model::{self, Ending, Verb};
use crate::picture::Shown;
use crate::run::{Promise, Run, Struck};

type Outcome = Result<(), Struck>;
type Action = fn(&mut Run) -> Outcome;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

/// What callers do, each with its weight. It can also happen in the middle of upkeep.
const CALLS: [(u32, Action); 13] = [
    (26, send),
    (20, receive),
    (4, receive_by_id),
    (24, settle),
    (2, replace_receiver),
    (5, advance),
    (1, purge),
    (2, remove),
    (2, define_or_delete),
    (3, redrive),
    (10, Run::wait_for_one),
    (6, Run::wait_for_all),
    (3, Run::tick),
];
const CHORES: [(u32, Action); 5] =
    [(100, call), (12, upkeep), (3, compact), (1, reopen), (1, Run::compare_live)];

/// Bodies are slices of this. It compresses to about half.
static NOISE: LazyLock<Bytes> = LazyLock::new(|| {
    let mut chance = Rng::with_seed(0);
    (0..256 << 10).map(|_| chance.u8(..16)).collect()
});

pub fn begin(run: &mut Run) -> Outcome {
    run.open()?;
    NAMES[..3].iter().try_for_each(|name| define(run, name))
}

pub fn step(run: &mut Run) -> Outcome {
    pick(&mut run.chance, &CHORES)(run)
}

fn call(run: &mut Run) -> Outcome {
    pick(&mut run.chance, &CALLS)(run)
}

fn pick(chance: &mut Rng, actions: &[(u32, Action)]) -> Action {
    let mut lot = chance.u32(..actions.iter().map(|(weight, _)| weight).sum::<u32>());
    actions.iter().find(|(weight, _)| lot.checked_sub(*weight).map(|rest| lot = rest).is_none()).unwrap().1
}

fn one_in(chance: &mut Rng, odds: u32) -> bool {
    chance.u32(..odds) == 0
}

fn priority(chance: &mut Rng) -> u32 {
    chance.choice([3, 3, 3, 3, 0, 7, 15, 16, 1 << 31, u32::MAX]).unwrap()
}

fn lock_time(chance: &mut Rng) -> Duration {
    Duration::from_millis(500 + 1000 * chance.u64(..8))
}

fn queue_where(run: &mut Run, chosen: impl Fn(&str, &model::Queue) -> bool) -> Result<Option<Queue>, Struck> {
    let queues = run.history.model().queues.iter().filter(|(name, queue)| chosen(name, queue));
    let name = run.chance.choice(Vec::from_iter(queues.map(|(name, _)| name.clone())));
    Ok(name.map(|name| run.store().queue(&name)).transpose()?)
}

/// Mostly a queue that was created, so that journals and dead letters live long enough to be packed.
fn queue_with_messages(run: &mut Run) -> Result<Option<Queue>, Struck> {
    let any = one_in(&mut run.chance, 5);
    queue_where(run, |_, queue| !queue.messages.is_empty() && (any || queue.options.is_some()))
}

fn define(run: &mut Run, name: &str) -> Outcome {
    let before = run.history.model().queues.get(name).and_then(|queue| queue.options.clone());
    let chance = &mut run.chance;
    let fixed = QueueOptions::new().order_by_id(one_in(chance, 3));
    let fixed = match chance.u32(..6) {
        0 => fixed.max_messages(chance.u64(5..40)),
        1 => fixed.max_messages(chance.u64(5..40)).when_full(WhenFull::DiscardOldest),
        2 => fixed.max_bytes(chance.u64(20_000..200_000)),
        _ => fixed,
    };
    let options = (before.clone().unwrap_or(fixed))
        .lock(lock_time(chance))
        .journal(chance.bool())
        .max_deliveries(chance.choice([None, Some(1), Some(2), Some(3)]).unwrap())
        .backoff(Duration::from_secs(chance.choice([0, 0, 1, 2]).unwrap()))
        .backoff_max(Duration::from_secs(chance.u64(..6)));
    let rule = |model: &mut model::Model| model.define(name, options.clone());
    if before.is_some() {
        let changed = run.store().queue(name)?.set_options(options.clone());
        return run.call(Promise::Durable, (changed, |()| Vec::new()), rule);
    }
    run.call(Promise::Durable, (run.store().create_queue(name, options.clone()), |_| Vec::new()), rule)
}

fn define_or_delete(run: &mut Run) -> Outcome {
    let name = run.chance.choice(NAMES).unwrap();
    if !run.history.model().queues.contains_key(name) || !one_in(&mut run.chance, 3) {
        return define(run, name);
    }
    let deleted = run.store().queue(name)?.delete();
    run.call(Promise::Durable, (deleted, |count| vec![count]), |model| model.delete(name))
}

fn send(run: &mut Run) -> Outcome {
    let Some(queue) = queue_where(run, |_, queue| queue.options.is_some())? else { return Ok(()) };
    let chance = &mut run.chance;
    let count = chance.choice([1, 1, 1, 1, 2, 3, 5, 20]).unwrap();
    let drafts = Vec::from_iter((0..count).map(|_| {
        let bytes = match chance.u32(..100) {
            0..2 if count < 5 => chance.usize(60_000..140_000),
            0..15 => chance.usize(3000..9000),
            15..22 => 0,
            _ => chance.usize(..400),
        };
        model::Message {
            body: NOISE.slice(chance.usize(..100_000)..).slice(..bytes),
            priority: priority(chance),
            express: one_in(chance, 7),
            source_journal: one_in(chance, 5),
            ..model::Message::default()
        }
    }));
    let mut messages = drafts.iter().map(|draft| {
        let message = Message::new(draft.body.clone()).priority(draft.priority);
        let message = if draft.express { message.express() } else { message };
        if draft.source_journal { message.journal() } else { message }
    });
    let promise = if drafts.iter().all(|draft| draft.express) { Promise::Ids } else { Promise::DurableIds };
    let rule = |model: &mut model::Model| model.send(queue.name(), drafts.clone());
    if count == 1 {
        return run.call(promise, (queue.send(messages.next().unwrap()), |sent| vec![sent.id]), rule);
    }
    let ids = |sent: Vec<Sent>| sent.iter().map(|sent| sent.id).collect();
    run.call(promise, (queue.send_batch(messages), ids), rule)
}

fn receive(run: &mut Run) -> Outcome {
    let Some(queue) = queue_with_messages(run)? else { return Ok(()) };
    let count = run.chance.choice([1, 1, 2, 4, 12]).unwrap();
    let ids = run.history.model().queues[queue.name()].ready(count);
    // Dead-letter queues and journals would take the lock time of their queue.
    let lock = (queue.name().contains('$') || run.chance.bool()).then(|| lock_time(&mut run.chance));
    deliver(run, &queue, &ids, lock, |receiver, receive| {
        let _ = receiver.watch(&queue);
        let pending = receiver.receive_batch(count, receive);
        Box::new(move || pending.wait())
    })
}

fn receive_by_id(run: &mut Run) -> Outcome {
    let Some(queue) = queue_with_messages(run)? else { return Ok(()) };
    let unlocked =
        run.history.model().queues[queue.name()].messages.iter().filter(|held| held.lock.is_none());
    let Some(id) = run.chance.choice(Vec::from_iter(unlocked.map(|held| held.id))) else { return Ok(()) };
    // The rules leave open whether a lock that ends, or a message that is due, reaches the tail first.
    deliver(run, &queue, &[id], Some(Duration::MAX), |receiver, receive| {
        let pending = receiver.receive_id(&queue, id, receive);
        Box::new(move || pending.wait().map(|delivery| vec![delivery]))
    })
}

type HandOver = Box<dyn FnOnce() -> restante::Result<Vec<restante::Delivery>>>;

/// Receives the messages with these ids: locking or deleting them, and now and then giving up half-way.
fn deliver(
    run: &mut Run,
    queue: &Queue,
    ids: &[u64],
    lock: Option<Duration>,
    ask: impl FnOnce(&restante::Receiver, Receive) -> HandOver,
) -> Outcome {
    let (name, receiver, delete) =
        (queue.name(), run.chance.usize(..run.receivers.len()), one_in(&mut run.chance, 4));
    let receive = lock.map_or(Receive::new(), |lock| Receive::new().lock(lock));
    let hand_over = ask(&run.receivers[receiver], if delete { receive.delete() } else { receive });
    let (numbers, expected) = run.history.step(|model| {
        let numbers = model.lock(name, ids, receiver, lock);
        (numbers, Vec::from_iter(ids.iter().map(|id| model.message(name, *id).clone())))
    });
    if delete {
        run.history.step(|model| model.mark_taken(name, ids));
    }
    let taken_at = run.history.model().step;
    let end = |run: &mut Run, verb| {
        run.history.step(|model| model.settle(&numbers, &Ending { verb, ..Ending::default() }))
    };
    run.serve_line()?;
    run.receivers[receiver].unwatch(queue)?;
    // Whether a deleting receive had read its bodies is not known to one who gives it up.
    if !delete && one_in(&mut run.chance, 10) {
        drop(hand_over);
        end(run, Verb::Release).unwrap();
        return run.serve_line();
    }
    let deliveries = hand_over().inspect_err(|_| drop(end(run, Verb::Release)))?;
    let found = Vec::from_iter(deliveries.iter().map(|delivery| Shown::stored(delivery)));
    assert_eq!(found, Vec::from_iter(expected.iter().map(Shown::modelled)), "a receive from {name}");
    for message in &expected {
        run.history.shown_id = run.history.shown_id.max(message.id);
        run.history.confirm(if message.express { 0 } else { message.rests_on });
    }
    if delete && !ids.is_empty() {
        run.history.confirm(taken_at);
        end(run, Verb::Complete).unwrap();
    }
    run.tokens.extend(deliveries.iter().map(|delivery| delivery.token()).zip(numbers));
    Ok(())
}

fn settle(run: &mut Run) -> Outcome {
    let (locks, chance) = (run.history.model().locks(), &mut run.chance);
    let with_ended = one_in(chance, 12);
    let lasts = |number: u64| locks.iter().any(|(.., lock)| lock.delivery == number);
    let candidates = run.tokens.iter().copied().filter(|(_, number)| with_ended || lasts(*number));
    let count = chance.usize(1..8);
    let (tokens, numbers): (Vec<_>, Vec<_>) = chance.choose_multiple(candidates, count).into_iter().unzip();
    let held = Vec::from_iter(locks.iter().filter(|(.., lock)| numbers.contains(&lock.delivery)));
    let mut ending = Ending::default();
    // The rules leave open in which order messages of several queues reach the store's journal.
    if chance.u32(..5) < 2 || held.iter().any(|(name, ..)| *name != held[0].0) {
        ending.verb = chance
            .choice([Verb::Abandon, Verb::Abandon, Verb::Release, Verb::Defer, Verb::DeadLetter])
            .unwrap();
        ending.priority = one_in(chance, 4).then(|| priority(chance));
        ending.note = one_in(chance, 4).then(|| format!("note {}", chance.u8(..)));
        let may_wait = ending.verb != Verb::DeadLetter && !held.iter().any(|(name, ..)| name.contains('$'));
        ending.delay = (may_wait && one_in(chance, 3)).then(|| Duration::from_secs(chance.u64(1..6)));
    }
    if tokens.is_empty() {
        return Ok(());
    }
    let settled = run.store().settle_batch(tokens, settlement_of(&ending));
    run.call(Promise::Durable, (settled, |()| Vec::new()), |model| model.settle(&numbers, &ending))
}

fn settlement_of(ending: &Ending) -> Settlement {
    let settlement = match ending.verb {
        Verb::Complete => Settlement::complete(),
        Verb::Abandon => Settlement::abandon(),
        Verb::Release => Settlement::release(),
        Verb::Defer => Settlement::defer(),
        Verb::DeadLetter => Settlement::dead_letter("reason", "description"),
    };
    let settlement = ending.priority.into_iter().fold(settlement, Settlement::priority);
    let settlement = ending.delay.into_iter().fold(settlement, Settlement::delay);
    ending.note.iter().fold(settlement, Settlement::note)
}

fn replace_receiver(run: &mut Run) -> Outcome {
    let (receiver, fresh) = (run.chance.usize(..run.receivers.len()), run.store().receiver("receiver"));
    if run.chance.bool() {
        run.call(Promise::Durable, (run.receivers[receiver].close(), |()| Vec::new()), |model| {
            model.end_receiver(receiver, Verb::Release);
            Ok(Vec::new())
        })?;
    }
    run.receivers[receiver] = fresh;
    run.history.step(|model| model.end_receiver(receiver, Verb::Abandon));
    run.serve_line()
}

fn advance(run: &mut Run) -> Outcome {
    run.clock.advance(Duration::from_secs(run.chance.u64(1..4)));
    let now = run.now();
    // Any call but a send runs the timers first.
    run.history.step(|model| model.advance_to(now));
    run.call(Promise::Durable, (run.store().stats(), |_| Vec::new()), |_| Ok(Vec::new()))
}

fn purge(run: &mut Run) -> Outcome {
    let Some(queue) = queue_where(run, |_, _| true)? else { return Ok(()) };
    run.call(Promise::Durable, (queue.purge(), |count| vec![count]), |model| model.purge(queue.name()))
}

fn remove(run: &mut Run) -> Outcome {
    let Some(queue) = queue_with_messages(run)? else { return Ok(()) };
    let id = run.chance.choice(&run.history.model().queues[queue.name()].messages).unwrap().id;
    run.call(Promise::Durable, (queue.remove(id), |()| Vec::new()), |model| model.remove(queue.name(), id))
}

fn redrive(run: &mut Run) -> Outcome {
    let source = queue_where(run, |name, queue| name.ends_with("$deadletter") && !queue.messages.is_empty())?;
    let Some((source, target)) = source.zip(queue_where(run, |_, queue| queue.options.is_some())?) else {
        return Ok(());
    };
    let count = run.chance.usize(1..6);
    let redriven = source.redrive(Redrive::all().first(count as u64).to(target.name()));
    let rule = |model: &mut model::Model| model.redrive(source.name(), target.name(), count);
    run.call(Promise::Durable, (redriven, |count| vec![count]), rule)
}

fn upkeep(run: &mut Run) -> Outcome {
    let mut interlude = Ok(());
    let kept = simulation::upkeep(&run.store(), || {
        if interlude.is_ok() && run.chance.bool() {
            interlude = call(run).and_then(|()| call(run));
        }
    });
    interlude.and_then(|()| run.survive(kept.map(drop)))
}

pub fn compact(run: &mut Run) -> Outcome {
    let compacted = run.store().compact().wait();
    run.survive(compacted)
}

fn reopen(run: &mut Run) -> Outcome {
    run.close()?;
    run.clock.advance(Duration::from_secs(run.chance.u64(..3)));
    run.open()
}
