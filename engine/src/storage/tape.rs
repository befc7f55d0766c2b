//! A segment as the commands that it records, whatever is damaged between them.
//!
//! A record of events has the sizes of the bodies before it, so it says where they are even if they are damaged.

use std::ops::Range;

use restante_wal::{Finding, Inspection, Position, RECORD_HEADER_BYTES, SegmentInfo};

use super::replay::{MISMATCH, extent_of};
use crate::format::codec::{Decoded, Malformed};
use crate::format::event::{self, Signed};
use crate::format::message::{self, KIND_BYTES};
use crate::model::error::{Error, Result};
use crate::model::event::Event;
use crate::model::time::Millis;

const BODY_OVERHEAD_BYTES: u32 = RECORD_HEADER_BYTES as u32 + KIND_BYTES;

pub(super) enum Passage<'a> {
    Command(Command<'a>),
    /// In records. Whether they were more than bodies shows at the next command.
    Damage(Error),
    /// In a frame's header, or in how the frames follow each other.
    Flaw(Error),
    /// About this many bytes held events, which are lost.
    Gap(u64),
    /// A whole message whose events were in the gap before.
    Orphan(Position, &'a [u8]),
}

pub(super) struct Command<'a> {
    /// Of its record of events.
    pub(super) extent: Range<Position>,
    pub(super) time: Millis,
    pub(super) events: Vec<Signed>,
    pub(super) bodies: Vec<Body<'a>>,
}

pub(super) struct Body<'a> {
    pub(super) id: u64,
    pub(super) position: Position,
    pub(super) bytes: u32,
    /// `None` if it is damaged.
    pub(super) record: Option<&'a [u8]>,
}

/// Shows `visit` a segment, but nothing before `from`.
pub(super) fn play(
    inspection: &mut Inspection,
    SegmentInfo { number, file, .. }: SegmentInfo,
    from: Position,
    mut visit: impl FnMut(Passage<'_>) -> Result<()>,
) -> Result<()> {
    let directory = inspection.directory().clone();
    let damage = |position: Position, bad: Malformed| {
        Passage::Damage(directory.damaged(file, position.offset().into(), bad.0).into())
    };
    let mut tape = Tape { bodies: Vec::new(), records: Vec::new(), lost: Vec::new(), damage: &damage };
    inspection.scan(from.max(Position::new(number, 0)), |finding| match finding {
        Finding::Record(position, record) => match tape.record(position, record, &mut visit) {
            Ok(visited) => visited,
            Err(bad) => {
                tape.lost.push(extent_of(position, record));
                visit(damage(position, bad))
            }
        },
        Finding::Damage { error, lost } if lost.is_empty() => visit(Passage::Flaw(error.into())),
        Finding::Damage { error, lost } => {
            tape.lost.push(lost);
            visit(Passage::Damage(error.into()))
        }
    })?;
    tape.pass_over(Position::new(number + 1, 0), &mut visit)
}

/// What has come since the last record of events.
struct Tape<'a> {
    bodies: Vec<(Position, Range<usize>)>,
    records: Vec<u8>,
    lost: Vec<Range<Position>>,
    damage: &'a dyn Fn(Position, Malformed) -> Passage<'static>,
}

impl Tape<'_> {
    fn record(
        &mut self,
        position: Position,
        record: &[u8],
        visit: &mut impl FnMut(Passage<'_>) -> Result<()>,
    ) -> Decoded<Result<()>> {
        let Some((time, events)) = event::decode(record)? else {
            message::tags(record)?;
            self.bodies.push((position, self.records.len()..self.records.len() + record.len()));
            self.records.extend_from_slice(record);
            return Ok(Ok(()));
        };
        let events: Vec<Signed> = events.collect::<Decoded<_>>()?;
        let bodies = self.bodies_of(&events, position)?;
        let first = bodies.first().map_or(position, |body| body.position);
        let command = Command { extent: extent_of(position, record), time, events, bodies };
        let visited = self.pass_over(first, visit).and_then(|()| visit(Passage::Command(command)));
        self.bodies.clear();
        self.records.clear();
        self.lost.clear();
        Ok(visited)
    }

    fn bodies_of(&self, events: &[Signed], end: Position) -> Decoded<Vec<Body<'_>>> {
        let stores = events
            .iter()
            .filter_map(|(event, _)| if let Event::Store(store) = event { Some(store) } else { None });
        let sizes = stores.flat_map(|store| {
            (0..).map(|index| store.first_id.wrapping_add(index)).zip(store.sizes.iter().copied())
        });
        let total: u64 =
            sizes.clone().map(|(_, bytes)| u64::from(bytes) + u64::from(BODY_OVERHEAD_BYTES)).sum();
        let start = u64::from(end.offset()).checked_sub(total).ok_or(MISMATCH)?;
        let mut next = Position::new(end.segment(), start as u32);
        let mut seen = self.bodies.iter().peekable();
        let body = |(id, bytes)| {
            let position = next;
            next = next.advanced(bytes + BODY_OVERHEAD_BYTES);
            while seen.next_if(|(at, _)| *at < position).is_some() {}
            let record =
                seen.next_if(|(at, _)| *at == position).map(|(_, range)| &self.records[range.clone()]);
            Body { id, position, bytes, record }
        };
        Ok(sizes.map(body).collect())
    }

    /// Tells of what lies before `end`, which belongs to no command.
    fn pass_over(&self, end: Position, visit: &mut impl FnMut(Passage<'_>) -> Result<()>) -> Result<()> {
        let lost = self.lost.iter().filter(|lost| lost.start < end);
        let bytes: u64 = lost.map(|lost| u64::from(lost.end) - u64::from(lost.start)).sum();
        let mut orphans = self.bodies.iter().take_while(|(position, _)| *position < end).peekable();
        if let Some((position, _)) = orphans.peek().filter(|_| bytes == 0) {
            visit((self.damage)(*position, MISMATCH))?;
        }
        if bytes > 0 || orphans.peek().is_some() {
            visit(Passage::Gap(bytes))?;
        }
        orphans
            .try_for_each(|(position, range)| visit(Passage::Orphan(*position, &self.records[range.clone()])))
    }
}
