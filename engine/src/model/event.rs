//! The events: all that ever changes the state. They hold outcomes, so replaying them runs no policy.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

use super::cause::Cause;
use super::claim::{Claim, Digest};
use super::entry::{Entry, Flags, Key, Place};
use super::message::Terms;
use super::note::Note;
use super::queue::{Definition, QueueId};
use super::remark::Remark;
use super::time::{Lease, Millis};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Event<'a> {
    Store(Store<'a>),
    Move(Cow<'a, Move>),
    Clear(Clear),
    Define(Define),
    /// Changes what a queue keeps beside its messages.
    Set(QueueId, Setting),
    Epoch(Epoch),
    Note(Box<Note>),
}

/// Empties a queue, or deletes its family.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Clear {
    pub(crate) queue: QueueId,
    pub(crate) messages: u64,
    /// The family's name, if it is deleted.
    pub(crate) deletes: Option<Arc<str>>,
}

/// Creates or changes a family.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Define {
    pub(crate) queue: QueueId,
    pub(crate) definition: Arc<Definition>,
    /// So that the history can say what changed.
    pub(crate) before: Option<Arc<Definition>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Setting {
    /// Puts or deletes a key.
    Value(Bytes, Option<Bytes>),
    Claims(Vec<Claim>),
    /// Forgets claims.
    Lapsed(Vec<Digest>),
    /// Sets or removes a subscription's rule: its name, and its filter's text.
    Rule(String, Option<String>),
}

/// Messages with consecutive ids and the same terms enter a queue. Their bodies precede it in the log.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Store<'a> {
    pub(crate) queue: QueueId,
    pub(crate) first_id: u64,
    /// With its due time on the wall clock, or none.
    pub(crate) terms: Terms,
    /// The shorter of the message's and the queue's, or zero.
    pub(crate) ttl: Millis,
    pub(crate) remark: Option<Arc<Remark>>,
    pub(crate) sizes: Cow<'a, [u32]>,
}

/// Entries of one place all meet one fate.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Move {
    pub(crate) queue: QueueId,
    pub(crate) from: Place,
    pub(crate) runs: SmallVec<Run, 1>,
    pub(crate) fate: Fate,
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

    /// The run in parts that surely have no other entry in between. In the order of ids, a message
    /// that has arrived twice may lie between two neighbours.
    #[inline]
    pub(crate) fn gapless(self, place: Place) -> impl Iterator<Item = Run> {
        let is_whole = self.key.tie == 0 || place == Place::Locked;
        let (parts, count) = if is_whole { (1, self.count) } else { (self.count, 1) };
        (0..u64::from(parts)).map(move |part| {
            let key = Key {
                tie: self.key.tie.wrapping_add(part),
                arrival: self.key.arrival.wrapping_add(part),
                ..self.key
            };
            Run { key, id: self.id.wrapping_add(part), count }
        })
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
    pub(crate) amendment: Option<Box<Amendment>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Amendment {
    pub(crate) failures: Failures,
    pub(crate) priority: Option<u32>,
    pub(crate) remark: Option<Option<Arc<Remark>>>,
    /// A time to live that starts now.
    pub(crate) ttl: Option<Millis>,
    /// Takes the place of the entry's [`Flags::SUSPICION`].
    pub(crate) suspicion: Option<Flags>,
}

impl Fate {
    #[inline]
    pub(crate) fn new(to: To, cause: Cause) -> Fate {
        Fate { to, cause, amendment: None }
    }

    pub(crate) fn amended(to: To, cause: Cause, amendment: Amendment) -> Fate {
        Fate { to, cause, amendment: (amendment != Amendment::default()).then(|| Box::new(amendment)) }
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
    /// It stays, and a copy arrives in another queue. One that is scheduled is so there too.
    Copy(QueueId),
    /// It stays, and that queue counts it as one that it did not take.
    Skip(QueueId),
}

impl To {
    pub(crate) fn target(self) -> Option<QueueId> {
        if let To::Queue(target) | To::Copy(target) | To::Skip(target) = self { Some(target) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lock {
    pub(crate) holder: u32,
    pub(crate) lease: Lease,
    pub(crate) deadline: Millis,
    pub(crate) taken: bool,
    /// The entries' failed deliveries, so that the history can say which delivery this is.
    pub(crate) failures: u32,
}

impl Lock {
    /// The lock that an entry has.
    #[inline]
    pub(crate) fn of(entry: &Entry) -> Lock {
        let Entry { holder, lease, deadline, failures, .. } = *entry;
        Lock { holder, lease, deadline, taken: false, failures }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Failures {
    #[default]
    Keep,
    Increment,
    Reset,
}

/// The store was opened or closed, has reserved more ids, has seen the wall clock step, or is given a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Epoch {
    pub(crate) epoch: u64,
    pub(crate) next_id: u64,
    /// No id from here on is handed out before a later reservation is durable.
    pub(crate) reserved_id: u64,
    /// The steady clock at the time of the record.
    pub(crate) steady: Millis,
    /// In a driven store: the index of the last command.
    pub(crate) applied: u64,
}
