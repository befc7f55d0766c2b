//! What happens because time has passed.

use std::time::Duration;

use restante::Cause;

use super::{Answer, Message, Model, Place};

impl Model {
    /// Whether the timers have anything to do.
    pub fn is_overdue(&self) -> bool {
        let mut messages = self.queues.values().flat_map(|queue| &queue.messages);
        messages.any(|held| {
            held.lock.is_some_and(|lock| lock.until <= self.now)
                || self.has_expired(held)
                || self.is_due(held)
        })
    }

    fn has_expired(&self, message: &Message) -> bool {
        message.lock.is_none() && message.expires.is_some_and(|expires| expires <= self.now)
    }

    fn is_due(&self, message: &Message) -> bool {
        message.lock.is_none() && matches!(message.place, Place::Scheduled(due) if due <= self.now)
    }

    /// Locks and duplicate windows have as long to go as before.
    pub fn step_clock(&mut self, to: Duration) {
        let from = std::mem::replace(&mut self.now, to);
        for queue in self.queues.values_mut() {
            let locks = queue.messages.iter_mut().filter_map(|held| Some(&mut held.lock.as_mut()?.until));
            for until in locks.chain(queue.claims.values_mut().map(|claim| &mut claim.until)) {
                *until = until.saturating_add(to).saturating_sub(from);
            }
        }
    }

    /// When the last duplicate window ends.
    pub fn last_window_end(&self) -> Option<Duration> {
        self.queues.values().flat_map(|queue| queue.claims.values()).map(|claim| claim.until).max()
    }

    pub fn run_timers(&mut self) {
        let now = self.now;
        self.end_locks(Cause::LockExpired, |lock| lock.until <= now);
        for name in self.names() {
            for id in self.queues[&name].ids_where(|held| self.has_expired(held)) {
                self.expire(&name, id);
            }
            for id in self.queues[&name].ids_where(|held| self.is_due(held)) {
                self.make_ready(&name, id).unwrap();
            }
        }
    }

    fn expire(&mut self, name: &str, id: u64) {
        if self.queues[name].options.as_ref().unwrap().discard_expired
            || self.message(name, id).sent.discardable
        {
            self.discard(name, id, Cause::Expired, "expired");
        } else {
            self.dead_letter(name, id, Cause::Expired);
        }
    }

    pub fn make_ready(&mut self, name: &str, id: u64) -> Answer {
        let (tail, message) = (self.count(), self.message(name, id));
        if message.lock.is_some() {
            return Err("MessageLocked");
        } else if message.place != Place::Ready {
            (message.place, message.arrival) = (Place::Ready, tail);
            self.tell(name, id, Cause::Due);
        }
        Ok(Vec::new())
    }
}
