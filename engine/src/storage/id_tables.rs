//! Id tables that are made again from their segments. A record of events says where its bodies are, so a
//! damaged table costs one read of the segment, and no message.

use restante_wal::{Inspection, Log, Position};

use super::blocks::BlockFile;
use super::catalog::{Home, Root, Span};
use super::ledger::{Ledger, SegmentLedger};
use super::tape::{self, Passage};
use crate::model::error::{Error, Result};

/// The tables that stand in for damaged files.
#[derive(Default)]
pub(super) struct Rebuilt(Vec<SegmentLedger>);

impl Rebuilt {
    pub(super) fn of(&self, segment: u32) -> Option<&SegmentLedger> {
        self.0.iter().find(|ledger| ledger.segment == segment)
    }

    /// Rebuilds each table that one of the failures names, and gives those failures.
    pub(super) fn mend(
        &mut self,
        log: &Log,
        spans: &[Span],
        failures: &[(u64, Error)],
    ) -> Result<Vec<Error>> {
        self.0.retain(|ledger| spans.iter().any(|span| span.segment() == Some(ledger.segment)));
        let (mut got_round, mut rest) = (Vec::new(), failures);
        for span in spans {
            let own =
                rest.split_off(..rest.partition_point(|(id, _)| *id <= span.ids.last)).unwrap_or_default();
            let Home::Segment(segment, _, table) = &span.home else { continue };
            let is_in_table =
                |(_, error): &&(u64, Error)| error.is_damage_in(log.directory(), table.file.name());
            if let Some((_, error)) = own.iter().find(is_in_table)
                && self.of(*segment).is_none()
                && let Some(ledger) = rebuild(log, span, *segment, table)?
            {
                self.0.push(ledger);
                got_round.push(error.clone());
            }
        }
        Ok(got_round)
    }
}

/// `None` if the store's owner has only freed the file.
fn rebuild(log: &Log, span: &Span, segment: u32, table: &BlockFile) -> Result<Option<SegmentLedger>> {
    let mut inspection = Inspection::begin_in(log.directory().clone())?;
    let root = Root::read(log.directory(), inspection.root())?;
    let is_freed = log.is_outdated() && !root.body_files().any(|file| *file == table.file);
    let listed = inspection.segments().into_iter().find(|listed| listed.number == segment);
    let Some(listed) = listed.filter(|_| !is_freed) else { return Ok(None) };
    let mut ledger = Ledger::default();
    tape::play(&mut inspection, listed, Position::ZERO, |passage| {
        let Passage::Command(command) = passage else { return Ok(()) };
        for body in command.bodies.iter().filter(|body| span.ids.contains(body.id)) {
            if body.id > ledger.last_id() {
                ledger.record(body.id, body.position, &[body.bytes]);
            }
        }
        Ok(())
    })?;
    ledger.settle();
    Ok(ledger.segments.pop())
}
