//! Following the chain of frames, and telling a torn tail from damage where it breaks.
//!
//! | The chain breaks | Verdict |
//! |---|---|
//! | before the end that the manifest records | damage |
//! | before a position that the owner knows to be durable | damage |
//! | before a later frame that says the log was durable past the break | damage |
//! | anywhere else in the newest segment | a write that was never confirmed: cut |

use crate::disk::{BLOCK_BYTES, Directory};
use crate::format::frame::next_frame_offset;
use crate::format::manifest::{Manifest, Segment};
use crate::read::frames::{Found, Frames};
use crate::{Error, Position, Result};

pub(super) const BAD_HEADER: &str = "a frame's header fails its checksum";
pub(super) const BAD_RECORD: &str = "a record fails its checksum";
pub(super) const BROKEN_CHAIN: &str = "a frame does not follow the one before it";
pub(super) const OTHER_LAST_FRAME: &str = "the frame that ends here is not the one that the manifest names";

/// Where the log ends.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct End {
    pub(super) position: Position,
    pub(super) last_frame: u32,
    /// The size of the torn frame after it, if its header survived to tell.
    pub(super) cut_bytes: u64,
}

/// Where a segment's chain broke, and why.
struct Break {
    offset: u32,
    problem: &'static str,
    frame_bytes: u32,
}

pub(super) struct Scan<'a> {
    directory: &'a Directory,
    manifest: &'a Manifest,
    /// Records before this are not visited. The log is known to be durable up to it.
    from: Position,
    /// The checksum that the next frame must name, if the frame before it was seen.
    previous: Option<u32>,
    /// Whether another process may be writing meanwhile.
    shared: bool,
}

impl<'a> Scan<'a> {
    pub(super) fn new(
        directory: &'a Directory,
        manifest: &'a Manifest,
        from: Position,
        shared: bool,
    ) -> Scan<'a> {
        Scan { directory, manifest, from, previous: None, shared }
    }

    pub(super) fn run<E: From<Error>>(
        mut self,
        visit: &mut impl FnMut(Position, &[u8]) -> Result<(), E>,
    ) -> Result<End, E> {
        let mut end = End::default();
        let first = self.from.segment();
        for segment in self.manifest.segments.iter().filter(|segment| segment.number >= first) {
            if segment.number != end.position.segment() + 1 {
                self.previous = None;
            }
            end = self.segment(segment, visit)?;
        }
        if end.position < self.from {
            return Err(Error::OutOfRange { position: self.from }.into());
        }
        Ok(end)
    }

    fn segment<E: From<Error>>(
        &mut self,
        segment: &Segment,
        visit: &mut impl FnMut(Position, &[u8]) -> Result<(), E>,
    ) -> Result<End, E> {
        let newest = self.manifest.segments.last() == Some(segment);
        let may_have_grown = newest && !self.manifest.closed;
        let mut frames = Frames::open(self.directory, *segment)?;
        let mut end = self.first_offset(segment, &mut frames)?;
        let mut read_again_at = None;
        loop {
            if end == segment.end && newest {
                let seen = self.previous.replace(self.manifest.last_frame);
                if end > 0 && seen.is_some_and(|seen| seen != self.manifest.last_frame) {
                    return Err(frames.damaged(end, OTHER_LAST_FRAME).into());
                }
            }
            let mut found =
                End { position: segment.position(end), last_frame: self.previous.unwrap_or(0), cut_bytes: 0 };
            if end >= segment.end && !may_have_grown {
                return Ok(found);
            }
            let offset = next_frame_offset(end);
            // A frame of an earlier epoch out here was cut once, and must stay cut even if it is whole again.
            let is_current = |epoch| offset < segment.end || epoch == self.manifest.epoch;
            let broken = match frames.frame(offset)? {
                Found::Frame { header, checksum, bytes } if is_current(header.epoch) => {
                    if self.previous.is_some_and(|previous| previous != header.previous) {
                        return Err(frames.damaged(offset, BROKEN_CHAIN).into());
                    }
                    for (position, payload) in header.records(bytes).filter(|(at, _)| *at >= self.from) {
                        visit(position, payload)?;
                    }
                    (end, self.previous) = (offset + header.bytes(), Some(checksum));
                    continue;
                }
                Found::BadRecords(header, bad) if is_current(header.epoch) => {
                    Break { offset: bad, problem: BAD_RECORD, frame_bytes: header.bytes() }
                }
                _ => Break { offset, problem: BAD_HEADER, frame_bytes: 0 },
            };
            // Nothing is cut on the word of one read. A writer next door is not chased beyond that.
            if read_again_at.replace(offset).is_none_or(|before| before != offset && !self.shared) {
                frames.forget();
                continue;
            }
            if end < segment.end
                || found.position < self.from
                || (frames.confirmed_after(offset)?.is_some() && !self.was_written_since(segment, offset)?)
            {
                return Err(frames.damaged(broken.offset, broken.problem).into());
            }
            found.cut_bytes = broken.frame_bytes.into();
            return Ok(found);
        }
    }

    /// Whether the frame that was not there a moment ago is whole by now.
    fn was_written_since(&self, segment: &Segment, offset: u32) -> Result<bool> {
        Ok(self.shared
            && matches!(Frames::open(self.directory, *segment)?.frame(offset)?, Found::Frame { .. }))
    }

    /// The start of the frame that `from` lies in or ends, or the recorded end if that is where it is.
    fn first_offset(&self, segment: &Segment, frames: &mut Frames) -> Result<u32> {
        if self.from.segment() != segment.number || self.from.offset() == 0 {
            return Ok(0);
        } else if self.from.offset() == segment.end {
            return Ok(segment.end);
        }
        let block = BLOCK_BYTES as u32;
        frames.header_at_or_before((self.from.offset().min(segment.capacity).max(1) - 1) / block * block)
    }
}
