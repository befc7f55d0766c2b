//! The arguments that several verbs share.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use restante::{Options, Queue, Store};

use crate::view::{self, View};
use crate::{store, suggestion};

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

    /// The same for work that only looks, and so need not have the store to itself.
    pub fn view(&self, work: impl FnOnce(&mut View<'_>) -> Result<()>) -> Result<()> {
        view::with_view(&self.directory, work)
    }
}

#[derive(Args)]
pub struct QueuePath {
    #[command(flatten)]
    pub store: StorePath,
    /// The name of a queue or topic, or TOPIC/NAME for a subscription
    #[arg(value_name = "QUEUE")]
    pub name: String,
}

impl QueuePath {
    /// Runs `work` on the queue, which must exist.
    pub fn open(&self, options: Options, work: impl FnOnce(&Store, &Queue) -> Result<()>) -> Result<()> {
        self.store.open(options, |store| work(store, &self.find(store)?))
    }

    pub fn find(&self, store: &Store) -> Result<Queue> {
        let found = store.queue(&self.name);
        if matches!(found, Err(restante::Error::QueueNotFound { .. })) {
            check_quoting(&self.name)?;
        }
        found.map_err(|error| suggestion::with_queue_like(store, error))
    }
}

/// For a name that was not found: fails if it is what a shell leaves of `orders/$deadletter`.
pub fn check_quoting(name: &str) -> Result<()> {
    ensure!(
        !name.is_empty() && !name.ends_with('/'),
        "there is no queue named {name:?}; put a name with $ in single quotes, as in '{name}$deadletter'"
    );
    Ok(())
}

#[derive(Args)]
pub struct Actor {
    /// Who does this, for traces [default: the login name]
    #[arg(long = "as", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    actor: Option<String>,
}

impl Actor {
    pub fn name(&self) -> String {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let name = self.actor.clone().or_else(|| ["LOGNAME", "USER"].into_iter().find_map(variable));
        // Containers and service managers often set neither.
        name.unwrap_or_else(|| format!("uid {}", rustix::process::getuid().as_raw()))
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

/// For the verbs that print one report.
#[derive(Args)]
pub struct ReportForm {
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

/// For the verbs that print messages.
#[derive(Args)]
pub struct MessageForm {
    /// Print a JSON object for each message, in place of its body
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct CopyPaths {
    #[command(flatten)]
    pub store: StorePath,
    /// Where the new store goes. It is made if it is missing, and must not have a store
    #[arg(value_name = "NEW_DIR")]
    pub new_directory: PathBuf,
}
