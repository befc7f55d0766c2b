//! Walking the frames of one segment, through a window that is read ahead.

use std::ops::Range;

use crate::disk::{BLOCK_BYTES, Buffer, Directory, OpenFile};
use crate::format::frame::{FRAME_BYTES_MAX, FrameHeader};
use crate::format::manifest::Segment;
use crate::{Error, Result};

const WINDOW_BYTES_MIN: usize = 64 << 10;
const WINDOW_BYTES_MAX: usize = 2 << 20;
/// How much is read at a time on the way back to the start of a frame.
const BEHIND_BYTES: usize = 256 << 10;

/// What lies at a block boundary.
pub(crate) enum Found<'a> {
    Frame {
        header: FrameHeader,
        checksum: u32,
        bytes: &'a [u8],
    },
    /// A genuine header, and the offset of the first thing after it that is wrong.
    BadRecords(FrameHeader, u32),
    Nothing,
}

pub(crate) struct Frames {
    segment: Segment,
    file: OpenFile,
    window: Buffer,
    window_offset: u32,
    window_bytes: usize,
    crcs: Vec<u8>,
    /// If it reads past damage: what could not be read.
    faults: Option<Vec<Error>>,
}

impl Frames {
    pub(crate) fn open(directory: &Directory, segment: Segment) -> Result<Frames> {
        let file = directory.open(segment.file_name(), crate::disk::Access::Read)?;
        let window = Buffer::new(BLOCK_BYTES);
        Ok(Frames {
            segment,
            file,
            window,
            window_offset: 0,
            window_bytes: 0,
            crcs: Vec::new(),
            faults: None,
        })
    }

    /// Has it take what the file lacks, or the drive cannot read, for zeros.
    pub(crate) fn past_damage(self) -> Frames {
        Frames { faults: Some(Vec::new()), ..self }
    }

    /// Why the bytes in that range were taken for zeros, if some were.
    pub(crate) fn fault_in(&self, range: &Range<u32>) -> Option<Error> {
        let blocks = u64::from(range.start) / BLOCK_BYTES as u64 * BLOCK_BYTES as u64..=range.end.into();
        let is_within =
            |fault: &&Error| matches!(fault, Error::Damaged { offset, .. } if blocks.contains(offset));
        self.faults.iter().flatten().find(is_within).cloned()
    }

    /// The error for a file that is shorter than its segment.
    pub(crate) fn shortfall(&self) -> Result<Option<Error>> {
        let size = self.file.size()?;
        Ok((size < self.segment.capacity.into()).then(|| self.file.shortened(size)))
    }

    /// A range that begins on a block boundary.
    pub(crate) fn bytes(&mut self, range: Range<u32>) -> Result<&[u8]> {
        let start = self.load(range.start, range.len())?;
        Ok(&self.window[start..][..range.len()])
    }

    pub(crate) fn damaged(&self, offset: u32, problem: &'static str) -> Error {
        self.file.damaged(offset.into(), problem)
    }

    /// Has the next look read the disk again.
    pub(crate) fn forget(&mut self) {
        self.window_bytes = 0;
    }

    /// The header at `offset` and its checksum, if there is one whose frame fits the segment.
    pub(crate) fn header(&mut self, offset: u32) -> Result<Option<(FrameHeader, u32)>> {
        let Segment { capacity, salt, .. } = self.segment;
        if offset >= capacity {
            return Ok(None);
        }
        let start = self.load(offset, BLOCK_BYTES)?;
        let decoded = FrameHeader::decode(&self.window[start..], self.segment.position(offset), salt);
        Ok(decoded.filter(|(header, _)| header.bytes() <= capacity - offset))
    }

    /// How far a later frame says that the log was durable, if that is past `offset`.
    ///
    /// Without one the log is cut there, so the stretch where the next frame would begin is read twice.
    pub(crate) fn confirmed_after(&mut self, offset: u32) -> Result<Option<u32>> {
        for reach in [u32::MAX, FRAME_BYTES_MAX] {
            let last = offset.saturating_add(reach).min(self.segment.capacity);
            for later in (offset..=last).step_by(BLOCK_BYTES).skip(1) {
                if let Some((header, _)) = self.header(later)?
                    && header.durable > self.segment.position(offset)
                {
                    return Ok(Some(header.durable.min(header.position).offset()));
                }
            }
            self.forget();
        }
        Ok(None)
    }

    /// The offset of the nearest header, going back from a block boundary. Zero if there is none.
    pub(crate) fn header_at_or_before(&mut self, mut offset: u32) -> Result<u32> {
        while offset > 0 {
            if offset < self.window_offset {
                // The window reads ahead, so left to itself it would be filled anew for each block.
                self.window_bytes = 0;
                self.load(offset.saturating_sub((BEHIND_BYTES - BLOCK_BYTES) as u32), BEHIND_BYTES)?;
            }
            if self.header(offset)?.is_some() {
                break;
            }
            offset -= BLOCK_BYTES as u32;
        }
        Ok(offset)
    }

    pub(crate) fn frame(&mut self, offset: u32) -> Result<Found<'_>> {
        let Some((header, checksum)) = self.header(offset)? else { return Ok(Found::Nothing) };
        let start = self.load(offset, header.bytes() as usize)?;
        let bytes = &self.window[start..][..header.bytes() as usize];
        Ok(match header.verify_records(bytes, self.segment.salt, &mut self.crcs) {
            Ok(()) => Found::Frame { header, checksum, bytes },
            Err(bad) => Found::BadRecords(header, bad),
        })
    }

    /// Has the window cover `bytes` from `offset` on, and gives their place in it.
    fn load(&mut self, offset: u32, bytes: usize) -> Result<usize> {
        let start = offset.checked_sub(self.window_offset).map(|start| start as usize);
        let kept = match start {
            Some(start) if start + bytes <= self.window_bytes => return Ok(start),
            Some(start) if start < self.window_bytes => start..self.window_bytes,
            _ => 0..0,
        };
        // The window grows, so that a short tail costs one small read and a long one few large ones.
        let ahead = (2 * self.window_bytes).clamp(WINDOW_BYTES_MIN, WINDOW_BYTES_MAX);
        let wanted =
            ahead.max(bytes.next_multiple_of(BLOCK_BYTES)).min((self.segment.capacity - offset) as usize);
        if self.window.len() < wanted {
            let mut larger = Buffer::new(wanted);
            larger[..kept.len()].copy_from_slice(&self.window[kept.clone()]);
            self.window = larger;
        } else {
            self.window.copy_within(kept.clone(), 0);
        }
        (self.window_offset, self.window_bytes) = (offset, 0);
        let (rest, offset) = (&mut self.window[kept.len()..wanted], u64::from(offset) + kept.len() as u64);
        match &mut self.faults {
            Some(faults) => faults.extend(self.file.read_past_damage(rest, offset)?),
            None => self.file.read_exactly(rest, offset)?,
        }
        self.window_bytes = wanted;
        Ok(0)
    }
}
