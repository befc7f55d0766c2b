//! A store on any disk, with or without its threads, for this project's own tests. Not a stable API.

use std::sync::Arc;

pub use restante_wal::disk::{Disk, Fault, IoPath, SimulatedDisk, SystemDisk};

use crate::driven::Driven;
use crate::format::codec::Codec;
use crate::state::{Pair, Snapshot};
use crate::storage::restart;
use crate::storage::upkeep::Urge;
use crate::{Options, Report, Result, Store, StoreFiles};

/// Opens a store with its threads on any disk.
pub fn open_on(options: &Options, disk: impl Disk + 'static) -> Result<Store> {
    options.open_on(Arc::new(disk))
}

/// Opens a store without threads, so that a run repeats exactly.
///
/// Writes happen when a reply is waited for, and reads at the call. A reply that needs the timer
/// thread (a waiting receive's time-out, a long redrive, a call in line) needs [`tick`] first.
pub fn open(options: &Options, disk: &SimulatedDisk) -> Result<Store> {
    let mut options = options.clone();
    options.settings.background = false;
    options.open_on(Arc::new(disk.clone()))
}

/// The same for a driven store.
pub fn open_driven(options: &Options, disk: &SimulatedDisk) -> Result<Driven> {
    let mut options = options.clone();
    options.settings.background = false;
    options.open_driven_on(Arc::new(disk.clone()))
}

/// The files of a store on any disk.
pub fn files(disk: impl Disk + 'static) -> StoreFiles {
    StoreFiles::on(Arc::new(disk))
}

/// [`StoreFiles::backup`] to any disk.
pub fn backup(files: &StoreFiles, to: &SimulatedDisk) -> Result<Report> {
    files.backup_to(Arc::new(to.clone()))
}

/// [`StoreFiles::salvage`] to any disk.
pub fn salvage(files: &StoreFiles, to: &SimulatedDisk) -> Result<Report> {
    files.salvage_to(Arc::new(to.clone()))
}

/// Does what the timer thread and the log's threads would.
pub fn tick(store: &Store) -> Result<()> {
    store.handle.tick_by_hand()
}

/// One round of upkeep, which calls `interlude` between its steps. Says whether it got anywhere.
pub fn upkeep(store: &Store, mut interlude: impl FnMut()) -> Result<bool> {
    let urge = if store.handle.take_starvation() { Urge::Starved } else { Urge::Untimed };
    store
        .handle
        .round(urge, Some(&mut interlude))
        .map(|outlook| outlook == crate::storage::upkeep::Outlook::Progressing)
}

/// Whether a call waits in line, so that waiting for it without [`tick`] would never end.
pub fn has_line(store: &Store) -> bool {
    store.handle.has_line()
}

/// The id that the next message gets.
pub fn next_id(store: &Store) -> Result<u64> {
    store.handle.turn(|turn| turn.state().held.next_id)
}

/// The whole state as text, to compare what a replay gives with what was live.
pub fn describe(store: &Store) -> Result<String> {
    store.handle.turn(|turn| turn.state().held.clone()).map(|held| text_of(&held))
}

/// The same for the state that a disk replays to, before an open would end its locks.
pub fn describe_replayed(disk: &SimulatedDisk) -> Result<String> {
    let mut recovery = restante_wal::Options::new().recover_on(Arc::new(disk.duplicate(0)))?;
    Ok(text_of(&restart::restart(&mut recovery)?.state.held))
}

/// With its bytes as strings, and not as lists of numbers.
fn as_text(Pair { key, value }: Pair) -> impl std::fmt::Debug {
    let (key, value) = (bytes::Bytes::from_owner(key), bytes::Bytes::from_owner(value));
    std::fmt::from_fn(move |out| out.debug_struct("Pair").field("key", &key).field("value", &value).finish())
}

fn text_of(held: &Snapshot) -> String {
    let queues = held.families.views().map(|view| {
        let (queue, contents) = (view.queue, view.contents());
        let counters =
            (view.id, queue.next_arrival, queue.highest_id, queue.entered, queue.left, contents.express);
        let (claims, values) = (
            Vec::from_iter(queue.extras.claims.rows()),
            Vec::from_iter(queue.extras.values.rows().map(as_text)),
        );
        let extras = (
            queue.refused,
            queue.duplicates,
            queue.failed_deliveries,
            contents.locked_suspects,
            claims,
            values,
        );
        let places = contents.places.each_ref().map(|place| place.rows().collect::<Vec<_>>());
        format!(
            "{counters:?} {:?} {:?} {} {places:?} {extras:?}\n",
            view.definition.to_bytes(),
            contents.holds,
            contents.index.len()
        )
    });
    let numbers = [
        held.epoch,
        held.opened_id,
        held.clocks.wall,
        held.clocks.steady,
        held.next_id,
        held.reserved_id,
        held.next_family,
        held.next_serial,
        held.applied,
    ];
    queues.chain([format!("{numbers:?}")]).collect()
}
