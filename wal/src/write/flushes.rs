//! Figures about the group commits since the log was opened.

use std::time::Duration;

const BUCKETS: usize = 24;

/// How some values are spread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Histogram {
    counts: [u64; BUCKETS],
    sum: u64,
}

impl Histogram {
    fn add(&mut self, value: u64) {
        self.counts[(value.next_power_of_two().ilog2() as usize).min(BUCKETS - 1)] += 1;
        self.sum += value;
    }

    /// How many values there were.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// All the values together.
    pub fn sum(&self) -> u64 {
        self.sum
    }

    /// In rising order: an upper bound, and how many values were up to that and above the bound
    /// before. The last bound is `u64::MAX`.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> + use<> {
        (0..BUCKETS - 1).map(|power| 1 << power).chain([u64::MAX]).zip(self.counts)
    }
}

/// Figures about the durable writes to the log. Calls that wait at the same time share one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FlushStats {
    /// How long each took, in microseconds.
    pub latency_micros: Histogram,
    /// How many calls had their records in each.
    pub group_size: Histogram,
    /// The size of their records together.
    pub bytes: u64,
}

impl FlushStats {
    pub(super) fn note(&mut self, took: Duration, appends: u32, bytes: u64) {
        if bytes > 0 {
            self.latency_micros.add(took.as_micros() as u64);
            self.group_size.add(appends.into());
            self.bytes += bytes;
        }
    }
}
