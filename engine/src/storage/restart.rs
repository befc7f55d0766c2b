//! Rebuilding the state at open: the newest checkpoint that loads, and the log after it.

use restante_wal::disk::{Access, Directory, FileName};
use restante_wal::{Position, RECORD_HEADER_BYTES, Recovery};

use super::catalog::Root;
use super::checkpoint::Loaded;
use super::history::{CHUNK_BYTES, Recent};
use super::ledger::Ledger;
use super::upkeep::Upkeep;
use super::{Locations, checkpoint};
use crate::format::codec::{Decoded, Input, Malformed};
use crate::format::event;
use crate::format::history::Teller;
use crate::format::message::{self, KIND_BYTES};
use crate::model::error::{Error, Result};
use crate::model::event::Event;
use crate::state::State;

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
    let (loaded, Loaded { held, ledger, recent: piece }, fallback) = load_newest(&directory, &root)?;
    let (from, mut recent) = (root.checkpoints[loaded].position, Recent::default());
    recent.push(from, piece);
    let mut replay = Replay {
        state: State::new(held),
        ledger,
        sealed_below: root.catalog.sealed_below,
        bodies: Vec::new(),
        tags: Vec::new(),
        told_from: root.catalog.history.saved,
        history: Teller::default(),
        recent,
        end: from,
    };
    let segments = recovery.segments();
    recovery.replay(from, |position, record| {
        replay.record(position, record).map_err(|bad| {
            let file = segments
                .iter()
                .find(|segment| segment.number == position.segment())
                .map_or(manifest, |segment| segment.file);
            Error::from(directory.damaged(file, position.offset().into(), bad.0))
        })
    })?;
    replay.recent.push(replay.end, replay.history.take());
    let mut locations = Locations { ledger: replay.ledger, recent: replay.recent, ..Locations::default() };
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

fn load_newest(directory: &Directory, root: &Root) -> Result<(usize, Loaded, Option<Error>)> {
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
    /// The tags of each, encoded.
    tags: Vec<u8>,
    /// The history on disk has the events before this.
    told_from: Position,
    history: Teller,
    recent: Recent,
    /// Where the last record of events ends.
    end: Position,
}

impl Replay {
    fn record(&mut self, position: Position, record: &[u8]) -> Decoded<()> {
        const MISMATCH: Malformed = Malformed("bodies and their events do not match");
        let Some((time, events)) = event::decode(record)? else {
            self.bodies.push((position, record.len() as u32 - KIND_BYTES));
            message::encode_tags(message::tags(record)?, &mut self.tags);
            return Ok(());
        };
        let (mut bodies, mut tags, is_new) =
            (&self.bodies[..], Input(&self.tags), position >= self.told_from);
        for event in events {
            let (event, by) = event?;
            if is_new {
                self.history.tell(&event, by.as_deref(), time);
            }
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
                for id in (store.first_id..).take(if is_new { own.len() } else { 0 }) {
                    self.history.tag(id, message::decode_tags(&mut tags)?, time);
                }
            }
            self.state.apply(&event, by.as_ref(), time)?;
        }
        if !bodies.is_empty() {
            return Err(MISMATCH);
        }
        self.bodies.clear();
        self.tags.clear();
        self.end = position.advanced((RECORD_HEADER_BYTES + record.len()) as u32);
        if self.history.bytes() >= CHUNK_BYTES {
            self.recent.push(self.end, self.history.take());
        }
        self.state.effects.clear();
        Ok(())
    }
}
