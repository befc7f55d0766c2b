//! Writing one frame durably, and listing its segment first if it opens one.

use std::sync::Arc;

use super::tail::Frame;
use crate::disk::{Access, BLOCK_BYTES, Directory, OpenFile};
use crate::error::contain_panic;
use crate::format::frame::FrameHeader;
use crate::format::manifest::Segment;
use crate::segments::{Listing, Spare, Spares};
use crate::{Error, Position, Result};

/// Above this mean size of a frame, the transfer outweighs what written blocks save.
const SMALL_FRAME_BYTES: u32 = 64 << 10;
const ZEROS_AHEAD_BYTES: u32 = 512 << 10;

/// There is one, and whoever holds it leads the next group commit.
pub(crate) struct Writer {
    directory: Directory,
    listing: Arc<Listing>,
    spares: Arc<Spares>,
    /// `None` only between two segments.
    file: Option<OpenFile>,
    epoch: u64,
    durable: Position,
    last_frame: u32,
    mean_frame_bytes: u32,
    /// The size of the segment, and how much of it is known to have been written before.
    capacity: u32,
    written_bytes: u32,
}

impl Writer {
    /// A writer that goes on where the manifest says that the log ends.
    pub(crate) fn new(directory: Directory, listing: Arc<Listing>, spares: Arc<Spares>) -> Result<Writer> {
        let manifest = listing.current();
        let newest = manifest.segments.last().expect("an open log has a segment");
        Ok(Writer {
            file: Some(directory.open(newest.file_name(), Access::Durable)?),
            epoch: manifest.epoch,
            durable: newest.position(newest.end),
            last_frame: manifest.last_frame,
            mean_frame_bytes: 0,
            capacity: newest.capacity,
            written_bytes: 0,
            directory,
            listing,
            spares,
        })
    }

    pub(super) fn write(&mut self, frame: &mut Frame) -> Result<()> {
        #[cfg(test)]
        super::models::reach_drive();
        contain_panic(self.directory.clone().path(), || self.write_frame(frame))
    }

    fn write_frame(&mut self, frame: &mut Frame) -> Result<()> {
        if let Some(failure) = self.listing.failure() {
            return Err(Error::clone(failure));
        }
        if let Some(file) = frame.opens {
            let spare = file.or_else(|capacity| self.spares.make(capacity))?;
            self.open_segment(frame, spare)?;
        }
        let header = FrameHeader {
            position: frame.position,
            epoch: self.epoch,
            durable: self.durable,
            records_bytes: frame.records_bytes() as u32,
            records_crc: crc32c::crc32c(&frame.crcs),
            previous: self.last_frame,
        };
        let length = self.length_to_write(frame);
        let blocks = &mut frame.buffer[..length];
        let checksum = header.encode(frame.salt, blocks);
        blocks[frame.bytes as usize..].fill(0);
        self.file
            .as_ref()
            .expect("a failure to open stops the log")
            .write_at(blocks, frame.position.offset().into())?;
        (self.durable, self.last_frame) = (frame.end(), checksum);

        self.mean_frame_bytes = self.mean_frame_bytes - self.mean_frame_bytes / 8 + frame.bytes / 8;
        self.spares.note_commit(self.mean_frame_bytes < SMALL_FRAME_BYTES);
        Ok(())
    }

    /// A small frame that reaches blocks which were only set aside takes zeros for its successors along,
    /// so that one commit of the filesystem's journal serves them all.
    fn length_to_write(&mut self, frame: &Frame) -> usize {
        let (start, mut length) = (frame.position.offset(), frame.bytes.next_multiple_of(BLOCK_BYTES as u32));
        if start + length > self.written_bytes && self.mean_frame_bytes.max(frame.bytes) < SMALL_FRAME_BYTES {
            length = length.max(ZEROS_AHEAD_BYTES.min(self.capacity - start).min(frame.buffer.len() as u32));
            self.written_bytes = start + length;
        }
        length as usize
    }

    /// Every earlier frame is durable by now, so the manifest can say exactly where the old segment ends.
    fn open_segment(&mut self, frame: &Frame, spare: Spare) -> Result<()> {
        let segment = Segment {
            number: frame.position.segment(),
            file: spare.file,
            salt: frame.salt,
            capacity: spare.capacity,
            end: 0,
        };
        (self.capacity, self.written_bytes) =
            (spare.capacity, if spare.written { spare.capacity } else { 0 });
        // Closed first, so that a host which has used up its descriptors leaves one for this.
        self.file = None;
        self.file = Some(self.directory.open(segment.file_name(), Access::Durable)?);
        self.listing.update(|manifest| {
            manifest.note_durable(self.durable, self.last_frame);
            manifest.segments.push(segment);
        })?;
        tracing::debug!(segment = segment.number, file = %segment.file_name(), "opened a segment");
        Ok(())
    }

    /// Records where the log ends, so that the next open need not look for a torn tail.
    pub(super) fn close(self) -> Result<()> {
        self.listing.update(|manifest| {
            manifest.note_durable(self.durable, self.last_frame);
            manifest.closed = true;
        })
    }
}
