//! Rebuilding the state at open: the newest checkpoint that loads, and the log after it.

use restante_wal::disk::{Access, Directory};
use restante_wal::{Inspection, Position, Recovery, SegmentInfo};

use super::blobs::{BlobFile, FileKind};
use super::catalog::{MANIFEST, Root};
use super::checkpoint::Loaded;
use super::replay::Replay;
use super::tape::{self, Passage};
use super::upkeep::Upkeep;
use super::{Locations, checkpoint};
use crate::format::codec::Malformed;
use crate::model::error::{Error, Result};
use crate::state::State;

/// How often a reader starts again, when the store's owner frees files under it.
pub(crate) const READ_ONLY_ATTEMPTS: usize = 50;

pub(crate) struct Restarted {
    pub(crate) state: State,
    pub(crate) locations: Locations,
    pub(crate) upkeep: Upkeep,
    /// What it has got round: a copy of the manifest, an id table, a checkpoint that was passed over, or bodies.
    pub(crate) damage: Vec<Error>,
}

/// Changes nothing on disk.
pub(crate) fn restart(recovery: &mut Recovery) -> Result<Restarted> {
    let directory = recovery.directory().clone();
    let root = Root::read(&directory, recovery.root())?;
    if recovery.segments().is_empty() {
        refuse_orphans(&directory)?;
    }
    let mut in_files = Vec::from_iter(recovery.manifest_damage().map(Error::from));
    for file in root.body_files() {
        match check_size(&directory, file) {
            // Its segment says the same.
            Err(error) if error.is_damage() && file.kind == FileKind::Ids => in_files.push(error),
            checked => checked?,
        }
    }
    let begin = || match load_newest(&directory, &root)? {
        (Some((index, loaded)), damage) => {
            Ok((index, Replay::new(loaded, root.checkpoints[index].position, &root.catalog), damage))
        }
        (None, damage) => Err(damage.into_iter().next().expect("a root lists a checkpoint")),
    };
    let (mut index, mut replay, mut damage) = begin()?;
    check_listed(&directory, &recovery.segments(), root.checkpoints[index].position)?;
    let replayed = replay_whole(recovery, &mut replay, root.checkpoints[index].position);
    let has_met_damage = matches!(replayed, Err(Error::Damaged { .. }));
    if has_met_damage && !recovery.is_outdated() {
        drop(replay);
        (index, replay, damage) = begin()?;
        let from = root.checkpoints[index].position;
        let passed =
            recovery.inspect(|inspection| replay_past_bodies(inspection, &mut replay, from, &mut damage));
        passed.or(replayed)?;
    } else {
        replayed?;
    }
    recovery.end().map_or(Ok(()), |end| check_end(&directory, &recovery.segments(), end, &root))?;
    let (state, locations) = replay.finish();
    check_order(&directory, &state, &locations)?;
    damage.extend(in_files);
    Ok(Restarted { state, locations, upkeep: Upkeep::new(root, index, has_met_damage), damage })
}

fn check_size(directory: &Directory, file: &BlobFile) -> Result<()> {
    match directory.open(file.name(), Access::Read)?.size()? {
        size if size < file.bytes => {
            Err(directory.damaged(file.name(), size, "the file ends too early").into())
        }
        _ => Ok(()),
    }
}

/// A checkpoint that does not load still proves how far the log was durable, so no torn write lies before it.
pub(super) fn check_end(
    directory: &Directory,
    segments: &[SegmentInfo],
    end: Position,
    root: &Root,
) -> Result<()> {
    let is_short = root.checkpoints.iter().any(|checkpoint| end < checkpoint.position);
    let Some(newest) = segments.last().filter(|_| is_short) else { return Ok(()) };
    Err(directory
        .damaged(newest.file, end.offset().into(), "the log ends before its latest checkpoint")
        .into())
}

fn replay_whole(recovery: &mut Recovery, replay: &mut Replay, from: Position) -> Result<()> {
    let (directory, segments) = (recovery.directory().clone(), recovery.segments());
    let damaged = |position: Position, bad: Malformed| {
        let segment = segments.iter().find(|segment| segment.number == position.segment());
        let file = segment.map_or(MANIFEST, |segment| segment.file);
        Error::from(directory.damaged(file, position.offset().into(), bad.0))
    };
    recovery.replay(from, |position, record| {
        replay.record(position, record).map_err(|bad| damaged(position, bad))
    })?;
    replay.after_records().map_err(|(position, bad)| damaged(position, bad))
}

/// Damage to bodies alone leaves the state whole, and their messages are set aside when a receive meets them.
fn replay_past_bodies(
    inspection: &mut Inspection,
    replay: &mut Replay,
    from: Position,
    damage: &mut Vec<Error>,
) -> Result<()> {
    let beyond_bodies = || Error::Internal { problem: "more than bodies is damaged".to_owned() };
    for segment in inspection.segments().into_iter().filter(|segment| segment.number >= from.segment()) {
        tape::play(inspection, segment, from, |passage| match passage {
            Passage::Command(command) => {
                replay.command(command, &mut State::apply).map_err(|_| beyond_bodies())
            }
            Passage::Damage(error) => {
                damage.push(error);
                Ok(())
            }
            Passage::Flaw(_) | Passage::Gap(_) | Passage::Orphan(..) => Err(beyond_bodies()),
        })?;
    }
    Ok(())
}

/// Whether the manifest has every segment that a replay from there needs.
pub(super) fn check_listed(directory: &Directory, segments: &[SegmentInfo], from: Position) -> Result<()> {
    let newest = segments.last().map_or(0, |newest| newest.number);
    let needed = segments.iter().map(|segment| segment.number).filter(|number| *number >= from.segment());
    match from.segment() <= newest && needed.eq(from.segment().max(1)..=newest) {
        true => Ok(()),
        false => Err(directory.damaged(MANIFEST, 0, "a segment after the checkpoint is not listed").into()),
    }
}

/// Whether the catalog fits the state that a whole log has led to.
pub(super) fn check_order(directory: &Directory, state: &State, locations: &Locations) -> Result<()> {
    match locations.is_in_order(state.held.next_id) {
        true => Ok(()),
        false => Err(directory.damaged(MANIFEST, 0, "the catalog has ids that came later").into()),
    }
}

/// A new store removes the files that it does not list, so it must not begin among the remains of another.
fn refuse_orphans(directory: &Directory) -> Result<()> {
    for kind in FileKind::ALL {
        if !directory.list(kind.extension())?.is_empty() {
            return Err(Error::Missing { path: directory.path_of(MANIFEST) });
        }
    }
    Ok(())
}

/// A checkpoint with its index in the root.
type Newest = Option<(usize, Loaded)>;

/// The newest checkpoint that loads, and what is wrong with each after it.
pub(super) fn load_newest(directory: &Directory, root: &Root) -> Result<(Newest, Vec<Error>)> {
    let mut damage = Vec::new();
    for (index, checkpoint) in root.checkpoints.iter().enumerate().rev() {
        match checkpoint::load(directory, checkpoint) {
            Ok(loaded) => return Ok((Some((index, loaded)), damage)),
            Err(error) if error.is_damage() => damage.push(error),
            Err(error) => return Err(error),
        }
    }
    Ok((None, damage))
}
