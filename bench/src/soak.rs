//! The `soak` command: a steady load in which one message in a thousand stays, so that every segment
//! has to be compacted. The quiet value of a send's p99 comes from the same load with none kept.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;
use restante::{Delivery, Message, QueueOptions, Receive};

use crate::contestants::restante::Engine;
use crate::flags::{Place, positive_seconds};
use crate::{bodies, system};

const BODY_BYTES: usize = 256;
const BATCH_SIZE: usize = 100;
/// 100,000 cycles a second.
const BATCH_INTERVAL: Duration = Duration::from_millis(1);
const ONE_KEPT_IN: usize = 1000;
const REPORTS: u32 = 10;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    place: Place,
    /// How long the load lasts. The quiet run before it takes a tenth as long.
    #[arg(long, default_value = "600", value_parser = positive_seconds)]
    seconds: Duration,
}

pub fn run(options: &Options) -> Result<()> {
    let period = options.seconds / REPORTS;
    println!(
        "{:>8}{:>10}{:>10}{:>12}{:>9}{:>9}{:>12}",
        "seconds", "cycles/s", "send p99", "memory MiB", "live MB", "disk MB", "reserve MB"
    );
    let quiet = load(&options.place, false, period, 1)?;
    println!("That was with none kept. With one in {ONE_KEPT_IN} kept:");
    let loaded = load(&options.place, true, period, REPORTS)?;
    println!(
        "The p99 of a send is {loaded:.1?}, {:.2} times the quiet {quiet:.1?}.",
        loaded.div_duration_f64(quiet)
    );
    Ok(())
}

/// Prints a line for each period, and gives the p99 of all sends.
fn load(place: &Place, keep: bool, period: Duration, periods: u32) -> Result<Duration> {
    let folder = place.fresh_folder()?;
    let Engine { store, queue } = Engine::open(folder.path())?;
    let kept = store.create_queue("kept", QueueOptions::new()).wait()?;
    let receiver = queue.receiver("soak");
    let batches = bodies::batches(1, BATCH_SIZE, BODY_BYTES);
    let (began, mut turn, mut all_sends) = (Instant::now(), 0, Histogram::<u64>::new(2)?);
    for report in 1..=periods {
        let (first_turn, mut sends) = (turn, Histogram::<u64>::new(2)?);
        while began.elapsed() < period * report {
            thread::sleep((BATCH_INTERVAL * turn as u32).saturating_sub(began.elapsed()));
            let (batch, sent_at) = (&batches[turn % batches.len()], Instant::now());
            let stays = (keep && (turn * BATCH_SIZE).is_multiple_of(ONE_KEPT_IN))
                .then(|| kept.send(Message::new(batch[0].clone())));
            queue.send_batch(batch.iter().cloned().map(Message::new)).wait()?;
            sends.record(sent_at.elapsed().as_nanos() as u64)?;
            stays.map(restante::Pending::wait).transpose()?;
            let deliveries = receiver.receive_batch(BATCH_SIZE, Receive::new()).wait()?;
            ensure!(
                deliveries.iter().filter(|delivery| bodies::is_intact(delivery.body())).count() == BATCH_SIZE
            );
            store.complete_batch(deliveries.iter().map(Delivery::token)).wait()?;
            turn += 1;
        }
        println!(
            "{:>8.0}{:>10.0}{:>10.1?}{:>12.1}{:>9.1}{:>9.1}{:>12.1}",
            began.elapsed().as_secs_f64(),
            ((turn - first_turn) * BATCH_SIZE) as f64 / period.as_secs_f64(),
            Duration::from_nanos(sends.value_at_quantile(0.99)),
            system::resident_bytes()? as f64 / f64::from(1 << 20),
            kept.stats().wait()?.bytes as f64 / 1e6,
            system::allocated_bytes(folder.path()) as f64 / 1e6,
            store.stats().wait()?.disk.reserve as f64 / 1e6,
        );
        all_sends.add(sends)?;
    }
    store.close()?;
    Ok(Duration::from_nanos(all_sends.value_at_quantile(0.99)))
}
