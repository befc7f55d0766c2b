//! A tour of restante: a child process sends and is killed, and every confirmed message is still there.
//! It ends with the trace of one that went astray.
//!
//! Run it with `cargo run --release --example tour`.

use std::collections::BTreeSet;
use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use restante::{Find, Message, QueueOptions, Store};

type Outcome<T> = Result<T, Box<dyn Error>>;

const CONFIRMED_BEFORE_THE_KILL: usize = 1000;

fn main() -> Outcome<()> {
    match std::env::args_os().nth(1) {
        Some(path) => send_until_killed(Path::new(&path)),
        None => tour(),
    }
}

/// The child: prints each id once its send is confirmed.
fn send_until_killed(path: &Path) -> Outcome<()> {
    let store = Store::open(path)?;
    let orders =
        store.acting_as("shop").create_queue("orders", QueueOptions::new().max_deliveries(2)).wait()?;
    for number in 1.. {
        let message = Message::new(format!("order number {number}")).message_id(format!("order-{number}"));
        let sent = orders.send(message.priority(if number == 99 { 7 } else { 3 })).wait()?;
        writeln!(std::io::stdout(), "{}", sent.id)?;
    }
    Ok(())
}

/// Gives the ids that the child had been told were safe.
fn kill_a_sender(path: &Path) -> Outcome<BTreeSet<u64>> {
    let mut child = Command::new(std::env::current_exe()?).arg(path).stdout(Stdio::piped()).spawn()?;
    let mut confirmed = BTreeSet::new();
    for line in BufReader::new(child.stdout.take().ok_or("the child has no output")?).lines() {
        confirmed.insert(line?.parse()?);
        if confirmed.len() == CONFIRMED_BEFORE_THE_KILL {
            child.kill()?;
        }
    }
    child.wait()?;
    Ok(confirmed)
}

fn tour() -> Outcome<()> {
    let folder = tempfile::tempdir()?;
    println!("A child process sends orders, one at a time, until it is killed.");
    let mut missing = kill_a_sender(folder.path())?;
    println!("  {} sends had been confirmed.", missing.len());

    let began = Instant::now();
    let store = Store::open(folder.path())?;
    let orders = store.queue("orders")?;
    println!(
        "The store reopens in {:.1?}, with {} orders.",
        began.elapsed(),
        orders.stats().wait()?.held.ready
    );

    let billing = orders.receiver("billing-1");
    println!("The most urgent order comes first. Billing fails on it, twice.");
    for _ in 0..2 {
        let delivery = billing.receive(Duration::from_secs(1)).wait()?.ok_or("the queue is empty")?;
        println!(
            "  delivery {} of {:?}",
            delivery.delivery_count(),
            delivery.message_id().unwrap_or_default()
        );
        delivery.abandon().wait()?;
    }
    let dead = orders.dead_letters().peek().wait()?.ok_or("there is no dead letter")?;
    let why = dead.dead_lettered().ok_or("a dead letter has no reason")?;
    println!("  It is now in {}: {}.", dead.queue(), why.description);
    missing.remove(&dead.id());

    loop {
        let deliveries = billing.receive_batch(100, Duration::ZERO).wait()?;
        if deliveries.is_empty() {
            break;
        }
        missing.retain(|id| deliveries.iter().all(|delivery| delivery.id() != *id));
        store.complete_batch(deliveries.iter().map(|delivery| delivery.token())).wait()?;
    }
    let left = orders.stats().wait()?.left;
    println!(
        "Billing completes the other {}. Confirmed orders that are missing: {}.",
        left.completed,
        missing.len()
    );
    println!("\nWhere did order 99 go?\n{}", store.trace(Find::message_id("order-99")).wait()?);
    if missing.is_empty() { Ok(()) } else { Err("confirmed orders were lost".into()) }
}
