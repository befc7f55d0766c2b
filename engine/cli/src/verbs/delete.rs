//! `restante delete`.

use anyhow::Result;
use clap::Args;
use restante::Options;

use crate::arguments::{Actor, QueuePath};
use crate::{output, units};

/// Delete a queue with its messages, dead letters and journal, or a topic with its subscriptions
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Delete {
    #[command(flatten)]
    queue: QueuePath,
    #[command(flatten)]
    actor: Actor,
    /// Fail if the queue, its dead-letter queues, its journal or its subscriptions hold a message
    #[arg(long)]
    if_empty: bool,
}

const EXAMPLES: &str = "\
Examples:
  restante delete store orders
  restante delete store orders --if-empty";

impl Delete {
    pub fn run(self) -> Result<()> {
        self.queue.open(Options::new(), |store, queue| {
            let queue = queue.acting_as(&self.actor.name());
            let subscriptions = match store.topic(queue.name()).and_then(|topic| topic.subscriptions()) {
                Ok(subscriptions) if subscriptions.len() == 1 => "1 subscription and ".to_owned(),
                Ok(subscriptions) => format!("{} subscriptions and ", subscriptions.len()),
                Err(_) => String::new(),
            };
            let messages = if self.if_empty {
                queue.delete_if_empty().wait().map(|()| 0)
            } else {
                queue.delete().wait()
            }?;
            let messages = units::show_messages(messages);
            output::print_line(&format!("deleted {} with {subscriptions}{messages}", queue.name()))
        })
    }
}
