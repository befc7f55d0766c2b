//! `restante redrive`.

use anyhow::Result;
use clap::Args;
use indicatif::HumanCount;
use restante::{DeadLetterReason, Options, Queue, Refusal};

use crate::arguments::{Actor, QueuePath};
use crate::{output, progress, relays, suggestion, units};

/// Move dead letters back to their queue, or on to another
///
/// QUEUE is a dead-letter queue, or a queue whose QUEUE/$deadletter is meant. Each message keeps its
/// id, and starts again at its first delivery.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Redrive {
    #[command(flatten)]
    queue: QueuePath,
    #[command(flatten)]
    actor: Actor,
    /// Only the first N
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<u64>,
    /// Only the message with this id
    #[arg(long, conflicts_with = "count")]
    id: Option<u64>,
    /// Only those with this reason: max-deliveries, expired, unmatched, filter-failed, refused-CAUSE,
    /// not-reached, unconfirmed, or the one that a receiver gave
    #[arg(long)]
    reason: Option<String>,
    /// Move them to this queue, in place of the one that they came from
    #[arg(long, value_name = "QUEUE")]
    to: Option<String>,
}

const EXAMPLES: &str = "\
Examples:
  restante redrive store orders
  restante redrive store orders --id 4711
  restante redrive store orders --reason max-deliveries --count 100 --to orders-retry
  restante redrive store 'inbox/$transfer-deadletter' --reason refused-queue-full";

impl Redrive {
    pub fn run(self) -> Result<()> {
        self.queue.open(Options::new(), |store, queue| {
            let source = dead_letters_meant_by(queue).acting_as(&self.actor.name());
            let redriven = || source.stats().wait().map_or(0, |stats| stats.left.redriven);
            let before = redriven();
            let status = || format!("moved {} messages", HumanCount(redriven().saturating_sub(before)));
            let moved = progress::during(status, || source.redrive(self.selection()).wait());
            let moved = moved.map_err(|error| suggestion::with_queue_like(store, error))?;
            output::print_line(&format!("moved {}", units::show_messages(moved)))?;
            relays::let_finish(store)
        })
    }

    fn selection(&self) -> restante::Redrive {
        let mut selection = self.id.map_or_else(restante::Redrive::all, restante::Redrive::id);
        if let Some(count) = self.count {
            selection = selection.first(count);
        }
        if let Some(reason) = &self.reason {
            selection = selection.reason(parse_reason(reason));
        }
        if let Some(target) = &self.to {
            selection = selection.to(target);
        }
        selection
    }
}

fn dead_letters_meant_by(queue: &Queue) -> Queue {
    if queue.belongs_to().is_none() { queue.dead_letters() } else { queue.clone() }
}

fn parse_reason(text: &str) -> DeadLetterReason {
    use DeadLetterReason::*;
    [MaxDeliveries, Expired, Unmatched, FilterFailed, NotReached, Unconfirmed, Salvaged]
        .into_iter()
        .chain(Refusal::ALL.iter().copied().map(Refused))
        .find(|reason| reason.to_string() == text)
        .unwrap_or_else(|| Rejected(text.to_owned()))
}
