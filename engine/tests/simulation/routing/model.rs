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
    pub holds_up: bool,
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

    fn is_suspect(&self) -> bool {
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

    fn message(&mut self, name: &str, arrival: u64) -> &mut Message {
        self.queue(name).messages.iter_mut().find(|held| held.arrival == arrival).unwrap()
    }

    pub fn count(&mut self) -> u64 {
        self.counter += 1;
        self.counter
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
        let message = Message { arrival: self.count(), lock: None, due, ..message.clone() };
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
        self.enter(main, &Message { failures: 0, crashes: 0, reason: None, ..message });
        self.tell(name, id, Cause::Redriven, Some(main));
        Ok(vec![1.to_string()])
    }

    fn make_due(&mut self, name: &str, message: &Message) {
        let arrival = if message.holds_up { message.arrival } else { self.count() };
        let held = self.message(name, message.arrival);
        (held.due, held.holds_up, held.arrival) = (None, false, arrival);
        self.tell(name, message.id, Cause::Due, None);
    }

    fn is_held_up(&self, name: &str, session: Option<&str>) -> bool {
        self.queues[name].messages.iter().any(|held| held.holds_up && held.session == session)
    }

    /// The free session whose waiting message is oldest.
    pub fn next_session(&self, name: &str) -> Option<&'static str> {
        let queue = &self.queues[name];
        let mut waiting = self.ready(name).into_iter().filter_map(|held| held.session);
        waiting
            .find(|session| !queue.owners.contains_key(session) && !self.is_held_up(name, Some(session)))
            .filter(|_| !queue.deliveries_paused)
    }

    /// Locks the next messages, and gives each id with the number of its delivery.
    pub fn receive(
        &mut self,
        name: &str,
        session: Option<&str>,
        holder: u64,
        count: usize,
    ) -> Vec<(u64, u64)> {
        let is_own = |held: &Message| session.is_none() || held.session == session;
        // What rests in a queue that forwards is on its way to the target.
        let queue = &self.queues[name];
        if queue.deliveries_paused
            || queue.options.forward_to.is_some()
            || (session.is_some() && self.is_held_up(name, session))
        {
            return Vec::new();
        }
        let mut next = Vec::from_iter(self.ready(name).into_iter().filter(is_own).take(count));
        let mut locked = self.queues[name].messages.iter().filter(|held| held.lock.is_some() && is_own(held));
        next.truncate(match next.iter().position(Message::is_suspect) {
            Some(0) => usize::from(!locked.any(|held| session.is_some() || held.is_suspect())),
            first_suspect => first_suspect.unwrap_or(count),
        });
        let lock = |message: &Message| {
            let delivery = self.count();
            self.message(name, message.arrival).lock = Some((delivery, holder));
            self.tell(name, message.id, Cause::Delivered, None);
            (message.id, delivery)
        };
        next.iter().map(lock).collect()
    }

    /// Ends the locks that are `chosen` by delivery and holder. Says whether there was one.
    pub fn end_locks(&mut self, cause: Cause, chosen: impl Fn(u64, u64) -> bool) -> bool {
        let mut found = false;
        for name in Vec::from_iter(self.queues.keys().cloned()) {
            for message in self.in_order(&name) {
                if message.lock.is_some_and(|(delivery, holder)| chosen(delivery, holder)) {
                    self.end_lock(&name, &message, cause);
                    found = true;
                }
            }
        }
        found
    }

    fn end_lock(&mut self, name: &str, message: &Message, cause: Cause) {
        if cause == Cause::Completed {
            return self.discard(name, message, cause, "completed");
        } else if cause == Cause::Rejected {
            self.leave(name, message, "dead_lettered");
            return self.bury(name, &format!("{name}{DEAD}"), message, cause, "unwanted");
        }
        let (options, now) = (self.queues[name].options.clone(), self.now);
        let held = self.message(name, message.arrival);
        held.lock = None;
        held.crashes = match cause {
            Cause::Crash if name.contains('$') => 1,
            Cause::Crash => held.crashes + 1,
            Cause::Abandoned => 0,
            _ => held.crashes,
        };
        if matches!(cause, Cause::Abandoned | Cause::Crash | Cause::LockExpired | Cause::ReceiverDropped) {
            held.failures += 1;
            held.due = (!options.backoff.is_zero()).then(|| now + options.backoff.as_secs());
            held.holds_up = held.due.is_some() && options.sessions;
        }
        self.tell(name, message.id, cause, None);
    }

    pub fn holds_session(&self, holder: u64) -> bool {
        self.queues.values().flat_map(|queue| queue.owners.values()).any(|(owner, _)| *owner == holder)
    }

    pub fn end_session(&mut self, holder: u64, cause: Cause) {
        self.queues.values_mut().for_each(|queue| queue.owners.retain(|_, (owner, _)| *owner != holder));
        self.end_locks(cause, |_, other| other == holder);
    }

    /// The holder of the session whose lock has been over for longest.
    pub fn lapsed(&self) -> Option<u64> {
        let owners = self.queues.values().flat_map(|queue| queue.owners.values());
        owners.filter(|(_, last)| *last < self.now).min_by_key(|(_, last)| *last).map(|(owner, _)| *owner)
    }

    pub fn run_timers(&mut self) {
        for name in Vec::from_iter(self.queues.keys().cloned()) {
            for message in self.in_order(&name) {
                if message.due.is_some_and(|due| due < self.now) {
                    self.make_due(&name, &message);
                }
            }
        }
    }

    pub fn stop(&mut self, cause: Cause) {
        self.queues.values_mut().for_each(|queue| queue.owners.clear());
        self.end_locks(cause, |_, _| true);
    }
}
