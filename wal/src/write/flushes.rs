//! Figures about the group commits since the log was opened.

use std::time::Duration;

const BUCKETS: usize = 24;

/// How many values were up to each power of two.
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

    /// All the values together.
    pub fn sum(&self) -> u64 {
        self.sum
    }

    /// Each bucket's upper bound, and how many values it has. The last bound is `u64::MAX`.
    pub fn buckets(&self) -> impl Iterator<Item = (u64, u64)> + use<> {
        (0..BUCKETS - 1).map(|power| 1 << power).chain([u64::MAX]).zip(self.counts)
    }
}

/// The durable writes that had records in them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Flushes {
    /// How long each took, in microseconds.
    pub micros: Histogram,
    /// How many appends shared each.
    pub appends: Histogram,
    /// The size of their records together.
    pub bytes: u64,
}

impl Flushes {
    pub(super) fn note(&mut self, took: Duration, appends: u32, bytes: u64) {
        if bytes > 0 {
            self.micros.add(took.as_micros() as u64);
            self.appends.add(appends.into());
            self.bytes += bytes;
        }
    }
}
