//! What the child processes of a backlog run do. Each prints one line of JSON, and waits to be killed.

use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Backlog;
use crate::bodies;
use crate::child::report_and_wait;
use crate::contestants::{self, Batch, Contestant, Pile, Store, Workload};
use crate::system;

const BATCH_SIZE: usize = 1000;

#[derive(clap::Args)]
pub struct Options {
    phase: Phase,
    #[arg(value_parser = contestants::named)]
    contestant: &'static Contestant,
    folder: PathBuf,
    #[command(flatten)]
    backlog: Backlog,
}

#[derive(Clone, clap::ValueEnum)]
enum Phase {
    Fill,
    Drain,
}

#[derive(Serialize, Deserialize)]
pub struct Filled {
    pub took: Duration,
    pub digest: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Drained {
    pub restart_took: Duration,
    pub resident_growth_bytes: u64,
    pub took: Duration,
    pub digest: u64,
    pub disk_bytes: u64,
}

pub fn run(options: &Options) -> Result<()> {
    match options.phase {
        Phase::Fill => fill(options),
        Phase::Drain => drain(options),
    }
}

impl Options {
    fn workload(&self) -> Workload {
        Workload {
            clients: 1,
            batch_size: BATCH_SIZE,
            body_bytes: self.backlog.body_bytes,
            pile: Pile::Restarted,
        }
    }

    fn open(&self) -> Result<Box<dyn Store>> {
        self.contestant.open_store.context("this contestant is no queue")?(&self.folder, self.workload())
    }
}

fn batch_sizes(messages: usize) -> impl Iterator<Item = usize> {
    (0..messages).step_by(BATCH_SIZE).map(move |done| BATCH_SIZE.min(messages - done))
}

fn fill(options: &Options) -> Result<()> {
    let pool = bodies::batches(1, BATCH_SIZE, options.backlog.body_bytes);
    let batches: Vec<Batch> = batch_sizes(options.backlog.messages.get())
        .zip(pool.iter().cycle())
        .map(|(size, batch)| if size == batch.len() { batch.clone() } else { batch[..size].into() })
        .collect();
    let digest = batches.iter().map(|batch| bodies::digest(batch)).fold(0, u64::wrapping_add);

    let store = options.open()?;
    let mut client = store.client(0)?;
    let start = Instant::now();
    batches.iter().try_for_each(|batch| client.send(batch))?;
    report_and_wait(&Filled { took: start.elapsed(), digest })
}

fn drain(options: &Options) -> Result<()> {
    let resident_bytes_before = system::resident_bytes()?;
    let start = Instant::now();
    let store = options.open()?;
    let mut client = store.client(0)?;
    let mut digest = bodies::receive_checked(&mut *client, 1)?;
    let restart_took = start.elapsed();
    let resident_growth_bytes = system::resident_bytes()?.saturating_sub(resident_bytes_before);

    let start = Instant::now();
    client.complete()?;
    // The first batch makes up for the single message, so the rest are received as they were sent.
    let mut sizes: Vec<_> = batch_sizes(options.backlog.messages.get()).collect();
    sizes[0] -= 1;
    for size in sizes.into_iter().filter(|&size| size > 0) {
        digest = digest.wrapping_add(bodies::receive_checked(&mut *client, size)?);
        client.complete()?;
    }
    let took = start.elapsed();

    thread::sleep(Duration::from_secs(options.backlog.idle_seconds));
    let disk_bytes = system::allocated_bytes(&options.folder);
    report_and_wait(&Drained { restart_took, resident_growth_bytes, took, digest, disk_bytes })
}
