//! Commits, and changes of keys.

use restante::{Bytes, Cause};

use super::message::Suspicion;
use super::{Answer, Ending, Model, Send};

#[derive(Clone, Debug)]
pub struct Change {
    pub key: Bytes,
    pub expected: Option<Option<Bytes>>,
    pub value: Option<Bytes>,
}

#[derive(Clone, Debug, Default)]
pub struct Transaction {
    pub sends: Vec<Send>,
    pub changes: Vec<Change>,
    /// The deliveries that it has received itself.
    pub received: Vec<u64>,
    /// Deliveries that it ends otherwise than by completing them.
    pub settled: Option<(Vec<u64>, Ending)>,
    pub completed: Vec<u64>,
}

impl Model {
    /// If it is refused, an abort follows as a step of its own.
    pub fn commit(&mut self, transaction: &Transaction) -> Answer {
        let complete = Ending::by(Cause::Completed);
        let (settled, ending) = transaction.settled.clone().unwrap_or((Vec::new(), complete.clone()));
        let unsettled = transaction.received.iter().filter(|delivery| !settled.contains(delivery));
        let completed = Vec::from_iter(unsettled.chain(&transaction.completed).copied());
        self.check_settlement(&settled, &ending)?;
        self.check_settlement(&completed, &complete)?;

        let mut keys = self.keys.clone();
        for Change { key, expected, value } in transaction.changes.iter().cloned() {
            let found = keys.remove(&key);
            if expected.is_some_and(|expected| expected != found) {
                return Err("KeyChanged");
            }
            keys.extend(value.map(|value| (key, value)));
        }
        let rejected = if ending.cause == Cause::Rejected { &settled[..] } else { &[] };
        let plan = self.admit(&transaction.sends, &[&completed, rejected].concat())?;

        self.settle(&settled, &ending).and(self.settle(&completed, &complete)).unwrap();
        self.keys = keys;
        self.key_steps.extend(transaction.changes.iter().map(|change| (change.key.clone(), self.step)));
        Ok(self.store(plan))
    }

    /// Locks that have ended stay so, and those from outside stay valid.
    pub fn abort(&mut self, transaction: &Transaction) {
        self.end_locks(Cause::Aborted, |lock| transaction.received.contains(&lock.delivery));
    }

    /// A store that has no room for a commit counts no failed deliveries.
    pub fn abort_blamelessly(&mut self, transaction: &Transaction) {
        for (name, id, lock) in self.locks() {
            if transaction.received.contains(&lock.delivery) {
                self.message(&name, id).suspicion = Suspicion::None;
                self.keep(&name, id, &Ending::by(Cause::Aborted), false);
            }
        }
    }
}
