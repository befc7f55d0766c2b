//! `restante delete`.

use anyhow::Result;
use clap::Args;
use restante::Options;

use crate::arguments::{Actor, QueuePath};
use crate::{output, units};

/// Delete a queue, with its messages, dead letters and journal
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Delete {
    #[command(flatten)]
    queue: QueuePath,
    #[command(flatten)]
    actor: Actor,
    /// Fail if the queue, its dead-letter queues or its journal hold a message
    #[arg(long)]
    if_empty: bool,
}

const EXAMPLES: &str = "\
Examples:
  restante delete store orders
  restante delete store orders --if-empty";

impl Delete {
    pub fn run(self) -> Result<()> {
        self.queue.open(Options::new(), |_, queue| {
            let queue = queue.acting_as(&self.actor.name());
            let messages = if self.if_empty {
                queue.delete_if_empty().wait().map(|()| 0)
            } else {
                queue.delete().wait()
            }?;
            output::print_line(&format!("deleted {} with {}", queue.name(), units::show_messages(messages)))
        })
    }
}
