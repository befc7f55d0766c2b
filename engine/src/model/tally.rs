//! What has happened to a message so far, in numbers.

use super::cause::Cause;
use super::entry::Place;
use super::event::{Fate, To};
use super::queue::Role;

/// How often each thing has happened to a message, in any queue. Nothing resets these, and each
/// stops at the largest number that it can hold. Like a delivery count, one may be too low after a crash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// It was handed to a receiver.
    pub deliveries: u32,
    /// A receiver released it.
    pub releases: u16,
    /// Its lock ran out.
    pub expired_locks: u16,
    /// It entered a dead-letter queue.
    pub dead_letterings: u16,
    /// It was redriven, or made ready ahead of its time.
    pub revivals: u16,
}

impl Tally {
    /// What a move adds. A delivery counts when it ends, so that locking changes nothing here.
    #[inline]
    pub(crate) fn of_move(from: Place, fate: &Fate, is_early: bool) -> Tally {
        let was_seen = !matches!(fate.cause, Cause::NotHandedOver | Cause::Damaged);
        let is_dead_letter =
            matches!(fate.to, To::Queue(queue) if !matches!(queue.role(), Role::Main | Role::Journal));
        Tally {
            deliveries: (from == Place::Locked && was_seen).into(),
            releases: (fate.cause == Cause::Released).into(),
            expired_locks: (fate.cause == Cause::LockExpired).into(),
            dead_letterings: is_dead_letter.into(),
            revivals: (fate.cause == Cause::Redriven || (fate.cause == Cause::Due && is_early)).into(),
        }
    }

    #[inline]
    pub(crate) fn and(self, more: Tally) -> Tally {
        Tally {
            deliveries: self.deliveries.saturating_add(more.deliveries),
            releases: self.releases.saturating_add(more.releases),
            expired_locks: self.expired_locks.saturating_add(more.expired_locks),
            dead_letterings: self.dead_letterings.saturating_add(more.dead_letterings),
            revivals: self.revivals.saturating_add(more.revivals),
        }
    }
}
