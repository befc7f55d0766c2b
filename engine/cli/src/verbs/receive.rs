//! `restante receive`: a message is completed only after its output has been written.

use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use restante::limits::BATCH_OPERATIONS_MAX;
use restante::{Delivery, Options, Pending, Queue, Receiver, Session, Settlement, Store, Token};

use crate::arguments::{Amount, MessageForm, QueuePath};
use crate::json::Shown;
use crate::output::Output;
use crate::progress::Counter;
use crate::{relays, report, store};

const BATCH_MESSAGES: usize = 16_384;
/// Priorities scatter a batch over the log, so that each reads most of it. Then fewer and larger ones are quicker.
const SCATTERED_BATCH_MESSAGES: usize = BATCH_OPERATIONS_MAX;
const BATCH_BYTES: u64 = 8 << 20;

/// Print messages, and remove each once its output is written
///
/// An empty queue is no failure. To look without removing, use peek. Of a queue with sessions it takes
/// each session in turn, beginning with the one whose message is oldest.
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
    /// Take only the messages of this session
    #[arg(long, visible_alias = "session-id", value_name = "TEXT")]
    session: Option<String>,
    #[command(flatten)]
    form: MessageForm,
    /// Take each message once, and give them all back at the end as failed deliveries
    #[arg(long)]
    abandon: bool,
    /// Do not wait for a pipe's reader, as one that reads only after the exit needs. What it leaves unread is lost
    #[arg(long)]
    trust_pipe: bool,
}

const EXAMPLES: &str = "\
Examples:
  restante receive store orders
  restante receive store orders --count 100 --as billing
  restante receive store carts --session ada --all
  restante receive store 'orders/$deadletter' --all --json > failed.jsonl";

impl Receive {
    pub fn run(self) -> Result<()> {
        self.queue.open(Options::new(), |store, queue| {
            store::close_on_interrupt(store)?;
            relays::let_finish(store)?;
            let mut settler =
                Settler { store, abandon: self.abandon, to_abandon: Vec::new(), completing: None };
            let counter = self.counter(queue)?;
            let mut receivers = Vec::new();
            let printed =
                if self.session.is_some() || (queue.belongs_to().is_none() && queue.options()?.sessions) {
                    self.print_sessions(queue, &mut receivers, &mut settler, counter)
                } else {
                    receivers.push(queue.receiver(&self.receiver));
                    self.print_plain(&receivers[0], &mut settler, counter)
                };
            let settled = settler.finish();
            // What was not written goes back uncounted. Dropping the receiver would count it as failed.
            let released = close(receivers).context("cannot give back the messages that were not printed");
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

    /// A single session's size is not known beforehand.
    fn counter(&self, queue: &Queue) -> Result<Counter> {
        let ready = queue.stats().wait()?.held.ready;
        Ok(Counter::new("received", self.session.is_none().then_some(self.amount.limit().min(ready))))
    }

    fn print_plain(&self, receiver: &Receiver, settler: &mut Settler<'_>, counter: Counter) -> Result<()> {
        let ask = |count: usize| (count > 0).then(|| receiver.receive_batch(count, terms()));
        let mut wanted = self.amount.limit();
        let mut output = Output::new()?;
        let mut next = ask(at_most(wanted, BATCH_MESSAGES));
        while let Some(pending) = next {
            let deliveries = pending.wait()?;
            if deliveries.is_empty() {
                break;
            }
            wanted -= deliveries.len() as u64;
            let is_in_order = deliveries.is_sorted_by_key(|delivery| delivery.id());
            // The store reads the next batch while this one is written.
            next = ask(at_most(wanted, if is_in_order { BATCH_MESSAGES } else { SCATTERED_BATCH_MESSAGES }));
            self.print_batch(&deliveries, &mut output)?;
            settler.settle(&deliveries)?;
            counter.advance(deliveries.len());
        }
        Ok(())
    }

    /// `held` has the sessions that are accepted and not yet closed. The last may have more to give.
    fn print_sessions(
        &self,
        queue: &Queue,
        held: &mut Vec<Receiver>,
        settler: &mut Settler<'_>,
        counter: Counter,
    ) -> Result<()> {
        if let Some(id) = &self.session {
            let session = queue.accept_session(&self.receiver, id, terms()).wait()?;
            held.push(Receiver::clone(&session));
        }
        let (mut wanted, mut output) = (self.amount.limit(), Output::new()?);
        loop {
            let deliveries = self.gather(queue, held, at_most(wanted, BATCH_MESSAGES))?;
            if deliveries.is_empty() {
                return Ok(());
            }
            wanted -= deliveries.len() as u64;
            self.print_batch(&deliveries, &mut output)?;
            settler.settle(&deliveries)?;
            counter.advance(deliveries.len());
            if !self.abandon {
                confirm(settler.completing.take())?;
                close(held.drain(..held.len() - 1))?;
            }
        }
    }

    /// One batch spans many sessions, so that short ones share their flushes.
    fn gather(&self, queue: &Queue, held: &mut Vec<Receiver>, count: usize) -> Result<Vec<Delivery>> {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < count && bytes < BATCH_BYTES {
            let more = held.last().map(|session| session.receive_batch(count - batch.len(), terms()).wait());
            let more = more.transpose()?.unwrap_or_default();
            if more.is_empty() {
                let Some(session) = self.next_session(queue)? else { break };
                held.push(Receiver::clone(&session));
            }
            bytes += more.iter().map(|delivery| delivery.body().len() as u64).sum::<u64>();
            batch.extend(more);
        }
        Ok(batch)
    }

    fn next_session(&self, queue: &Queue) -> Result<Option<Session>> {
        match self.session {
            Some(_) => Ok(None),
            None => Ok(queue.accept_next_session(&self.receiver, terms()).wait()?),
        }
    }

    fn print_batch(&self, deliveries: &[Delivery], output: &mut Output) -> Result<()> {
        deliveries.iter().try_for_each(|delivery| match self.form.json {
            true => output.json_line(&Shown::delivery(delivery)),
            false => output.line(delivery.body()),
        })?;
        if self.abandon { output.flush() } else { output.hand_over(!self.trust_pipe) }
    }
}

/// The locks end with this process at the latest, so they need no limit that a slow reader could pass.
fn terms() -> restante::Receive {
    restante::Receive::new().lock(Duration::MAX).max_bytes(BATCH_BYTES)
}

fn at_most(wanted: u64, count_max: usize) -> usize {
    wanted.min(count_max as u64) as usize
}

fn close(receivers: impl IntoIterator<Item = Receiver>) -> restante::Result<()> {
    let closing: Vec<_> = receivers.into_iter().map(|receiver| (receiver.close(), receiver)).collect();
    closing.into_iter().try_for_each(|(closed, _open_until_now)| closed.wait())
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
