//! `restante purge`.

use anyhow::Result;
use clap::Args;
use restante::Options;

use crate::arguments::{Actor, QueuePath};
use crate::confirmation::Confirmation;
use crate::{output, units};

/// Discard all the messages of a queue
///
/// Its dead letters and its journal stay; purge those by their own names.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Purge {
    #[command(flatten)]
    queue: QueuePath,
    #[command(flatten)]
    actor: Actor,
    #[command(flatten)]
    confirmation: Confirmation,
}

const EXAMPLES: &str = "\
Examples:
  restante purge store orders
  restante purge store 'orders/$journal'";

impl Purge {
    pub fn run(self) -> Result<()> {
        self.queue.open(Options::new(), |store, queue| {
            self.confirmation.ask(store, || {
                let held = units::show_messages(queue.stats().wait()?.held.total());
                Ok(format!("Discard {held} of {}?", queue.name()))
            })?;
            let queue = queue.acting_as(&self.actor.name());
            output::print_line(&format!("purged {}", units::show_messages(queue.purge().wait()?)))
        })
    }
}
