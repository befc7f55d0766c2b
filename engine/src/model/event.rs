//! The events: all that ever changes the state. They hold outcomes, so replaying them runs no policy.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::entry::{Entry, Key, Place};
use super::message::Terms;
use super::queue::{Definition, QueueId};
use super::remark::Remark;
use super::time::{Lease, Millis};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Event<'a> {
    Store(Store<'a>),
    Move(Cow<'a, Move>),
    /// Empties a queue.
    Clear(QueueId),
    /// Creates or changes a family, or deletes it.
    Define(QueueId, Option<Arc<Definition>>),
    Epoch(Epoch),
}

/// Messages with consecutive ids and the same terms enter a queue. Their bodies precede it in the log.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Store<'a> {
    pub(crate) queue: QueueId,
    pub(crate) first_id: u64,
    pub(crate) terms: Terms,
    pub(crate) sizes: Cow<'a, [u32]>,
}

/// Entries of one place all meet one fate.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Move {
    pub(crate) queue: QueueId,
    pub(crate) from: Place,
    pub(crate) runs: SmallVec<[Run; 1]>,
    pub(crate) fate: Fate,
    /// The receiver's name, when they are locked.
    pub(crate) by: Option<Arc<str>>,
}

/// Neighbours in one place, with consecutive ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Run {
    pub(crate) key: Key,
    pub(crate) id: u64,
    pub(crate) count: u32,
}

impl Run {
    #[inline]
    pub(crate) fn of(entry: &Entry) -> Run {
        Run { key: entry.key(), id: entry.id, count: 1 }
    }

    /// Takes in the entry if no other can lie between it and the run.
    #[inline]
    pub(crate) fn extend(&mut self, place: Place, entry: &Entry) -> bool {
        let count = u64::from(self.count);
        let adjacent = match place {
            Place::Locked => entry.rank == self.key.rank + count,
            _ => {
                let tie = if self.key.tie == 0 { 0 } else { entry.id };
                entry.key() == Key { rank: self.key.rank, tie, arrival: self.key.arrival + count }
            }
        };
        let extends = adjacent && entry.id == self.id + count;
        self.count += u32::from(extends);
        extends
    }
}

/// Where an entry goes, why, and what changes about it on the way.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fate {
    pub(crate) to: To,
    pub(crate) cause: Cause,
    pub(crate) failures: Failures,
    pub(crate) priority: Option<u32>,
    pub(crate) remark: Option<Option<Arc<Remark>>>,
}

impl Fate {
    #[inline]
    pub(crate) fn new(to: To, cause: Cause) -> Fate {
        Fate { to, cause, failures: Failures::Keep, priority: None, remark: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum To {
    Gone,
    /// From a lock it gets its old place back; from being parked it arrives anew.
    Ready,
    Locked(Lock),
    Parked(u64),
    /// It arrives in another queue, ready.
    Queue(QueueId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lock {
    pub(crate) holder: u32,
    pub(crate) lease: Lease,
    pub(crate) deadline: Millis,
    pub(crate) taken: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failures {
    Keep,
    Increment,
    Reset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    Delivered,
    Renewed,
    Completed,
    /// By a receive-and-delete.
    Taken,
    Abandoned,
    Released,
    Rejected,
    Deferred,
    LockExpired,
    ReceiverDropped,
    ReceiverClosed,
    /// The receive was dropped before it handed the message over.
    NotHandedOver,
    StoreClosed,
    Crash,
    Due,
    ExpressDiscarded,
    Removed,
    Damaged,
    /// To make room under a quota.
    Evicted,
    /// By the retention of a journal or dead-letter queue.
    Trimmed,
    Redriven,
}

/// The store was opened or closed, or has reserved more ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Epoch {
    pub(crate) epoch: u64,
    pub(crate) next_id: u64,
    /// No id from here on is handed out before a later reservation is durable.
    pub(crate) reserved_id: u64,
}
