//! Keeps a bounded number of one thread's calls in flight.

use std::collections::VecDeque;

use anyhow::Result;
use restante::Pending;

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
