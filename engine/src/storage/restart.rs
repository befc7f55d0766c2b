//! Rebuilding the state at open: the newest checkpoint that loads, and the log after it.

use restante_wal::disk::{Access, Directory, FileName};
use restante_wal::{Position, Recovery};

use super::catalog::Root;
use super::ledger::Ledger;
use super::upkeep::Upkeep;
use super::{Locations, checkpoint};
use crate::format::codec::{Decoded, Malformed};
use crate::format::event;
use crate::format::message::KIND_BYTES;
use crate::model::error::{Error, Result};
use crate::model::event::Event;
use crate::state::{Snapshot, State};

pub(crate) struct Restarted {
    pub(crate) state: State,
    pub(crate) locations: Locations,
    pub(crate) upkeep: Upkeep,
    /// Why the newest checkpoint was passed over, if it was.
    pub(crate) fallback: Option<Error>,
}

/// Changes nothing on disk.
pub(crate) fn restart(recovery: &mut Recovery) -> Result<Restarted> {
    let directory = recovery.directory().clone();
    let manifest = FileName { kind: "manifest", number: 1 };
    let root = Root::from_bytes(recovery.root()).map_err(|bad| directory.damaged(manifest, 0, bad.0))?;
    if recovery.segments().is_empty() {
        refuse_orphans(&directory, manifest)?;
    }
    for file in root.body_files() {
        let size = directory.open(file.name(), Access::Read)?.size()?;
        if size < file.bytes {
            return Err(directory.damaged(file.name(), size, "the file ends too early").into());
        }
    }
    let (loaded, (held, ledger), fallback) = load_newest(&directory, &root)?;
    let mut replay = Replay {
        state: State::new(held),
        ledger,
        sealed_below: root.catalog.sealed_below,
        bodies: Vec::new(),
    };
    let segments = recovery.segments();
    recovery.replay(root.checkpoints[loaded].position, |position, record| {
        replay.record(position, record).map_err(|bad| {
            let file = segments
                .iter()
                .find(|segment| segment.number == position.segment())
                .map_or(manifest, |segment| segment.file);
            Error::from(directory.damaged(file, position.offset().into(), bad.0))
        })
    })?;
    let mut locations = Locations { ledger: replay.ledger, ..Locations::default() };
    locations.switch_to(root.catalog.clone());
    Ok(Restarted { state: replay.state, locations, upkeep: Upkeep::new(root, loaded), fallback })
}

/// A new store removes the files that it does not list, so it must not begin among the remains of another.
fn refuse_orphans(directory: &Directory, manifest: FileName) -> Result<()> {
    for kind in super::blobs::FileKind::ALL {
        if !directory.list(kind.extension())?.is_empty() {
            return Err(Error::Missing { path: directory.path_of(manifest) });
        }
    }
    Ok(())
}

fn load_newest(directory: &Directory, root: &Root) -> Result<(usize, (Snapshot, Ledger), Option<Error>)> {
    let mut first_damage = None;
    for (index, checkpoint) in root.checkpoints.iter().enumerate().rev() {
        match checkpoint::load(directory, checkpoint) {
            Ok(loaded) => return Ok((index, loaded, first_damage)),
            Err(error) if error.is_damage() => drop(first_damage.get_or_insert(error)),
            Err(error) => return Err(error),
        }
    }
    Err(first_damage.expect("a root lists a checkpoint"))
}

struct Replay {
    state: State,
    ledger: Ledger,
    sealed_below: u32,
    /// The bodies that the next record of events is to give ids.
    bodies: Vec<(Position, u32)>,
}

impl Replay {
    fn record(&mut self, position: Position, record: &[u8]) -> Decoded<()> {
        const MISMATCH: Malformed = Malformed("bodies and their events do not match");
        let Some((time, events)) = event::decode(record)? else {
            self.bodies.push((position, record.len() as u32 - KIND_BYTES));
            return Ok(());
        };
        let mut bodies = &self.bodies[..];
        for event in events {
            let event = event?;
            if let Event::Store(store) = &event
                && store.first_id >= self.state.held.next_id
            {
                let own = bodies.split_off(..store.sizes.len()).ok_or(MISMATCH)?;
                if !own.iter().map(|(_, bytes)| bytes).eq(store.sizes.iter()) {
                    return Err(MISMATCH);
                }
                if self.ledger.last_id() >= store.first_id {
                    return Err(Malformed("an id is used twice"));
                }
                if let Some((first, _)) = own.first().filter(|_| position.segment() >= self.sealed_below) {
                    self.ledger.record(store.first_id, *first, &store.sizes);
                }
            }
            self.state.apply(&event, time)?;
        }
        if !bodies.is_empty() {
            return Err(MISMATCH);
        }
        self.bodies.clear();
        self.state.effects.clear();
        Ok(())
    }
}
