//! The `chain` command: numbered messages pass from queue to queue, each move in a transaction.
//!
//! Whatever cuts the power alternates `chain run` and `chain check` on one store. The run writes down
//! each confirmed commit in a file on another drive, and the check holds the store against that file.

mod check;
mod notes;
mod work;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use restante::{Bytes, Message};

/// The consumers of each stage move messages to the next queue. The last queue has none.
const STAGES: u32 = 4;
const BODY_BYTES: usize = 256;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Sends the messages that the store has yet to get, and moves them on until all have arrived.
    Run(work::Options),
    /// Fails unless each message is in exactly one queue, and every confirmed commit stands.
    Check(check::Options),
}

#[derive(clap::Args)]
struct Chain {
    /// The store's folder, on the drive that loses power.
    store: PathBuf,
    /// The file of confirmed commits, on a drive that does not.
    notes: PathBuf,
    /// How many messages pass along the chain.
    #[arg(long, default_value_t = 100_000)]
    messages: u32,
}

impl Command {
    pub fn run(&self) -> Result<()> {
        match self {
            Command::Run(options) => work::run(options),
            Command::Check(options) => check::run(options),
        }
    }
}

fn queue_name(place: u32) -> String {
    format!("chain-{place}")
}

/// Whoever sends to a queue counts those messages under a key with this prefix, in the same transaction.
fn tally_prefix(place: u32) -> String {
    format!("sent/{place}/")
}

fn tally(value: &[u8]) -> Result<u32> {
    Ok(u32::from_le_bytes(value.try_into().context("a tally is damaged")?))
}

/// Differs from queue to queue, so that a stale body shows.
fn body(number: u32, place: u32) -> Bytes {
    let mut body = vec![0; BODY_BYTES];
    fastrand::Rng::with_seed(u64::from(number) << 32 | u64::from(place)).fill(&mut body);
    body[..4].copy_from_slice(&number.to_le_bytes());
    body.into()
}

fn message(number: u32, place: u32) -> Message {
    Message::new(body(number, place))
}

fn number_of(found: &[u8], place: u32) -> Result<u32> {
    let number = found.first_chunk().map_or(0, |bytes| u32::from_le_bytes(*bytes));
    ensure!(found == body(number, place), "message {number} in {} has the wrong body", queue_name(place));
    Ok(number)
}
