//! Finding what is live, from a snapshot. No reference is counted as messages come and go.

use super::catalog::Class;
use crate::model::entry::Entry;
use crate::state::{Bounds, IdRange, Snapshot};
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

struct Count<'a> {
    ranges: Ranges<'a>,
    live: Vec<Live>,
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
            Some((index, range)) if range.contains(bounds.ids.first) && range.contains(bounds.ids.last) => {
                self.add(index, totals.rows, totals.weight);
                Descent::Skip
            }
            Some(_) => Descent::Enter,
            None => Descent::Skip,
        }
    }

    fn row(&mut self, entry: &Entry) {
        if let Some(index) = self.ranges.containing(entry.id) {
            self.add(index, 1, entry.bytes.into());
        }
    }
}

/// What is live in each range. Only pages that straddle two are unpacked.
pub(super) fn count(held: &Snapshot, ranges: &[IdRange]) -> Vec<Live> {
    let mut count = Count { ranges: Ranges { ranges, hint: 0 }, live: vec![Live::default(); ranges.len()] };
    held.families.views().flat_map(|view| &view.contents().places).for_each(|place| place.search(&mut count));
    count.live
}

struct List<'a> {
    ranges: Ranges<'a>,
    class: Class,
    survivors: Vec<Vec<Survivor>>,
}

impl Search<Entry> for List<'_> {
    fn node(&mut self, bounds: &Bounds, _: Totals) -> Descent {
        if self.ranges.meeting(bounds.ids).is_some() { Descent::Enter } else { Descent::Skip }
    }

    fn row(&mut self, entry: &Entry) {
        if let Some(index) = self.ranges.containing(entry.id) {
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
    };
    for view in held.families.views() {
        list.class = Class::of(view.id);
        view.contents().places.iter().for_each(|place| place.search(&mut list));
    }
    for survivors in &mut list.survivors {
        survivors.sort_unstable();
        survivors.dedup_by_key(|survivor| survivor.id);
    }
    list.survivors
}
