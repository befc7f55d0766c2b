//! A peek trigger that does nothing, beside the work of `compare batch`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use restante::{Delivery, Queue, Receive, Trigger, TriggerOptions};

use super::load::{BODY_BYTES, Pool};
use super::{Figure, Options, Row, medians};
use crate::contestants::restante::Engine;

pub const ROW: Row = Row {
    name: "trigger",
    description: "a peek trigger that does nothing, and cycles in batches of 100",
    measure,
};

const MESSAGES: usize = 1_000_000;
const BATCH_SIZE: usize = 100;
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
enum Work {
    Cycles,
    WatchedCycles,
    Backlog,
}

fn measure(options: &Options) -> Result<Vec<Figure>> {
    let (pool, messages, mut missed) = (Pool::new(BODY_BYTES), options.count(MESSAGES), Vec::new());
    let [alone, watched, backlog] = medians([Work::Cycles, Work::WatchedCycles, Work::Backlog], |work| {
        let folder = options.folder()?;
        let engine = Engine::open(folder.path())?;
        let took = match work {
            Work::Cycles => cycle(&engine, &pool, messages)?,
            Work::WatchedCycles => {
                let (_trigger, calls) = count_calls(&engine.queue)?;
                let took = cycle(&engine, &pool, messages)?;
                thread::sleep(options.pause(Duration::from_millis(100)));
                missed.push(100.0 * (1.0 - calls.load(Relaxed) as f64 / messages as f64));
                took
            }
            Work::Backlog => {
                pool.fill(&engine.queue, messages, |message| message)?;
                let (began, (_trigger, calls)) = (Instant::now(), count_calls(&engine.queue)?);
                while calls.load(Relaxed) < messages {
                    ensure!(began.elapsed() < PATIENCE, "the trigger stopped after {calls:?} messages");
                    thread::sleep(Duration::from_millis(1));
                }
                began.elapsed()
            }
        };
        Ok(took.as_nanos() as f64 / messages as f64)
    })?;
    Ok(vec![
        Figure::new("a cycle", alone, "ns"),
        Figure::new("a cycle beside the trigger", watched, "ns"),
        Figure::new(
            "completed before the trigger saw them, at worst",
            missed.into_iter().fold(0.0, f64::max),
            "%",
        ),
        Figure::new("the trigger on a backlog, for a message", backlog, "ns").at_most(alone),
    ])
}

fn count_calls(queue: &Queue) -> Result<(Trigger, Arc<AtomicUsize>)> {
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&calls);
    let trigger = queue.trigger("bench", TriggerOptions::peek(), move |_, _| {
        counter.fetch_add(1, Relaxed);
        Ok(())
    })?;
    Ok((trigger, calls))
}

fn cycle(Engine { store, queue }: &Engine, pool: &Pool, messages: usize) -> Result<Duration> {
    let (receiver, began) = (queue.receiver("bench"), Instant::now());
    for first in (0..messages).step_by(BATCH_SIZE) {
        queue.send_batch((first..first + BATCH_SIZE).map(|number| pool.message(number))).wait()?;
        let deliveries = receiver.receive_batch(BATCH_SIZE, Receive::new()).wait()?;
        ensure!(deliveries.len() == BATCH_SIZE, "the trigger hid messages from the receiver");
        store.complete_batch(deliveries.iter().map(Delivery::token)).wait()?;
    }
    Ok(began.elapsed())
}
