//! `restante receive`: a message is completed only after its output has been written.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use restante::{Delivery, Options, Pending, Queue, Receiver, Settlement, Store, Token};

use crate::arguments::{Amount, QueuePath};
use crate::json::Shown;
use crate::output::Output;
use crate::progress::Counter;
use crate::{report, store};

const BATCH_MESSAGES: usize = 16_384;
const BATCH_BYTES: u64 = 8 << 20;

/// Print messages, and remove each once its output is written
///
/// An empty queue is no failure. To look without removing, use peek.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Receive {
    #[command(flatten)]
    queue: QueuePath,
    #[command(flatten)]
    amount: Amount,
    /// The receiver's name, which traces and journals show
    #[arg(long = "as", value_name = "NAME", default_value = "cli")]
    receiver: String,
    /// Print a JSON object for each message, in place of its body
    #[arg(long)]
    json: bool,
    /// Take each message once, and give them all back at the end as failed deliveries
    #[arg(long)]
    abandon: bool,
}

const EXAMPLES: &str = "\
Examples:
  restante receive store orders
  restante receive store orders --count 100 --as billing
  restante receive store 'orders/$deadletter' --all --json > failed.jsonl";

impl Receive {
    pub fn run(self) -> Result<()> {
        self.queue.open(Options::new(), |store, queue| {
            store::close_on_interrupt(store)?;
            let receiver = queue.receiver(&self.receiver);
            let mut settler =
                Settler { store, abandon: self.abandon, to_abandon: Vec::new(), completing: None };
            let printed = self.print(queue, &receiver, &mut settler);
            let settled = settler.finish();
            // What was not written goes back uncounted. Dropping the receiver would count it as failed.
            let released =
                receiver.close().wait().context("cannot give back the messages that were not printed");
            match (printed, settled.and(released)) {
                // A store that an interrupt has closed has given back its messages itself.
                (Err(first), Err(second))
                    if !matches!(second.downcast_ref(), Some(restante::Error::Closed)) =>
                {
                    report::failure(&first);
                    Err(second)
                }
                (printed, ended) => printed.and(ended),
            }
        })
    }

    fn print(&self, queue: &Queue, receiver: &Receiver, settler: &mut Settler<'_>) -> Result<()> {
        // The locks end with this process at the latest, so they need no limit that a slow reader could pass.
        let terms = restante::Receive::new().lock(Duration::MAX).max_bytes(BATCH_BYTES);
        let ask = |wanted: u64| {
            (wanted > 0).then(|| receiver.receive_batch(wanted.min(BATCH_MESSAGES as u64) as usize, terms))
        };
        let mut wanted = self.amount.limit();
        let counter = Counter::new("received", Some(wanted.min(queue.stats().wait()?.held.ready)));
        let mut output = Output::new()?;
        let mut next = ask(wanted);
        while let Some(pending) = next {
            let deliveries = pending.wait()?;
            if deliveries.is_empty() {
                break;
            }
            wanted -= deliveries.len() as u64;
            // The store reads the next batch while this one is written.
            next = ask(wanted);
            deliveries.iter().try_for_each(|delivery| match self.json {
                true => output.json_line(&Shown::delivery(delivery)),
                false => output.line(delivery.body()),
            })?;
            if self.abandon { output.flush() } else { output.flush_durably() }?;
            settler.settle(&deliveries)?;
            counter.advance(deliveries.len());
        }
        Ok(())
    }
}

/// Settles the messages that have been printed.
struct Settler<'a> {
    store: &'a Store,
    abandon: bool,
    /// These stay locked to the end, or they would be delivered again.
    to_abandon: Vec<Token>,
    completing: Option<Pending<()>>,
}

impl Settler<'_> {
    fn settle(&mut self, deliveries: &[Delivery]) -> Result<()> {
        let tokens = deliveries.iter().map(Delivery::token);
        if self.abandon {
            self.to_abandon.extend(tokens);
            return Ok(());
        }
        confirm(self.completing.replace(self.store.complete_batch(tokens)))
    }

    fn finish(self) -> Result<()> {
        confirm(self.completing)?;
        let counter = Counter::new("abandoned", Some(self.to_abandon.len() as u64));
        for tokens in self.to_abandon.chunks(BATCH_MESSAGES) {
            let abandoned = self.store.settle_batch(tokens.iter().copied(), Settlement::abandon());
            abandoned.wait().context("cannot abandon the messages")?;
            counter.advance(tokens.len());
        }
        Ok(())
    }
}

fn confirm(completing: Option<Pending<()>>) -> Result<()> {
    completing
        .map_or(Ok(()), Pending::wait)
        .context("cannot complete messages that were printed, so they may be delivered again")
}
