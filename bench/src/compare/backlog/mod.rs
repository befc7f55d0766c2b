//! The backlog rows. One child process fills a store and is killed; another reopens it with a cold page
//! cache and drains it.

mod drive;
mod job;

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use self::drive::DriveTimes;
pub use self::job::BacklogJob;
use self::job::{Drained, Filled, Phase};
use super::Options;
use super::figures::{Figure, Outcome, Sample};
use crate::child::Job;
use crate::contestants::{Contestant, Role};
use crate::{flags, system};

#[derive(Clone, Copy, clap::Args, Serialize, Deserialize)]
pub struct Backlog {
    /// The number of messages in the backlog.
    #[arg(long, default_value = "10000000")]
    messages: NonZeroUsize,
    /// The size of each body in the backlog.
    #[arg(long, default_value_t = 256, value_parser = flags::body_bytes)]
    body_bytes: usize,
    /// How long a drained store may tidy up before its files are measured.
    #[arg(long, default_value_t = 5)]
    idle_seconds: u64,
}

#[derive(Clone, Copy)]
pub enum Measure {
    Fill,
    Memory,
    Restart,
    Drain,
    Disk,
}

/// Every round of every contestant, and of the bare drive.
pub struct Runs {
    messages: usize,
    contestants: Vec<(&'static Contestant, Vec<(Filled, Drained)>)>,
    drive: Vec<DriveTimes>,
}

impl Runs {
    pub fn measure(options: &Options) -> Result<Self> {
        let backlog = options.backlog;
        let messages = backlog.messages.get();
        let entrants = options.entrants().filter(|who| who.open_store.is_some() && who.role != Role::Floor);
        let contestants = entrants.map(|entrant| (entrant, Vec::new())).collect();
        let mut runs = Self { messages, contestants, drive: Vec::new() };
        for _ in 0..options.timing.rounds.get() {
            let time_drive = |folder: &Path| drive::time(folder, messages * backlog.body_bytes);
            runs.drive.push(options.in_fresh_folder("the bare drive", time_drive)?);
            for (entrant, rounds) in &mut runs.contestants {
                rounds.push(options.in_fresh_folder(entrant.name, |folder| backlog.run(entrant, folder))?);
            }
        }
        Ok(runs)
    }

    pub fn outcome(&self, measure: Measure) -> Outcome {
        let messages = self.messages as f64;
        let value = |(filled, drained): &(Filled, Drained)| match measure {
            Measure::Fill => filled.took.as_secs_f64(),
            Measure::Memory => drained.resident_growth_bytes as f64 / f64::from(1 << 20),
            Measure::Restart => drained.restart_took.as_secs_f64(),
            Measure::Drain => messages / drained.took.as_secs_f64(),
            Measure::Disk => drained.disk_bytes as f64 / 1e6,
        };
        let drive = match measure {
            Measure::Fill => Some(figure(&self.drive, |times| times.write.as_secs_f64())),
            Measure::Drain => Some(figure(&self.drive, |times| messages / times.read.as_secs_f64())),
            Measure::Memory | Measure::Restart | Measure::Disk => None,
        };
        let figures = self.contestants.iter().map(|(who, rounds)| (*who, figure(rounds, value))).collect();
        Outcome { figures, drive, messages: self.messages }
    }
}

fn figure<T>(rounds: &[T], value: impl Fn(&T) -> f64) -> Figure {
    Figure::of(&rounds.iter().map(|round| Sample { value: value(round), p99: None }).collect::<Vec<_>>())
}

impl Backlog {
    fn run(self, contestant: &Contestant, folder: &Path) -> Result<(Filled, Drained)> {
        let job = |phase| BacklogJob { phase, contestant: contestant.name.to_owned(), backlog: self };
        let filled: Filled = job(Phase::Fill).in_child(folder).context("the fill failed")?;
        system::evict_from_page_cache(folder)?;
        let drained: Drained = job(Phase::Drain).in_child(folder).context("the drain failed")?;
        ensure!(filled.digest == drained.digest, "other bodies were received than sent");
        Ok((filled, drained))
    }
}
