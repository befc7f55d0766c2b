//! The calls that a seed picks to shape the queues and topics, and to send to them.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;
use restante::{Filter, Queue, QueueOptions, Redrive, Sent, Unmatched, simulation};

use super::model::{self, LIST, Message};
use super::passing::{Journey, Rule};
use super::receiving;
use super::run::Run;
use crate::chance::{NOISE, one_in, pick};
use crate::machine::Outcome;

pub const LABEL: &str = "routed";
pub const SESSIONS: [&str; 3] = ["ada", "bob", "cy"];
const TOPICS: [&str; 2] = ["t", "u"];
const WITH_SESSIONS: [&str; 2] = ["s", "t/s"];
const NAMES: [&str; 11] = ["t", "u", "a", "b", "c", "s", "t/x", "t/y", "t/s", "u/x", "u/y"];
const TARGETS: [&str; 9] = ["a", "a", "b", "b", "c", "s", "t", "u", "nowhere"];

type Action = fn(&mut Run) -> Outcome;

const ACTIONS: [(u32, Action); 19] = [
    (30, send),
    (10, receiving::receive),
    (7, receiving::accept),
    (14, receiving::receive_in_session),
    (9, receiving::use_session),
    (20, receiving::settle),
    (7, define),
    (4, change_rule),
    (3, pause),
    (7, by_id),
    (2, purge),
    (1, delete),
    (6, Run::advance),
    (1, Run::step_clock),
    (6, Run::tick),
    (4, upkeep),
    (1, compact),
    (1, Run::reopen),
    (2, Run::compare_live),
];

pub fn furnish(run: &mut Run) -> Outcome {
    NAMES.into_iter().try_for_each(|name| define_named(run, name))
}

pub fn step(run: &mut Run) -> Outcome {
    pick(&mut run.chance, &ACTIONS)(run)?;
    if run.model().is_overdue() {
        run.command(run.store().stats(), model::Model::run_timers)?;
    }
    Ok(())
}

pub fn queue_where(run: &mut Run, chosen: impl Fn(&str, &model::Queue) -> bool) -> Outcome<Option<Queue>> {
    let queues = run.model().queues.iter().filter(|(name, queue)| *name != LIST && chosen(name, queue));
    let names = Vec::from_iter(queues.map(|(name, _)| name.clone()));
    Ok(run.chance.choice(names).map(|name| run.store().queue(&name)).transpose()?)
}

fn main_queue(run: &mut Run) -> Outcome<Option<Queue>> {
    queue_where(run, |name, _| !name.contains('$'))
}

fn options(chance: &mut Rng, name: &str) -> QueueOptions {
    let options = QueueOptions::new()
        .lock(Duration::MAX)
        .max_deliveries(None)
        .ttl(one_in(chance, 5).then(|| Duration::from_secs(chance.u64(1..6))))
        .duplicate_window(one_in(chance, 4).then(|| Duration::from_secs(chance.u64(1..4))))
        // No rule orders the dead letters of different sessions.
        .discard_expired(WITH_SESSIONS.contains(&name) || one_in(chance, 4));
    if TOPICS.contains(&name) {
        let unmatched = [Unmatched::Refuse, Unmatched::DeadLetter, Unmatched::Discard][chance.usize(..3)];
        return options.unmatched(unmatched).skip_full(chance.bool());
    }
    let options = options
        .max_messages(one_in(chance, 3).then(|| chance.u64(1..8)))
        .backoff(Duration::from_secs(chance.u64(..2) * 2))
        .sessions(WITH_SESSIONS.contains(&name));
    // With only one way back into each topic, a story stays short enough to be told whole.
    let target = chance.choice(TARGETS).unwrap();
    if options.sessions || name.ends_with("/y") || one_in(chance, 3) {
        options
    } else {
        options.forward_to(target)
    }
}

fn rule(chance: &mut Rng) -> Rule {
    let x = chance.i64(0..4);
    chance
        .choice([Rule::Is(x), Rule::Is(x), Rule::IsNot(x), Rule::Missing, Rule::Urgent, Rule::Divides])
        .unwrap()
}

fn define(run: &mut Run) -> Outcome {
    let missing = NAMES.into_iter().find(|name| !run.model().queues.contains_key(*name));
    let name = missing.unwrap_or_else(|| run.chance.choice(NAMES).unwrap());
    define_named(run, name)
}

fn define_named(run: &mut Run, name: &str) -> Outcome {
    let (store, options, is_topic) = (run.store(), options(&mut run.chance, name), TOPICS.contains(&name));
    let define = |model: &mut model::Model| model.define(name, is_topic, options.clone());
    if run.model().queues.contains_key(name) {
        run.command(store.queue(name)?.set_options(options.clone()), define)
    } else if let Some((topic, own)) = name.split_once('/') {
        let rule = (!one_in(&mut run.chance, 5)).then(|| rule(&mut run.chance));
        let filter = rule.map(|rule| Filter::sql(&rule.sql()).unwrap());
        run.command(store.topic(topic)?.subscribe(own, filter, options.clone()), |model| {
            define(model);
            model.queue(name).rules.extend(rule.map(|rule| ("default", rule)));
        })
    } else if is_topic {
        run.command(store.create_topic(name, options.clone()), define)
    } else {
        run.command(store.create_queue(name, options.clone()), define)
    }
}

fn change_rule(run: &mut Run) -> Outcome {
    let Some(queue) = queue_where(run, |name, _| name.contains('/') && !name.contains('$'))? else {
        return Ok(());
    };
    let (name, rule) = (run.chance.choice(["default", "other"]).unwrap(), rule(&mut run.chance));
    if one_in(&mut run.chance, 3) {
        return run
            .command(queue.remove_rule(name), |model| _ = model.queue(queue.name()).rules.remove(name));
    }
    let set = queue.set_rule(name, Filter::sql(&rule.sql()).unwrap());
    run.command(set, |model| _ = model.queue(queue.name()).rules.insert(name, rule))
}

fn pause(run: &mut Run) -> Outcome {
    if let Some(queue) = queue_where(run, |_, queue| queue.sends_paused)? {
        run.command(queue.resume_sends(), |model| model.queue(queue.name()).sends_paused = false)
    } else if let Some(queue) = queue_where(run, |_, queue| queue.deliveries_paused)? {
        run.command(queue.resume_deliveries(), |model| model.queue(queue.name()).deliveries_paused = false)
    } else if let Some(queue) = main_queue(run)? {
        let (name, for_ever) = (queue.name(), Duration::MAX);
        match run.chance.bool() {
            true => run.command(queue.pause_sends(for_ever), |model| model.queue(name).sends_paused = true),
            false => run.command(queue.pause_deliveries(for_ever), |model| {
                model.queue(name).deliveries_paused = true
            }),
        }
    } else {
        Ok(())
    }
}

fn real(message: &Message, now: u64) -> restante::Message {
    let mut real = restante::Message::new(message.body.clone()).label(LABEL).priority(message.priority);
    if let Some(ttl) = message.ttl {
        real = real.ttl(Duration::from_secs(ttl));
    }
    if let Some(message_id) = message.message_id {
        real = real.message_id(message_id);
    }
    if let Some(x) = message.x {
        real = real.property("x", x);
    }
    if let Some(session) = message.session {
        real = real.session_id(session);
    }
    if let Some(due) = message.due { real.delay(Duration::from_secs(due - now)) } else { real }
}

/// The messages of a batch differ only in body, property and message id, so that they travel together.
fn send(run: &mut Run) -> Outcome {
    let now = run.model().now;
    let chance = &mut run.chance;
    let like = Message {
        priority: chance.choice([3, 3, 0, 7, 1 << 31]).unwrap(),
        session: chance.choice(SESSIONS).filter(|_| !one_in(chance, 8)),
        due: one_in(chance, 4).then(|| now + chance.u64(1..3)),
        ttl: one_in(chance, 5).then(|| chance.u64(1..6)),
        ..Message::default()
    };
    let count = chance.choice([1, 1, 2, 3]).unwrap();
    let messages = Vec::from_iter((0..count).map(|_| {
        let from = chance.usize(..100_000);
        let body = NOISE.slice(from..from + chance.usize(..4000));
        let message_id = chance.choice([Some("one"), Some("two"), None, None]).unwrap();
        Message { body, message_id, x: (!one_in(chance, 5)).then(|| chance.i64(0..4)), ..like.clone() }
    }));
    let batch = messages.iter().map(|message| real(message, now));
    let words = |sent: Vec<Sent>| {
        sent.iter()
            .map(|sent| format!("{} {} {:?}", sent.id, sent.duplicate, BTreeSet::from_iter(sent.skipped())))
            .collect()
    };
    let (way, mut journey) = (run.chance.u32(..10), Journey::default());
    let queue = match way {
        0..4 => queue_where(run, |_, queue| queue.is_topic)?,
        4 => queue_where(run, |_, queue| queue.options.sessions)?,
        _ => main_queue(run)?,
    };
    let Some(queue) = queue else { return Ok(()) };
    if way >= 8 {
        let mut queues = vec![queue.clone()];
        queues.extend(main_queue(run)?);
        queues.extend(one_in(&mut run.chance, 3).then_some(queue));
        journey.list = queues.iter().map(|queue| queue.name().to_owned()).collect();
        journey.list_skips_full = run.chance.bool();
        let list = run.store().fanout(&queues)?;
        let list = if journey.list_skips_full { list.skip_full() } else { list };
        return run.call(list.send_batch(batch), words, |model| model.send(LIST, &messages, journey));
    }
    let sent = if one_in(&mut run.chance, 4) {
        let mut transaction = run.store().transaction();
        batch.for_each(|message| transaction.send(&queue, message));
        transaction.commit()
    } else {
        queue.send_batch(batch)
    };
    run.call(sent, words, |model| model.send(queue.name(), &messages, journey))
}

fn by_id(run: &mut Run) -> Outcome {
    let Some(queue) = queue_where(run, |_, queue| !queue.messages.is_empty())? else { return Ok(()) };
    let (name, messages) = (queue.name(), run.model().in_order(queue.name()));
    let id = run.chance.choice(messages).unwrap().id;
    if one_in(&mut run.chance, 3) {
        run.call(queue.remove(id), |()| Vec::new(), |model| model.remove(name, id))
    } else if name.contains('$') {
        run.call(queue.redrive(Redrive::id(id)), in_words, |model| model.redrive(name, id))
    } else {
        run.call(queue.make_ready(id), |_| Vec::new(), |model| model.make_ready(name, id))
    }
}

fn in_words(count: u64) -> Vec<String> {
    vec![count.to_string()]
}

fn purge(run: &mut Run) -> Outcome {
    let Some(queue) = queue_where(run, |_, queue| !queue.messages.is_empty())? else { return Ok(()) };
    run.call(queue.purge(), in_words, |model| model.purge(queue.name()))
}

fn delete(run: &mut Run) -> Outcome {
    let Some(queue) = main_queue(run)? else { return Ok(()) };
    run.call(queue.delete(), in_words, |model| model.delete(queue.name()))?;
    let names = BTreeSet::from_iter(run.model().queues.keys().cloned());
    run.tenants.retain(|tenant| names.contains(&tenant.queue));
    Ok(())
}

fn upkeep(run: &mut Run) -> Outcome {
    Ok(simulation::upkeep(&run.store(), || {}).map(drop)?)
}

pub fn compact(run: &mut Run) -> Outcome {
    Ok(run.store().compact().wait()?)
}
