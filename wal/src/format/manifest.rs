//! The manifest: which files make up the log, and how far each is known to be durable.

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::Salt;
use super::record::BATCH_BYTES_MAX;
use crate::Position;
use crate::disk::{BLOCK_BYTES, FileName};

pub(crate) const FORMAT_VERSION: u32 = 1;
pub(crate) const SEGMENT_KIND: &str = "segment";
const MAGIC: [u8; 8] = *b"restante";
/// What a drive writes whole or not at all.
const SECTOR_BYTES: usize = 512;
const SEGMENT_BYTES_MAX: usize = BATCH_BYTES_MAX + BLOCK_BYTES;

/// The part that every format version keeps, so that any release can tell a newer one from damage.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Preamble {
    magic: [u8; 8],
    /// Covers everything after it.
    checksum: U32,
    version: U32,
    body_bytes: U64,
}

const CHECKED_FROM: usize = 12;

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct StoredFields {
    uuid: [u8; 16],
    generation: U64,
    epoch: U64,
    last_frame: U32,
    closed: U32,
    segments: U32,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct StoredSegment {
    number: U32,
    file: U32,
    salt: U64,
    capacity: U32,
    end: U32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Segment {
    pub(crate) number: u32,
    /// Files keep their names when they are recycled, so that no rename has to be made durable.
    pub(crate) file: u32,
    pub(crate) salt: Salt,
    /// The length of the file.
    pub(crate) capacity: u32,
    /// Where its last frame ends. The newest segment may have more frames, unless the log is closed.
    pub(crate) end: u32,
}

impl Segment {
    pub(crate) fn file_name(&self) -> FileName {
        segment_file(self.file)
    }

    pub(crate) fn position(&self, offset: u32) -> Position {
        Position::new(self.number, offset)
    }

    fn is_plausible(&self) -> bool {
        let capacity = self.capacity as usize;
        (1..u32::MAX).contains(&self.number)
            && self.end <= self.capacity
            && capacity <= SEGMENT_BYTES_MAX
            && capacity.is_multiple_of(BLOCK_BYTES)
    }
}

pub(crate) fn segment_file(number: u32) -> FileName {
    FileName { kind: SEGMENT_KIND, number }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Manifest {
    pub(crate) uuid: [u8; 16],
    /// Rises with each write, to tell which copy is the newer.
    pub(crate) generation: u64,
    /// Rises with each open.
    pub(crate) epoch: u64,
    /// The checksum of the frame that ends at the newest segment's `end`.
    pub(crate) last_frame: u32,
    pub(crate) closed: bool,
    /// In order of their numbers.
    pub(crate) segments: Vec<Segment>,
    /// The owner's bytes.
    pub(crate) root: Vec<u8>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Damaged,
    Newer(u32),
}

impl Manifest {
    pub(crate) fn segment(&self, number: u32) -> Option<&Segment> {
        let index = self.segments.binary_search_by_key(&number, |segment| segment.number).ok()?;
        self.segments.get(index)
    }

    pub(crate) fn segment_bytes(&self) -> u64 {
        self.segments.iter().map(|segment| u64::from(segment.capacity)).sum()
    }

    /// How far the log is known to be durable without a look at it.
    pub(crate) fn recorded_end(&self) -> Position {
        self.segments.last().map_or(Position::ZERO, |newest| newest.position(newest.end))
    }

    /// Records that the newest segment is durable up to `end`, where the frame with this checksum ends.
    pub(crate) fn note_durable(&mut self, end: Position, last_frame: u32) {
        if let Some(newest) = self.segments.last_mut() {
            assert_eq!(newest.number, end.segment(), "only the newest segment grows");
            newest.end = end.offset();
        }
        self.last_frame = last_frame;
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let fields = StoredFields {
            uuid: self.uuid,
            generation: self.generation.into(),
            epoch: self.epoch.into(),
            last_frame: self.last_frame.into(),
            closed: u32::from(self.closed).into(),
            segments: (self.segments.len() as u32).into(),
        };
        let mut body = fields.as_bytes().to_vec();
        for segment in &self.segments {
            let stored = StoredSegment {
                number: segment.number.into(),
                file: segment.file.into(),
                salt: segment.salt.0.into(),
                capacity: segment.capacity.into(),
                end: segment.end.into(),
            };
            body.extend_from_slice(stored.as_bytes());
        }
        body.extend_from_slice(&self.root);
        wrap(FORMAT_VERSION, &body)
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Manifest, Unreadable> {
        match unwrap(bytes) {
            Some((FORMAT_VERSION, body)) => Manifest::decode_body(body).ok_or(Unreadable::Damaged),
            Some((version, _)) if version > FORMAT_VERSION => Err(Unreadable::Newer(version)),
            _ => Err(Unreadable::Damaged),
        }
    }

    /// Whether a copy that fails its checksum may mix sectors of this manifest and of the one before or after it.
    pub(crate) fn may_be_torn_in(&self, copy: &[u8]) -> bool {
        let Ok((preamble, body)) = Preamble::ref_from_prefix(copy) else { return false };
        let Ok((fields, _)) = StoredFields::ref_from_prefix(body) else { return false };
        let own = self.encode();
        let spans_sectors = preamble.body_bytes.get() > (SECTOR_BYTES - size_of::<Preamble>()) as u64;
        let begins_as_neighbour =
            fields.uuid == self.uuid && fields.generation.get().abs_diff(self.generation) == 1;
        spans_sectors
            && (begins_as_neighbour || own.get(..SECTOR_BYTES).is_some_and(|own| copy.starts_with(own)))
    }

    fn decode_body(body: &[u8]) -> Option<Manifest> {
        let (fields, rest) = StoredFields::ref_from_prefix(body).ok()?;
        let (stored, root) =
            <[StoredSegment]>::ref_from_prefix_with_elems(rest, fields.segments.get() as usize).ok()?;
        let segments: Vec<Segment> = stored
            .iter()
            .map(|stored| Segment {
                number: stored.number.get(),
                file: stored.file.get(),
                salt: Salt(stored.salt.get()),
                capacity: stored.capacity.get(),
                end: stored.end.get(),
            })
            .collect();
        let plausible = segments.iter().all(Segment::is_plausible)
            && segments.is_sorted_by(|before, after| before.number < after.number)
            && fields.closed.get() <= 1
            && fields.generation.get().max(fields.epoch.get()) < 1 << 63;
        plausible.then(|| Manifest {
            uuid: fields.uuid,
            generation: fields.generation.get(),
            epoch: fields.epoch.get(),
            last_frame: fields.last_frame.get(),
            closed: fields.closed.get() != 0,
            segments,
            root: root.to_vec(),
        })
    }
}

fn wrap(version: u32, body: &[u8]) -> Vec<u8> {
    let mut preamble = Preamble {
        magic: MAGIC,
        checksum: U32::ZERO,
        version: version.into(),
        body_bytes: (body.len() as u64).into(),
    };
    preamble.checksum = checksum(&preamble, body).into();
    [preamble.as_bytes(), body].concat()
}

fn unwrap(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let (preamble, rest) = Preamble::ref_from_prefix(bytes).ok()?;
    let body = rest.get(..usize::try_from(preamble.body_bytes.get()).ok()?)?;
    (preamble.magic == MAGIC && preamble.checksum.get() == checksum(preamble, body))
        .then_some((preamble.version.get(), body))
}

fn checksum(preamble: &Preamble, body: &[u8]) -> u32 {
    crc32c::crc32c_append(crc32c::crc32c(&preamble.as_bytes()[CHECKED_FROM..]), body)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flipped_bit_is_damage() {
        let segment = Segment { number: 3, file: 1, salt: Salt(9), capacity: 8192, end: 100 };
        let manifest = Manifest { segments: vec![segment], root: b"root".to_vec(), ..Manifest::default() };
        let bytes = manifest.encode();
        assert_eq!(Manifest::decode(&bytes), Ok(manifest));
        for bit in 0..bytes.len() * 8 {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(Manifest::decode(&flipped), Err(Unreadable::Damaged), "bit {bit}");
        }
    }

    #[test]
    fn a_torn_copy_is_told_from_one_whose_first_sector_is_damaged() {
        let [old, new] = [1, 2].map(|byte| Manifest {
            generation: byte.into(),
            root: vec![byte; 900],
            ..Manifest::default()
        });
        for (head, tail) in [(&old, &new), (&new, &old)] {
            let mut torn = [&head.encode()[..SECTOR_BYTES], &tail.encode()[SECTOR_BYTES..]].concat();
            assert!(old.may_be_torn_in(&torn) && new.may_be_torn_in(&torn));
            torn[100] ^= 1;
            assert!(!head.may_be_torn_in(&torn) && !head.may_be_torn_in(&[0; 4096]));
        }
    }

    #[test]
    fn a_newer_version_is_not_taken_for_damage() {
        assert_eq!(Manifest::decode(&wrap(2, b"anything")), Err(Unreadable::Newer(2)));
    }
}
