//! `restante create-topic`.

use anyhow::Result;
use clap::Args;
use restante::Options;

use crate::arguments::{Actor, StorePath};
use crate::flags::TopicFlags;
use crate::store;

/// Create a topic, and the store if there is none
///
/// A send to a topic reaches each subscription that takes the message. A topic that exists with the
/// same options is no error.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct CreateTopic {
    #[command(flatten)]
    store: StorePath,
    /// The topic's name
    topic: String,
    #[command(flatten)]
    actor: Actor,
    #[command(flatten)]
    flags: TopicFlags,
}

const EXAMPLES: &str = "\
Examples:
  restante create-topic store sales
  restante create-topic store metrics --unmatched discard --skip-full --ttl 1h";

impl CreateTopic {
    pub fn run(self) -> Result<()> {
        store::with_store(&self.store.directory, Options::new(), |store| {
            store.acting_as(&self.actor.name()).create_topic(&self.topic, self.flags.options()).wait()?;
            Ok(())
        })
    }
}
