//! One queue: its entries in their three places, and its counters.

use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;

use super::extras::Extras;
use super::rows::{Bounds, Locator};
use super::sessions::SESSION_MEMORY_BYTES;
use crate::format::codec::{Decoded, Malformed};
use crate::model::entry::{Entry, Flags, Place};
use crate::model::event::Run;
use crate::model::stats::Left;
use crate::model::time::{Millis, NEVER};
use crate::table::{Cursor, Descent, Row, Search, Table, Totals};

/// The flags of entries that are counted or indexed beside their place.
const NEEDS_CARE: Flags = Flags::EXPRESS.and(Flags::INDEXED).and(Flags::SUSPECT);

const MISPLACED: Malformed = Malformed("an event names a message that is not where it says");

#[derive(Clone)]
pub(crate) struct Queue {
    pub(crate) contents: Contents,
    pub(crate) extras: Extras,
    pub(crate) next_arrival: u64,
    /// The highest id that has ever entered.
    pub(crate) highest_id: u64,
    pub(crate) entered: u64,
    pub(crate) left: Left,
    pub(crate) refused: u64,
    pub(crate) duplicates: u64,
    pub(crate) failed_deliveries: u64,
    /// How many sessions have messages in it. It is worked out anew at each open.
    pub(crate) sessions: u64,
    /// When its alarms are set for, on each timeline.
    pub(super) armed: [Millis; 2],
}

impl Queue {
    pub(crate) const EMPTY: Queue = Queue {
        contents: Contents::EMPTY,
        extras: Extras::EMPTY,
        next_arrival: 0,
        highest_id: 0,
        entered: 0,
        left: Left::ZERO,
        refused: 0,
        duplicates: 0,
        failed_deliveries: 0,
        sessions: 0,
        armed: [NEVER; 2],
    };

    /// Those of its contents, with the memory of its extras.
    #[inline]
    pub(super) fn totals(&self) -> Totals {
        let memory_bytes = self.extras.memory_bytes() + self.sessions * SESSION_MEMORY_BYTES;
        self.contents.totals() + Totals { memory_bytes, ..Totals::default() }
    }
}

/// One receiver's locks in one queue.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Hold {
    pub(crate) name: Arc<str>,
    pub(crate) locks: u64,
    /// None of them has a lower serial number.
    pub(crate) first_serial: u64,
}

/// What a purge takes away.
#[derive(Clone)]
pub(crate) struct Contents {
    pub(crate) places: [Table<Entry>; 3],
    pub(crate) index: Table<Locator>,
    pub(crate) holds: BTreeMap<u32, Hold>,
    /// How many of the entries are express.
    pub(crate) express: u64,
    pub(crate) locked_suspects: u64,
}

impl Contents {
    pub(crate) const EMPTY: Contents = Contents {
        places: [Table::EMPTY; 3],
        index: Table::EMPTY,
        holds: BTreeMap::new(),
        express: 0,
        locked_suspects: 0,
    };

    #[inline]
    pub(crate) fn place(&self, place: Place) -> &Table<Entry> {
        &self.places[place as usize]
    }

    /// How many entries there are, the size of their messages, and their memory.
    #[inline]
    pub(crate) fn totals(&self) -> Totals {
        let index = Totals { memory_bytes: self.index.totals().memory_bytes, ..Totals::default() };
        self.places.iter().fold(index, |totals, place| totals + place.totals())
    }

    pub(crate) fn holder_name(&self, entry: &Entry) -> Option<&Arc<str>> {
        self.holds.get(&entry.holder).map(|hold| &hold.name)
    }

    /// The entry with that id. If the message arrived twice, the earlier.
    pub(crate) fn find(&self, id: u64) -> Option<(Place, Entry)> {
        let indexed = self.index.from((id, 0)).row().filter(|locator| locator.id == id).and_then(|locator| {
            let (place, key) = locator.target();
            Some((place, self.place(place).from(key).next().filter(|entry| entry.id == id)?))
        });
        let searched = [Place::Ready, Place::Locked].into_iter().filter_map(|place| {
            let mut search = IdSearch { id, place, found: None };
            self.place(place).search(&mut search);
            Some((place, search.found?))
        });
        indexed.into_iter().chain(searched).min_by_key(|(_, entry)| entry.arrival)
    }

    /// Takes the entries of the runs out of a place, and adds them to `taken`.
    #[inline]
    pub(super) fn take(&mut self, place: Place, runs: &[Run], taken: &mut Vec<Entry>) -> Decoded<()> {
        // Locks that were taken together lie together, whatever their ids.
        let adjoin = |one: &Run, next: &Run| {
            place == Place::Locked && next.key.rank == one.key.rank.wrapping_add(one.count.into())
        };
        for stretch in runs.chunk_by(adjoin) {
            let (start, count) = (taken.len(), stretch.iter().map(|run| u64::from(run.count)).sum::<u64>());
            let whole = Run { count: count.try_into().map_err(|_| MISPLACED)?, ..stretch[0] };
            let mut take = |entry: &Entry| taken.extend_from_slice(std::slice::from_ref(entry));
            (whole.gapless(place))
                .try_for_each(|run| self.places[place as usize].remove(run.key, run.count, &mut take))?;
            let mut entries = taken[start..].iter();
            let mut has_its_ids = |run: &Run| {
                (0..u64::from(run.count))
                    .zip(&mut entries)
                    .all(|(step, entry)| entry.id == run.id.wrapping_add(step))
            };
            if !stretch.iter().all(&mut has_its_ids) {
                return Err(MISPLACED);
            }
        }
        if taken.iter().any(|entry| entry.flags.has(NEEDS_CARE)) { self.forget(place, taken) } else { Ok(()) }
    }

    /// Takes entries that have left a place out of the counts and the index.
    fn forget(&mut self, place: Place, entries: &[Entry]) -> Decoded<()> {
        let with = |flag| entries.iter().filter(move |entry| entry.flags.has(flag));
        self.express = self.express.saturating_sub(with(Flags::EXPRESS).count() as u64);
        if place == Place::Locked {
            self.locked_suspects = self.locked_suspects.saturating_sub(with(Flags::SUSPECT).count() as u64);
            return Ok(());
        }
        let keys = with(Flags::INDEXED).map(|entry| Locator::new(place, entry).key());
        self.index.remove_each(&mut keys.collect::<SmallVec<_, 2>>())
    }

    /// Adds copies of the entries of the runs to `copies`.
    pub(super) fn copy(&self, place: Place, runs: &[Run], copies: &mut Vec<Entry>) -> Decoded<()> {
        let mut cursor = None::<Cursor<'_, Entry>>;
        for run in runs.iter().flat_map(|run| run.gapless(place)) {
            cursor.take_if(|cursor| cursor.row().is_none_or(|entry| entry.key() > run.key));
            let cursor = cursor.get_or_insert_with(|| self.place(place).from(run.key));
            cursor.seek(run.key);
            for id in (run.id..).take(run.count as usize) {
                copies.push(cursor.next().filter(|entry| entry.id == id).ok_or(MISPLACED)?);
            }
        }
        Ok(())
    }

    /// Puts entries that have their keys into a place.
    #[inline]
    pub(super) fn put(&mut self, place: Place, entries: &[Entry]) -> Decoded<()> {
        if entries.iter().any(|entry| entry.flags.has(NEEDS_CARE)) {
            let count = |flag| entries.iter().filter(|entry| entry.flags.has(flag)).count() as u64;
            self.express += count(Flags::EXPRESS);
            self.locked_suspects += if place == Place::Locked { count(Flags::SUSPECT) } else { 0 };
            let indexed =
                entries.iter().filter(|entry| entry.flags.has(Flags::INDEXED) && place != Place::Locked);
            self.index
                .insert(&indexed.map(|entry| Locator::new(place, entry)).collect::<SmallVec<_, 2>>())?;
        }
        self.places[place as usize].insert(entries)
    }
}

struct IdSearch {
    id: u64,
    place: Place,
    found: Option<Entry>,
}

impl Search<Entry> for IdSearch {
    fn node(&mut self, bounds: &Bounds, _: Totals) -> Descent {
        let ids = if self.place == Place::Ready { bounds.ordered_ids } else { bounds.ids };
        if ids.contains(self.id) { Descent::Enter } else { Descent::Skip }
    }

    fn row(&mut self, entry: &Entry) {
        if entry.id == self.id && self.found.as_ref().is_none_or(|found| entry.arrival < found.arrival) {
            self.found = Some(entry.clone());
        }
    }
}
