//! Waiting for what a thread of the store does unasked.

use std::thread;
use std::time::{Duration, Instant};

/// Only turns a hang into a failure; no test needs nearly this long.
const PATIENCE: Duration = Duration::from_secs(30);

#[track_caller]
pub fn eventually(mut has_happened: impl FnMut() -> bool) {
    let began = Instant::now();
    while !has_happened() {
        assert!(began.elapsed() < PATIENCE, "it never happened");
        thread::sleep(Duration::from_millis(1));
    }
}
