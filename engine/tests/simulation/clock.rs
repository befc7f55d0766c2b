//! Time as the models count it, and steps of the wall clock.

use std::time::{Duration, SystemTime};

use fastrand::Rng;

/// The wall clock when a run begins.
pub fn start() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000)
}

pub fn since_start(time: SystemTime) -> Duration {
    time.duration_since(start()).unwrap()
}

/// Where a step of up to `most` seconds takes the wall clock from `now`, forward or back.
pub fn stepped(chance: &mut Rng, now: u64, most: u64) -> u64 {
    let seconds = chance.u64(1..=most);
    now.checked_sub(seconds).filter(|_| chance.bool()).unwrap_or(now + seconds)
}
