//! `restante send`: stores the longest prefix of its input that the queue takes, and prints its ids.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use restante::{Bytes, Message, Options, Queue, Sent};

use crate::arguments::QueuePath;
use crate::input::{self, Attributes, Batches, Format, Parser};
use crate::output::{self, Output};
use crate::progress::Counter;
use crate::units;

/// Send messages, and print the id of each once it is on disk
///
/// With no BODY and no --file, each line of standard input is a message, and an empty line is an
/// empty message. It stops at the first line that is refused: all before that line are stored, and
/// none after it.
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
    /// The largest message to take, up to 128MiB
    #[arg(long, value_name = "SIZE", value_parser = units::size, default_value = "16MiB")]
    max_message_bytes: u64,
    #[command(flatten, next_help_heading = "Message")]
    attributes: Attributes,
}

const EXAMPLES: &str = r#"Examples:
  restante send store orders 'two coffees' --priority 7 --property table:=12
  restante send store scans --file receipt.png --content-type image/png
  seq 1000000 | restante send store numbers > ids.txt
  echo '{"body": "tea", "properties": {"milk": true}}' | restante send store orders --jsonl"#;

impl Send {
    pub fn run(self) -> Result<()> {
        let Send { queue, body, file, jsonl, max_message_bytes, attributes } = self;
        let message_bytes_max = usize::try_from(max_message_bytes).unwrap_or(usize::MAX);
        queue.open(Options::new().max_message_bytes(message_bytes_max), |_, queue| match (body, file) {
            (Some(body), _) => send_one(queue, attributes.message(Bytes::from(body.into_vec()))),
            (None, Some(file)) if !jsonl => {
                send_one(queue, attributes.message(input::read_whole(&file, message_bytes_max)?))
            }
            (None, file) => {
                let source = input::open(file.as_deref().unwrap_or(Path::new(input::STANDARD_INPUT)))?;
                let format = if jsonl { Format::Json } else { Format::Bodies };
                send_all(
                    queue,
                    Batches::read(source, Parser { format, defaults: attributes, message_bytes_max })?,
                )
            }
        })
    }
}

fn send_one(queue: &Queue, message: Message) -> Result<()> {
    let id = queue.send(message).wait()?.id;
    output::print_line(&id.to_string()).with_context(|| format!("the message is stored, with id {id}"))
}

fn send_all(queue: &Queue, mut batches: Batches) -> Result<()> {
    let mut sender = Sender { queue, output: Output::new()?, counter: Counter::new("sent", None) };
    while let Some(batch) = batches.next()? {
        sender.send(&batch.messages, &batch.line_numbers)?;
    }
    Ok(())
}

struct Sender<'a> {
    queue: &'a Queue,
    output: Output,
    counter: Counter,
}

impl Sender<'_> {
    /// Only one batch is ever in flight: a second could be stored although the first was refused.
    fn send(&mut self, messages: &[Message], line_numbers: &[u64]) -> Result<()> {
        match (self.queue.send_batch(messages.iter().cloned()).wait(), line_numbers) {
            (Ok(confirmed), _) => self.print_ids(&confirmed).with_context(|| {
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

    fn print_ids(&mut self, confirmed: &[Sent]) -> Result<()> {
        let mut digits = itoa::Buffer::new();
        confirmed.iter().try_for_each(|sent| self.output.line(digits.format(sent.id)))?;
        self.counter.advance(confirmed.len());
        self.output.flush()
    }
}
