//! Deliveries, and all the ways in which they end.

use std::collections::BTreeMap;
use std::time::Duration;

use restante::Cause;

use super::message::{Lock, Suspicion, after};
use super::{Answer, Model, Place, receiver_name};

#[derive(Clone, Debug)]
pub struct Ending {
    pub cause: Cause,
    pub priority: Option<u32>,
    pub delay: Option<Duration>,
    pub note: Option<String>,
}

impl Ending {
    pub fn by(cause: Cause) -> Ending {
        Ending { cause, priority: None, delay: None, note: None }
    }

    fn is_failure(&self) -> bool {
        matches!(self.cause, Cause::Abandoned | Cause::LockExpired | Cause::Aborted | Cause::ReceiverDropped)
    }

    /// Whether it shows that the process survives the message.
    fn acquits(&self) -> bool {
        matches!(self.cause, Cause::Abandoned | Cause::Deferred | Cause::Aborted)
    }
}

impl Model {
    /// Gives the numbers of the deliveries.
    pub fn lock(&mut self, name: &str, ids: &[u64], receiver: usize, lock: Option<Duration>) -> Vec<u64> {
        let options = self.queues[name].options.clone().unwrap_or_default();
        let until = self.now.saturating_add(lock.unwrap_or(options.lock));
        let lock = |id: &u64| {
            let delivery = self.count();
            let message = self.message(name, *id);
            message.lock = Some(Lock { delivery, receiver, until, taken: false });
            let count = message.failures + 1;
            self.tell(name, *id, Cause::Delivered).delivery = Some((receiver_name(receiver), count));
            delivery
        };
        ids.iter().map(lock).collect()
    }

    pub fn mark_taken(&mut self, name: &str, ids: &[u64]) {
        ids.iter().for_each(|id| self.message(name, *id).lock.as_mut().unwrap().taken = true);
    }

    /// Queue by queue, the oldest first, and in the order of their delivery.
    pub fn locks(&self) -> Vec<(String, u64, Lock)> {
        let mut locks = Vec::new();
        for (name, queue) in &self.queues {
            let locked = queue.messages.iter().filter_map(|held| Some((held.id, held.lock?)));
            locks.extend(locked.map(|(id, lock)| (name.clone(), id, lock)));
        }
        locks.sort_by_key(|(name, _, lock)| (self.queues[name].born, lock.delivery));
        locks
    }

    pub(super) fn check_settlement(&self, deliveries: &[u64], ending: &Ending) -> Result<(), &'static str> {
        let mut locks = self.locks();
        locks.retain(|(.., lock)| deliveries.contains(&lock.delivery));
        if !deliveries.iter().all(|delivery| locks.iter().any(|(.., lock)| lock.delivery == *delivery)) {
            return Err("LockLost");
        } else if ending.cause == Cause::Rejected && locks.iter().any(|(name, ..)| name.contains('$')) {
            return Err("NotAllowed");
        }
        Ok(())
    }

    pub fn settle(&mut self, deliveries: &[u64], ending: &Ending) -> Answer {
        self.check_settlement(deliveries, ending)?;
        self.end_locks_as(ending, |lock| deliveries.contains(&lock.delivery));
        Ok(Vec::new())
    }

    pub fn end_locks(&mut self, cause: Cause, chosen: impl Fn(&Lock) -> bool) {
        self.end_locks_as(&Ending::by(cause), chosen);
    }

    fn end_locks_as(&mut self, ending: &Ending, chosen: impl Fn(&Lock) -> bool) {
        for (name, id, _) in self.locks().into_iter().filter(|(.., lock)| chosen(lock)) {
            if matches!(ending.cause, Cause::Completed | Cause::Taken) {
                self.complete(&name, id, ending.cause);
                continue;
            } else if ending.acquits() {
                self.message(&name, id).suspicion = Suspicion::None;
            }
            self.keep(&name, id, ending, ending.is_failure());
        }
    }

    /// Any lock that an open finds was cut short by a crash.
    pub(super) fn end_locks_after_crash(&mut self) {
        let locks = self.locks();
        for (name, id, lock) in &locks {
            if lock.taken {
                self.complete(name, *id, Cause::Taken);
                continue;
            }
            let in_company = locks.iter().filter(|(.., other)| other.receiver == lock.receiver).count() > 1;
            let (is_last, is_main) = (self.is_last_delivery(name, *id), self.queues[name].options.is_some());
            let message = self.message(name, *id);
            let is_spared = is_last && in_company && !message.is_suspect();
            let is_suspect = is_main && (is_spared || message.suspicion != Suspicion::None);
            message.suspicion = if is_suspect { Suspicion::Suspect } else { Suspicion::Crashed };
            self.keep(name, *id, &Ending::by(Cause::Crash), !is_spared);
        }
    }

    /// Whether a crash has found each message locked, and whether it is a suspect.
    pub fn suspicions(&self) -> BTreeMap<u64, [bool; 2]> {
        let held = self.queues.values().flat_map(|queue| &queue.messages);
        held.map(|held| (held.id, [held.suspicion != Suspicion::None, held.is_suspect()])).collect()
    }

    fn is_last_delivery(&mut self, name: &str, id: u64) -> bool {
        let limit = self.queues[name].options.as_ref().and_then(|options| options.max_deliveries);
        limit.is_some_and(|limit| self.message(name, id).failures + 1 >= limit)
    }

    fn complete(&mut self, name: &str, id: u64, cause: Cause) {
        let asks = self.message(name, id).sent.source_journal;
        match &self.queues[name].options {
            Some(options) if options.journal => {
                self.move_to(&format!("{name}/$journal"), name, id, cause, "completed")
            }
            Some(_) if asks => self.move_to("$journal", name, id, cause, "completed"),
            _ => self.discard(name, id, cause, "completed"),
        }
    }

    pub(super) fn keep(&mut self, name: &str, id: u64, ending: &Ending, failed: bool) {
        let (options, now, step) = (self.queues[name].options.clone(), self.now, self.step);
        let (tail, is_last) = (self.count(), self.is_last_delivery(name, id));
        let message = self.message(name, id);
        message.lock = None;
        message.priority = ending.priority.unwrap_or(message.priority);
        message.note = ending.note.clone().or(message.note.take());
        if failed {
            (message.failures, message.rests_on) = (message.failures + 1, step);
        }
        if ending.cause == Cause::Rejected || (failed && is_last) {
            return self.dead_letter(name, id, ending.cause);
        }
        let backoff = options.filter(|_| failed).map_or(Duration::ZERO, |options| {
            (options.backoff * (1 << (message.failures - 1).min(20)))
                .min(options.max_backoff.max(options.backoff))
        });
        match (ending.delay, message.place) {
            (Some(delay), _) => message.place = Place::Scheduled(after(now, delay)),
            _ if ending.cause == Cause::Deferred => message.place = Place::Deferred,
            (_, Place::Deferred) => {}
            (_, Place::Scheduled(due)) if due > now => {}
            _ if !backoff.is_zero() => message.place = Place::Scheduled(after(now, backoff)),
            (_, Place::Scheduled(_)) => (message.place, message.arrival) = (Place::Ready, tail),
            (_, Place::Ready) => {}
        }
        self.tell(name, id, ending.cause);
    }
}
