//! The rows of a queue's tables: entries, and the index of those that their ids do not lead to.

use crate::format::codec::{Decoded, Input, known_bits, put_delta};
use crate::format::entry;
use crate::model::entry::{Entry, Flags, Key, Place};
use crate::model::remark::Remark;
use crate::model::time::{Millis, NEVER};
use crate::table::{Row, Summary};

/// The ids from `first` to `last`, both included. Empty by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IdRange {
    pub(crate) first: u64,
    pub(crate) last: u64,
}

impl Default for IdRange {
    #[inline]
    fn default() -> IdRange {
        IdRange { first: u64::MAX, last: 0 }
    }
}

impl IdRange {
    #[inline]
    pub(crate) fn of(id: u64) -> IdRange {
        IdRange { first: id, last: id }
    }

    #[inline]
    pub(crate) fn contains(&self, id: u64) -> bool {
        self.first <= id && id <= self.last
    }

    #[inline]
    pub(crate) fn include(&mut self, other: IdRange) {
        *self = IdRange { first: self.first.min(other.first), last: self.last.max(other.last) };
    }
}

/// Bounds on some entries, by which timers and searches by id find their way without an index.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub(crate) ids: IdRange,
    /// Of the entries that are not indexed.
    pub(crate) ordered_ids: IdRange,
    pub(crate) deadline: Millis,
    pub(crate) expires_at: Millis,
    pub(crate) lowest_priority: u32,
    pub(crate) arrivals: IdRange,
    /// Those that any of them has.
    pub(crate) flags: Flags,
}

impl Default for Bounds {
    #[inline]
    fn default() -> Bounds {
        Bounds {
            ids: IdRange::default(),
            ordered_ids: IdRange::default(),
            deadline: NEVER,
            expires_at: NEVER,
            lowest_priority: u32::MAX,
            arrivals: IdRange::default(),
            flags: Flags::NONE,
        }
    }
}

impl Summary<Entry> for Bounds {
    #[inline]
    fn add(&mut self, entry: &Entry) {
        let ids = IdRange::of(entry.id);
        let ordered_ids = if entry.flags.has(Flags::INDEXED) { IdRange::default() } else { ids };
        self.merge(&Bounds {
            ids,
            ordered_ids,
            deadline: entry.deadline,
            expires_at: entry.expires_at(),
            lowest_priority: entry.priority,
            arrivals: IdRange::of(entry.arrival),
            flags: entry.flags,
        });
    }

    #[inline]
    fn merge(&mut self, other: &Bounds) {
        self.ids.include(other.ids);
        self.ordered_ids.include(other.ordered_ids);
        self.deadline = self.deadline.min(other.deadline);
        self.expires_at = self.expires_at.min(other.expires_at);
        self.lowest_priority = self.lowest_priority.min(other.lowest_priority);
        self.arrivals.include(other.arrivals);
        self.flags = self.flags.and(other.flags);
    }
}

impl Row for Entry {
    type Key = Key;
    type Summary = Bounds;

    #[inline]
    fn key(&self) -> Key {
        Entry::key(self)
    }

    #[inline]
    fn weight(&self) -> u64 {
        self.bytes.into()
    }

    #[inline]
    fn heap_bytes(&self) -> usize {
        self.remark.as_deref().map_or(0, Remark::bytes)
    }

    fn extends(&self, before: &Entry) -> bool {
        self.rank == before.rank
    }

    #[inline]
    fn encode(&self, before: &Entry, out: &mut Vec<u8>) {
        entry::encode(self, before, out);
    }

    #[inline]
    fn encode_continuation(&self, before: &Entry, out: &mut Vec<u8>) -> bool {
        entry::encode_continuation(self, before, out)
    }

    #[inline]
    fn decode_continuation(&mut self, input: &mut Input<'_>) -> bool {
        entry::decode_continuation(self, input)
    }

    #[inline]
    fn decode_next(&mut self, input: &mut Input<'_>) -> Decoded<()> {
        entry::decode_next(self, input)
    }
}

/// Where the ready or parked entry with an id is.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Locator {
    pub(super) id: u64,
    arrival: u64,
    rank: u64,
    /// [`Locator::PARKED`] and [`Locator::BY_ID`].
    bits: u8,
}

impl Locator {
    const PARKED: u8 = 1;
    const BY_ID: u8 = 1 << 1;
    // The rest of a row's first byte says which fields are not as expected.
    const ID: u8 = 1 << 2;
    const ARRIVAL: u8 = 1 << 3;
    const RANK: u8 = 1 << 4;

    pub(super) fn new(place: Place, entry: &Entry) -> Locator {
        let bits = u8::from(place == Place::Parked) * Locator::PARKED
            + u8::from(entry.flags.has(Flags::BY_ID)) * Locator::BY_ID;
        Locator { id: entry.id, arrival: entry.arrival, rank: entry.rank, bits }
    }

    pub(super) fn target(&self) -> (Place, Key) {
        let tie = if self.bits & Locator::BY_ID != 0 { self.id } else { 0 };
        let place = if self.bits & Locator::PARKED != 0 { Place::Parked } else { Place::Ready };
        (place, Key { rank: self.rank, tie, arrival: self.arrival })
    }

    /// Each field with its bit, as it is expected in the next row.
    #[inline]
    fn expected_next(&self) -> [(u8, u64); 3] {
        [
            (Locator::ID, self.id.wrapping_add(1)),
            (Locator::ARRIVAL, self.arrival.wrapping_add(1)),
            (Locator::RANK, self.rank),
        ]
    }
}

impl Row for Locator {
    type Key = (u64, u64);
    type Summary = ();

    #[inline]
    fn key(&self) -> (u64, u64) {
        (self.id, self.arrival)
    }

    fn extends(&self, _: &Locator) -> bool {
        false
    }

    #[inline]
    fn encode(&self, before: &Locator, out: &mut Vec<u8>) {
        let mask = out.len();
        out.push(self.bits);
        for ((bit, expected), found) in
            before.expected_next().into_iter().zip([self.id, self.arrival, self.rank])
        {
            if found != expected {
                out[mask] |= bit;
                put_delta(out, expected, found);
            }
        }
    }

    #[inline]
    fn decode_next(&mut self, input: &mut Input<'_>) -> Decoded<()> {
        let mask = known_bits(input.byte()?.into(), Locator::RANK.ilog2() + 1)? as u8;
        let [id, arrival, rank] = self.expected_next();
        let mut field = |(bit, expected)| if mask & bit == 0 { Ok(expected) } else { input.delta(expected) };
        let bits = mask & (Locator::PARKED | Locator::BY_ID);
        *self = Locator { id: field(id)?, arrival: field(arrival)?, rank: field(rank)?, bits };
        Ok(())
    }
}
