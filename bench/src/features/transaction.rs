//! A transaction against its parts. Both move a wave of messages to another queue and only then wait
//! for the confirmations, so neither waits for more flushes than the other.

use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Result, ensure};
use restante::{Delivery, Message, Pending, Queue, QueueOptions, Receive, Receiver, Store};

use super::load::{BATCH_SIZE, BODY_BYTES, Pool};
use super::{Figure, Options, Row};
use crate::alternation::medians;
use crate::{bodies, system};

pub const ROW: Row = Row {
    name: "transaction",
    description: "receive, send on and complete, with 1,000 messages in flight",
    measure,
};

const RATIO_MAX: f64 = 1.2;
const ROUNDS: NonZeroUsize = NonZeroUsize::new(5).expect("it is not zero");
const MOVES: usize = 500_000;
const WAVE: usize = BATCH_SIZE;

#[derive(Clone, Copy)]
enum Way {
    Parts,
    ReceiveInside,
    TokenFromOutside,
}

const WAYS: [(Way, &str); 3] = [
    (Way::Parts, "no transaction"),
    (Way::ReceiveInside, "receiving inside"),
    (Way::TokenFromOutside, "token from outside"),
];

fn measure(options: &Options) -> Result<Vec<Figure>> {
    let (pool, mut figures) = (Pool::new(BODY_BYTES), Vec::new());
    for (size, case) in [(1, "singly"), (100, "batches of 100")] {
        let times = medians(ROUNDS, WAYS, |(way, _)| time(options, &pool, *way, size))?;
        for (index, clock) in ["wall", "processor"].into_iter().enumerate() {
            let medians = times.map(|times| times[index]);
            for ((way, label), nanos) in WAYS.into_iter().zip(medians) {
                let name = format!("{case}, {clock} time, {label}");
                figures.push(Figure::new(&name, nanos, "ns each"));
                if !matches!(way, Way::Parts) {
                    let ratio = Figure::new(format!("{name}, ratio"), nanos / medians[0], "times");
                    figures.push(ratio.at_most(RATIO_MAX));
                }
            }
        }
    }
    Ok(figures)
}

/// The wall time and the processor time for a message, in nanoseconds.
fn time(options: &Options, pool: &Pool, way: Way, size: usize) -> Result<[f64; 2]> {
    let folder = options.folder()?;
    let store = Store::open(folder.path())?;
    let create = |name| store.create_queue(name, QueueOptions::new()).wait();
    let queues = [create("here")?, create("there")?];
    let receivers = queues.each_ref().map(|queue| queue.receiver("mover"));
    pool.fill(&queues[0], WAVE, |message| message)?;
    let run = |mut waves: std::ops::Range<usize>| {
        waves.try_for_each(|wave| way.move_wave(&store, &receivers[wave % 2], &queues[(wave + 1) % 2], size))
    };

    let timed = options.count(MOVES) / WAVE;
    let (warm_up, all) = (timed / 2, timed / 2 + timed);
    run(0..warm_up)?;
    let (began, processor_before) = (Instant::now(), system::process_time()?);
    run(warm_up..all)?;
    let times = [began.elapsed(), system::process_time()? - processor_before];

    let (full, empty) = (queues[all % 2].stats().wait()?, queues[(all + 1) % 2].stats().wait()?);
    let found = (full.held.ready, empty.held.total(), full.left.completed + empty.left.completed);
    ensure!(found == (WAVE as u64, 0, (all * WAVE) as u64), "the moves do not add up: {full:?}, {empty:?}");
    store.close()?;
    Ok(times.map(|time| time.as_nanos() as f64 / (timed * WAVE) as f64))
}

impl Way {
    fn move_wave(self, store: &Store, from: &Receiver, to: &Queue, size: usize) -> Result<()> {
        let (mut sends, mut batches, mut completions) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..WAVE / size {
            let mut transaction = (!matches!(self, Way::Parts)).then(|| store.transaction());
            let inside = transaction.as_mut().filter(|_| matches!(self, Way::ReceiveInside));
            // A single message stays out of a vector, whose cost would bring the ratio closer to 1.
            let (one, many) = match (inside, size) {
                (Some(inside), 1) => (inside.receive(from, Receive::new()).wait()?, Vec::new()),
                (Some(inside), _) => (None, inside.receive_batch(from, size, Receive::new()).wait()?),
                (None, 1) => (from.receive(Receive::new()).wait()?, Vec::new()),
                (None, _) => (None, from.receive_batch(size, Receive::new()).wait()?),
            };
            let deliveries = if size == 1 { one.as_slice() } else { &many };
            let intact = deliveries.iter().filter(|delivery| bodies::is_intact(delivery.body())).count();
            ensure!(intact == size, "asked for {size} messages, and {intact} came back intact");

            let onward = |delivery: &Delivery| Message::new(delivery.body().clone());
            if let Some(mut transaction) = transaction {
                for delivery in deliveries {
                    transaction.send(to, onward(delivery));
                    if matches!(self, Way::TokenFromOutside) {
                        transaction.complete(delivery.token());
                    }
                }
                batches.push(transaction.commit());
            } else if let [delivery] = deliveries {
                sends.push(to.send(onward(delivery)));
                completions.push(delivery.complete());
            } else {
                batches.push(to.send_batch(deliveries.iter().map(onward)));
                completions.push(store.complete_batch(deliveries.iter().map(Delivery::token)));
            }
        }
        sends.into_iter().try_for_each(|send| send.wait().map(drop))?;
        batches.into_iter().try_for_each(|batch| batch.wait().map(drop))?;
        Ok(completions.into_iter().try_for_each(Pending::wait)?)
    }
}
