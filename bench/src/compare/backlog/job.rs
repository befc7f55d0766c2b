//! What the child processes of a backlog run do.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Backlog;
use crate::bodies;
use crate::child::{Job, report_and_wait};
use crate::contestants::{self, Batch, Pile, Store, Workload};
use crate::system;

const BATCH_SIZE: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct BacklogJob {
    pub(super) phase: Phase,
    pub(super) contestant: String,
    pub(super) backlog: Backlog,
}

#[derive(Serialize, Deserialize)]
pub enum Phase {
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

impl Job for BacklogJob {
    const NAME: &str = "backlog";

    fn perform(self, folder: &Path) -> Result<()> {
        match self.phase {
            Phase::Fill => fill(&self, folder),
            Phase::Drain => drain(&self, folder),
        }
    }
}

impl BacklogJob {
    fn open(&self, folder: &Path) -> Result<Box<dyn Store>> {
        let body_bytes = self.backlog.body_bytes;
        let workload = Workload { clients: 1, batch_size: BATCH_SIZE, body_bytes, pile: Pile::Restarted };
        contestants::named(&self.contestant)?.open_store.context("this contestant is no queue")?(
            folder, workload,
        )
    }
}

fn batch_sizes(messages: usize) -> impl Iterator<Item = usize> {
    (0..messages).step_by(BATCH_SIZE).map(move |done| BATCH_SIZE.min(messages - done))
}

fn fill(job: &BacklogJob, folder: &Path) -> Result<()> {
    let pool = bodies::batches(1, BATCH_SIZE, job.backlog.body_bytes);
    let batches: Vec<Batch> = batch_sizes(job.backlog.messages.get())
        .zip(pool.iter().cycle())
        .map(|(size, batch)| if size == batch.len() { batch.clone() } else { batch[..size].into() })
        .collect();
    let digest = batches.iter().map(|batch| bodies::digest(batch)).fold(0, u64::wrapping_add);

    let store = job.open(folder)?;
    let mut client = store.client(0)?;
    let start = Instant::now();
    batches.iter().try_for_each(|batch| client.send(batch))?;
    report_and_wait(&Filled { took: start.elapsed(), digest })
}

fn drain(job: &BacklogJob, folder: &Path) -> Result<()> {
    let resident_bytes_before = system::resident_bytes()?;
    let start = Instant::now();
    let store = job.open(folder)?;
    let mut client = store.client(0)?;
    let mut digest = bodies::receive_checked(&mut *client, 1)?;
    let restart_took = start.elapsed();
    let resident_growth_bytes = system::resident_bytes()?.saturating_sub(resident_bytes_before);

    let start = Instant::now();
    client.complete()?;
    // The first batch makes up for the single message, so the rest are received as they were sent.
    let mut sizes: Vec<_> = batch_sizes(job.backlog.messages.get()).collect();
    sizes[0] -= 1;
    for size in sizes.into_iter().filter(|&size| size > 0) {
        digest = digest.wrapping_add(bodies::receive_checked(&mut *client, size)?);
        client.complete()?;
    }
    let took = start.elapsed();

    thread::sleep(Duration::from_secs(job.backlog.idle_seconds));
    let disk_bytes = system::allocated_bytes(folder);
    report_and_wait(&Drained { restart_took, resident_growth_bytes, took, digest, disk_bytes })
}
