//! A topic with few and with many subscriptions, each with a rule of two equalities.

use std::time::Instant;

use anyhow::{Result, ensure};
use restante::{Filter, QueueOptions, Store};

use super::load::{BODY_BYTES, IN_FLIGHT, Pool};
use super::{Figure, Options, Row, medians};
use crate::pipeline;

pub const ROW: Row = Row {
    name: "rules",
    description: "pipelined single sends to a topic, each for one subscription at random",
    measure,
};

const RATIO_MAX: f64 = 2.0;
const FEW: usize = 10;
const MANY: usize = 10_000;
const MESSAGES: usize = 500_000;

fn measure(options: &Options) -> Result<Vec<Figure>> {
    let pool = Pool::new(BODY_BYTES);
    let [few, many] = medians([FEW, MANY], |rules| nanos_for_a_send(options, &pool, rules))?;
    Ok(vec![
        Figure::new("a send with 10 rules", few, "ns"),
        Figure::new("a send with 10,000 rules", many, "ns"),
        Figure::new("ratio", many / few, "times").at_most(RATIO_MAX),
    ])
}

fn nanos_for_a_send(options: &Options, pool: &Pool, rules: usize) -> Result<f64> {
    let (folder, messages) = (options.folder()?, options.count(MESSAGES));
    let store = Store::open(folder.path())?;
    let topic = store.create_topic("bench", QueueOptions::new()).wait()?;
    let filters = (0..rules).map(|customer| Filter::sql(&format!("region = 'eu' AND customer = {customer}")));
    let subscriptions = filters.collect::<Result<Vec<_>, _>>()?.into_iter().enumerate();
    pipeline::run(
        rules,
        subscriptions.map(|(name, filter)| topic.subscribe(&name.to_string(), filter, QueueOptions::new())),
    )?;

    let message = |number| {
        pool.message(number).property("region", "eu").property("customer", fastrand::u32(..rules as u32))
    };
    let began = Instant::now();
    pipeline::run(IN_FLIGHT, (0..messages).map(|number| topic.send(message(number))))?;
    let took = began.elapsed();
    let held: u64 = store.stats().wait()?.queues.iter().map(|queue| queue.held.ready).sum();
    ensure!(held == messages as u64, "{messages} were sent, and the subscriptions hold {held}");
    Ok(took.as_nanos() as f64 / messages as f64)
}
