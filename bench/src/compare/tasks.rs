//! The `async` row: restante under tokio, with a task for each client.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use restante::{Message, Receive};

use super::figures::Sample;
use super::run::Tally;
use crate::bodies;
use crate::contestants::Workload;
use crate::contestants::restante::Engine;

pub fn cycles(folder: &Path, workload: Workload, duration: Duration) -> Result<Sample> {
    let engine = Arc::new(Engine::open(folder)?);
    let runtime = tokio::runtime::Builder::new_multi_thread().build()?;
    let pools: Vec<_> = (0..workload.clients)
        .map(|_| bodies::batches(workload.clients, workload.batch_size, workload.body_bytes).concat())
        .collect();
    let start = Instant::now() + duration / 2;
    let clients = pools.into_iter().enumerate().map(|(number, pool)| {
        let engine = Arc::clone(&engine);
        runtime.spawn(async move {
            let receiver = engine.queue.receiver(&format!("client-{number}"));
            let mut tally = Tally::new(start..start + duration);
            for body in pool.iter().cycle() {
                engine.queue.send(Message::new(body.clone())).await?;
                let delivery =
                    receiver.receive(Receive::new()).await?.context("a confirmed message was not there")?;
                ensure!(bodies::is_intact(delivery.body()), "a body came back damaged");
                delivery.complete().await?;
                if !tally.step_done() {
                    break;
                }
            }
            Ok(tally)
        })
    });
    let clients: Vec<_> = clients.collect();
    let tallies: Result<Vec<_>> = clients.into_iter().map(|client| runtime.block_on(client)?).collect();
    Ok(Tally::sample(tallies?, 1, duration))
}
