//! Frames: the records of one group commit behind a header, starting on a block boundary.

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use super::{Salt, record};
use crate::Position;
use crate::disk::BLOCK_BYTES;

pub(crate) const FRAME_HEADER_BYTES: usize = size_of::<Stored>();
/// A frame takes no more batches beyond this, so that one write cannot hold up the next for long.
pub(crate) const FRAME_BYTES_MAX: u32 = 4 << 20;
const MAGIC: [u8; 4] = *b"RSfr";

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
struct Stored {
    magic: [u8; 4],
    checksum: U32,
    position: U64,
    epoch: U64,
    durable: U64,
    records_bytes: U32,
    records_crc: U32,
    previous: U32,
}

impl Stored {
    fn expected_checksum(&self, salt: Salt) -> u32 {
        crc32c::crc32c_append(crc32c::crc32c(&salt.0.to_le_bytes()), &self.as_bytes()[8..])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FrameHeader {
    pub(crate) position: Position,
    pub(crate) epoch: u64,
    /// How far the log was durable when the frame was written.
    pub(crate) durable: Position,
    pub(crate) records_bytes: u32,
    /// A CRC over the records' CRCs, which a mix of two writes' sectors does not pass.
    pub(crate) records_crc: u32,
    /// The checksum of the frame before.
    pub(crate) previous: u32,
}

impl FrameHeader {
    /// Writes the header at the start of `frame`, and gives its checksum.
    pub(crate) fn encode(&self, salt: Salt, frame: &mut [u8]) -> u32 {
        let mut stored = Stored {
            magic: MAGIC,
            checksum: U32::ZERO,
            position: u64::from(self.position).into(),
            epoch: self.epoch.into(),
            durable: u64::from(self.durable).into(),
            records_bytes: self.records_bytes.into(),
            records_crc: self.records_crc.into(),
            previous: self.previous.into(),
        };
        stored.checksum = stored.expected_checksum(salt).into();
        frame[..FRAME_HEADER_BYTES].copy_from_slice(stored.as_bytes());
        stored.checksum.get()
    }

    /// The header and its checksum, if `bytes` starts with one that was written at `position`.
    pub(crate) fn decode(bytes: &[u8], position: Position, salt: Salt) -> Option<(FrameHeader, u32)> {
        let (stored, _) = Stored::ref_from_prefix(bytes).ok()?;
        let genuine = stored.magic == MAGIC
            && stored.position.get() == u64::from(position)
            && stored.records_bytes.get() as usize <= record::BATCH_BYTES_MAX
            && stored.checksum.get() == stored.expected_checksum(salt);
        let header = FrameHeader {
            position,
            epoch: stored.epoch.get(),
            durable: stored.durable.get().into(),
            records_bytes: stored.records_bytes.get(),
            records_crc: stored.records_crc.get(),
            previous: stored.previous.get(),
        };
        genuine.then_some((header, stored.checksum.get()))
    }

    pub(crate) fn bytes(&self) -> u32 {
        FRAME_HEADER_BYTES as u32 + self.records_bytes
    }

    /// Checks the frame's records, or gives the offset in the segment of the first that is bad.
    pub(crate) fn verify_records(&self, frame: &[u8], salt: Salt, crcs: &mut Vec<u8>) -> Result<(), u32> {
        crcs.clear();
        let mut at = FRAME_HEADER_BYTES;
        while at < frame.len() {
            let offset = self.position.offset() + at as u32;
            let (payload, crc) = record::verify(&frame[at..], offset, salt).ok_or(offset)?;
            crcs.extend_from_slice(&crc.to_le_bytes());
            at += record::RECORD_HEADER_BYTES + payload.len();
        }
        if crc32c::crc32c(crcs) == self.records_crc { Ok(()) } else { Err(self.position.offset()) }
    }

    /// The records of a frame that was verified.
    pub(crate) fn records<'a>(
        &self,
        frame: &'a [u8],
    ) -> impl Iterator<Item = (Position, &'a [u8])> + use<'a> {
        let (start, mut at) = (self.position, FRAME_HEADER_BYTES);
        std::iter::from_fn(move || {
            let (position, payload) = (start.advanced(at as u32), record::payload(&frame[at..])?);
            at += record::RECORD_HEADER_BYTES + payload.len();
            Some((position, payload))
        })
    }
}

/// Where the frame after one that ends at `offset` begins.
pub(crate) fn next_frame_offset(offset: u32) -> u32 {
    offset.next_multiple_of(BLOCK_BYTES as u32)
}
