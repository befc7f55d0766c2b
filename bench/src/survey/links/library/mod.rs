//! restante's library, with default options, on threads that wait or on tasks that await.

mod keys;
mod queue;
pub mod site;

use std::path::Path;

use anyhow::Result;
use restante::Pending;

use self::keys::KeysLink;
use self::queue::QueueLink;
use self::site::Site;
use crate::survey::cases::Feature;
use crate::survey::run::{Link, Run};

#[derive(Clone, Copy)]
pub enum Waiting {
    Thread,
    Task,
}

impl Waiting {
    async fn on<T>(self, pending: Pending<T>) -> restante::Result<T> {
        match self {
            Waiting::Thread => pending.wait(),
            Waiting::Task => pending.await,
        }
    }
}

pub fn run(folder: &Path, run: &Run<'_>, waiting: Waiting) -> Result<f64> {
    let site = Site::open(folder, run.trial)?;
    let clients = 0..run.trial.shape.clients;
    let rate = if run.trial.work.feature == Feature::Keys {
        play(run, waiting, clients.map(|client| KeysLink::new(&site.store, client, waiting)).collect())
    } else {
        play(
            run,
            waiting,
            clients.map(|client| QueueLink::new(&site, run, client, waiting)).collect::<Result<_>>()?,
        )
    }?;
    site.close().map(|()| rate)
}

fn play(run: &Run<'_>, waiting: Waiting, links: Vec<impl Link + 'static>) -> Result<f64> {
    match waiting {
        Waiting::Thread => run.on_threads(links),
        Waiting::Task => run.on_tasks(&tokio::runtime::Builder::new_multi_thread().build()?, links),
    }
}
