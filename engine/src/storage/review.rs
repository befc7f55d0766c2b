//! What the last census found in each span, and when another is worth its cost.

use std::time::Instant;

use rustc_hash::FxHashMap;

use super::census::{self, Live};
use super::compaction::Standing;
use crate::state::{IdRange, Snapshot};

/// Routine work waits this many times as long as it took, which bounds its share of a core.
const REST_FACTOR: u32 = 20;
/// A span that lost more than one message in this many since the last census is being drained.
const DRAINING_SHARE: u64 = 16;

/// The moment before which some routine work is not done again.
#[derive(Default)]
pub(super) struct Rest(Option<Instant>);

impl Rest {
    pub(super) fn after_work_since(began: Instant) -> Rest {
        Rest(Some(Instant::now() + began.elapsed() * REST_FACTOR))
    }

    pub(super) fn is_over(&self) -> bool {
        self.0.is_none_or(|until| Instant::now() >= until)
    }
}

#[derive(Clone, Copy)]
struct Finding {
    live: Live,
    draining: bool,
    /// Compaction met damage in it. It is tried again once its contents have changed, or more can be given up.
    unreadable: bool,
}

#[derive(Default)]
pub(super) struct Review {
    /// By the range's first and last id.
    findings: FxHashMap<(u64, u64), Finding>,
    /// The state's count of departures at the last census.
    departures: u64,
    /// How many bodies could have been given up when a span was last found unreadable.
    set_aside: usize,
    rest: Rest,
}

fn key(ids: IdRange) -> (u64, u64) {
    (ids.first, ids.last)
}

impl Review {
    /// Whether the findings are those that a census would make now.
    pub(super) fn is_current(&self, ranges: &[IdRange], departures: u64) -> bool {
        self.departures == departures && ranges.iter().all(|ids| self.findings.contains_key(&key(*ids)))
    }

    /// Takes a census, unless nothing has changed or the last one was too recent.
    pub(super) fn update(&mut self, held: &Snapshot, ranges: &[IdRange], departures: u64, at_once: bool) {
        if self.is_current(ranges, departures) {
            self.findings.values_mut().for_each(|finding| finding.draining = false);
        } else if at_once || self.rest.is_over() {
            let began = Instant::now();
            let findings = ranges.iter().zip(census::count(held, ranges)).map(|(ids, live)| {
                let before = self.findings.get(&key(*ids));
                let steady = |before: &Finding| {
                    live.messages >= before.live.messages - before.live.messages / DRAINING_SHARE
                };
                let unreadable = before.is_some_and(|before| before.unreadable && before.live == live);
                (key(*ids), Finding { live, draining: !before.is_some_and(steady), unreadable })
            });
            (self.findings, self.departures) = (findings.collect(), departures);
            // Only routine work is timed, so a run without threads repeats exactly.
            self.rest = if at_once { Rest::default() } else { Rest::after_work_since(began) };
        }
    }

    /// Nothing comes back to life, so this holds however old the census is.
    pub(super) fn is_dead(&self, ids: IdRange) -> bool {
        self.findings.get(&key(ids)).is_some_and(|finding| finding.live.messages == 0)
    }

    pub(super) fn live(&self, ids: IdRange) -> Option<Live> {
        self.findings.get(&key(ids)).map(|finding| finding.live)
    }

    pub(super) fn any_draining(&self) -> bool {
        self.findings.values().any(|finding| finding.draining)
    }

    pub(super) fn standing(&self, ids: IdRange, even_if_draining: bool) -> Standing {
        match self.findings.get(&key(ids)) {
            Some(found) => Standing {
                live: found.live,
                leave_alone: found.unreadable || (found.draining && !even_if_draining),
            },
            None => Standing { live: Live::default(), leave_alone: true },
        }
    }

    pub(super) fn note_unreadable(&mut self, ids: IdRange, set_aside: usize) {
        self.findings.entry(key(ids)).and_modify(|finding| finding.unreadable = true);
        self.set_aside = set_aside;
    }

    /// A body that stood in the way may have been set aside since, and can then be given up.
    pub(super) fn reconsider_unreadable(&mut self, held: &Snapshot) {
        if self.findings.values().any(|finding| finding.unreadable)
            && census::set_aside(held).len() != self.set_aside
        {
            self.findings.values_mut().for_each(|finding| finding.unreadable = false);
        }
    }
}
