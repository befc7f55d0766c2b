//! Keeps a bounded number of one thread's calls in flight.

use std::collections::VecDeque;

use anyhow::{Context, Result, ensure};
use restante::{Pending, Receive, Receiver};

use crate::bodies;

pub fn wait_down_to<T>(in_flight: &mut VecDeque<Pending<T>>, calls: usize) -> Result<()> {
    let excess = in_flight.len().saturating_sub(calls);
    Ok(in_flight.drain(..excess).try_for_each(|pending| pending.wait().map(drop))?)
}

/// Makes the calls with up to `depth` of them unconfirmed, and waits for the last.
pub fn run<T>(depth: usize, calls: impl Iterator<Item = Pending<T>>) -> Result<()> {
    let mut in_flight = VecDeque::new();
    for call in calls {
        in_flight.push_back(call);
        wait_down_to(&mut in_flight, depth)?;
    }
    wait_down_to(&mut in_flight, 0)
}

/// Receives and completes that many confirmed messages, in single calls that are all in flight at once.
pub fn drain(receiver: &Receiver, count: usize) -> Result<()> {
    let receives: Vec<_> = (0..count).map(|_| receiver.receive(Receive::new())).collect();
    let mut completions = Vec::with_capacity(count);
    for receive in receives {
        let delivery = receive.wait()?.context("a confirmed message was not there")?;
        ensure!(bodies::is_intact(delivery.body()), "a body came back damaged");
        completions.push(delivery.complete());
    }
    Ok(completions.into_iter().try_for_each(Pending::wait)?)
}
