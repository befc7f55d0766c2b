//! `restante peek`.

use std::time::SystemTime;

use anyhow::{Result, anyhow};
use clap::Args;
use restante::{Browse, MessageState, Store, StoredMessage};

use crate::arguments::{Amount, MessageForm, QueuePath};
use crate::json::Shown;
use crate::output::Output;
use crate::progress::Counter;
use crate::report;
use crate::view::View;

const PAGE_MESSAGES: u64 = 16_384;

/// Print messages, and leave them as they are
///
/// Ready messages come first, in the order of delivery; then locked, scheduled, awaiting, deferred and
/// damaged ones. It works while another process has the store open.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Peek {
    #[command(flatten)]
    queue: QueuePath,
    #[command(flatten)]
    amount: Amount,
    #[command(flatten)]
    form: MessageForm,
}

const EXAMPLES: &str = "\
Examples:
  restante peek store orders --count 10
  restante peek store 'orders/$deadletter' --all --json | jq .dead_letter.reason";

impl Peek {
    pub fn run(self) -> Result<()> {
        self.queue.store.view(|view| self.print_all(view))
    }

    fn print_all(&self, view: &mut View<'_>) -> Result<()> {
        let begin = |store: &Store, browse: Browse| anyhow::Ok(self.queue.find(store)?.browse(browse));
        let sized = |browse: Browse, wanted: u64| {
            (wanted > 0).then(|| browse.max_messages(wanted.min(PAGE_MESSAGES) as usize))
        };
        let mut wanted = self.amount.limit();
        let held = self.queue.find(view.store())?.stats().wait()?.held.total();
        let counter = Counter::new("read", Some(wanted.min(held)));
        let mut output = Output::new()?;
        let (mut next, mut begun) = (sized(Browse::new(), wanted), None);
        while let Some(browse) = next {
            let page =
                view.ask(|store| Ok(begun.take().map_or_else(|| begin(store, browse), Ok)?.wait()?))?;
            wanted -= page.messages.len() as u64;
            next = page.next.and_then(|browse| sized(browse, wanted));
            // The store reads the next page while this one is written.
            begun = next.map(|browse| begin(view.store(), browse)).transpose()?;
            let as_of = view.frozen_at();
            page.messages.iter().try_for_each(|message| self.print(message, as_of, &mut output))?;
            output.flush()?;
            counter.advance(page.messages.len());
        }
        Ok(())
    }

    fn print(&self, message: &StoredMessage, as_of: Option<SystemTime>, output: &mut Output) -> Result<()> {
        let is_damaged = message.state() == MessageState::Damaged;
        if is_damaged {
            report::failure(&anyhow!("message {} is damaged, so its body cannot be shown", message.id()));
        }
        match (self.form.json, is_damaged) {
            (true, _) => output.json_line(&Shown::peeked(message, as_of)),
            (false, false) => output.line(message.body()),
            // An empty line would pass for an empty message.
            (false, true) => Ok(()),
        }
    }
}
