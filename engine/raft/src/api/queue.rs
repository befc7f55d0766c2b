//! A replicated queue.

use std::sync::Arc;
use std::time::Duration;

use restante::driven::{Answer, CallId, Command};
use restante::{Message, QueueOptions, Redrive, Sent, SubQueue};

use super::store::unexpected;
use crate::{Pending, Receiver, Result, Store};

/// A queue of a replicated [`Store`], by its name. Each method does what that of its name in
/// [`restante::Queue`] does. To look into it, use [`Store::view`].
#[derive(Clone, Debug)]
pub struct Queue {
    pub(super) store: Store,
    pub(super) name: Arc<str>,
}

pub(super) fn all_sent(answer: Answer) -> Result<Vec<Sent>> {
    if let Answer::Sent(all) = answer { Ok(all) } else { Err(unexpected(answer)) }
}

fn count(answer: Answer) -> Result<u64> {
    if let Answer::Count(count) = answer { Ok(count) } else { Err(unexpected(answer)) }
}

impl Queue {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The same queue under a name for traces.
    #[must_use]
    pub fn acting_as(&self, name: &str) -> Queue {
        Queue { store: self.store.acting_as(name), name: Arc::clone(&self.name) }
    }

    /// See [`Store::once`].
    #[must_use]
    pub fn once(&self, call: CallId) -> Queue {
        Queue { store: self.store.once(call), name: Arc::clone(&self.name) }
    }

    /// Sends a message. Even an express one is confirmed only once a majority has it on disk.
    pub fn send(&self, message: Message) -> Pending<Sent> {
        self.store.call(Command::send(&self.name, [message]), |answer| match answer {
            Answer::Sent(mut all) if all.len() == 1 => Ok(all.remove(0)),
            other => Err(unexpected(other)),
        })
    }

    /// Sends many, all or none.
    pub fn send_batch(&self, messages: impl IntoIterator<Item = Message>) -> Pending<Vec<Sent>> {
        self.store.call(Command::send(&self.name, messages), all_sent)
    }

    /// A receiver that watches this queue.
    pub fn receiver(&self, name: &str) -> Receiver {
        let receiver = self.store.receiver(name);
        receiver.watch(self);
        receiver
    }

    /// Ends the locks that any receiver of that name holds here, as failed deliveries, and gives their
    /// number. It is for a client that is known to be gone, along with the node that it called.
    pub fn abandon_locks_of(&self, receiver: &str) -> Pending<u64> {
        self.store.acting_as(receiver).call(Command::drop_receiver(&[self.name.to_string()], None), count)
    }

    /// Its dead-letter queue.
    pub fn dead_letters(&self) -> Queue {
        self.store.queue(&SubQueue::DeadLetters.name_in(&self.name))
    }

    /// Where its messages go when they cannot be forwarded.
    pub fn transfer_dead_letters(&self) -> Queue {
        self.store.queue(&SubQueue::TransferDeadLetters.name_in(&self.name))
    }

    /// Its journal.
    pub fn journal(&self) -> Queue {
        self.store.queue(&SubQueue::Journal.name_in(&self.name))
    }

    /// Moves up to 65,536 messages out of this dead-letter queue, and gives their number.
    pub fn redrive(&self, redrive: Redrive) -> Pending<u64> {
        self.store.call(Command::redrive(&self.name, redrive), count)
    }

    /// Discards the message with that id, unless a receiver holds it.
    pub fn remove(&self, id: u64) -> Pending<()> {
        self.store.run(Command::remove(&self.name, id))
    }

    /// Makes a scheduled or deferred message ready now. Gives `false` if it was ready already.
    pub fn make_ready(&self, id: u64) -> Pending<bool> {
        self.store.call(Command::make_ready(&self.name, id), |answer| Ok(count(answer)? > 0))
    }

    /// Replaces its options.
    pub fn set_options(&self, options: QueueOptions) -> Pending<()> {
        self.store.run(Command::set_options(&self.name, options))
    }

    /// Refuses sends for that long, or with `Duration::MAX` until they are resumed.
    pub fn pause_sends(&self, duration: Duration) -> Pending<()> {
        self.store.run(Command::pause_sends(&self.name, duration))
    }

    /// Ends a pause of sends.
    pub fn resume_sends(&self) -> Pending<()> {
        self.pause_sends(Duration::ZERO)
    }

    /// Delivers nothing for that long, or with `Duration::MAX` until deliveries are resumed.
    pub fn pause_deliveries(&self, duration: Duration) -> Pending<()> {
        self.store.run(Command::pause_deliveries(&self.name, duration))
    }

    /// Ends a pause of deliveries.
    pub fn resume_deliveries(&self) -> Pending<()> {
        self.pause_deliveries(Duration::ZERO)
    }

    /// Discards all its messages, and gives their number.
    pub fn purge(&self) -> Pending<u64> {
        self.store.call(Command::purge(&self.name), count)
    }

    /// Deletes it with its dead letters, journal and subscriptions, and gives the number of messages that went.
    pub fn delete(&self) -> Pending<u64> {
        self.store.call(Command::delete(&self.name), count)
    }

    /// Deletes it, unless one of those holds a message.
    pub fn delete_if_empty(&self) -> Pending<()> {
        self.store.run(Command::delete_if_empty(&self.name))
    }
}
