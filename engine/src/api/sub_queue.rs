//! The names of a queue's dead-letter queues and journal.

use crate::model::queue::Role;

/// One of the queues that come with each queue and topic, for a program that deals in names.
///
/// ```
/// use restante::SubQueue;
///
/// let name = SubQueue::DeadLetters.name_in("orders");
/// assert_eq!(name, "orders/$deadletter");
/// assert_eq!(SubQueue::parse(&name), Some(("orders", SubQueue::DeadLetters)));
/// assert_eq!(SubQueue::parse("$journal"), Some(("", SubQueue::Journal)));
/// assert_eq!(SubQueue::parse("orders"), None);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SubQueue {
    /// See [`Queue::dead_letters`](crate::Queue::dead_letters).
    DeadLetters,
    /// See [`Queue::transfer_dead_letters`](crate::Queue::transfer_dead_letters). The store's own is
    /// [`Store::transactional_dead_letters`](crate::Store::transactional_dead_letters).
    TransferDeadLetters,
    /// See [`Queue::journal`](crate::Queue::journal).
    Journal,
}

impl SubQueue {
    /// Its name, if it belongs to the queue of that name. An empty name stands for the store.
    pub fn name_in(self, queue: &str) -> String {
        let role = match self {
            SubQueue::DeadLetters => Role::DeadLetters,
            SubQueue::TransferDeadLetters => Role::TransferDeadLetters,
            SubQueue::Journal => Role::Journal,
        };
        role.name_in(&queue.into()).to_string()
    }

    /// If the name is that of a sub-queue: the name of the queue that it belongs to, and which it is.
    pub fn parse(name: &str) -> Option<(&str, SubQueue)> {
        match Role::parse(name) {
            (_, Role::Main) => None,
            (queue, Role::DeadLetters) => Some((queue, SubQueue::DeadLetters)),
            (queue, Role::TransferDeadLetters) => Some((queue, SubQueue::TransferDeadLetters)),
            (queue, Role::Journal) => Some((queue, SubQueue::Journal)),
        }
    }
}
