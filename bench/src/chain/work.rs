//! The sender and the consumers. They know nothing of earlier runs but what the store holds.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use restante::{Queue, QueueOptions, Store, Transaction};

use super::notes::Notes;
use super::{Chain, STAGES, message, number_of, queue_name, tally, tally_prefix};

const THREADS_PER_STAGE: u32 = 3;
const SEND_BATCH: u32 = 1000;
const MOVE_BATCH_MAX: usize = 8;
const ONE_ABORTED_IN: u32 = 50;
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Shorter than a lock, so that a message that a crash has left locked fails the run.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    chain: Chain,
    /// Paces the first stage, so that the messages that wait for it last this long. 0 is full speed.
    #[arg(long, default_value_t = 0)]
    seconds: u32,
}

struct Work {
    store: Store,
    queues: Vec<Queue>,
    notes: Notes,
    stop: AtomicBool,
}

pub fn run(options: &Options) -> Result<()> {
    let (notes, store) = (Notes::open(&options.chain.notes)?, Store::open(&options.chain.store)?);
    // Each cut fails the deliveries under way, and no number of them may dead-letter a message.
    let create =
        |place| store.create_queue(&queue_name(place), QueueOptions::new().max_deliveries(None)).wait();
    let queues = (0..=STAGES).map(create).collect::<Result<_, _>>()?;
    let work = &Work { store, queues, notes, stop: AtomicBool::new(false) };
    work.send_the_rest(options.chain.messages)?;

    let waiting = work.queues[0].stats().wait()?.held.total().max(1);
    let pace = (Duration::from_secs(options.seconds.into()) * THREADS_PER_STAGE).div_f64(waiting as f64);
    thread::scope(|scope| {
        let mut consumers = Vec::new();
        for stage in 0..STAGES {
            let pace = if stage == 0 { pace } else { Duration::ZERO };
            for seat in 0..THREADS_PER_STAGE {
                consumers.push(scope.spawn(move || work.then_stop(work.consume(stage, seat, pace))));
            }
        }
        let arrived = work.then_stop(work.await_arrival(options.chain.messages, PATIENCE + pace));
        consumers.into_iter().try_for_each(|consumer| consumer.join().expect("a consumer does not panic"))?;
        arrived
    })?;
    Ok(work.store.close()?)
}

impl Work {
    fn then_stop(&self, result: Result<()>) -> Result<()> {
        self.stop.store(true, Relaxed);
        result
    }

    fn send_the_rest(&self, messages: u32) -> Result<()> {
        let mut sender = Sender::new(self, 0, 0)?;
        while sender.sent < messages {
            let numbers: Vec<_> = (sender.sent..messages).take(SEND_BATCH as usize).collect();
            sender.commit(self.store.transaction(), &numbers)?;
        }
        Ok(())
    }

    /// `pace` is the time that this thread takes for a message.
    fn consume(&self, stage: u32, seat: u32, pace: Duration) -> Result<()> {
        let receiver = self.queues[stage as usize].receiver(&format!("stage-{stage}-{seat}"));
        let (mut sender, mut due) = (Sender::new(self, stage + 1, seat)?, Instant::now());
        let receives_inside = (stage + seat).is_multiple_of(2);
        while !self.stop.load(Relaxed) {
            if Instant::now() < due {
                thread::sleep(POLL_INTERVAL.min(due - Instant::now()));
                continue;
            }
            let (mut transaction, count) = (self.store.transaction(), fastrand::usize(1..=MOVE_BATCH_MAX));
            let deliveries = if receives_inside {
                transaction.receive_batch(&receiver, count, POLL_INTERVAL).wait()?
            } else {
                let deliveries = receiver.receive_batch(count, POLL_INTERVAL).wait()?;
                deliveries.iter().for_each(|delivery| transaction.complete(delivery.token()));
                deliveries
            };
            // That proves no empty queue: a message that was locked in two crashes is delivered alone.
            if deliveries.is_empty() {
                continue;
            }
            let numbers = deliveries.iter().map(|delivery| number_of(delivery.body(), stage));
            let numbers = numbers.collect::<Result<Vec<_>>>()?;
            if fastrand::u32(..ONE_ABORTED_IN) == 0 {
                sender.add_sends(&mut transaction, &numbers);
                transaction.abort().wait()?;
                // Tokens from outside outlive the abort.
                let mut still_locked = deliveries.iter().filter(|_| !receives_inside);
                still_locked.try_for_each(|delivery| delivery.abandon().wait())?;
            } else {
                sender.commit(transaction, &numbers)?;
                due += pace * numbers.len() as u32;
            }
        }
        Ok(())
    }

    fn await_arrival(&self, messages: u32, patience: Duration) -> Result<()> {
        let (mut arrived, mut progressed) = (0, Instant::now());
        while arrived < u64::from(messages) && !self.stop.load(Relaxed) {
            thread::sleep(POLL_INTERVAL);
            let held = self.queues[STAGES as usize].stats().wait()?.held.total();
            if held > arrived {
                (arrived, progressed) = (held, Instant::now());
            }
            ensure!(
                progressed.elapsed() < patience,
                "the chain is stuck, with {arrived} of {messages} arrived"
            );
        }
        Ok(())
    }
}

/// One thread's sends to one queue, with their tally.
struct Sender<'a> {
    work: &'a Work,
    place: u32,
    key: String,
    sent: u32,
}

impl Sender<'_> {
    fn new(work: &Work, place: u32, seat: u32) -> Result<Sender<'_>> {
        let key = format!("{}{seat}", tally_prefix(place));
        let sent = work.store.keys().get(&key).wait()?.map_or(Ok(0), |value| tally(&value))?;
        Ok(Sender { work, place, key, sent })
    }

    fn add_sends(&self, transaction: &mut Transaction, numbers: &[u32]) {
        let queue = &self.work.queues[self.place as usize];
        numbers.iter().for_each(|number| transaction.send(queue, message(*number, self.place)));
        transaction.put(&self.key, (self.sent + numbers.len() as u32).to_le_bytes());
    }

    fn commit(&mut self, mut transaction: Transaction, numbers: &[u32]) -> Result<()> {
        self.add_sends(&mut transaction, numbers);
        transaction.commit().wait()?;
        self.sent += numbers.len() as u32;
        self.work.notes.confirm(numbers, self.place)
    }
}
