//! How long the engine's one lock is held for a cycle. A thread looks at it now and then, and the share
//! of looks that find it taken is the share of the time for which it is held. The store's own threads count.
//!
//! However many cores there are, cycles cannot follow each other faster than that. With two clients the
//! state moves between the caches of two cores, as it would among many.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use restante::{Delivery, Queue, QueueOptions, Receive, Store};

use super::load::{BODY_BYTES, Pool};
use super::{Figure, Options, Row, medians};

pub const ROW: Row =
    Row { name: "lock", description: "the time under the engine's lock for a cycle", measure };

/// Five million cycles a second.
const HELD_NANOS_MAX: f64 = 200.0;
const RUN: Duration = Duration::from_secs(2);
const BETWEEN_LOOKS: Duration = Duration::from_micros(100);

fn measure(options: &Options) -> Result<Vec<Figure>> {
    let (pool, mut figures) = (Pool::new(BODY_BYTES), Vec::new());
    let cases = [(1, 1), (1, 100), (2, 100), (1, 1000), (2, 1000)];
    let times = medians(cases, |(clients, size)| held_nanos(options, &pool, clients, size))?;
    for ((clients, size), nanos) in cases.into_iter().zip(times) {
        let name = format!("{clients} in batches of {size}");
        figures.push(Figure::new(&name, nanos, "ns").at_most((size > 1).then_some(HELD_NANOS_MAX)));
        figures.push(Figure::new(format!("{name}, limit"), 1e3 / nanos, "million/s"));
    }
    Ok(figures)
}

fn held_nanos(options: &Options, pool: &Pool, clients: usize, size: usize) -> Result<f64> {
    let folder = options.folder()?;
    let store = Store::open(folder.path())?;
    let queue = store.create_queue("work", QueueOptions::new()).wait()?;
    let (began, is_over) = (Instant::now(), AtomicBool::new(false));
    let (share, cycles) = thread::scope(|scope| {
        let client = || cycle_until(&is_over, &store, &queue, pool, size);
        let clients: Vec<_> = (0..clients).map(|_| scope.spawn(client)).collect();
        let share = share_locked(&store, began + options.pause(RUN));
        is_over.store(true, Relaxed);
        let cycles = clients.into_iter().map(|client| client.join().expect("a client does not panic"));
        (share, cycles.sum::<Result<usize>>())
    });
    let nanos = share * began.elapsed().as_nanos() as f64 / cycles? as f64;
    store.close()?;
    Ok(nanos)
}

fn share_locked(store: &Store, until: Instant) -> f64 {
    let (mut looks, mut taken) = (0, 0);
    while looks == 0 || Instant::now() < until {
        thread::sleep(BETWEEN_LOOKS);
        looks += 1;
        taken += u32::from(store.probe_lock());
    }
    // Less than one look cannot be told from none, and none would make the limit infinite.
    f64::from(taken.max(1)) / f64::from(looks)
}

fn cycle_until(
    is_over: &AtomicBool,
    store: &Store,
    queue: &Queue,
    pool: &Pool,
    size: usize,
) -> Result<usize> {
    let (receiver, mut cycles) = (queue.receiver("client"), 0);
    while cycles == 0 || !is_over.load(Relaxed) {
        queue.send_batch((0..size).map(|number| pool.message(number))).wait()?;
        let deliveries = receiver.receive_batch(size, Receive::new()).wait()?;
        ensure!(deliveries.len() == size, "asked for {size} messages, and got {}", deliveries.len());
        store.complete_batch(deliveries.iter().map(Delivery::token)).wait()?;
        cycles += size;
    }
    Ok(cycles)
}
