//! `restante send`: stores the longest prefix of its input that the queue takes, and prints its ids.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use restante::{Bytes, Message, Options, Queue, Sent, Store};

use crate::arguments::QueuePath;
use crate::input::{self, Attributes, Batches, Format, Parser};
use crate::output::{self, Output};
use crate::progress::Counter;
use crate::{moment, report, units};

/// Further duplicates are only counted, so that an input that is sent again does not flood the screen.
const DUPLICATES_NAMED: u64 = 10;
/// `--at now` has passed by the time that it is looked at.
const JUST_NOW: Duration = Duration::from_secs(5);

/// Send messages to a queue or topic, and print the id of each once it is on disk
///
/// With no BODY and no --file, each line of standard input is a message, and an empty line is an
/// empty message. It stops at the first line that is refused: all before that line are stored, and
/// none after it. A duplicate stores nothing, and prints the id of the first.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Send {
    #[command(flatten)]
    queue: QueuePath,
    /// The body of one message
    #[arg(conflicts_with_all = ["file", "jsonl"], allow_negative_numbers = true)]
    body: Option<OsString>,
    /// Send this whole file as one message, or with --jsonl read the lines from it; - is standard input
    #[arg(short, long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Each line is a JSON object, as --json prints them; the flags below are their defaults
    #[arg(long)]
    jsonl: bool,
    /// Send the whole input in one transaction: all of it or none, and at most 65536 messages
    #[arg(long)]
    transaction: bool,
    /// The sender's name, for traces
    #[arg(long = "as", value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    sender: Option<String>,
    /// The largest message to take, up to 128MiB
    #[arg(long, value_name = "SIZE", value_parser = units::size, default_value = "16MiB")]
    max_message_bytes: u64,
    #[command(flatten, next_help_heading = "Message")]
    attributes: Attributes,
}

const EXAMPLES: &str = r#"Examples:
  restante send store orders 'two coffees' --priority 7 --property table:=12
  restante send store reminders 'stand up' --at 'tomorrow 9am' --ttl 15m --message-id standup-31
  restante send store carts 'add tea' --session ada
  restante send store scans --file receipt.png --content-type image/png
  seq 1000000 | restante send store numbers > ids.txt
  echo '{"body": "tea", "properties": {"milk": true}}' | restante send store orders --jsonl"#;

impl Send {
    pub fn run(self) -> Result<()> {
        let Send { queue, body, file, jsonl, transaction, sender, max_message_bytes, attributes } = self;
        let message_bytes_max = usize::try_from(max_message_bytes).unwrap_or(usize::MAX);
        if let Some(time) = attributes.at.filter(|time| *time + JUST_NOW < SystemTime::now()) {
            report::warning(&format!("--at {} has passed, so it means at once", moment::show(time)));
        }
        queue.open(Options::new().max_message_bytes(message_bytes_max), |store, queue| {
            let name = sender.unwrap_or_default();
            let target = Target { store: store.acting_as(&name), queue: queue.acting_as(&name), transaction };
            match (body, file) {
                (Some(body), _) => target.send_one(attributes.message(Bytes::from(body.into_vec()))),
                (None, Some(file)) if !jsonl => {
                    target.send_one(attributes.message(input::read_whole(&file, message_bytes_max)?))
                }
                (None, file) => {
                    let source = input::open(file.as_deref().unwrap_or(Path::new(input::STANDARD_INPUT)))?;
                    let format = if jsonl { Format::Json } else { Format::Bodies };
                    let parser = Parser { format, defaults: attributes, message_bytes_max };
                    target.send_all(Batches::read(source, parser)?)
                }
            }
        })
    }
}

struct Target {
    store: Store,
    queue: Queue,
    transaction: bool,
}

impl Target {
    fn send_one(&self, message: Message) -> Result<()> {
        let sent = if self.transaction {
            let mut transaction = self.store.transaction();
            transaction.send(&self.queue, message);
            transaction.commit().wait()?.remove(0)
        } else {
            self.queue.send(message).wait()?
        };
        if sent.duplicate {
            report::note(&duplicate_of(sent.id));
        }
        sent.skipped().iter().for_each(|name| report::warning(&skipped(name)));
        output::print_line(&sent.id.to_string())
            .with_context(|| format!("the message is stored, with id {}", sent.id))
    }

    fn send_all(&self, batches: Batches) -> Result<()> {
        let mut sender = Sender {
            target: self,
            output: Output::new()?,
            counter: Counter::new("sent", None),
            duplicates: 0,
            skips: BTreeMap::new(),
        };
        let sent =
            if self.transaction { sender.send_together(batches) } else { sender.send_in_turn(batches) };
        if sender.duplicates > DUPLICATES_NAMED {
            report::note(&format!(
                "in all, {} lines were duplicates, and were not stored",
                sender.duplicates
            ));
        }
        for (name, lines) in sender.skips.iter().filter(|(_, lines)| **lines > 1) {
            report::warning(&format!("in all, {lines} lines did not reach {name}, which was full"));
        }
        sent
    }
}

struct Sender<'a> {
    target: &'a Target,
    output: Output,
    counter: Counter,
    duplicates: u64,
    /// How many lines each full subscription has missed. Only its first is named.
    skips: BTreeMap<String, u64>,
}

impl Sender<'_> {
    fn send_together(&mut self, mut batches: Batches) -> Result<()> {
        let (mut transaction, mut line_numbers) = (self.target.store.transaction(), Vec::new());
        while let Some(batch) = batches.next().context("nothing was stored")? {
            batch.messages.drain(..).for_each(|message| transaction.send(&self.target.queue, message));
            line_numbers.append(&mut batch.line_numbers);
        }
        match transaction.commit().wait() {
            Ok(confirmed) => self
                .print_ids(&confirmed, &line_numbers)
                .context("the input is stored, but not all of its ids were printed"),
            Err(error) if error.may_have_happened() => Err(error.into()),
            Err(error) => Err(error).context("nothing was stored"),
        }
    }

    fn send_in_turn(&mut self, mut batches: Batches) -> Result<()> {
        while let Some(batch) = batches.next()? {
            self.send(&batch.messages, &batch.line_numbers)?;
        }
        Ok(())
    }

    /// Only one batch is ever in flight: a second could be stored although the first was refused.
    fn send(&mut self, messages: &[Message], line_numbers: &[u64]) -> Result<()> {
        // A refused batch is halved until the line is found, and only that goes on record.
        let sent = match messages {
            [message] => self.target.queue.send_batch([message.clone()]),
            _ => self.target.queue.offer_batch(messages),
        };
        match (sent.wait(), line_numbers) {
            (Ok(confirmed), _) => self.print_ids(&confirmed, line_numbers).with_context(|| {
                let last = line_numbers[line_numbers.len() - 1];
                format!("the input is stored up to line {last}, but not all of its ids were printed")
            }),
            (Err(error), [line]) => Err(error).context(format!("line {line}")),
            // Trying these again could store them twice.
            (Err(error), [first, .., last]) if error.may_have_happened() => {
                Err(error).context(format!("lines {first} to {last}"))
            }
            (Err(_), _) => {
                let half = messages.len() / 2;
                self.send(&messages[..half], &line_numbers[..half])?;
                self.send(&messages[half..], &line_numbers[half..])
            }
        }
    }

    fn print_ids(&mut self, confirmed: &[Sent], line_numbers: &[u64]) -> Result<()> {
        for (sent, line) in confirmed.iter().zip(line_numbers).filter(|(sent, _)| sent.duplicate) {
            self.duplicates += 1;
            if self.duplicates <= DUPLICATES_NAMED {
                report::note(&format!("line {line}: {}", duplicate_of(sent.id)));
            }
        }
        for (sent, line) in confirmed.iter().zip(line_numbers) {
            for name in sent.skipped() {
                if let Some(lines) = self.skips.get_mut(name) {
                    *lines += 1;
                } else {
                    self.skips.insert(name.clone(), 1);
                    report::warning(&format!("line {line}: {}", skipped(name)));
                }
            }
        }
        let mut digits = itoa::Buffer::new();
        confirmed.iter().try_for_each(|sent| self.output.line(digits.format(sent.id)))?;
        self.counter.advance(confirmed.len());
        self.output.flush()
    }
}

fn skipped(subscription: &str) -> String {
    format!("{subscription} is full, and was skipped")
}

fn duplicate_of(id: u64) -> String {
    format!("a duplicate of message {id}, so nothing was stored")
}
