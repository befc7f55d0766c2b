//! What a store should hold, by the rules of the manual alone. It is plain and slow, and calls nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use restante::{Bytes, MessageState, QueueOptions, WhenFull};

/// The ids or the count that a call gives, or the name of the error that it is refused with.
pub type Answer = Result<Vec<u64>, &'static str>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    #[default]
    Ready,
    Scheduled(Duration),
    Deferred,
}

impl Place {
    /// The clock counts whole milliseconds and a timer is never early, so it waits for the next.
    fn after(now: Duration, delay: Duration) -> Place {
        Place::Scheduled(now + delay + Duration::from_millis(1))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Lock {
    /// Counts the deliveries of the whole run.
    pub delivery: u64,
    pub receiver: usize,
    until: Duration,
    /// A receive-and-delete may have handed it over.
    taken: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Message {
    pub id: u64,
    pub body: Bytes,
    pub priority: u32,
    pub express: bool,
    pub source_journal: bool,
    pub failures: u32,
    pub note: Option<String>,
    /// While it is locked: where it was locked from.
    pub place: Place,
    pub lock: Option<Lock>,
    pub arrival: u64,
    /// The step that must be durable before it is delivered: its arrival, or its last failure.
    pub rests_on: usize,
}

impl Message {
    pub fn state(&self) -> MessageState {
        match self.place {
            _ if self.lock.is_some() => MessageState::Locked,
            Place::Ready => MessageState::Ready,
            Place::Scheduled(_) => MessageState::Scheduled,
            Place::Deferred => MessageState::Deferred,
        }
    }

    fn is_ready(&self) -> bool {
        self.state() == MessageState::Ready
    }
}

#[derive(Clone, Debug, Default)]
pub struct Queue {
    /// `None` for dead letters and journals.
    pub options: Option<QueueOptions>,
    pub messages: Vec<Message>,
    pub entered: u64,
    pub left: BTreeMap<&'static str, u64>,
}

impl Queue {
    /// As a browse lists them, which for ready ones is the order of delivery.
    pub fn in_order(&self) -> Vec<&Message> {
        let mut messages: Vec<_> = self.messages.iter().collect();
        messages.sort_by_key(|message| {
            let by_id = self.options.as_ref().is_some_and(|options| options.order_by_id);
            let turn = if by_id { message.id } else { message.arrival };
            let urgency = if self.options.is_some() { !message.priority } else { 0 };
            match (message.lock, message.place) {
                (None, Place::Ready) => (0, Place::Ready, urgency, turn),
                (Some(lock), _) => (1, Place::Ready, 0, lock.delivery),
                (None, place) => (2, place, 0, turn),
            }
        });
        messages
    }

    fn ids_where(&self, chosen: impl Fn(&Message) -> bool) -> Vec<u64> {
        self.in_order().into_iter().filter(|message| chosen(message)).map(|message| message.id).collect()
    }

    pub fn ready(&self, count: usize) -> Vec<u64> {
        self.ids_where(Message::is_ready).into_iter().take(count).collect()
    }

    pub fn bytes(&self) -> u64 {
        self.messages.iter().map(|message| message.body.len() as u64).sum()
    }

    fn has_room(&self, messages: usize, bytes: usize) -> bool {
        let Some(options) = &self.options else { return true };
        let count = match options.when_full {
            WhenFull::DiscardOldest => self.ids_where(|message| !message.is_ready()).len() + 1,
            _ => self.messages.len() + messages,
        };
        options.max_messages.is_none_or(|max| count as u64 <= max)
            && options.max_bytes.is_none_or(|max| self.bytes() + bytes as u64 <= max)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Verb {
    #[default]
    Complete,
    Abandon,
    Release,
    Defer,
    DeadLetter,
}

#[derive(Clone, Debug, Default)]
pub struct Ending {
    pub verb: Verb,
    pub priority: Option<u32>,
    pub delay: Option<Duration>,
    pub note: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Model {
    pub queues: BTreeMap<String, Queue>,
    pub now: Duration,
    pub next_id: u64,
    /// Counts the changes that a crash keeps or loses as a whole.
    pub step: usize,
    counter: u64,
}

impl Model {
    pub fn new() -> Model {
        let queues = BTreeMap::from([("$journal".to_owned(), Queue::default())]);
        Model { queues, now: Duration::ZERO, next_id: 1, step: 0, counter: 0 }
    }

    fn queue(&mut self, name: &str) -> &mut Queue {
        self.queues.get_mut(name).unwrap()
    }

    pub fn message(&mut self, name: &str, id: u64) -> &mut Message {
        self.queue(name).messages.iter_mut().find(|message| message.id == id).unwrap()
    }

    fn count(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    fn enter(&mut self, name: &str, message: Message) {
        let (arrival, rests_on, queue) = (self.count(), self.step, self.queue(name));
        queue.entered += 1;
        queue.messages.push(Message { arrival, rests_on, place: Place::Ready, lock: None, ..message });
    }

    fn leave(&mut self, name: &str, id: u64, reason: &'static str) -> Message {
        let queue = self.queue(name);
        *queue.left.entry(reason).or_default() += 1;
        queue.messages.extract_if(.., |message| message.id == id).next().unwrap()
    }

    fn evict(&mut self, name: &str) {
        let quota = self.queues[name].options.as_ref().and_then(|options| options.max_messages);
        while quota.is_some_and(|quota| self.queues[name].messages.len() as u64 > quota) {
            let ready = self.queues[name].in_order().into_iter().filter(|message| message.is_ready());
            let id = ready.min_by_key(|message| message.priority).unwrap().id;
            self.leave(name, id, "evicted");
        }
    }

    /// Creates the queue, or changes its options.
    pub fn define(&mut self, name: &str, options: QueueOptions) -> Answer {
        for member in ["", "/$deadletter", "/$journal"] {
            self.queues.entry(format!("{name}{member}")).or_default();
        }
        self.queue(name).options = Some(options);
        Ok(Vec::new())
    }

    pub fn delete(&mut self, name: &str) -> Answer {
        let family = self.queues.extract_if(.., |member, _| member.split('/').next() == Some(name));
        Ok(vec![family.map(|(_, queue)| queue.messages.len() as u64).sum()])
    }

    pub fn purge(&mut self, name: &str) -> Answer {
        let ids = self.queues[name].ids_where(|_| true);
        ids.iter().for_each(|id| drop(self.leave(name, *id, "purged")));
        Ok(vec![ids.len() as u64])
    }

    pub fn send(&mut self, name: &str, messages: Vec<Message>) -> Answer {
        if !self.queues[name].has_room(messages.len(), messages.iter().map(|sent| sent.body.len()).sum()) {
            return Err("QueueFull");
        }
        let ids: Vec<u64> = (self.next_id..).take(messages.len()).collect();
        self.next_id += ids.len() as u64;
        messages.into_iter().zip(&ids).for_each(|(message, &id)| self.enter(name, Message { id, ..message }));
        self.evict(name);
        Ok(ids)
    }

    pub fn remove(&mut self, name: &str, id: u64) -> Answer {
        if self.message(name, id).lock.is_some() {
            return Err("MessageLocked");
        }
        self.leave(name, id, "removed");
        Ok(Vec::new())
    }

    pub fn redrive(&mut self, name: &str, target: &str, count: usize) -> Answer {
        let (ids, mut moved) = (self.queues[name].ready(count), 0);
        for &id in &ids {
            let bytes = self.message(name, id).body.len();
            if !self.queues[target].has_room(1, bytes) {
                return Err(if moved == 0 { "QueueFull" } else { "Interrupted" });
            }
            let message = self.leave(name, id, "redriven");
            self.enter(target, Message { failures: 0, note: None, ..message });
            moved += 1;
        }
        self.evict(target);
        Ok(vec![moved])
    }

    /// Gives the numbers of the deliveries.
    pub fn lock(&mut self, name: &str, ids: &[u64], receiver: usize, lock: Option<Duration>) -> Vec<u64> {
        let options = self.queues[name].options.clone().unwrap_or_default();
        let until = self.now.saturating_add(lock.unwrap_or(options.lock));
        let lock = |id: &u64| {
            let delivery = self.count();
            self.message(name, *id).lock = Some(Lock { delivery, receiver, until, taken: false });
            delivery
        };
        ids.iter().map(lock).collect()
    }

    pub fn mark_taken(&mut self, name: &str, ids: &[u64]) {
        ids.iter().for_each(|id| self.message(name, *id).lock.as_mut().unwrap().taken = true);
    }

    /// In the order of their delivery.
    pub fn locks(&self) -> Vec<(String, u64, Lock)> {
        let mut locks = Vec::new();
        for (name, queue) in &self.queues {
            locks.extend(queue.messages.iter().filter_map(|held| Some((name.clone(), held.id, held.lock?))));
        }
        locks.sort_by_key(|(.., lock)| lock.delivery);
        locks
    }

    pub fn settle(&mut self, deliveries: &[u64], ending: &Ending) -> Answer {
        let mut locks = self.locks();
        locks.retain(|(.., lock)| deliveries.contains(&lock.delivery));
        if locks.len() < deliveries.len() {
            return Err("LockLost");
        } else if ending.verb == Verb::DeadLetter && locks.iter().any(|(name, ..)| name.contains('$')) {
            return Err("NotAllowed");
        }
        locks.iter().for_each(|(name, id, _)| self.end_lock(name, *id, ending));
        Ok(Vec::new())
    }

    fn end_locks(&mut self, verb: impl Fn(&Lock) -> Option<Verb>) {
        for (name, id, lock) in self.locks() {
            if let Some(verb) = verb(&lock) {
                self.end_lock(&name, id, &Ending { verb, ..Ending::default() });
            }
        }
    }

    fn end_lock(&mut self, name: &str, id: u64, ending: &Ending) {
        let (options, now, step) = (self.queues[name].options.clone(), self.now, self.step);
        if ending.verb == Verb::Complete {
            let message = self.leave(name, id, "completed");
            return match options {
                Some(options) if options.journal => self.enter(&format!("{name}/$journal"), message),
                Some(_) if message.source_journal => self.enter("$journal", message),
                _ => {}
            };
        }
        let (tail, failed) = (self.count(), ending.verb == Verb::Abandon);
        let message = self.message(name, id);
        message.lock = None;
        message.priority = ending.priority.unwrap_or(message.priority);
        message.note = ending.note.clone().or(message.note.take());
        if failed {
            (message.failures, message.rests_on) = (message.failures + 1, step);
        }
        let penalties = options.filter(|_| failed);
        let limit = penalties.as_ref().and_then(|options| options.max_deliveries);
        if ending.verb == Verb::DeadLetter || limit.is_some_and(|limit| message.failures >= limit) {
            let message = self.leave(name, id, "dead_lettered");
            return self.enter(&format!("{name}/$deadletter"), message);
        }
        let backoff = penalties.map_or(Duration::ZERO, |options| {
            (options.backoff * (1 << (message.failures - 1).min(20)))
                .min(options.backoff_max.max(options.backoff))
        });
        match (ending.delay, message.place) {
            (Some(delay), _) => message.place = Place::after(now, delay),
            _ if ending.verb == Verb::Defer => message.place = Place::Deferred,
            (_, Place::Deferred) => {}
            (_, Place::Scheduled(due)) if due > now => {}
            _ if !backoff.is_zero() => message.place = Place::after(now, backoff),
            (_, Place::Scheduled(_)) => (message.place, message.arrival) = (Place::Ready, tail),
            (_, Place::Ready) => {}
        }
    }

    pub fn end_receiver(&mut self, receiver: usize, verb: Verb) {
        self.end_locks(|lock| (lock.receiver == receiver).then_some(verb));
    }

    pub fn advance_to(&mut self, now: Duration) {
        self.now = now;
        self.end_locks(|lock| (lock.until <= now).then_some(Verb::Abandon));
        let is_due =
            |held: &Message| held.lock.is_none() && matches!(held.place, Place::Scheduled(due) if due <= now);
        for name in Vec::from_iter(self.queues.keys().cloned()) {
            for id in self.queues[&name].ids_where(is_due) {
                let (tail, message) = (self.count(), self.message(&name, id));
                (message.place, message.arrival) = (Place::Ready, tail);
            }
        }
    }

    pub fn close(&mut self) {
        self.end_locks(|_| Some(Verb::Release));
    }

    /// Any lock that is left was cut short by a crash.
    pub fn open(&mut self, now: Duration) {
        self.now = now;
        for name in Vec::from_iter(self.queues.keys().cloned()) {
            for id in self.queues[&name].ids_where(|message| message.express) {
                self.leave(&name, id, "express_discarded");
            }
        }
        self.end_locks(|lock| Some(if lock.taken { Verb::Complete } else { Verb::Abandon }));
        self.advance_to(now);
    }
}
