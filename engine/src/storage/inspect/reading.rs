//! The state of a store as of one moment, from whatever of its checkpoints and its log can be read.

use std::ops::Range;

use restante_wal::{Inspection, Log, Position};

use super::gaps::Gaps;
use super::{Site, begin};
use crate::format::codec::{Decoded, Malformed};
use crate::format::message::KIND_BYTES;
use crate::model::error::{Error, Result};
use crate::model::event::Event;
use crate::model::report::Loss;
use crate::model::time::Millis;
use crate::state::{Mender, State};
use crate::storage::catalog::Root;
use crate::storage::checkpoint::Loaded;
use crate::storage::history::Horizon;
use crate::storage::ledger::Ledger;
use crate::storage::replay::Replay;
use crate::storage::restart::{self, READ_ONLY_ATTEMPTS};
use crate::storage::tape::{self, Command, Passage};
use crate::storage::{Locations, pack, squeeze};

pub(super) struct Reading {
    inspection: Inspection,
    pub(super) root: Root,
    pub(super) log: Log,
    pub(super) state: State,
    pub(super) locations: Locations,
    pub(super) mender: Mender,
    pub(super) as_of: Millis,
    pub(super) damage: Vec<Error>,
    pub(super) losses: Vec<Loss>,
    /// From where on the log has told the history everything, if it has gaps.
    pub(super) horizon: Option<Horizon>,
}

/// The error for a state that even the mender could not go on with.
pub(super) fn beyond_mending(bad: Malformed) -> Error {
    Error::Internal { problem: format!("the state cannot be mended: {}", bad.0) }
}

impl Reading {
    /// Damage that the owner may have caused by freeing a file counts only if the next try finds the same.
    pub(super) fn take(site: Site<'_>) -> Result<Reading> {
        let (mut suspected, mut misfit) = (Vec::new(), None);
        for _ in 0..READ_ONLY_ATTEMPTS {
            let misfit_before = misfit;
            let reading = match Reading::attempt(site, &mut misfit) {
                Err(Error::Outdated) => continue,
                Err(_) if misfit != misfit_before => continue,
                other => other?,
            };
            let damage = Vec::from_iter(reading.damage.iter().map(Error::to_string));
            if damage.is_empty() || damage == suspected || !reading.inspection.is_outdated() {
                return Ok(reading);
            }
            suspected = damage;
        }
        Err(Error::Outdated)
    }

    fn attempt(site: Site<'_>, misfit: &mut Option<(Position, Malformed)>) -> Result<Reading> {
        let as_of = (site.wall)();
        let (mut inspection, root) = begin(site.disk)?;
        let (newest, mut damage) = restart::load_newest(inspection.directory(), &root)?;
        let from = newest.as_ref().map(|(index, _)| root.checkpoints[*index].position);
        let listed =
            from.map(|from| restart::check_listed(inspection.directory(), &inspection.segments(), from));
        damage.extend(listed.and_then(Result::err));
        let loaded = newest.map_or_else(Loaded::default, |(_, loaded)| loaded);
        let mut rerun = Rerun {
            replay: Replay::new(loaded, from.unwrap_or_default(), &root.catalog),
            mender: Mender::default(),
            gaps: Gaps::default(),
            orphans: Vec::new(),
            stored: Vec::new(),
            damage,
            misfit,
            lacks_base: from.is_none(),
        };
        rerun.play(&mut inspection, from.unwrap_or_default())?;
        let (log, segments) = (inspection.log()?, inspection.segments());
        if let Err(error) = restart::check_end(inspection.directory(), &segments, log.end(), &root) {
            rerun.damage.push(error);
            rerun.open_gap(segments.last().map_or(0, |newest| newest.bytes))?;
        }
        let Rerun { replay, mender, gaps, orphans, stored, damage, .. } = rerun;
        let (state, locations) = replay.finish();
        let (losses, horizon) = Default::default();
        let mut reading =
            Reading { inspection, root, log, state, locations, mender, as_of, damage, losses, horizon };
        reading.mender.time = as_of;
        if reading.mender.has_met_a_gap() {
            reading.close_gaps(&gaps, &orphans).map_err(beyond_mending)?;
            if from.is_none() {
                reading.adopt_packs(&stored)?;
            }
        } else {
            restart::check_order(reading.log.directory(), &reading.state, &reading.locations)?;
        }
        Ok(reading)
    }

    /// Moves the ids past all that may have been used, and gives new ones to the bodies that have none.
    fn close_gaps(&mut self, gaps: &Gaps, orphans: &[(Position, u32)]) -> Decoded<()> {
        let held = &mut self.state.held;
        let packed_id = self.root.catalog.spans.last().map_or(0, |span| span.ids.last);
        let known_id = packed_id.max(self.root.catalog.history.highest_id());
        let unused_id = gaps.unused_id(held.reserved_id.max(held.next_id).max(known_id));
        (self.losses, self.horizon) = (gaps.losses(unused_id).collect(), gaps.horizon(unused_id, self.as_of));
        held.next_id = unused_id;
        let sizes = Vec::from_iter(orphans.iter().map(|(_, bytes)| *bytes));
        self.mender.adopt(&mut self.state, unused_id, &sizes)?;
        let mut ledger = Ledger::default();
        for (id, (position, bytes)) in (unused_id..).zip(orphans) {
            ledger.record(id, *position, &[*bytes]);
        }
        self.locations.ledger.take_in(ledger);
        self.state.held.reserved_id = self.state.held.next_id;
        Ok(())
    }

    /// Without a checkpoint, nothing says which queues the packed messages are in.
    fn adopt_packs(&mut self, stored: &[Range<u64>]) -> Result<()> {
        let is_known = |id: u64| {
            stored.get(stored.partition_point(|ids| ids.end <= id)).is_some_and(|ids| ids.contains(&id))
        };
        for span in &self.root.catalog.spans {
            let mut found = Vec::new();
            for pack in span.packs() {
                self.damage.extend(pack.blocks.for_each_block(self.inspection.directory(), |block| {
                    pack::for_each_record(&squeeze::decompress(block)?, |id, record| {
                        found.push((id, (record.len() as u32).saturating_sub(KIND_BYTES)));
                    })
                })?);
            }
            found.retain(|(id, _)| span.ids.contains(*id) && !is_known(*id));
            found.sort_unstable();
            found.dedup_by_key(|(id, _)| *id);
            for run in found.chunk_by(|one, next| one.0 + 1 == next.0) {
                let sizes = Vec::from_iter(run.iter().map(|(_, bytes)| *bytes));
                self.mender.adopt(&mut self.state, run[0].0, &sizes).map_err(beyond_mending)?;
            }
        }
        Ok(())
    }
}

/// A replay that goes on past damage.
struct Rerun<'a> {
    replay: Replay,
    mender: Mender,
    gaps: Gaps,
    /// The whole bodies whose events are lost.
    orphans: Vec<(Position, u32)>,
    /// The ids of the sends that it has seen since the first gap.
    stored: Vec<Range<u64>>,
    damage: Vec<Error>,
    /// A command that an earlier try could not apply, and why. From there on the mender takes over.
    misfit: &'a mut Option<(Position, Malformed)>,
    /// No checkpoint has loaded, and the log has yet to show that it goes back to the store's first open.
    /// That of a backup never does.
    lacks_base: bool,
}

impl Rerun<'_> {
    fn play(&mut self, inspection: &mut Inspection, from: Position) -> Result<()> {
        let (directory, mut expected) = (inspection.directory().clone(), from.segment().max(1));
        for segment in inspection.segments().into_iter().filter(|segment| segment.number >= from.segment()) {
            if std::mem::replace(&mut expected, segment.number + 1) != segment.number {
                self.open_gap(0)?;
            }
            let damaged = |position: Position, bad: Malformed| {
                Error::from(directory.damaged(segment.file, position.offset().into(), bad.0))
            };

            tape::play(inspection, segment, from, |passage| {
                match passage {
                    Passage::Command(command) => return self.command(command, &damaged),
                    Passage::Damage(error) | Passage::Flaw(error) => self.damage.push(error),
                    Passage::Gap(bytes) => self.open_gap(bytes)?,
                    Passage::Orphan(position, record) => {
                        self.orphans.push((position, record.len() as u32 - KIND_BYTES))
                    }
                }
                Ok(())
            })?;
        }
        if self.lacks_base { self.open_gap(0) } else { Ok(()) }
    }

    fn open_gap(&mut self, bytes: u64) -> Result<()> {
        self.gaps.open(bytes, &self.replay.state.held);
        self.mender.note_gap(&mut self.replay.state).map_err(beyond_mending)
    }

    fn command(
        &mut self,
        command: Command<'_>,
        damaged: &impl Fn(Position, Malformed) -> Error,
    ) -> Result<()> {
        let (position, bodies) = (command.extent.start, &command.bodies);
        if let Some((_, bad)) = self.misfit.filter(|(at, _)| *at == position) {
            self.damage.push(damaged(position, bad));
            self.open_gap(0)?;
        }
        let is_first_open = matches!(&command.events[..], [(Event::Epoch(epoch), _), ..] if epoch.epoch == 1);
        if std::mem::take(&mut self.lacks_base) && !is_first_open {
            self.open_gap(0)?;
        }
        self.gaps.note_command(command.time, &command.events);
        if let Some((first, last)) = bodies.first().zip(bodies.last()).filter(|_| self.mender.has_met_a_gap())
        {
            self.stored.push(first.id..last.id.saturating_add(1));
        }
        let applied = self
            .replay
            .command(command, &mut |state, event, by, time| self.mender.apply(state, event, by, time));
        applied.map_err(|bad| {
            self.misfit.get_or_insert((position, bad));
            damaged(position, bad)
        })
    }
}
