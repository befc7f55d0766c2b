//! Holds what a store has after a cut against what was confirmed before it.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use restante::{Browse, Error, Store};

use super::{Chain, STAGES, notes, number_of, queue_name, tally, tally_prefix};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    chain: Chain,
    /// Leaves the store as the cut left it, so that the next run is the one to recover it.
    #[arg(long)]
    read_only: bool,
    /// Also fails unless every message is in the last queue.
    #[arg(long)]
    arrived: bool,
}

pub fn run(options: &Options) -> Result<()> {
    let Chain { store, notes, messages } = &options.chain;
    // The place of each message, by its number.
    let mut places = vec![None; *messages as usize];
    match restante::Options::new().create(false).read_only(options.read_only).open(store) {
        // The first cut may come before there is a store. The notes show whether there should be one.
        Err(Error::StoreNotFound { .. }) => {}
        opened => {
            let store = opened?;
            (0..=STAGES).try_for_each(|place| locate(&store, place, &mut places))?;
            check_counts(&store, &places)?;
            store.close()?;
        }
    }
    let confirmed = notes::read(notes)?;
    check_confirmed(&confirmed, &places)?;

    let count = |place| places.iter().filter(|found| **found == Some(place)).count();
    let held: Vec<_> = (0..=STAGES).map(count).collect();
    ensure!(
        !options.arrived || count(STAGES) == places.len(),
        "not all have arrived: the queues hold {held:?}"
    );
    println!(
        "The queues hold {held:?}, each message once, and all {} confirmed sends stand.",
        confirmed.len()
    );
    Ok(())
}

fn locate(store: &Store, place: u32, places: &mut [Option<u32>]) -> Result<()> {
    let queue = match store.queue(&queue_name(place)) {
        Err(Error::QueueNotFound { .. }) => return Ok(()),
        found => found?,
    };
    let mut next = Some(Browse::new().max_messages(10_000));
    while let Some(browse) = next {
        let page = queue.browse(browse).wait()?;
        for message in &page.messages {
            let number = number_of(message.body(), place)?;
            let found = places.get_mut(number as usize).context("the store has more than --messages")?;
            if let Some(other) = found.replace(place) {
                bail!("message {number} is both in {} and in {}", queue_name(other), queue.name());
            }
        }
        next = page.next;
    }
    Ok(())
}

/// The tallies were committed with the sends, so they also show a loss that nobody had seen confirmed.
fn check_counts(store: &Store, places: &[Option<u32>]) -> Result<()> {
    let queues = store.stats().wait()?.queues;
    let reached = |place| places.iter().filter(|found| **found >= Some(place)).count() as u64;
    for place in 0..=STAGES {
        let (name, reached) = (queue_name(place), reached(place));
        let tallies = store.keys().scan(tally_prefix(place)).wait()?;
        let sent = tallies.map(|(_, value)| tally(&value).map(u64::from)).sum::<Result<u64>>()?;
        let entered = queues.iter().find(|queue| queue.name == name).map_or(0, |queue| queue.entered);
        ensure!(
            sent == reached && entered == reached,
            "{reached} messages are in {name} or beyond, but {sent} were sent to it and {entered} entered it"
        );
    }
    let held: u64 = queues.iter().map(|queue| queue.held.total()).sum();
    ensure!(held == reached(0), "the store holds {held} messages, and the chain {}", reached(0));
    let missing = places[..held as usize].iter().position(Option::is_none);
    missing.map_or(Ok(()), |number| bail!("message {number} is in no queue"))
}

fn check_confirmed(confirmed: &[(u32, u32)], places: &[Option<u32>]) -> Result<()> {
    let mut seen = HashSet::new();
    for &(number, place) in confirmed {
        let found = places.get(number as usize).copied().flatten();
        ensure!(
            found >= Some(place),
            "message {number} was confirmed in {}, but is in {}",
            queue_name(place),
            found.map_or("no queue".to_owned(), queue_name)
        );
        // A commit that was undone and then made again leaves only this sign.
        ensure!(seen.insert((number, place)), "message {number} reached {} twice", queue_name(place));
    }
    Ok(())
}
