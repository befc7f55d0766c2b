//! Accepting the next session among few and among many. Each that is served gets a new message, so their number stays.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use restante::{QueueOptions, Receive, Store};

use super::load::{BATCH_SIZE, Pool, SMALL_BODY_BYTES};
use super::{Figure, Options, Row, medians};
use crate::pipeline;

pub const ROW: Row = Row {
    name: "sessions",
    description: "accepting the next session, each with two messages that arrived in random order",
    measure,
};

const RATIO_MAX: f64 = 2.0;
const FEW: usize = 1000;
const MANY: usize = 1_000_000;
const ACCEPTS: usize = 50_000;
const HELD_AT_ONCE: usize = 100;

fn measure(options: &Options) -> Result<Vec<Figure>> {
    let pool = Pool::new(SMALL_BODY_BYTES);
    let [few, many] =
        medians([FEW, options.count(MANY)], |sessions| nanos_for_an_accept(options, &pool, sessions))?;
    Ok(vec![
        Figure::new("an accept among a thousand", few, "ns"),
        Figure::new("an accept among a million", many, "ns"),
        Figure::new("ratio", many / few, "times").at_most(RATIO_MAX),
    ])
}

fn nanos_for_an_accept(options: &Options, pool: &Pool, sessions: usize) -> Result<f64> {
    let (folder, accepts) = (options.folder()?, options.count(ACCEPTS));
    let store = Store::open(folder.path())?;
    let queue = store.create_queue("bench", QueueOptions::new().sessions(true)).wait()?;
    let mut owners: Vec<usize> = (0..sessions).chain(0..sessions).collect();
    fastrand::shuffle(&mut owners);
    let message = |owner: &usize| pool.message(*owner).session_id(format!("customer-{owner}"));
    pipeline::run(4, owners.chunks(BATCH_SIZE).map(|owners| queue.send_batch(owners.iter().map(message))))?;

    let mut took = Duration::ZERO;
    for _ in 0..accepts / HELD_AT_ONCE {
        let began = Instant::now();
        let accept =
            |_| queue.accept_next_session("bench", Receive::new()).wait()?.context("no session is free");
        let held = (0..HELD_AT_ONCE).map(accept).collect::<Result<Vec<_>>>()?;
        took += began.elapsed();
        let mut transaction = store.transaction();
        for session in &held {
            let delivery = session.receive(Receive::new()).wait()?.context("a session has no message")?;
            ensure!(delivery.session_id() == Some(session.id()), "a message is of another session");
            transaction.complete(delivery.token());
            transaction.send(&queue, delivery.to_message());
        }
        transaction.commit().wait()?;
    }
    ensure!(queue.stats().wait()?.sessions == sessions as u64, "the number of sessions has changed");
    Ok(took.as_nanos() as f64 / accepts as f64)
}
