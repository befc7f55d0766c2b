//! Finding what is live, from a snapshot. No reference is counted as messages come and go.

use rustc_hash::{FxHashMap, FxHashSet};

use super::catalog::Class;
use crate::model::entry::{DAMAGED, Entry, Flags, Key, Place};
use crate::model::queue::Kind;
use crate::state::{Bounds, IdRange, Snapshot, View};
use crate::table::{Descent, Search, Totals};

/// The live messages in a range of ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Live {
    pub(super) messages: u64,
    pub(super) bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Survivor {
    pub(super) id: u64,
    pub(super) class: Class,
    pub(super) bytes: u32,
}

/// Ranges of ids, in order and apart.
struct Ranges<'a> {
    ranges: &'a [IdRange],
    /// Where the last id was. The next is mostly there too.
    hint: usize,
}

impl Ranges<'_> {
    /// The first range that ends at or after the id.
    #[inline]
    fn from(&mut self, id: u64) -> Option<(usize, IdRange)> {
        if !self.ranges.get(self.hint).is_some_and(|range| range.contains(id)) {
            self.hint = self.ranges.partition_point(|range| range.last < id);
        }
        self.ranges.get(self.hint).map(|range| (self.hint, *range))
    }

    #[inline]
    fn containing(&mut self, id: u64) -> Option<usize> {
        self.from(id).filter(|(_, range)| range.first <= id).map(|(index, _)| index)
    }

    /// The first range that has any of the ids.
    fn meeting(&mut self, ids: IdRange) -> Option<(usize, IdRange)> {
        self.from(ids.first).filter(|(_, range)| range.first <= ids.last)
    }
}

/// The ids that have been counted, of those that several entries may have. A bit for each, by the 64.
#[derive(Default)]
struct Counted(FxHashMap<u64, u64>);

impl Counted {
    fn is_new(&mut self, entry: &Entry) -> bool {
        !entry.flags.has(Flags::SHARED) || {
            let (word, bit) = (self.0.entry(entry.id / 64).or_default(), 1 << (entry.id % 64));
            std::mem::replace(word, *word | bit) & bit == 0
        }
    }

    /// So a second subscription with the same backlog costs a look at each page, and not at each row.
    fn has_all(&self, bounds: &Bounds) -> bool {
        let IdRange { first, last } = bounds.ids;
        let wanted = |word: u64| {
            let below = if word == first / 64 { u64::MAX << (first % 64) } else { u64::MAX };
            if word == last / 64 { below & (u64::MAX >> (63 - last % 64)) } else { below }
        };
        (first / 64..=last / 64)
            .all(|word| self.0.get(&word).is_some_and(|bits| bits & wanted(word) == wanted(word)))
    }
}

/// The queues whose entries keep their bodies alive.
fn holders(held: &Snapshot) -> impl Iterator<Item = View<'_>> {
    held.families.views().filter(|view| view.kind() != Kind::Incoming)
}

/// The ids that are set aside as damaged, in any queue.
pub(super) fn set_aside(held: &Snapshot) -> FxHashSet<u64> {
    let entries = holders(held).flat_map(|view| view.place(Place::Parked).from(Key::first_of(DAMAGED)));
    entries.map(|entry| entry.id).collect()
}

struct Count<'a> {
    ranges: Ranges<'a>,
    live: Vec<Live>,
    shared: Counted,
}

impl Count<'_> {
    fn add(&mut self, index: usize, messages: u64, bytes: u64) {
        self.live[index].messages += messages;
        self.live[index].bytes += bytes;
    }
}

impl Search<Entry> for Count<'_> {
    fn node(&mut self, bounds: &Bounds, totals: Totals) -> Descent {
        match self.ranges.meeting(bounds.ids) {
            Some(_) if bounds.flags.has(Flags::SHARED) => {
                if self.shared.has_all(bounds) {
                    Descent::Skip
                } else {
                    Descent::Enter
                }
            }
            Some((index, range)) if range.contains(bounds.ids.first) && range.contains(bounds.ids.last) => {
                self.add(index, totals.rows, totals.weight);
                Descent::Skip
            }
            Some(_) => Descent::Enter,
            None => Descent::Skip,
        }
    }

    fn row(&mut self, entry: &Entry) {
        if let Some(index) = self.ranges.containing(entry.id).filter(|_| self.shared.is_new(entry)) {
            self.add(index, 1, entry.bytes.into());
        }
    }
}

/// What is live in each range. Only pages that straddle two are unpacked.
pub(super) fn count(held: &Snapshot, ranges: &[IdRange]) -> Vec<Live> {
    let mut count = Count {
        ranges: Ranges { ranges, hint: 0 },
        live: vec![Live::default(); ranges.len()],
        shared: Counted::default(),
    };
    holders(held).flat_map(|view| &view.contents().places).for_each(|place| place.search(&mut count));
    count.live
}

struct List<'a> {
    ranges: Ranges<'a>,
    class: Class,
    survivors: Vec<Vec<Survivor>>,
    shared: Counted,
}

impl Search<Entry> for List<'_> {
    fn node(&mut self, bounds: &Bounds, _: Totals) -> Descent {
        if self.ranges.meeting(bounds.ids).is_some() && !self.shared.has_all(bounds) {
            Descent::Enter
        } else {
            Descent::Skip
        }
    }

    fn row(&mut self, entry: &Entry) {
        if let Some(index) = self.ranges.containing(entry.id).filter(|_| self.shared.is_new(entry)) {
            self.survivors[index].push(Survivor { id: entry.id, class: self.class, bytes: entry.bytes });
        }
    }
}

/// The live messages of each range, each once, in order of ids.
pub(super) fn list(held: &Snapshot, ranges: &[IdRange]) -> Vec<Vec<Survivor>> {
    let mut list = List {
        ranges: Ranges { ranges, hint: 0 },
        class: Class::Queued,
        survivors: vec![Vec::new(); ranges.len()],
        shared: Counted::default(),
    };
    for class in Class::ALL {
        list.class = class;
        let views = holders(held).filter(|view| Class::of(view.id) == class);
        views.flat_map(|view| &view.contents().places).for_each(|place| place.search(&mut list));
    }
    for survivors in &mut list.survivors {
        survivors.sort_unstable();
        survivors.dedup_by_key(|survivor| survivor.id);
    }
    list.survivors
}
