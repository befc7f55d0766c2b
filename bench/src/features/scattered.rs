//! Queues that were filled in turn, and are drained one by one after a reopening. Each body is then a read of its own.
//! The drive's figure is for blocks at random places of a file as large, with as many reads in flight.

use std::os::unix::fs::FileExt;
use std::path::Path;
use std::thread;
use std::time::Instant;

use anyhow::{Result, ensure};
use restante::{Delivery, Pending, QueueOptions, Receive, Store};

use super::load::{BODY_BYTES, IN_FLIGHT, Pool};
use super::{Figure, Options, Row};
use crate::direct_io::{self, BLOCK_BYTES};
use crate::{pipeline, system};

pub const ROW: Row = Row { name: "scattered", description: "100,000 queues, drained one by one", measure };

const RATIO_MAX: f64 = 2.0;
const QUEUES: usize = 100_000;
const MESSAGES_EACH: usize = 16;
/// One queue in so many is drained, so that the cache has none of the next one's bodies.
const DRAINED_ONE_IN: usize = 20;

fn measure(options: &Options) -> Result<Vec<Figure>> {
    let (folder, queues) = (options.folder()?, options.count(QUEUES));
    let ours = drain_rate(&folder.path().join("store"), queues)?;
    let drive = read_rate(folder.path(), queues)?;
    Ok(vec![
        Figure::new("messages", ours, "a second"),
        Figure::new("the drive's random reads", drive, "a second"),
        Figure::new("ratio", drive / ours, "times").at_most(RATIO_MAX),
    ])
}

fn drain_rate(path: &Path, queues: usize) -> Result<f64> {
    let (pool, store) = (Pool::new(BODY_BYTES), Store::open(path)?);
    let names = Vec::from_iter((0..queues).map(|number| format!("queue-{number}")));
    let created = Vec::from_iter(names.iter().map(|name| store.create_queue(name, QueueOptions::new())));
    let created = created.into_iter().map(Pending::wait).collect::<Result<Vec<_>, _>>()?;
    let round =
        |turn: usize| created.iter().zip(turn..).map(|(queue, number)| queue.send(pool.message(number)));
    let sends = (0..MESSAGES_EACH).flat_map(round);
    pipeline::run(IN_FLIGHT, sends)?;
    store.close()?;
    system::evict_from_page_cache(path)?;

    let (store, mut completions) = (Store::open(path)?, Vec::new());
    let began = Instant::now();
    for (first, name) in names.iter().enumerate().step_by(DRAINED_ONE_IN) {
        let receiver = store.queue(name)?.receiver("drain");
        let deliveries = receiver.receive_batch(MESSAGES_EACH, Receive::new()).wait()?;
        let sent = (first..first + MESSAGES_EACH).map(|number| pool.body(number));
        ensure!(
            deliveries.iter().map(|delivery| delivery.body()).eq(sent),
            "{name} gave other bodies than were sent"
        );
        completions.push(store.complete_batch(deliveries.iter().map(Delivery::token)));
    }
    let messages = completions.len() * MESSAGES_EACH;
    completions.into_iter().try_for_each(Pending::wait)?;
    Ok(messages as f64 / began.elapsed().as_secs_f64())
}

fn read_rate(folder: &Path, queues: usize) -> Result<f64> {
    let (file, contents) = (
        direct_io::create(&folder.join("file"), 0)?,
        direct_io::random_buffer(queues * MESSAGES_EACH * BODY_BYTES)?,
    );
    file.write_all_at(&contents, 0)?;
    file.sync_all()?;
    system::evict_from_page_cache(folder)?;
    let (blocks, reads_each) = (contents.len() / BLOCK_BYTES, queues / DRAINED_ONE_IN);
    let read = || -> Result<()> {
        let mut block = direct_io::random_buffer(BLOCK_BYTES)?;
        let mut offsets = (0..reads_each).map(|_| (fastrand::usize(..blocks) * BLOCK_BYTES) as u64);
        Ok(offsets.try_for_each(|offset| file.read_exact_at(&mut block, offset))?)
    };
    let began = Instant::now();
    thread::scope(|scope| {
        let readers = [(); MESSAGES_EACH].map(|()| scope.spawn(read));
        readers.into_iter().try_for_each(|reader| reader.join().expect("a read does not panic"))
    })?;
    Ok((reads_each * MESSAGES_EACH) as f64 / began.elapsed().as_secs_f64())
}
