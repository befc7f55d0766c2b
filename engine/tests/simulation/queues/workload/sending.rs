//! Making messages, and sending them.

use fastrand::Rng;
use restante::{Message, Queue, Sent};

use super::{NOISE, Outcome, one_in, priority, queue_where, seconds};
use crate::clock;
use crate::queues::model::{DUPLICATE, Draft, Due, LABEL, Send};
use crate::queues::run::{Promise, Run};

/// Few, so that they repeat.
const MESSAGE_IDS: [&str; 5] = ["", "m1", "m2", "m3", "message-4"];

pub fn send(run: &mut Run) -> Outcome {
    let Some(queue) = queue_where(run, |_, queue| queue.options.is_some())? else { return Ok(()) };
    let count = run.chance.choice([1, 1, 1, 1, 2, 3, 5, 20]).unwrap();
    let sends = sends(run, &queue, count);
    let mut messages = sends.iter().map(|send| message_of(&send.draft));
    let promise =
        if sends.iter().all(|send| send.draft.express) { Promise::Ids } else { Promise::DurableIds };
    if count == 1 {
        let sent = queue.send(messages.next().unwrap());
        return run.call(promise, (sent, |sent| ids(vec![sent])), |model| model.send(&sends));
    }
    run.call(promise, (queue.send_batch(messages), ids), |model| model.send(&sends))
}

pub fn ids(sent: Vec<Sent>) -> Vec<u64> {
    sent.iter().map(|sent| if sent.duplicate { sent.id | DUPLICATE } else { sent.id }).collect()
}

pub fn sends(run: &mut Run, queue: &Queue, count: usize) -> Vec<Send> {
    run.history.drafts += count;
    let (born, now, chance) = (run.history.model().queues[queue.name()].born, run.now(), &mut run.chance);
    // Most have what any queue may require, or few batches would get in.
    let is_careless = one_in(chance, 4);
    let mut draft = || {
        let labelled = !one_in(chance, 30);
        Draft {
            body: NOISE.slice(chance.usize(..100_000)..).slice(..body_bytes(chance, count)),
            priority: priority(chance),
            labelled,
            message_id: (labelled && one_in(chance, 4)).then(|| chance.choice(MESSAGE_IDS).unwrap()),
            express: one_in(chance, 7),
            source_journal: one_in(chance, 5),
            discardable: one_in(chance, 4),
            transactional: false,
            authenticated: !is_careless || chance.bool(),
            encrypted: !is_careless || chance.bool(),
            ttl: one_in(chance, 5).then(|| seconds(chance, 10)),
            due: match chance.u32(..14) {
                0 => Due::After(seconds(chance, 6)),
                1 => Due::At((now + seconds(chance, 8)).saturating_sub(seconds(chance, 3))),
                _ => Due::Now,
            },
        }
    };
    (0..count).map(|_| Send { queue: queue.name().to_owned(), born, draft: draft() }).collect()
}

fn body_bytes(chance: &mut Rng, count: usize) -> usize {
    match chance.u32(..100) {
        0..2 if count < 5 => chance.usize(60_000..140_000),
        0..15 => chance.usize(3000..9000),
        15..22 => 0,
        _ => chance.usize(..400),
    }
}

pub fn message_of(draft: &Draft) -> Message {
    let message = Message::new(draft.body.clone()).priority(draft.priority);
    let marks = [
        (draft.labelled, (|message| message.label(LABEL)) as fn(Message) -> Message),
        (draft.express, Message::express),
        (draft.source_journal, Message::journal),
        (draft.discardable, Message::discardable),
        (draft.authenticated, Message::authenticated),
        (draft.encrypted, Message::encrypted),
    ];
    let message = marks.iter().filter(|(has, _)| *has).fold(message, |message, (_, mark)| mark(message));
    let message = draft.message_id.into_iter().fold(message, Message::message_id);
    let message = draft.ttl.into_iter().fold(message, Message::ttl);
    match draft.due {
        Due::Now => message,
        Due::After(delay) => message.delay(delay),
        Due::At(time) => message.at(clock::start() + time),
    }
}
