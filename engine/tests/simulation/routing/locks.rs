//! The model's deliveries, sessions and timers.

use restante::Cause;

use super::model::{DEAD, Message, Model};

impl Model {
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

    fn has_expired(&self, message: &Message) -> bool {
        message.lock.is_none() && message.expires.is_some_and(|expires| expires < self.now)
    }

    /// Whether a message has come back from a lock that held off its expiry.
    pub fn is_overdue(&self) -> bool {
        self.queues.values().flat_map(|queue| &queue.messages).any(|held| self.has_expired(held))
    }

    pub fn run_timers(&mut self) {
        for name in Vec::from_iter(self.queues.keys().cloned()) {
            for message in self.in_order(&name) {
                if !self.has_expired(&message) {
                    continue;
                } else if self.queues[&name].options.discard_expired {
                    self.discard(&name, &message, Cause::Expired, "expired");
                } else {
                    self.leave(&name, &message, "dead_lettered");
                    self.bury(&name, &format!("{name}{DEAD}"), &message, Cause::Expired, "expired");
                }
            }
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
