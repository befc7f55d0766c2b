//! Three nodes of the example `cluster`, with all their clients on one thread.

use std::path::Path;

use anyhow::Result;
use tokio::task::JoinSet;

use crate::cluster::trio::{Caller, Trio};
use crate::contestants::Batch;
use crate::survey::audit::Audit;
use crate::survey::cases::queue_name;
use crate::survey::run::{Link, Run, WAIT};

/// How many clients make the queues, side by side.
const CREATORS_MAX: usize = 256;

pub fn run(folder: &Path, run: &Run<'_>) -> Result<f64> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let trio = runtime.block_on(Trio::found(folder))?;
    runtime.block_on(create_queues(&trio, run.trial.work.queues))?;
    let links = (0..run.trial.shape.clients).map(|client| {
        let (mut caller, queues) = (runtime.block_on(trio.caller())?, run.trial.queues_of(client));
        caller.queue = queue_name(queues[0]);
        Ok(ReplicatedLink { caller, queues, turn: 0 })
    });
    run.on_tasks(&runtime, links.collect::<Result<_>>()?)
}

async fn create_queues(trio: &Trio, count: usize) -> Result<()> {
    let mut creators = JoinSet::new();
    for first in 0..count.min(CREATORS_MAX) {
        let mut caller = trio.caller().await?;
        creators.spawn(async move {
            for number in (first..count).step_by(CREATORS_MAX) {
                caller.queue = queue_name(number);
                caller.create().await?;
            }
            Ok(())
        });
    }
    creators.join_all().await.into_iter().collect()
}

struct ReplicatedLink {
    caller: Caller,
    queues: Vec<usize>,
    turn: usize,
}

impl Link for ReplicatedLink {
    async fn send(&mut self, batch: &Batch) -> Result<()> {
        self.turn += 1;
        self.caller.queue = queue_name(self.queues[self.turn % self.queues.len()]);
        self.caller.send(batch).await
    }

    async fn receive(&mut self, _count: usize, audit: &mut Audit) -> Result<()> {
        self.caller.receive(WAIT).await?.inspect(|body| audit.receive(body));
        Ok(())
    }

    async fn complete(&mut self) -> Result<()> {
        self.caller.complete().await
    }
}
