//! What a store should hold, by the rules of the manual alone. It is plain and slow, and calls nothing.

mod locks;
mod message;
mod notes;
mod queue;
mod sending;
mod story;
mod time;
mod transaction;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use restante::{Bytes, Cause, QueueOptions};

pub use self::locks::Ending;
pub use self::message::{Draft, Due, LABEL, Message, Place};
pub use self::notes::{Counts, Noted, Notes};
pub use self::queue::Queue;
pub use self::sending::{DUPLICATE, Send};
pub use self::story::{Line, Story, receiver_name};
pub use self::transaction::{Change, Transaction};

/// The ids or the count that a call gives, or the name of the error that it is refused with.
pub type Answer = Result<Vec<u64>, &'static str>;

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub queues: BTreeMap<String, Queue>,
    pub keys: BTreeMap<Bytes, Bytes>,
    /// The step that last put or deleted each key.
    pub key_steps: BTreeMap<Bytes, usize>,
    /// Shared, since each step copies the model.
    pub stories: BTreeMap<u64, Rc<Story>>,
    pub notes: Notes,
    pub now: Duration,
    pub next_id: u64,
    /// Counts the changes that a crash keeps or loses as a whole.
    pub step: usize,
    counter: u64,
}

impl Model {
    pub fn new() -> Model {
        let queues = BTreeMap::from([("$journal".to_owned(), Queue::default())]);
        Model { queues, next_id: 1, ..Model::default() }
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

    fn names(&self) -> Vec<String> {
        self.queues.keys().cloned().collect()
    }

    fn enter(&mut self, name: &str, message: Message) {
        let (arrival, rests_on, queue) = (self.count(), self.step, self.queue(name));
        queue.entered += 1;
        queue.messages.push(Message { arrival, rests_on, ..message });
    }

    fn take_out(&mut self, name: &str, id: u64, counter: &'static str) -> Message {
        let queue = self.queue(name);
        *queue.left.entry(counter).or_default() += 1;
        queue.messages.extract_if(.., |message| message.id == id).next().unwrap()
    }

    fn discard(&mut self, name: &str, id: u64, cause: Cause, counter: &'static str) {
        self.take_out(name, id, counter);
        self.tell(name, id, cause);
    }

    fn move_to(&mut self, target: &str, name: &str, id: u64, cause: Cause, counter: &'static str) {
        let Message { sent, priority, failures, note, .. } = self.take_out(name, id, counter);
        let expires = self.queues[target].expiry(&sent, self.now);
        self.enter(target, Message { id, sent, priority, failures, note, expires, ..Message::default() });
        self.tell(name, id, cause).moved_to = Some(target.to_owned());
    }

    fn dead_letter(&mut self, name: &str, id: u64, cause: Cause) {
        self.move_to(&format!("{name}/$deadletter"), name, id, cause, "dead_lettered");
    }

    /// Creates the queue, or changes its options.
    pub fn define(&mut self, name: &str, options: QueueOptions) -> Answer {
        let born = self.count();
        for member in ["", "/$deadletter", "/$journal"] {
            self.queues.entry(format!("{name}{member}")).or_insert(Queue { born, ..Queue::default() });
        }
        self.queue(name).options = Some(options);
        Ok(Vec::new())
    }

    pub fn delete(&mut self, name: &str) -> Answer {
        let family = self.queues.extract_if(.., |member, _| member.split('/').next() == Some(name));
        let mut count = 0;
        for (member, queue) in Vec::from_iter(family) {
            count += queue.messages.len() as u64;
            for message in queue.messages {
                self.tell(&member, message.id, Cause::QueueDeleted);
            }
        }
        self.notes.forget_queue(name);
        Ok(vec![count])
    }

    pub fn purge(&mut self, name: &str) -> Answer {
        let ids = self.queues[name].ids_where(|_| true);
        ids.iter().for_each(|id| self.discard(name, *id, Cause::Purged, "purged"));
        Ok(vec![ids.len() as u64])
    }

    pub fn remove(&mut self, name: &str, id: u64) -> Answer {
        if self.message(name, id).lock.is_some() {
            return Err("MessageLocked");
        }
        self.discard(name, id, Cause::Removed, "removed");
        Ok(Vec::new())
    }

    pub fn close(&mut self) {
        self.notes.write();
        self.end_locks(Cause::StoreClosed, |_| true);
    }

    pub fn open(&mut self, now: Duration) {
        self.now = now;
        for name in self.names() {
            self.queue(&name).claims.retain(|_, claim| !claim.express);
            for id in self.queues[&name].ids_where(|message| message.sent.express) {
                self.discard(&name, id, Cause::ExpressDiscarded, "express_discarded");
            }
        }
        self.end_locks_after_crash();
        self.run_timers();
    }
}
