//! How messages enter a queue: sends, duplicates, redrives, and what gives way to them.

use std::collections::BTreeMap;
use std::rc::Rc;

use restante::Cause;

use super::message::after;
use super::queue::Claim;
use super::{Answer, Draft, Due, Message, Model, Noted, Place, Story};

/// Marks the id in an answer as that of an earlier message.
pub const DUPLICATE: u64 = 1 << 63;

#[derive(Clone, Debug)]
pub struct Send {
    pub queue: String,
    /// Of the queue that had the name when the send was made.
    pub born: u64,
    pub draft: Draft,
}

/// Sends that were admitted.
pub(super) struct Plan<'a> {
    sends: &'a [Send],
    ids: Vec<u64>,
    claims: BTreeMap<(&'a str, &'static str), Claim>,
}

impl Model {
    pub fn has_target(&self, send: &Send) -> bool {
        self.queues.get(&send.queue).is_some_and(|queue| queue.born == send.born)
    }

    pub fn send(&mut self, sends: &[Send]) -> Answer {
        let plan = self.admit(sends, &[])?;
        Ok(self.store(plan))
    }

    /// Gives each send its id, or finds the message that it repeats.
    fn sift<'a>(&self, sends: &'a [Send]) -> Plan<'a> {
        let (mut plan, mut id) = (Plan { sends, ids: Vec::new(), claims: BTreeMap::new() }, self.next_id);
        for send in sends {
            let queue = self.queues.get(&send.queue).filter(|_| self.has_target(send));
            let window = queue.and_then(|queue| queue.options.as_ref()?.duplicate_window);
            if let (Some(queue), Some(window), Some(message_id)) = (queue, window, send.draft.message_id) {
                let (key, express) = ((&*send.queue, message_id), send.draft.express);
                let first = plan.claims.get(&key).or(queue.claims.get(message_id));
                if let Some(first) =
                    first.filter(|first| first.until > self.now && (express || !first.express))
                {
                    plan.ids.push(first.id | DUPLICATE);
                    continue;
                }
                plan.claims.insert(key, Claim { id, until: after(self.now, window), express });
            }
            plan.ids.push(id);
            id += 1;
        }
        plan
    }

    /// The first queue that refuses counts all that were sent to it.
    pub(super) fn admit<'a>(&mut self, sends: &'a [Send], leaving: &[u64]) -> Result<Plan<'a>, &'static str> {
        let plan = self.sift(sends);
        for (index, send) in sends.iter().enumerate() {
            if !self.has_target(send) {
                return Err("QueueNotFound");
            } else if sends[..index].iter().any(|earlier| earlier.queue == send.queue) {
                continue;
            }
            let same = sends.iter().zip(&plan.ids).filter(|(other, _)| other.queue == send.queue);
            let new = same.clone().filter(|(_, id)| *id & DUPLICATE == 0).map(|(other, _)| &other.draft);
            if let Err(refusal) = self.queues[&send.queue].admit(&Vec::from_iter(new), leaving) {
                self.notes.add(Noted::RefusedBy(send.queue.clone()), same.count());
                return Err(refusal);
            }
        }
        Ok(plan)
    }

    pub(super) fn store(&mut self, Plan { sends, ids, claims }: Plan<'_>) -> Vec<u64> {
        for (Send { queue, draft, .. }, id) in sends.iter().zip(&ids) {
            if id & DUPLICATE == 0 {
                self.store_one(queue, draft.clone());
            } else {
                self.notes.add(Noted::DuplicateIn(queue.clone()), 1);
                self.notes.add(Noted::DuplicateOf(id & !DUPLICATE), 1);
            }
        }
        for ((name, message_id), claim) in claims {
            self.queue(name).claims.insert(message_id, claim);
        }
        sends.iter().for_each(|send| self.evict(&send.queue));
        ids
    }

    fn store_one(&mut self, name: &str, sent: Draft) {
        let due = match sent.due {
            Due::After(delay) => Some(after(self.now, delay)),
            Due::At(time) if time > self.now => Some(time),
            Due::At(_) | Due::Now => None,
        };
        let (id, place) = (self.next_id, due.map_or(Place::Ready, Place::Scheduled));
        let expires = self.queues[name].expiry(&sent, due.unwrap_or(self.now));
        self.next_id += 1;
        self.stories.insert(id, Rc::new(Story { labelled: sent.labelled, lines: Vec::new() }));
        self.tell(name, id, Cause::Sent);
        self.enter(name, Message { id, priority: sent.priority, sent, place, expires, ..Message::default() });
    }

    fn evict(&mut self, name: &str) {
        while let Some(id) = self.queues[name].victim() {
            self.discard(name, id, Cause::Evicted, "evicted");
        }
    }

    pub fn redrive(&mut self, name: &str, target: &str, count: usize) -> Answer {
        let mut moved = 0;
        let outcome = self.queues[name].ready(count).into_iter().try_for_each(|id| {
            let sent = self.message(name, id).sent.clone();
            self.queues[target].admit(&[&sent], &[])?;
            self.move_to(target, name, id, Cause::Redriven, "redriven");
            self.message(target, id).failures = 0;
            moved += 1;
            Ok(())
        });
        self.evict(target);
        outcome.map(|()| vec![moved]).map_err(|refusal| if moved == 0 { refusal } else { "Interrupted" })
    }
}
