//! `restante create`.

use anyhow::Result;
use clap::Args;
use restante::Options;

use crate::arguments::{Actor, StorePath};
use crate::flags::QueueFlags;
use crate::store;

/// Create a queue, and the store if there is none
///
/// A queue that exists with the same options is no error.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Create {
    #[command(flatten)]
    store: StorePath,
    /// The queue's name
    queue: String,
    #[command(flatten)]
    actor: Actor,
    #[command(flatten)]
    flags: QueueFlags,
}

const EXAMPLES: &str = "\
Examples:
  restante create store orders
  restante create store jobs --max-deliveries 3 --lock 5m --backoff 1s --max-backoff 1m
  restante create store quotes --ttl 5m --duplicate-window 1h
  restante create store events --max-bytes 2GiB --when-full discard-oldest
  restante create store payments --journal --journal-max-age 30d
  restante create store carts --sessions
  restante create store inbox --forward-to orders";

impl Create {
    pub fn run(self) -> Result<()> {
        store::with_store(&self.store.directory, Options::new(), |store| {
            store.acting_as(&self.actor.name()).create_queue(&self.queue, self.flags.options()).wait()?;
            Ok(())
        })
    }
}
