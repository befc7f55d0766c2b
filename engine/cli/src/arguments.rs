//! The arguments that several verbs share.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use restante::{Options, Queue, Store};

use crate::store;

#[derive(Args)]
pub struct StorePath {
    /// The store's directory
    #[arg(value_name = "DIR")]
    pub directory: PathBuf,
}

impl StorePath {
    /// Runs `work` on the store, which must exist.
    pub fn open(&self, options: Options, work: impl FnOnce(&Store) -> Result<()>) -> Result<()> {
        store::with_store(&self.directory, options.create(false), work)
    }
}

#[derive(Args)]
pub struct QueuePath {
    #[command(flatten)]
    pub store: StorePath,
    /// The queue's name
    #[arg(value_name = "QUEUE")]
    pub name: String,
}

impl QueuePath {
    /// Runs `work` on the queue, which must exist.
    pub fn open(&self, options: Options, work: impl FnOnce(&Store, &Queue) -> Result<()>) -> Result<()> {
        self.store.open(options, |store| work(store, &self.find(store)?))
    }

    fn find(&self, store: &Store) -> Result<Queue> {
        let name = &self.name;
        match store.queue(name) {
            // This is what a shell leaves of `orders/$deadletter`.
            Err(restante::Error::QueueNotFound { .. }) if name.is_empty() || name.ends_with('/') => bail!(
                "there is no queue named {name:?}; put a name with $ in single quotes, as in '{name}$deadletter'"
            ),
            found => Ok(found?),
        }
    }
}

#[derive(Args)]
pub struct Amount {
    /// At most this many messages
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1)]
    count: u64,
    /// All the messages
    #[arg(short, long, conflicts_with = "count")]
    all: bool,
}

impl Amount {
    pub fn limit(&self) -> u64 {
        if self.all { u64::MAX } else { self.count }
    }
}
