//! `restante serve` or beanstalkd, with all their clients on one thread. A batch is so many commands in one write.
//! Tubes come into being as they are named, since beanstalkd keeps none that is empty.
//!
//! | Feature | In the protocol |
//! |---|---|
//! | Abandon | `release` |
//! | Dead letter | `bury` and `kick` |
//! | Defer | `release` with a long delay, and `reserve-job` |
//! | Schedule | A delay of one second, which is the shortest |

use std::collections::VecDeque;
use std::path::Path;
use std::{fs, mem};

use anyhow::{Context, Result};

use super::library::site::{self, Site};
use crate::contestants::Batch;
use crate::server::connection::Connection;
use crate::server::process::{Kind, Process};
use crate::survey::audit::Audit;
use crate::survey::cases::{Feature, Flow, JOB_DELAY_SECONDS, PRIORITIES, SUBSCRIPTIONS, queue_name};
use crate::survey::run::{Link, Run};
use crate::system;

pub fn run(folder: &Path, run: &Run<'_>, kind: Kind) -> Result<f64> {
    let (work, store) = (run.trial.work, folder.join(site::FOLDER));
    let (mut entrance, mut watched) = (None, vec![queue_name(0)]);
    if work.feature.is_beyond_beanstalkd() {
        let site = Site::open(folder, run.trial)?;
        entrance = site.entrance.as_ref().map(|queue| queue.name().to_owned());
        watched = site.queues.iter().map(|queue| queue.name().to_owned()).collect();
        site.close()?;
    }
    fs::create_dir_all(&store)?;
    // When it restarts, beanstalkd counts a job's line end against its limit.
    let job_bytes_max = work.body_bytes + 2;
    let server = Process::start(kind, &system::restante_program()?, &store, job_bytes_max)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let links = (0..run.trial.shape.clients).map(|client| {
        let tubes: VecDeque<_> = run.trial.queues_of(client).into_iter().map(queue_name).collect();
        let watched = if work.queues > 1 { vec![tubes[0].clone()] } else { watched.clone() };
        let mut connection = runtime.block_on(Connection::open(server.address))?;
        move_to(&mut connection, entrance.as_ref().unwrap_or(&watched[0]), &watched, "default")?;
        runtime.block_on(connection.confirm())?;
        let (reserved, deferred) = Default::default();
        Ok(ServerLink { connection, tubes, feature: work.feature, flow: work.flow, reserved, deferred })
    });
    run.on_tasks(&runtime, links.collect::<Result<_>>()?)
}

fn move_to(connection: &mut Connection, used: &str, watched: &[String], left: &str) -> Result<()> {
    connection.tell(format_args!("use {used}"), "USING")?;
    watched.iter().try_for_each(|tube| connection.tell(format_args!("watch {tube}"), "WATCHING"))?;
    connection.tell(format_args!("ignore {left}"), "WATCHING")
}

struct ServerLink {
    connection: Connection,
    /// Those that it takes its turns at, beginning with the present one.
    tubes: VecDeque<String>,
    feature: Feature,
    flow: Flow,
    reserved: Vec<u64>,
    deferred: Vec<u64>,
}

impl ServerLink {
    async fn peek(&mut self, count: usize, audit: &mut Audit) -> Result<()> {
        (0..count).try_for_each(|_| self.connection.ask(format_args!("peek-ready")))?;
        for _ in 0..count {
            audit.check(self.connection.next_job().await?.context("a peek timed out")?.1);
        }
        Ok(())
    }

    async fn kick(&mut self, mut count: usize) -> Result<()> {
        // Another client's kick may take those that this one has seen.
        while count > 0 {
            self.connection.tell(format_args!("kick {count}"), "KICKED ")?;
            count -= self.connection.confirm().await?["KICKED ".len()..].parse::<usize>()?;
        }
        Ok(())
    }
}

impl Link for ServerLink {
    async fn send(&mut self, batch: &Batch) -> Result<()> {
        if self.tubes.len() > 1 {
            self.tubes.rotate_left(1);
            let (tube, left) = (&self.tubes[0], &self.tubes[self.tubes.len() - 1]);
            move_to(&mut self.connection, tube, std::slice::from_ref(tube), left)?;
        }
        for body in &batch[..] {
            let priority = match self.feature {
                Feature::Priorities => fastrand::u32(..PRIORITIES),
                // A queue's priorities run the other way.
                Feature::Topic => u32::MAX - fastrand::u32(..SUBSCRIPTIONS as u32),
                _ => 0,
            };
            self.connection.put(
                priority,
                if self.feature == Feature::Schedule { JOB_DELAY_SECONDS } else { 0 },
                body,
            )?;
        }
        self.connection.confirm().await.map(drop)
    }

    async fn receive(&mut self, count: usize, audit: &mut Audit) -> Result<()> {
        if self.feature == Feature::Peek {
            self.peek(count, audit).await?;
        }
        let mut deferred = mem::take(&mut self.deferred).into_iter();
        for index in 0..count {
            match (deferred.next(), self.flow) {
                (Some(id), _) => self.connection.ask(format_args!("reserve-job {id}"))?,
                // There may be no more to come, so only the first waits, and not for ever.
                (None, Flow::Split) => {
                    self.connection.ask(format_args!("reserve-with-timeout {}", u8::from(index == 0)))?;
                }
                (None, _) => self.connection.ask(format_args!("reserve"))?,
            }
        }
        for _ in 0..count {
            if let Some((id, body)) = self.connection.next_job().await? {
                self.reserved.push(id);
                audit.receive(body);
            }
        }
        Ok(())
    }

    async fn give_back(&mut self, count: usize) -> Result<()> {
        for id in self.reserved.split_off(self.reserved.len() - count) {
            match self.feature {
                Feature::DeadLetter => self.connection.tell(format_args!("bury {id} 0"), "BURIED")?,
                Feature::Defer => {
                    self.deferred.push(id);
                    self.connection.tell(format_args!("release {id} 0 3600"), "RELEASED")?;
                }
                _ => self.connection.tell(format_args!("release {id} 0 0"), "RELEASED")?,
            }
        }
        match self.feature {
            Feature::DeadLetter => self.kick(count).await,
            _ => self.connection.confirm().await.map(drop),
        }
    }

    async fn renew(&mut self) -> Result<()> {
        self.reserved
            .iter()
            .try_for_each(|id| self.connection.tell(format_args!("touch {id}"), "TOUCHED"))?;
        self.connection.confirm().await.map(drop)
    }

    async fn complete(&mut self) -> Result<()> {
        self.reserved
            .drain(..)
            .try_for_each(|id| self.connection.tell(format_args!("delete {id}"), "DELETED"))?;
        self.connection.confirm().await.map(drop)
    }
}
