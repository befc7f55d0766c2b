//! One timed run: a thread for each client, which repeats its step through a warm-up and a timed window.

use std::ops::Range;
use std::panic::resume_unwind;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::figures::Sample;
use crate::bodies;
use crate::contestants::{Log, Store, Workload};

pub fn cycles(store: &dyn Store, workload: Workload, duration: Duration) -> Result<Sample> {
    // What each client sent less what it received. With a shared queue only the sum comes to zero.
    let mut balances = vec![0_u64; workload.clients];
    let steps = balances.iter_mut().enumerate().map(|(number, balance)| {
        let mut client = store.client(number)?;
        let batches: Vec<_> = bodies::batches(workload.clients, workload.batch_size, workload.body_bytes)
            .into_iter()
            .map(|batch| (bodies::digest(&batch), batch))
            .collect();
        Ok(move |turn: usize| {
            let (sent, batch) = &batches[turn % batches.len()];
            client.send(batch)?;
            let received = bodies::receive_checked(&mut *client, batch.len())?;
            *balance = balance.wrapping_add(*sent).wrapping_sub(received);
            client.complete()
        })
    });
    let sample = repeat_on_threads(steps.collect::<Result<_>>()?, workload.batch_size, duration)?;
    ensure!(balances.into_iter().fold(0, u64::wrapping_add) == 0, "other bodies were received than sent");
    Ok(sample)
}

pub fn appends(log: &dyn Log, workload: Workload, duration: Duration) -> Result<Sample> {
    let steps = (0..workload.clients).map(|client| {
        let records = bodies::batches(workload.clients, workload.batch_size, workload.body_bytes).concat();
        move |turn: usize| log.append(client, &records[turn % records.len()])
    });
    repeat_on_threads(steps.collect(), 1, duration)
}

fn repeat_on_threads(
    steps: Vec<impl FnMut(usize) -> Result<()> + Send>,
    messages_per_step: usize,
    duration: Duration,
) -> Result<Sample> {
    let start = Instant::now() + duration / 2;
    let tallies: Result<Vec<_>> = thread::scope(|scope| {
        let threads: Vec<_> = steps
            .into_iter()
            .map(|step| scope.spawn(move || repeat(step, start, start + duration)))
            .collect();
        threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
    });
    Ok(Tally::sample(tallies?, messages_per_step, duration))
}

fn repeat(mut step: impl FnMut(usize) -> Result<()>, start: Instant, end: Instant) -> Result<Tally> {
    let mut tally = Tally::new(start..end);
    for turn in 0.. {
        step(turn)?;
        if !tally.step_done() {
            break;
        }
    }
    Ok(tally)
}

/// Counts one client's steps that finish within a window.
pub struct Tally {
    window: Range<Instant>,
    step_began: Instant,
    steps_done: usize,
    /// A plain list, since a histogram for each of a thousand clients would fill the processor's caches.
    latencies_ns: Vec<u32>,
}

impl Tally {
    pub fn new(window: Range<Instant>) -> Tally {
        Tally { window, step_began: Instant::now(), steps_done: 0, latencies_ns: Vec::new() }
    }

    /// Says whether there is time for another.
    pub fn step_done(&mut self) -> bool {
        let finished = Instant::now();
        // A step that overruns the end still has its latency recorded, or a starved client would not show.
        if finished >= self.window.start {
            self.latencies_ns.push((finished - self.step_began).as_nanos().try_into().unwrap_or(u32::MAX));
            self.steps_done += usize::from(finished < self.window.end);
        }
        self.step_began = finished;
        finished < self.window.end
    }

    pub fn sample(tallies: Vec<Tally>, messages_per_step: usize, duration: Duration) -> Sample {
        let steps_done: usize = tallies.iter().map(|tally| tally.steps_done).sum();
        let mut latencies_ns: Vec<u32> = tallies.into_iter().flat_map(|tally| tally.latencies_ns).collect();
        latencies_ns.sort_unstable();
        Sample {
            value: (steps_done * messages_per_step) as f64 / duration.as_secs_f64(),
            p99: latencies_ns
                .get(latencies_ns.len() * 99 / 100)
                .map(|p99| Duration::from_nanos((*p99).into())),
        }
    }
}
