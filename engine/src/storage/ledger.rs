//! Where the bodies in the newest segments are. Older segments have the same rows on disk.

use restante_wal::{Position, RECORD_HEADER_BYTES};

use crate::format::codec::{Codec, Decoded, Input, Malformed, known_bits, put_delta};
use crate::format::message::KIND_BYTES;
use crate::state::IdRange;
use crate::table::{Row, Table};

/// Where in its segment a message's record is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Location {
    pub(super) id: u64,
    pub(super) offset: u32,
    /// The size of the message, as in its entry.
    pub(super) bytes: u32,
}

impl Location {
    const ID: u8 = 1;
    const OFFSET: u8 = 1 << 1;
    const BYTES: u8 = 1 << 2;

    /// A message of the same size, straight after this one.
    #[inline]
    fn expected_next(&self) -> Location {
        let record_bytes = self.bytes.wrapping_add(RECORD_HEADER_BYTES as u32 + KIND_BYTES);
        Location {
            id: self.id.wrapping_add(1),
            offset: self.offset.wrapping_add(record_bytes),
            bytes: self.bytes,
        }
    }
}

impl Row for Location {
    type Key = u64;
    type Summary = ();

    #[inline]
    fn key(&self) -> u64 {
        self.id
    }

    fn extends(&self, _: &Location) -> bool {
        false
    }

    #[inline]
    fn encode(&self, before: &Location, out: &mut Vec<u8>) {
        let expected = before.expected_next();
        let [id, offset, bytes] =
            [self.id != expected.id, self.offset != expected.offset, self.bytes != expected.bytes];
        if *self == expected {
            return out.push(0);
        }
        out.push(
            u8::from(id) * Location::ID
                + u8::from(offset) * Location::OFFSET
                + u8::from(bytes) * Location::BYTES,
        );
        if id {
            put_delta(out, expected.id, self.id);
        }
        if offset {
            put_delta(out, expected.offset.into(), self.offset.into());
        }
        if bytes {
            self.bytes.encode(out);
        }
    }

    #[inline]
    fn decode_next(&mut self, input: &mut Input<'_>) -> Decoded<()> {
        let mask = known_bits(input.byte()?.into(), Location::BYTES.ilog2() + 1)? as u8;
        *self = self.expected_next();
        if mask & Location::ID != 0 {
            self.id = input.delta(self.id)?;
        }
        if mask & Location::OFFSET != 0 {
            self.offset = input.delta(self.offset.into())? as u32;
        }
        if mask & Location::BYTES != 0 {
            self.bytes = input.get()?;
        }
        Ok(())
    }
}

/// Of a page of locations.
pub(super) fn last_id_in(page: &[u8]) -> Decoded<u64> {
    let (mut input, mut row) = (Input(page), Location::default());
    while !input.is_empty() {
        row.decode_next(&mut input)?;
    }
    Ok(row.id)
}

#[derive(Clone)]
pub(super) struct SegmentLedger {
    pub(super) segment: u32,
    pub(super) table: Table<Location>,
}

impl SegmentLedger {
    pub(super) fn ids(&self) -> IdRange {
        self.table
            .first()
            .zip(self.table.last())
            .map_or_else(IdRange::default, |(first, last)| IdRange { first: first.id, last: last.id })
    }
}

/// Locations enter the table this many at a time, which spares single sends a descent each.
const NOTED_MAX: usize = 256;

#[derive(Clone, Default)]
pub(crate) struct Ledger {
    /// In order. A segment with no body has none.
    pub(super) segments: Vec<SegmentLedger>,
    /// The latest of the newest segment, which are not in its table yet.
    noted: Vec<Location>,
}

impl Ledger {
    /// Notes messages with new, consecutive ids whose records follow each other from `position` on.
    #[inline]
    pub(crate) fn record(&mut self, first_id: u64, position: Position, sizes: &[u32]) {
        if self.segments.last().is_none_or(|newest| newest.segment != position.segment()) {
            self.settle();
            self.segments.push(SegmentLedger { segment: position.segment(), table: Table::EMPTY });
        }
        let mut next = Location { id: first_id, offset: position.offset(), bytes: 0 };
        self.noted.extend(sizes.iter().map(|&bytes| {
            let location = Location { bytes, ..next };
            next = location.expected_next();
            location
        }));
        if self.noted.len() >= NOTED_MAX {
            self.settle();
        }
    }

    pub(super) fn last_id(&self) -> u64 {
        let settled = || self.segments.last()?.table.last();
        self.noted.last().or_else(settled).map_or(0, |location| location.id)
    }

    /// Whether one that was loaded is in order, and has nothing beyond that segment or from that id on.
    pub(super) fn check(&self, newest_segment: u32, next_id: u64) -> Decoded<()> {
        let follows = |one: &SegmentLedger, next: &SegmentLedger| {
            one.segment < next.segment && one.ids().last < next.ids().first
        };
        let fits = |ledger: &SegmentLedger| {
            !ledger.table.is_empty() && ledger.segment <= newest_segment && ledger.ids().last < next_id
        };
        let is_sound = self.segments.is_sorted_by(follows) && self.segments.iter().all(fits);
        is_sound.then_some(()).ok_or(Malformed("the ledger is out of order"))
    }

    /// Makes the tables complete.
    pub(super) fn settle(&mut self) {
        if let Some(newest) = self.segments.last_mut() {
            newest.table.insert(&self.noted).expect("ids are never used twice");
        }
        self.noted.clear();
    }

    /// Adds locations for reading by. The ledger is then out of order, and takes no more.
    pub(super) fn take_in(&mut self, mut other: Ledger) {
        other.settle();
        self.segments.append(&mut other.segments);
    }

    pub(super) fn forget_below(&mut self, segment: u32) {
        self.settle();
        self.segments.retain(|ledger| ledger.segment >= segment);
    }
}
