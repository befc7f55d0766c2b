//! Duplicate detection: the same backlog with and without it, each in child processes of its own.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use restante::{Queue, QueueOptions, Store};
use serde::{Deserialize, Serialize};

use super::load::{self, IN_FLIGHT, Pool, SMALL_BODY_BYTES};
use super::{Figure, Options, Row};
use crate::child::{Job, report_and_wait};
use crate::{pipeline, system};

pub const ROW: Row = Row {
    name: "duplicates",
    description: "10 million message ids in a duplicate window, sent in pipelined single calls",
    measure,
};

const BYTES_EACH_MAX: f64 = 48.0;
const MESSAGES: usize = 10_000_000;
const WINDOW: Duration = Duration::from_hours(1);
/// Lets the last checkpoint end, which holds on to pages that have been replaced.
const IDLE: Duration = Duration::from_secs(3);
const REPEATS: usize = 100;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct DuplicatesJob {
    messages: usize,
    detects: bool,
    fills: bool,
    idle: Duration,
}

#[derive(Serialize, Deserialize)]
struct Cost {
    took: Duration,
    resident_bytes: u64,
}

fn measure(options: &Options) -> Result<Vec<Figure>> {
    let messages = options.count(MESSAGES);
    let run = |detects| -> Result<(Cost, Cost)> {
        let (folder, fill) =
            (options.folder()?, DuplicatesJob { messages, detects, fills: true, idle: options.pause(IDLE) });
        let reopen = DuplicatesJob { fills: false, idle: Duration::ZERO, ..fill };
        Ok((fill.in_child(folder.path())?, reopen.in_child(folder.path())?))
    };
    let (without, with) = (run(false)?, run(true)?);
    let send = |name, cost: &Cost| Figure::new(name, cost.took.as_nanos() as f64 / messages as f64, "ns");
    let memory = |name, with: &Cost, without: &Cost| {
        let bytes = with.resident_bytes as f64 - without.resident_bytes as f64;
        Figure::new(name, bytes / messages as f64, "B each").at_most(BYTES_EACH_MAX)
    };
    Ok(vec![
        send("a send without detection", &without.0),
        send("a send with detection", &with.0),
        memory("memory for an id, after the fill", &with.0, &without.0),
        memory("memory for an id, after a restart", &with.1, &without.1),
    ])
}

impl Job for DuplicatesJob {
    const NAME: &str = ROW.name;

    fn perform(self, folder: &Path) -> Result<()> {
        let pool = Pool::new(SMALL_BODY_BYTES);
        let resident_before = system::resident_bytes()?;
        let store = Store::open(folder)?;
        let options = QueueOptions::new().duplicate_window(self.detects.then_some(WINDOW));
        let queue = store.create_queue("bench", options).wait()?;
        let began = Instant::now();
        if self.fills {
            let send = |number| queue.send(pool.message(number).message_id(load::message_id(number)));
            pipeline::run(IN_FLIGHT, (0..self.messages).map(send))?;
        }
        let took = began.elapsed();
        thread::sleep(self.idle);
        let resident_bytes = system::resident_bytes()?.saturating_sub(resident_before);

        if self.detects {
            check_repeats(&queue, &pool, self.messages)?;
        }
        let held = queue.stats().wait()?.held.total();
        ensure!(
            held == self.messages as u64,
            "{} different ids were sent, and {held} are held",
            self.messages
        );
        report_and_wait(&Cost { took, resident_bytes })
    }
}

fn check_repeats(queue: &Queue, pool: &Pool, messages: usize) -> Result<()> {
    let first_id = queue.peek().wait()?.context("the queue is empty")?.id();
    for number in (0..messages).step_by(messages / REPEATS).chain([messages - 1]) {
        let sent = queue.send(pool.message(number).message_id(load::message_id(number))).wait()?;
        ensure!(sent.duplicate && sent.id == first_id + number as u64, "repeat {number} got {sent:?}");
    }
    Ok(())
}
