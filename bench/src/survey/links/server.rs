//! `restante serve` or beanstalkd, with all their clients on one thread. An abandon is a `release`.
//! Tubes come into being as they are named, since beanstalkd keeps none that is empty.

use std::collections::VecDeque;
use std::path::Path;

use anyhow::Result;

use crate::contestants::Batch;
use crate::server::connection::Connection;
use crate::server::process::{Kind, Process};
use crate::survey::audit::Audit;
use crate::survey::cases::{Feature, Flow, PRIORITIES, queue_name};
use crate::survey::run::{Link, Run};
use crate::system;

pub fn run(folder: &Path, run: &Run<'_>, kind: Kind) -> Result<f64> {
    let work = run.trial.work;
    // When it restarts, beanstalkd counts a job's line end against its limit.
    let job_bytes_max = work.body_bytes + 2;
    let server = Process::start(kind, &system::restante_program()?, folder, job_bytes_max)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let links = (0..run.trial.shape.clients).map(|client| {
        let connection = runtime.block_on(Connection::open(server.address))?;
        let priorities = if work.feature == Feature::Priorities { PRIORITIES } else { 1 };
        let tubes =
            run.trial.queues_of(client).into_iter().map(queue_name).filter(|_| work.queues > 1).collect();
        Ok(ServerLink { connection, tubes, priorities, may_find_none: work.flow == Flow::Split, id: 0 })
    });
    run.on_tasks(&runtime, links.collect::<Result<_>>()?)
}

struct ServerLink {
    connection: Connection,
    /// Those that it takes its turns at, unless it stays with the default.
    tubes: VecDeque<String>,
    priorities: u32,
    may_find_none: bool,
    /// The job that it has reserved.
    id: u64,
}

impl Link for ServerLink {
    async fn send(&mut self, batch: &Batch) -> Result<()> {
        if let Some(tube) = self.tubes.pop_front() {
            self.connection.move_to(&tube)?;
            self.tubes.push_back(tube);
        }
        for body in &batch[..] {
            self.connection.put(fastrand::u32(..self.priorities), body).await?;
        }
        Ok(())
    }

    async fn receive(&mut self, _count: usize, audit: &mut Audit) -> Result<()> {
        if let Some((id, body)) = self.connection.reserve(self.may_find_none.then_some(1)).await? {
            self.id = id;
            audit.receive(body);
        }
        Ok(())
    }

    async fn give_back(&mut self, _count: usize) -> Result<()> {
        self.connection.release(self.id).await
    }

    async fn complete(&mut self) -> Result<()> {
        self.connection.delete(self.id).await
    }
}
