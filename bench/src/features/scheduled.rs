//! Scheduled messages: one child fills a store and is killed, and another reopens it with a cold page cache.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use restante::{Browse, Receive};
use serde::{Deserialize, Serialize};

use super::load::{BODY_BYTES, Pool};
use super::{Figure, Options, Row};
use crate::child::{Job, report_and_wait};
use crate::contestants::restante::Engine;
use crate::{bodies, system};

pub const ROW: Row =
    Row { name: "scheduled", description: "10 million scheduled messages, killed and reopened", measure };

const BYTES_EACH_MAX: f64 = 32.0;
const RESTART_SECONDS_MAX: f64 = 1.0;
const MESSAGES: usize = 10_000_000;
const IDLE: Duration = Duration::from_secs(4);
const DELAY: Duration = Duration::from_hours(1);
const SPREAD_MILLIS: u64 = 30 * 24 * 3_600_000;

#[derive(Serialize, Deserialize)]
pub enum ScheduledJob {
    Fill { messages: usize, spread_millis: u64, idle: Duration },
    Reopen { messages: usize },
}

fn measure(options: &Options) -> Result<Vec<Figure>> {
    let (messages, mut figures) = (options.count(MESSAGES), Vec::new());
    for (spread_millis, times) in [(0, "one delay"), (SPREAD_MILLIS, "random times")] {
        for (idle, killed) in [(Duration::ZERO, "killed at once"), (options.pause(IDLE), "killed when idle")]
        {
            let folder = options.folder()?;
            let fill = ScheduledJob::Fill { messages, spread_millis, idle }.in_child(folder.path())?;
            system::evict_from_page_cache(folder.path())?;
            let (restart, resident_bytes): (_, u64) =
                ScheduledJob::Reopen { messages }.in_child(folder.path())?;
            let (case, bytes_each) = (format!("{times}, {killed}"), resident_bytes as f64 / messages as f64);
            figures.extend([
                Figure::seconds(format!("{case}, fill"), fill),
                Figure::new(format!("{case}, memory"), bytes_each, "B each").at_most(BYTES_EACH_MAX),
                Figure::seconds(format!("{case}, restart"), restart).at_most(RESTART_SECONDS_MAX),
            ]);
        }
    }
    Ok(figures)
}

impl Job for ScheduledJob {
    const NAME: &str = ROW.name;

    fn perform(self, folder: &Path) -> Result<()> {
        match self {
            Self::Fill { messages, spread_millis, idle } => fill(folder, messages, spread_millis, idle),
            Self::Reopen { messages } => reopen(folder, messages),
        }
    }
}

fn fill(folder: &Path, messages: usize, spread_millis: u64, idle: Duration) -> Result<()> {
    let (pool, engine) = (Pool::new(BODY_BYTES), Engine::open(folder)?);
    let began = Instant::now();
    let delay = || DELAY + Duration::from_millis(fastrand::u64(..=spread_millis));
    pool.fill(&engine.queue, messages, |message| message.delay(delay()))?;
    let took = began.elapsed();
    thread::sleep(idle);
    report_and_wait(&took)
}

fn reopen(folder: &Path, messages: usize) -> Result<()> {
    let (resident_before, began) = (system::resident_bytes()?, Instant::now());
    let engine = Engine::open(folder)?;
    let early = engine.queue.receiver("early").receive(Receive::new()).wait()?;
    let (restart, resident_bytes) =
        (began.elapsed(), system::resident_bytes()?.saturating_sub(resident_before));

    ensure!(early.is_none(), "a message was delivered before its time");
    let held = engine.queue.stats().wait()?.held;
    ensure!(held.scheduled == messages as u64, "{messages} were scheduled, and the queue holds {held:?}");
    let first = engine.queue.browse(Browse::new()).wait()?.messages;
    ensure!(first.iter().all(|message| bodies::is_intact(message.body())), "a body came back damaged");
    let times: Option<Vec<_>> = first.iter().map(|message| message.due_at()).collect();
    ensure!(times.context("a due time was lost")?.is_sorted(), "the messages are not in order of due times");
    report_and_wait(&(restart, resident_bytes))
}
