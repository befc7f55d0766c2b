//! The `cpu` rows: the processor time of the whole process for one cycle, on a disk in memory.

use std::time::{Duration, Instant};

use anyhow::Result;
use restante::{Message, Receiver};

use super::figures::Sample;
use crate::contestants::restante::Engine;
use crate::contestants::{Batch, Store};
use crate::system::process_time;
use crate::{bodies, pipeline};

/// A tmpfs: writes cost a copy, and flushes nothing.
const MEMORY_DISK: &str = "/dev/shm";
const BATCH_SIZE: usize = 100;
/// How many single calls are in flight.
const PIPELINE_DEPTH: usize = 1000;

#[derive(Clone, Copy)]
pub struct Case {
    pub pipelined: bool,
    /// How many messages wait ahead of each one that is sent.
    pub backlog: usize,
}

pub fn measure(case: Case, body_bytes: usize, duration: Duration) -> Result<Sample> {
    let folder = tempfile::TempDir::with_prefix_in("restante-bench-", MEMORY_DISK)?;
    let engine = Engine::open(folder.path())?;
    let batch_size = if case.pipelined { PIPELINE_DEPTH } else { BATCH_SIZE };
    let batches = bodies::batches(1, batch_size, body_bytes);
    let (mut client, receiver) = (engine.client(0)?, engine.queue.receiver("pipeline"));
    batches.iter().cycle().take(case.backlog / batch_size).try_for_each(|batch| client.send(batch))?;

    let mut run_for = |duration: Duration| -> Result<f64> {
        let (began, cpu_before, mut cycles) = (Instant::now(), process_time()?, 0);
        for batch in batches.iter().cycle().take_while(|_| began.elapsed() < duration) {
            if case.pipelined {
                pipelined_cycles(&engine, &receiver, batch)?;
            } else {
                client.send(batch)?;
                bodies::receive_checked(&mut *client, batch.len())?;
                client.complete()?;
            }
            cycles += batch.len();
        }
        Ok((process_time()? - cpu_before).as_nanos() as f64 / cycles as f64)
    };
    run_for(duration / 2)?;
    Ok(Sample { value: run_for(duration)?, p99: None })
}

fn pipelined_cycles(engine: &Engine, receiver: &Receiver, bodies: &Batch) -> Result<()> {
    let sends: Vec<_> = bodies.iter().map(|body| engine.queue.send(Message::new(body.clone()))).collect();
    sends.into_iter().try_for_each(|send| send.wait().map(drop))?;
    pipeline::drain(receiver, bodies.len())
}
