//! Counts of sends that stored nothing. They are written late, so a crash may lose the last of them.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Noted {
    RefusedBy(String),
    DuplicateIn(String),
    DuplicateOf(u64),
}

pub type Counts = BTreeMap<Noted, u64>;

#[derive(Clone, Debug, Default)]
pub struct Notes {
    /// From what is surely written to all.
    bounds: BTreeMap<Noted, RangeInclusive<u64>>,
    /// Whether a fault may have had sends refused.
    pub has_unknown_refusals: bool,
}

impl Notes {
    pub fn exactly(counts: &Counts) -> Notes {
        let bounds = counts.iter().map(|(noted, count)| (noted.clone(), *count..=*count)).collect();
        Notes { bounds, has_unknown_refusals: false }
    }

    pub(super) fn add(&mut self, noted: Noted, count: usize) {
        let bounds = self.bounds.entry(noted).or_insert(0..=0);
        *bounds = *bounds.start()..=bounds.end() + count as u64;
    }

    /// Statistics and a close write all that wait.
    pub fn write(&mut self) {
        self.bounds.values_mut().for_each(|bounds| *bounds = *bounds.end()..=*bounds.end());
    }

    pub(super) fn forget_queue(&mut self, name: &str) {
        self.bounds.remove(&Noted::RefusedBy(name.to_owned()));
        self.bounds.remove(&Noted::DuplicateIn(name.to_owned()));
    }

    /// The first count that is out of bounds. `untold` gives how many duplicates a message's story may lack.
    pub fn difference(&self, found: &Counts, untold: impl Fn(u64) -> u64) -> Option<String> {
        self.bounds.keys().chain(found.keys()).find_map(|noted| {
            let bounds = self.bounds.get(noted).cloned().unwrap_or(0..=0);
            let bounds = match noted {
                Noted::RefusedBy(_) if self.has_unknown_refusals => *bounds.start()..=u64::MAX,
                Noted::DuplicateOf(id) => bounds.start().saturating_sub(untold(*id))..=*bounds.end(),
                _ => bounds,
            };
            let count = found.get(noted).unwrap_or(&0);
            (!bounds.contains(count)).then(|| format!("{noted:?}\nstore: {count}\nmodel: {bounds:?}"))
        })
    }
}
