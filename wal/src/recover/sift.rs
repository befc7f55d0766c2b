//! Going through a segment past its damage. A record's checksum covers its place, so one that
//! passes is genuine even where its frame's header, or the record before it, is gone.

use std::ops::Range;

use super::inspection::Finding;
use super::scan::{BAD_HEADER, BAD_RECORD, BROKEN_CHAIN, End, OTHER_LAST_FRAME};
use crate::disk::Directory;
use crate::format::frame::{FRAME_HEADER_BYTES, next_frame_offset};
use crate::format::manifest::{Manifest, Segment};
use crate::format::record::{self, RECORD_HEADER_BYTES};
use crate::read::frames::{Found, Frames};
use crate::{Error, Position, Result};

/// How many times over a search for the next record may checksum what it searches.
const SEARCH_EFFORT_MAX: usize = 256;

/// `previous` is the checksum that the next frame must name, where that is known: on the way in, and out.
pub(super) fn segment<E: From<Error>>(
    directory: &Directory,
    (manifest, segment): (&Manifest, Segment),
    from: Position,
    previous: &mut Option<u32>,
    visit: &mut impl FnMut(Finding<'_>) -> Result<(), E>,
) -> Result<End, E> {
    let is_newest = manifest.segments.last() == Some(&segment);
    let may_have_grown = is_newest && !manifest.closed;
    let known_end = segment.end.max(from.offset()).min(segment.capacity);
    let mut visit = |finding: Finding<'_>| match &finding {
        Finding::Record(position, _) if *position < from => Ok(()),
        Finding::Damage { lost, .. } if lost.start < from && lost.end <= from => Ok(()),
        _ => visit(finding),
    };
    let mut sieve = match Frames::open(directory, segment) {
        Ok(frames) => Sieve {
            directory,
            manifest,
            segment,
            frames: frames.past_damage(),
            is_newest,
            may_have_grown,
            known_end,
        },
        Err(error @ Error::Missing { .. }) => {
            let end = segment.position(if may_have_grown { segment.capacity } else { known_end });
            *previous = None;
            visit(Finding::Damage { error, lost: from..end })?;
            return Ok(End { position: end, ..End::default() });
        }
        Err(error) => return Err(error.into()),
    };
    let (end, cut_bytes) = sieve.walk(previous, &mut visit)?;
    if let Some(damage) = sieve.fault_beyond(end, cut_bytes)? {
        visit(damage)?;
    }
    let last_frame = previous.filter(|_| end != segment.end).unwrap_or(manifest.last_frame);
    Ok(End { position: segment.position(end), last_frame, cut_bytes })
}

struct Sieve<'a> {
    directory: &'a Directory,
    manifest: &'a Manifest,
    segment: Segment,
    frames: Frames,
    is_newest: bool,
    /// Whether it may have frames that the manifest does not record.
    may_have_grown: bool,
    /// How far it is known to have been durable.
    known_end: u32,
}

impl Sieve<'_> {
    /// Goes from frame to frame. Gives where the last one ends, and the size of a torn one after it.
    fn walk<E: From<Error>>(
        &mut self,
        previous: &mut Option<u32>,
        visit: &mut impl FnMut(Finding<'_>) -> Result<(), E>,
    ) -> Result<(u32, u64), E> {
        let Sieve { directory, manifest, segment, is_newest, may_have_grown, known_end, .. } = *self;
        let (mut end, mut cut_bytes) = (0, 0);
        let (mut read_again_at, mut reopened_at) = (None, None);
        while end < known_end || may_have_grown {
            if is_newest && end == segment.end {
                *previous = Some(manifest.last_frame);
            }
            let offset = next_frame_offset(end);
            let is_current = |epoch| offset < segment.end || epoch == manifest.epoch;
            let header = match self.frames.frame(offset)? {
                Found::Frame { header, checksum, bytes } if is_current(header.epoch) => {
                    header
                        .records(bytes)
                        .try_for_each(|(at, payload)| visit(Finding::Record(at, payload)))?;
                    if previous.replace(checksum).is_some_and(|previous| previous != header.previous) {
                        visit(self.damage(offset..offset, BROKEN_CHAIN))?;
                    }
                    end = offset + header.bytes();
                    if is_newest && end == segment.end && checksum != manifest.last_frame {
                        visit(self.damage(end..end, OTHER_LAST_FRAME))?;
                    }
                    continue;
                }
                Found::BadRecords(header, _) if is_current(header.epoch) => Some(header),
                _ => None,
            };
            // Nothing is cut on the word of one read.
            if read_again_at.replace(offset) != Some(offset) {
                self.frames.forget();
                continue;
            }
            let Some(confirmed) =
                self.frames.confirmed_after(offset)?.or((end < known_end).then_some(known_end))
            else {
                cut_bytes = header.map_or(0, |header| header.bytes().into());
                break;
            };
            // The owner may have written it since.
            if reopened_at.replace(offset) != Some(offset) {
                self.frames = Frames::open(directory, segment)?.past_damage();
                continue;
            }
            if header.is_none() {
                visit(self.damage(offset..offset, BAD_HEADER))?;
            }
            end = header.map_or(confirmed, |header| offset + header.bytes()).max(offset + 1);
            self.pick(offset..end, header.is_some(), visit)?;
            *previous =
                self.frames.header(offset)?.filter(|_| header.is_some()).map(|(_, checksum)| checksum);
        }
        Ok((end, cut_bytes))
    }

    /// A file that is too short, or a last frame that only seems torn because the drive cannot read it.
    fn fault_beyond(&self, end: u32, cut_bytes: u64) -> Result<Option<Finding<'static>>> {
        let Sieve { segment, may_have_grown, .. } = *self;
        let next = next_frame_offset(end);
        let hidden = self.frames.fault_in(&(next..next + cut_bytes as u32)).filter(|_| may_have_grown);
        let lost =
            segment.position(end)..segment.position(if may_have_grown { segment.capacity } else { end });
        Ok(self.frames.shortfall()?.or(hidden).map(|error| Finding::Damage { error, lost }))
    }

    fn damage(&self, lost: Range<u32>, problem: &'static str) -> Finding<'static> {
        let error = self.frames.fault_in(&lost).unwrap_or_else(|| self.frames.damaged(lost.start, problem));
        Finding::Damage { error, lost: self.segment.position(lost.start)..self.segment.position(lost.end) }
    }

    /// Picks the whole records out of a stretch that begins with a frame.
    fn pick<E: From<Error>>(
        &mut self,
        stretch: Range<u32>,
        must_find_damage: bool,
        visit: &mut impl FnMut(Finding<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let (salt, mut at, mut is_whole) =
            (self.segment.salt, stretch.start + FRAME_HEADER_BYTES as u32, true);
        while at < stretch.end {
            let rest = &self.frames.bytes(stretch.clone())?[(at - stretch.start) as usize..];
            if let Some((payload, _)) = record::verify(rest, at, salt) {
                visit(Finding::Record(self.segment.position(at), payload))?;
                at += (RECORD_HEADER_BYTES + payload.len()) as u32;
            } else {
                let verifies =
                    |skipped: usize| record::verify(&rest[skipped..], at + skipped as u32, salt).is_some();
                let next = at + next_record(rest, verifies) as u32;
                visit(self.damage(at..next, BAD_RECORD))?;
                (at, is_whole) = (next, false);
            }
        }
        if is_whole && must_find_damage {
            visit(self.damage(stretch.start..stretch.start, "a frame mixes the records of two writes"))?;
        }
        Ok(())
    }
}

/// How far after the bad record that `bytes` starts with the next whole one lies, or else their length.
fn next_record(bytes: &[u8], verifies: impl Fn(usize) -> bool) -> usize {
    let claimed = record::payload(bytes).map(|payload| RECORD_HEADER_BYTES + payload.len());
    // A damaged length can point at a later record by chance, and then the search finds an earlier one.
    let bytes = &bytes[..claimed.filter(|next| verifies(*next)).unwrap_or(bytes.len())];
    // Zeros would pass for an empty record now and then.
    let length_at =
        |start: usize| record::payload(&bytes[start..]).map(<[u8]>::len).filter(|length| *length > 0);
    let candidates = (RECORD_HEADER_BYTES..bytes.len()).filter_map(|start| Some((start, length_at(start)?)));
    let spend = |effort: &mut usize, length| effort.checked_sub(length).map(|left| *effort = left).is_some();

    let mut effort = SEARCH_EFFORT_MAX * bytes.len();
    let mut affordable = candidates.clone().take_while(|(_, length)| spend(&mut effort, *length));
    affordable.find(|(start, _)| verifies(*start)).map(|(start, _)| start).unwrap_or_else(|| {
        // A body of small numbers is all candidates. Few of them end just where a whole record begins.
        let mut effort = SEARCH_EFFORT_MAX * bytes.len();
        candidates.rev().fold(bytes.len(), |next, (start, length)| {
            let abuts = start + RECORD_HEADER_BYTES + length == next;
            if abuts && spend(&mut effort, length) && verifies(start) { start } else { next }
        })
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::disk::SimulatedDisk;
    use crate::format::Salt;
    use crate::format::frame::FrameHeader;

    const SEGMENT: Segment = Segment { number: 1, file: 1, salt: Salt(9), capacity: 16 << 10, end: 0 };
    const FIRST: FrameHeader = FrameHeader {
        position: Position::new(1, 0),
        epoch: 2,
        durable: Position::new(1, 0),
        records_bytes: 0,
        records_crc: 0,
        previous: 0,
    };

    /// What it finds wrong with a segment that has only this frame.
    fn problems(header: FrameHeader) -> Vec<&'static str> {
        let (disk, mut problems) = (SimulatedDisk::new(0), Vec::new());
        disk.edit(&SEGMENT.file_name().to_string(), |bytes| {
            bytes.resize(SEGMENT.capacity as usize, 0);
            header.encode(SEGMENT.salt, &mut bytes[header.position.offset() as usize..]);
        });
        let manifest = Manifest { epoch: 2, segments: vec![SEGMENT], ..Manifest::default() };
        let mut visit = |finding: Finding<'_>| {
            if let Finding::Damage { error: Error::Damaged { problem, .. }, .. } = finding {
                problems.push(problem);
            }
            Ok::<_, Error>(())
        };
        segment(&Directory::new(Arc::new(disk)), (&manifest, SEGMENT), FIRST.position, &mut None, &mut visit)
            .unwrap();
        problems
    }

    #[test]
    fn it_finds_all_that_would_stop_an_open() {
        assert_eq!(problems(FIRST), [""; 0]);
        assert_eq!(problems(FrameHeader { previous: 7, ..FIRST }), [BROKEN_CHAIN]);
        let later = FrameHeader { position: Position::new(1, 8192), durable: Position::new(1, 44), ..FIRST };
        for header in
            [FrameHeader { epoch: 1, ..later }, FrameHeader { durable: Position::new(7, 0), ..later }]
        {
            assert_eq!(problems(header).first(), Some(&BAD_HEADER));
        }
    }
}
