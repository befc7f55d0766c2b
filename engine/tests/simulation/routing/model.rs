//! What topics, queues that forward and queues with sessions should hold. It calls nothing.

use std::collections::BTreeMap;
use std::rc::Rc;

use restante::{Bytes, Cause, QueueOptions};

use super::passing::Rule;

pub const DEAD: &str = "/$deadletter";
pub const STOPPED: &str = "/$transfer-deadletter";
/// The store's own queue, which a send to a list passes through.
pub const LIST: &str = "";

/// What a call gives, in words, or the name of the error that it is refused with.
pub type Answer = Result<Vec<String>, &'static str>;

#[derive(Clone, Debug, Default)]
pub struct Message {
    pub id: u64,
    pub body: Bytes,
    pub priority: u32,
    pub x: Option<i64>,
    pub session: Option<&'static str>,
    /// Tells the copies of a message apart, and gives their order.
    pub arrival: u64,
    /// In seconds, as all times here. A timer is never early, so it fires just after.
    pub due: Option<u64>,
    pub ttl: Option<u64>,
    pub expires: Option<u64>,
    pub message_id: Option<&'static str>,
    pub holds_up: bool,
    pub hops: u32,
    pub is_redriven: bool,
    /// The number of the delivery, and of the holder.
    pub lock: Option<(u64, u64)>,
    pub failures: u32,
    pub crashes: u32,
    pub reason: Option<String>,
}

impl Message {
    pub fn is_ready(&self) -> bool {
        self.lock.is_none() && self.due.is_none()
    }

    pub fn is_suspect(&self) -> bool {
        self.crashes >= 2
    }
}

#[derive(Clone, Debug, Default)]
pub struct Queue {
    pub options: QueueOptions,
    pub born: u64,
    pub is_topic: bool,
    pub rules: BTreeMap<&'static str, Rule>,
    pub sends_paused: bool,
    pub deliveries_paused: bool,
    pub messages: Vec<Message>,
    pub entered: u64,
    pub left: BTreeMap<&'static str, u64>,
    /// Each session's holder, and the last second of its lock.
    pub owners: BTreeMap<&'static str, (u64, u64)>,
    pub states: BTreeMap<&'static str, Bytes>,
    /// For each message id that was accepted: the id, and the last second of its window.
    pub claims: BTreeMap<&'static str, (u64, u64)>,
}

/// The queue, the time, the cause, and where it went.
pub type Line = (String, u64, Cause, Option<String>);

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub queues: BTreeMap<String, Queue>,
    pub stories: BTreeMap<u64, Rc<Vec<Line>>>,
    pub now: u64,
    pub next_id: u64,
    counter: u64,
}

impl Model {
    pub fn queue(&mut self, name: &str) -> &mut Queue {
        self.queues.get_mut(name).unwrap()
    }

    pub fn message(&mut self, name: &str, arrival: u64) -> &mut Message {
        self.queue(name).messages.iter_mut().find(|held| held.arrival == arrival).unwrap()
    }

    pub fn count(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    /// Sessions and duplicate windows have as long to go as before.
    pub fn step_clock(&mut self, to: u64) {
        let from = std::mem::replace(&mut self.now, to);
        for queue in self.queues.values_mut() {
            queue.claims.retain(|_, (_, last)| *last >= from);
            let lasts = queue.owners.values_mut().chain(queue.claims.values_mut());
            lasts.for_each(|(_, last)| *last = *last + to - from);
        }
    }

    /// Ready ones in the order of delivery, then locked ones, then scheduled ones.
    pub fn in_order(&self, name: &str) -> Vec<Message> {
        let queue = &self.queues[name];
        let by_priority = !queue.options.sessions && !name.contains('$');
        let mut messages = queue.messages.clone();
        messages.sort_by_key(|held| match (held.lock, held.due) {
            (None, None) => (0, if by_priority { u64::from(!held.priority) } else { 0 }, held.arrival),
            (Some((delivery, _)), _) => (1, delivery, 0),
            (None, Some(due)) => (2, due, held.arrival),
        });
        messages
    }

    pub fn ready(&self, name: &str) -> Vec<Message> {
        self.in_order(name).into_iter().filter(Message::is_ready).collect()
    }

    pub fn tell(&mut self, name: &str, id: u64, cause: Cause, to: Option<&str>) {
        let line = (name.to_owned(), self.now, cause, to.map(str::to_owned));
        Rc::make_mut(self.stories.entry(id).or_default()).push(line);
    }

    pub fn enter(&mut self, name: &str, message: &Message) -> Message {
        let due = message.due.filter(|_| !name.contains('$'));
        let of_queue = self.queues[name].options.ttl.map(|ttl| due.unwrap_or(self.now) + ttl.as_secs());
        let expires = message.expires.into_iter().chain(of_queue).min().filter(|_| !name.contains('$'));
        let message =
            Message { arrival: self.count(), lock: None, due, expires, holds_up: false, ..message.clone() };
        self.queue(name).entered += 1;
        self.queue(name).messages.push(message.clone());
        message
    }

    pub fn leave(&mut self, name: &str, message: &Message, counter: &'static str) {
        *self.queue(name).left.entry(counter).or_default() += 1;
        self.queue(name).messages.retain(|held| held.arrival != message.arrival);
    }

    pub fn discard(&mut self, name: &str, message: &Message, cause: Cause, counter: &'static str) {
        self.leave(name, message, counter);
        self.tell(name, message.id, cause, None);
    }

    /// Puts a copy among the dead letters `to`.
    pub fn bury(&mut self, name: &str, to: &str, message: &Message, cause: Cause, reason: &str) {
        self.enter(to, &Message { reason: Some(reason.to_owned()), crashes: 0, ..message.clone() });
        self.tell(name, message.id, cause, Some(to));
    }

    pub fn define(&mut self, name: &str, is_topic: bool, options: QueueOptions) {
        let born = self.count();
        for member in ["", DEAD, STOPPED] {
            self.queues.entry(format!("{name}{member}")).or_insert(Queue { born, ..Queue::default() });
        }
        (self.queue(name).is_topic, self.queue(name).options) = (is_topic, options);
    }

    pub fn delete(&mut self, name: &str) -> Answer {
        let below = format!("{name}/");
        let family = self.queues.extract_if(.., |member, _| member == name || member.starts_with(&below));
        let mut count = 0;
        for (member, queue) in Vec::from_iter(family) {
            count += queue.messages.len();
            queue.messages.iter().for_each(|held| self.tell(&member, held.id, Cause::QueueDeleted, None));
        }
        Ok(vec![count.to_string()])
    }

    pub fn purge(&mut self, name: &str) -> Answer {
        let messages = self.in_order(name);
        messages.iter().for_each(|held| self.discard(name, held, Cause::Purged, "purged"));
        Ok(vec![messages.len().to_string()])
    }

    /// An id means the earliest of its arrivals.
    fn unlocked(&self, name: &str, id: u64) -> Result<Message, &'static str> {
        let copies = self.queues[name].messages.iter().filter(|held| held.id == id);
        let earliest = copies.min_by_key(|held| held.arrival).ok_or("MessageNotFound")?;
        if earliest.lock.is_some() { Err("MessageLocked") } else { Ok(earliest.clone()) }
    }

    pub fn remove(&mut self, name: &str, id: u64) -> Answer {
        self.discard(name, &self.unlocked(name, id)?, Cause::Removed, "removed");
        Ok(Vec::new())
    }

    pub fn make_ready(&mut self, name: &str, id: u64) -> Answer {
        let message = self.unlocked(name, id)?;
        if message.due.is_some() {
            self.make_due(name, &message);
        }
        Ok(Vec::new())
    }

    pub fn redrive(&mut self, name: &str, id: u64) -> Answer {
        let (message, main) = (self.unlocked(name, id)?, name.rsplit_once('/').unwrap().0);
        self.takes(main, &message, 1)?;
        self.leave(name, &message, "redriven");
        let expires = message.ttl.map(|ttl| self.now + ttl);
        let message = Message { hops: 0, is_redriven: true, ..message };
        self.enter(main, &Message { expires, failures: 0, crashes: 0, reason: None, ..message });
        self.tell(name, id, Cause::Redriven, Some(main));
        Ok(vec![1.to_string()])
    }

    pub fn make_due(&mut self, name: &str, message: &Message) {
        let arrival = if message.holds_up { message.arrival } else { self.count() };
        let held = self.message(name, message.arrival);
        (held.due, held.holds_up, held.arrival) = (None, false, arrival);
        self.tell(name, message.id, Cause::Due, None);
    }
}
