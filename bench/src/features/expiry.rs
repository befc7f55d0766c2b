//! Single sends while a whole backlog expires. The quiet values come from a second store with the
//! same backlog, watched for as long, whose clock stands still.

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;
use restante::{ManualClock, Queue, QueueOptions};

use super::load::{BODY_BYTES, Pool};
use super::{Figure, Options, Row};

pub const ROW: Row = Row {
    name: "expiry",
    description: "single sends while 10 million messages expire at the same moment",
    measure,
};

const SEND_MILLIS_MAX: f64 = 10.0;
const MESSAGES: usize = 10_000_000;
const TTL: Duration = Duration::from_secs(60);
/// For the checkpoint that follows the fill, which is not timed, and the one that follows the expiry, which is.
const SETTLE: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_secs(300);

fn measure(options: &Options) -> Result<Vec<Figure>> {
    let messages = options.count(MESSAGES) as u64;
    let (expiring, took) = watch(options, messages, |clock, queue| {
        let began = Instant::now();
        // Well past it, since the store rounds a deadline up.
        clock.advance(2 * TTL);
        while queue.stats().wait()?.left.total() < messages {
            ensure!(began.elapsed() < PATIENCE, "the messages have not expired after {PATIENCE:?}");
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    })?;
    let (quiet, _) = watch(options, 0, |_, _| {
        thread::sleep(took);
        Ok(())
    })?;

    let mut figures = vec![Figure::seconds("the expiry takes", took)];
    for (case, sends, target) in [("expiring", expiring, Some(SEND_MILLIS_MAX)), ("quiet", quiet, None)] {
        for (queue, sends) in ["that queue", "another queue"].into_iter().zip(sends) {
            let [p99, longest] = [sends.value_at_quantile(0.99), sends.max()].map(Duration::from_nanos);
            figures.push(Figure::millis(format!("{case}, to {queue}, p99"), p99));
            figures.push(Figure::millis(format!("{case}, to {queue}, longest"), longest).at_most(target));
        }
    }
    Ok(figures)
}

/// Fills a store, and times sends to its two queues while another thread runs `meanwhile`, which is timed too.
fn watch(
    options: &Options,
    expected_dead: u64,
    meanwhile: impl FnOnce(&ManualClock, &Queue) -> Result<()> + Send,
) -> Result<([Histogram<u64>; 2], Duration)> {
    let (folder, clock, pool) =
        (options.folder()?, ManualClock::new(SystemTime::now()), Pool::new(BODY_BYTES));
    let store = restante::Options::new().clock(clock.clone()).open(folder.path())?;
    let create = |name| store.create_queue(name, QueueOptions::new()).wait();
    let (queues, messages) = ([create("backlog")?, create("other")?], options.count(MESSAGES));
    pool.fill(&queues[0], messages, |message| message.ttl(TTL))?;
    thread::sleep(options.pause(SETTLE));

    let mut sends = [Histogram::new(3)?, Histogram::new(3)?];
    let took = thread::scope(|scope| {
        let other = scope.spawn(|| -> Result<Duration> {
            let began = Instant::now();
            meanwhile(&clock, &queues[0])?;
            let took = began.elapsed();
            thread::sleep(options.pause(SETTLE));
            Ok(took)
        });
        while sends[0].is_empty() || !other.is_finished() {
            for (queue, sends) in queues.iter().zip(&mut sends) {
                let (message, began) = (pool.message(sends.len() as usize), Instant::now());
                queue.send(message).wait()?;
                sends.record(began.elapsed().as_nanos() as u64)?;
            }
        }
        other.join().expect("the thread does not panic")
    })?;

    let ready = |queue: &Queue| queue.stats().wait().map(|stats| stats.held.ready);
    let found = [ready(&queues[0])?, ready(&queues[1])?, ready(&queues[0].dead_letters())?];
    let expected = [messages as u64 - expected_dead + sends[0].len(), sends[1].len(), expected_dead];
    ensure!(found == expected, "the two queues and the dead letters hold {found:?}, not {expected:?}");
    store.close()?;
    Ok((sends, took))
}
