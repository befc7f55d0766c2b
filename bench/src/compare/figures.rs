//! What runs measure, and the medians that are made of it.

use std::time::Duration;

use crate::alternation::median;
use crate::contestants::Contestant;

#[derive(Clone, Copy)]
pub struct Unit {
    pub name: &'static str,
    pub decimals: usize,
    pub more_is_better: bool,
}

impl Unit {
    pub const CYCLES_A_SECOND: Self = Self::rate("cycles/s");
    pub const APPENDS_A_SECOND: Self = Self::rate("appends/s");
    pub const MESSAGES_A_SECOND: Self = Self::rate("messages/s");
    pub const NANOSECONDS: Self = Self::cost("ns", 0);
    pub const SECONDS: Self = Self::cost("s", 3);
    pub const MEBIBYTES: Self = Self::cost("MiB", 1);
    pub const MEGABYTES: Self = Self::cost("MB", 1);

    const fn rate(name: &'static str) -> Self {
        Self { name, decimals: 0, more_is_better: true }
    }

    const fn cost(name: &'static str, decimals: usize) -> Self {
        Self { name, decimals, more_is_better: false }
    }

    /// How many times better `ours` is than `theirs`.
    pub fn advantage(self, ours: f64, theirs: f64) -> f64 {
        if self.more_is_better { ours / theirs } else { theirs / ours }
    }
}

/// The result of one run, in the unit of its row.
pub struct Sample {
    pub value: f64,
    pub p99: Option<Duration>,
}

/// One contestant's runs of one row.
pub struct Figure {
    pub median: f64,
    pub lowest: f64,
    pub highest: f64,
    pub p99: Option<Duration>,
}

impl Figure {
    pub fn of(samples: &[Sample]) -> Self {
        let values = || samples.iter().map(|sample| sample.value);
        let p99s = samples.iter().filter_map(|sample| Some(sample.p99?.as_secs_f64()));
        Self {
            median: median(values()).expect("there is at least one round"),
            lowest: values().fold(f64::INFINITY, f64::min),
            highest: values().fold(f64::NEG_INFINITY, f64::max),
            p99: median(p99s).map(Duration::from_secs_f64),
        }
    }
}

/// All that was measured for one row.
pub struct Outcome {
    pub figures: Vec<(&'static Contestant, Figure)>,
    /// What the drive's sequential bandwidth allows, in the unit of the row.
    pub drive: Option<Figure>,
    /// The length of the backlog, if the row has one.
    pub messages: usize,
}
