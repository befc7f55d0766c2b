//! Three nodes of the example `cluster`, with all their clients on one thread.

use std::path::Path;

use anyhow::Result;

use crate::cluster::trio::{Caller, Trio};
use crate::contestants::Batch;
use crate::survey::audit::Audit;
use crate::survey::run::{Link, Run, WAIT};

pub fn run(folder: &Path, run: &Run<'_>) -> Result<f64> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let trio = runtime.block_on(Trio::found(folder))?;
    let links = (0..run.trial.shape.clients).map(|_| runtime.block_on(trio.caller()));
    run.on_tasks(&runtime, links.collect::<Result<_>>()?)
}

impl Link for Caller {
    async fn send(&mut self, batch: &Batch) -> Result<()> {
        Caller::send(self, batch).await
    }

    async fn receive(&mut self, _count: usize, audit: &mut Audit) -> Result<()> {
        Caller::receive(self, WAIT).await?.inspect(|body| audit.receive(body));
        Ok(())
    }

    async fn complete(&mut self) -> Result<()> {
        Caller::complete(self).await
    }
}
