//! A store that has worked and now only waits. This thread sleeps, and counts what all the others do.

use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use restante::{Message, Queue, QueueOptions, Receive, Store, TriggerOptions};

use super::load::{BATCH_SIZE, BODY_BYTES, Pool};
use super::{Figure, Options, Row};
use crate::{pipeline, system};

pub const ROW: Row = Row {
    name: "idle",
    description: "ten seconds of a store with a waiting receive, a held lock, a scheduled message and a trigger",
    measure,
};

/// Reading the two clocks takes some microseconds.
const PROCESSOR_MILLIS_MAX: f64 = 0.05;
const BURST: usize = 500_000;
const SETTLE: Duration = Duration::from_secs(10);
const WATCH: Duration = Duration::from_secs(10);
const HOUR: Duration = Duration::from_hours(1);

fn measure(options: &Options) -> Result<Vec<Figure>> {
    let (folder, pool) = (options.folder()?, Pool::new(BODY_BYTES));
    let store = Store::open(folder.path())?;
    let create = |name| store.create_queue(name, QueueOptions::new().lock(HOUR)).wait();
    let (busy, held, watched, awaited) =
        (create("busy")?, create("held")?, create("watched")?, create("awaited")?);

    held.send_batch([Message::new("locked"), Message::new("later").delay(HOUR)]).wait()?;
    let locked = held.receiver("holder").receive(Receive::new()).wait()?.context("nothing was locked")?;
    let onward = awaited.clone();
    let _trigger = watched.trigger("relay", TriggerOptions::retrieve(), move |message, transaction| {
        transaction.send(&onward, message.to_message());
        Ok(())
    })?;
    let waiter = thread::spawn(move || awaited.receiver("waiter").receive(HOUR).wait());

    burst(&busy, &pool, options.count(BURST))?;
    thread::sleep(options.pause(SETTLE));
    let figures = watch(options.pause(WATCH))?;

    // All that waited must still be at its post.
    watched.send(Message::new("wake up")).wait()?;
    ensure!(waiter.join().expect("the thread does not panic")?.is_some(), "the waiting receive got nothing");
    locked.complete().wait()?;
    ensure!(held.stats().wait()?.held.scheduled == 1, "the scheduled message is gone");
    store.close()?;
    Ok(figures)
}

fn burst(queue: &Queue, pool: &Pool, messages: usize) -> Result<()> {
    pool.fill(queue, messages, |message| message)?;
    let receiver = queue.receiver("burst");
    (0..messages / BATCH_SIZE).try_for_each(|_| pipeline::drain(&receiver, BATCH_SIZE))
}

fn watch(duration: Duration) -> Result<Vec<Figure>> {
    let (switches, written) = (system::switches_of_other_threads()?, system::written_bytes()?);
    let time = system::time_of_other_threads()?;
    thread::sleep(duration);
    let time = system::time_of_other_threads()?.saturating_sub(time);
    // A thread that began meanwhile counts whole, and one that ended must have woken for that.
    let (mut before, mut count) = (switches, 0);
    for (thread, switches) in system::switches_of_other_threads()? {
        count += switches.saturating_sub(before.remove(&thread).unwrap_or(0));
    }
    Ok(vec![
        Figure::millis("processor time", time).at_most(PROCESSOR_MILLIS_MAX),
        Figure::new("context switches", (count + before.len() as u64) as f64, "").at_most(0.0),
        Figure::new("written", (system::written_bytes()? - written) as f64, "B").at_most(0.0),
    ])
}
