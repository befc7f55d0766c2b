//! `restante peek`.

use anyhow::{Result, anyhow};
use clap::Args;
use restante::{Browse, MessageState, Options, Queue, StoredMessage};

use crate::arguments::{Amount, QueuePath};
use crate::json::Shown;
use crate::output::Output;
use crate::progress::Counter;
use crate::report;

const PAGE_MESSAGES: u64 = 16_384;

/// Print messages, and leave them as they are
///
/// Ready messages come first, in the order of delivery; then scheduled, deferred and damaged ones.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Peek {
    #[command(flatten)]
    queue: QueuePath,
    #[command(flatten)]
    amount: Amount,
    /// Print a JSON object for each message, in place of its body
    #[arg(long)]
    json: bool,
}

const EXAMPLES: &str = "\
Examples:
  restante peek store orders --count 10
  restante peek store 'orders/$deadletter' --all --json | jq .dead_letter.reason";

impl Peek {
    pub fn run(self) -> Result<()> {
        self.queue.open(Options::new(), |_, queue| self.print_all(queue))
    }

    fn print_all(&self, queue: &Queue) -> Result<()> {
        let ask = |browse: Browse, wanted: u64| {
            (wanted > 0).then(|| queue.browse(browse.max_messages(wanted.min(PAGE_MESSAGES) as usize)))
        };
        let mut wanted = self.amount.limit();
        let counter = Counter::new("read", Some(wanted.min(queue.stats().wait()?.held.total())));
        let mut output = Output::new()?;
        let mut next = ask(Browse::new(), wanted);
        while let Some(pending) = next {
            let page = pending.wait()?;
            wanted -= page.messages.len() as u64;
            next = page.next.and_then(|browse| ask(browse, wanted));
            page.messages.iter().try_for_each(|message| self.print(message, &mut output))?;
            output.flush()?;
            counter.advance(page.messages.len());
        }
        Ok(())
    }

    fn print(&self, message: &StoredMessage, output: &mut Output) -> Result<()> {
        let is_damaged = message.state() == MessageState::Damaged;
        if is_damaged {
            report::failure(&anyhow!("message {} is damaged, so its body cannot be shown", message.id()));
        }
        match (self.json, is_damaged) {
            (true, _) => output.json_line(&Shown::stored(message)),
            (false, false) => output.line(message.body()),
            // An empty line would pass for an empty message.
            (false, true) => Ok(()),
        }
    }
}
