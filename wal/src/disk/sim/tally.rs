//! What befell the disks of a run, and a fingerprint of all that was written to them.

use std::collections::BTreeMap;
use std::sync::Mutex;

use zerocopy::IntoBytes;

use crate::sync::unpoisoned;

pub(super) const CRASHES: &str = "crashes";
pub(super) const IN_RECOVERY: &str = "crashes inside recovery";
pub(super) const TORN: &str = "power cuts that tore a write";

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Totals {
    pub(super) counts: BTreeMap<&'static str, u64>,
    fingerprint: u32,
}

impl Totals {
    pub(super) fn of(&self, what: &str) -> u64 {
        self.counts.get(what).copied().unwrap_or(0)
    }

    pub(super) fn add(&mut self, other: &Totals) {
        other.counts.iter().for_each(|(what, count)| *self.counts.entry(what).or_default() += count);
    }
}

#[derive(Debug, Default)]
pub(super) struct Tally(Mutex<Totals>);

impl Tally {
    pub(super) fn count(&self, what: &'static str) {
        *unpoisoned(self.0.lock()).counts.entry(what).or_default() += 1;
    }

    pub(super) fn trace(&self, place: [u64; 3], bytes: &[u8]) {
        let fingerprint = &mut unpoisoned(self.0.lock()).fingerprint;
        *fingerprint = [place.as_bytes(), bytes].into_iter().fold(*fingerprint, crc32c::crc32c_append);
    }

    pub(super) fn totals(&self) -> Totals {
        unpoisoned(self.0.lock()).clone()
    }
}
