//! The frames that are not written yet. A record's position is fixed here, when it is appended.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::disk::{BLOCK_BYTES, Buffer};
use crate::format::Salt;
use crate::format::frame::{FRAME_BYTES_MAX, FRAME_HEADER_BYTES, next_frame_offset};
use crate::segments::{Listing, Spare, Spares};
use crate::{Batch, Options, Position};

const IDLE_FRAMES_MAX: usize = 4;

pub(super) struct Frame {
    pub(super) buffer: Buffer,
    pub(super) crcs: Vec<u8>,
    pub(super) position: Position,
    /// Its length so far, header included.
    pub(super) bytes: u32,
    pub(super) appends: u32,
    pub(super) salt: Salt,
    /// For the first frame of a segment: the file for it, or else the size to make one.
    pub(super) opens: Option<Result<Spare, u32>>,
}

impl Frame {
    pub(super) fn end(&self) -> Position {
        self.position.advanced(self.bytes)
    }

    pub(super) fn records_bytes(&self) -> u64 {
        u64::from(self.bytes) - FRAME_HEADER_BYTES as u64
    }
}

pub(crate) struct Tail {
    /// Oldest first. Only the last one takes more records.
    frames: VecDeque<Frame>,
    /// The memory of frames that were written.
    idle: Vec<(Buffer, Vec<u8>)>,
    /// That of the last frame which was too large for those, until the log is idle.
    outsized: Option<Buffer>,
    end: Position,
    salt: Salt,
    capacity: u32,
    frame_bytes_max: u32,
    listing: Arc<Listing>,
    spares: Arc<Spares>,
}

impl Tail {
    pub(crate) fn new(listing: Arc<Listing>, spares: Arc<Spares>, options: &Options) -> Tail {
        let newest = *listing.current().segments.last().expect("recovery made a segment");
        Tail {
            frames: VecDeque::new(),
            idle: Vec::new(),
            outsized: None,
            end: newest.position(newest.end),
            salt: newest.salt,
            capacity: newest.capacity,
            frame_bytes_max: FRAME_BYTES_MAX.min(options.segment_bytes_max),
            listing,
            spares,
        }
    }

    pub(super) fn end(&self) -> Position {
        self.end
    }

    /// How much an append can take and stay in this segment, even if it has to begin a frame.
    pub(super) fn free_bytes(&self) -> u64 {
        u64::from(self.capacity - next_frame_offset(self.end.offset()))
            .saturating_sub(FRAME_HEADER_BYTES as u64)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// Whether at least `bytes` wait, or more than one frame does.
    pub(super) fn holds(&self, bytes: u32) -> bool {
        self.frames.len() > 1 || self.frames.front().is_some_and(|frame| frame.bytes >= bytes)
    }

    /// Copies the batches, `bytes` in all, into one frame.
    #[inline]
    pub(super) fn append(&mut self, batches: &[&Batch], bytes: u32) -> Range<Position> {
        let fits_segment = bytes <= self.capacity - self.end.offset();
        // An oversized frame has room to spare too, but filling it could pass the limit that readers check.
        let fits_frame = |frame: &Frame| frame.bytes + bytes <= self.frame_bytes_max;
        if !fits_segment || !self.frames.back().is_some_and(fits_frame) {
            self.begin_frame(FRAME_HEADER_BYTES as u32 + bytes);
        }
        let frame = self.frames.back_mut().expect("a frame was just begun");
        let start = frame.end();
        for batch in batches.iter().filter(|batch| !batch.is_empty()) {
            let offset = frame.end().offset();
            let place = &mut frame.buffer[frame.bytes as usize..][..batch.bytes()];
            batch.copy_to(place, offset, frame.salt, &mut frame.crcs);
            frame.bytes += batch.bytes() as u32;
        }
        frame.appends += 1;
        self.end = frame.end();
        start..self.end
    }

    #[inline(never)]
    fn begin_frame(&mut self, bytes: u32) {
        let mut position = Position::new(self.end.segment(), next_frame_offset(self.end.offset()));
        let mut opens = None;
        if bytes > self.capacity - position.offset() {
            let file = self.spares.take(
                bytes.next_multiple_of(BLOCK_BYTES as u32),
                self.capacity,
                self.listing.bytes(),
            );
            position = Position::new(position.segment() + 1, 0);
            self.capacity = file.map_or_else(|capacity| capacity, |spare| spare.capacity);
            self.salt = self.spares.new_salt();
            opens = Some(file);
        }
        let reused = if bytes <= self.frame_bytes_max {
            self.idle.pop()
        } else {
            self.outsized.take_if(|buffer| buffer.len() >= bytes as usize).map(|buffer| (buffer, Vec::new()))
        };
        let (buffer, crcs) = reused.unwrap_or_else(|| {
            (Buffer::new(bytes.next_multiple_of(self.frame_bytes_max) as usize), Vec::new())
        });
        let bytes = FRAME_HEADER_BYTES as u32;
        self.frames.push_back(Frame { buffer, crcs, position, bytes, appends: 0, salt: self.salt, opens });
    }

    /// Hands the oldest frame over to be written. Later records go into another.
    pub(super) fn take(&mut self) -> Option<Frame> {
        self.frames.pop_front()
    }

    /// Keeps a written frame's memory, and gives what is to be freed outside the lock.
    pub(super) fn reuse(&mut self, mut frame: Frame) -> [Option<Buffer>; 2] {
        // An empty frame follows an idle second.
        let unwanted = self.outsized.take_if(|_| frame.records_bytes() == 0);
        if frame.buffer.len() > self.frame_bytes_max as usize {
            return [self.outsized.replace(frame.buffer), unwanted];
        } else if self.idle.len() == IDLE_FRAMES_MAX {
            return [Some(frame.buffer), unwanted];
        }
        frame.crcs.clear();
        self.idle.push((frame.buffer, frame.crcs));
        [None, unwanted]
    }
}
