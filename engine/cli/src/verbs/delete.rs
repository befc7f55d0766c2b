//! `restante delete`.

use anyhow::Result;
use clap::Args;
use restante::{Options, Queue};

use crate::arguments::{Actor, QueuePath};
use crate::confirmation::Confirmation;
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
    #[command(flatten)]
    confirmation: Confirmation,
}

const EXAMPLES: &str = "\
Examples:
  restante delete store orders
  restante delete store orders --if-empty";

impl Delete {
    pub fn run(self) -> Result<()> {
        self.queue.open(Options::new(), |store, queue| {
            let queue = queue.acting_as(&self.actor.name());
            let subscriptions = store.topic(queue.name()).and_then(|topic| topic.subscriptions()).ok();
            let also = match subscriptions.as_ref().map(Vec::len) {
                Some(1) => "1 subscription and ".to_owned(),
                Some(count) => format!("{count} subscriptions and "),
                None => String::new(),
            };
            if !self.if_empty && queue.belongs_to().is_none() {
                self.confirmation.ask(store, || {
                    let held = held_in(subscriptions.iter().flatten().chain([&queue]))?;
                    Ok(format!("Delete {} with {also}{}?", queue.name(), units::show_messages(held)))
                })?;
            }
            let messages = if self.if_empty {
                queue.delete_if_empty().wait().map(|()| 0)
            } else {
                queue.delete().wait()
            }?;
            let messages = units::show_messages(messages);
            output::print_line(&format!("deleted {} with {also}{messages}", queue.name()))
        })
    }
}

/// With their dead letters and journals.
fn held_in<'a>(queues: impl Iterator<Item = &'a Queue>) -> Result<u64> {
    let all = queues.flat_map(|queue| {
        [queue.clone(), queue.dead_letters(), queue.transfer_dead_letters(), queue.journal()]
    });
    all.map(|queue| Ok(queue.stats().wait()?.held.total())).sum()
}
