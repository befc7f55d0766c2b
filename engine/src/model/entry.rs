//! An entry: a message as one queue holds it. It has the message's id, and never its location.

use std::sync::Arc;

use super::cause::Cause;
use super::named::named;
use super::remark::{Remark, SessionTag};
use super::tally::Tally;
use super::time::{self, Lease, Millis, NEVER};

/// Where in its queue an entry is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    #[default]
    Ready,
    Locked,
    Parked,
}

impl Place {
    pub(crate) const ALL: [Place; 3] = [Place::Ready, Place::Locked, Place::Parked];
}

/// Parked entries are ranked by when they are due. These ranks lie beyond every time.
pub(crate) const SCHEDULED_FOR_EVER: u64 = NEVER - 8;
pub(crate) const AWAITING: u64 = NEVER - 3;
pub(crate) const DEFERRED: u64 = NEVER - 2;
pub(crate) const DAMAGED: u64 = NEVER - 1;

named! {
    /// The state of a message that a queue holds.
    MessageState {
        /// It waits for a receiver.
        Ready = "ready",
        /// A receiver holds it.
        Locked = "locked",
        /// It becomes ready at a set time.
        Scheduled = "scheduled",
        /// It is transactional, and waits for the last word on it between two machines.
        Awaiting = "awaiting",
        /// It is delivered only by id.
        Deferred = "deferred",
        /// Its stored bytes failed their checksum. It is never delivered.
        Damaged = "damaged",
    }
}

impl MessageState {
    #[inline]
    pub(crate) fn of(place: Place, rank: u64) -> MessageState {
        match (place, rank) {
            (Place::Ready, _) => MessageState::Ready,
            (Place::Locked, _) => MessageState::Locked,
            (Place::Parked, AWAITING) => MessageState::Awaiting,
            (Place::Parked, DEFERRED) => MessageState::Deferred,
            (Place::Parked, DAMAGED) => MessageState::Damaged,
            (Place::Parked, _) => MessageState::Scheduled,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Flags(pub(crate) u32);

impl Flags {
    pub(crate) const NONE: Flags = Flags(0);
    pub(crate) const EXPRESS: Flags = Flags(1);
    /// Its queue finds it by id through an index, since its neighbours' ids do not lead to it.
    pub(crate) const INDEXED: Flags = Flags(1 << 1);
    /// Within its rank it is ordered by id.
    pub(crate) const BY_ID: Flags = Flags(1 << 2);
    /// It is locked for a receive-and-delete, so a crash removes it.
    pub(crate) const TAKEN: Flags = Flags(1 << 3);
    pub(crate) const SOURCE_JOURNAL: Flags = Flags(1 << 4);
    pub(crate) const DISCARDABLE: Flags = Flags(1 << 5);
    pub(crate) const TRANSACTIONAL: Flags = Flags(1 << 6);
    pub(crate) const AUTHENTICATED: Flags = Flags(1 << 7);
    pub(crate) const ENCRYPTED: Flags = Flags(1 << 8);
    /// A crash ended its last lock.
    pub(crate) const CRASHED: Flags = Flags(1 << 9);
    /// It may be what causes the crashes, so it is delivered alone.
    pub(crate) const SUSPECT: Flags = Flags(1 << 10);
    /// It is a copy, so other entries may have its id.
    pub(crate) const SHARED: Flags = Flags(1 << 11);
    /// Its queue delivers it in the session that its remark names.
    pub(crate) const IN_SESSION: Flags = Flags(1 << 12);
    /// It is backing off, and holds up its session meanwhile.
    pub(crate) const HOLDS_UP: Flags = Flags(1 << 13);
    /// Its sender, on another machine, is owed a receipt when it leaves.
    pub(crate) const OWES: Flags = Flags(1 << 14);
    /// An envelope with it has gone out, so it may have arrived.
    pub(crate) const SHIPPED: Flags = Flags(1 << 15);
    /// It stands for a receipt, and has no use for the body.
    pub(crate) const BODILESS: Flags = Flags(1 << 16);
    /// An operator wants it delivered again, so no queue that it is passed on to takes it for a duplicate.
    pub(crate) const REDRIVEN: Flags = Flags(1 << 17);
    /// These bits count how often it has been forwarded.
    const HOPS: Flags = Flags(7 << 18);

    /// Those that a sender sets.
    pub(crate) const OF_SENDER: Flags = Flags::EXPRESS
        .and(Flags::SOURCE_JOURNAL)
        .and(Flags::DISCARDABLE)
        .and(Flags::AUTHENTICATED)
        .and(Flags::ENCRYPTED);
    pub(crate) const SUSPICION: Flags = Flags::CRASHED.and(Flags::SUSPECT);

    #[inline]
    pub(crate) const fn and(self, other: Flags) -> Flags {
        Flags(self.0 | other.0)
    }

    pub(crate) fn hops(self) -> u32 {
        self.only(Flags::HOPS).0 >> Flags::HOPS.0.trailing_zeros()
    }

    /// The flags of an entry once it has moved to another queue for that cause.
    pub(crate) fn after_move(mut self, cause: Cause) -> Flags {
        let hops = match cause {
            Cause::Redriven => 0,
            _ => self.hops() + u32::from(cause == Cause::Forwarded),
        };
        self.set(Flags::OWES.and(Flags::HOPS), false);
        self.set(Flags::REDRIVEN, self.has(Flags::REDRIVEN) || cause == Cause::Redriven);
        self.and(Flags(hops << Flags::HOPS.0.trailing_zeros()).only(Flags::HOPS))
    }

    #[inline]
    pub(crate) fn only(self, chosen: Flags) -> Flags {
        Flags(self.0 & chosen.0)
    }

    #[inline]
    pub(crate) fn has(self, flag: Flags) -> bool {
        self.0 & flag.0 != 0
    }

    #[inline]
    pub(crate) fn set(&mut self, flag: Flags, on: bool) {
        self.0 = if on { self.0 | flag.0 } else { self.0 & !flag.0 };
    }
}

/// The order of the entries in one place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub(crate) rank: u64,
    /// The id if the entry is ordered by id, and otherwise zero.
    pub(crate) tie: u64,
    pub(crate) arrival: u64,
}

impl Key {
    /// Before every key of this rank.
    #[inline]
    pub(crate) fn first_of(rank: u64) -> Key {
        Key { rank, tie: 0, arrival: 0 }
    }

    /// The least key that is greater.
    pub(crate) fn successor(self) -> Key {
        Key { arrival: self.arrival.saturating_add(1), ..self }
    }
}

/// A field that is the same as in the entry before it takes no space in a page.
///
/// Unpacking a page changes a few fields and then copies the whole. The order is fixed so that the
/// copy reads those as they were written, since a wider read would stall the processor.
#[derive(Clone, Debug, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Entry {
    /// Counts the arrivals in its queue.
    pub(crate) arrival: u64,
    pub(crate) id: u64,
    pub(crate) sent_at: Millis,
    /// When it last became due or moved in. Zero if it never has.
    pub(crate) arrived_at: Millis,
    /// While it is locked: when the lock ends, on the steady clock.
    pub(crate) deadline: Millis,
    /// While it is locked: the rank that it was parked at, or zero if it was ready.
    pub(crate) parked_rank: u64,
    /// How long after `sent_at` it expires, which like messages have in common. Zero if it never does.
    pub(crate) life: Millis,
    /// The time to live that the message asks for, or zero.
    pub(crate) own_ttl: Millis,
    pub(crate) failures: u32,
    /// While it is locked: the receiver's number.
    pub(crate) holder: u32,
    /// What the message asks for, and what its present lock got.
    pub(crate) own_lease: Lease,
    pub(crate) lease: Lease,
    pub(crate) priority: u32,
    pub(crate) flags: Flags,
    /// Of the body with its metadata.
    pub(crate) bytes: u32,
    pub(crate) tally: Tally,
    pub(crate) remark: Option<Arc<Remark>>,
    /// Ready: lower for higher priorities, or its session's number. Locked: the delivery's serial number. Parked: when it is due.
    pub(crate) rank: u64,
}

impl Default for Entry {
    #[inline]
    fn default() -> Entry {
        Entry {
            rank: 0,
            arrival: 0,
            id: 0,
            sent_at: 0,
            arrived_at: 0,
            deadline: NEVER,
            parked_rank: 0,
            life: 0,
            own_ttl: 0,
            bytes: 0,
            priority: 0,
            failures: 0,
            holder: 0,
            own_lease: Lease::UNSET,
            lease: Lease::UNSET,
            flags: Flags::NONE,
            tally: Tally::default(),
            remark: None,
        }
    }
}

impl Entry {
    #[inline]
    pub(crate) fn session(&self) -> Option<&SessionTag> {
        self.remark.as_ref()?.session.as_ref()
    }

    #[inline]
    pub(crate) fn expires_at(&self) -> Millis {
        if self.life == 0 { NEVER } else { self.sent_at.wrapping_add(self.life) }
    }

    /// Has it expire when `ttl` has passed since `start`, or never if that is zero.
    #[inline]
    pub(crate) fn live_for(&mut self, ttl: Millis, start: Millis) {
        // After a step back of the clock the end may lie before the send.
        self.life = match if ttl == 0 { NEVER } else { time::after(start, ttl) } {
            NEVER => 0,
            end => end.wrapping_sub(self.sent_at).max(1),
        };
    }

    #[inline]
    pub(crate) fn key(&self) -> Key {
        Key {
            rank: self.rank,
            tie: if self.flags.has(Flags::BY_ID) { self.id } else { 0 },
            arrival: self.arrival,
        }
    }
}

/// The rank of a ready entry in a queue that delivers by priority. As a difference from zero it is short.
#[inline]
pub(crate) fn rank_of_priority(priority: u32) -> u64 {
    !u64::from(priority)
}
