//! How long a leader waits for the writers that it expects.
//!
//! Callers in a loop fall into two groups that take turns, so each waits two flushes. A short wait
//! for those whom the last flush released joins the groups, and pays wherever they are back in
//! less than a flush. Where they are not, the attempts become rare.

use std::time::{Duration, Instant};

use crate::sync::now;

/// Of a flush time.
const HOLD_PERCENT: u32 = 75;
const HOLD_MAX: Duration = Duration::from_millis(2);
const PAUSE_MAX: u32 = 256;

#[derive(Default)]
pub(super) struct Hold {
    /// How many callers were waiting, for that frame or the next, when the last write ended.
    expected: u32,
    until: Option<Instant>,
    /// Near the quickest recent write: the drive's latency, without the transfer of a large frame.
    flush_time: Option<Duration>,
    /// How many writes to skip after a hold that was in vain, and how many of them remain.
    pause: u32,
    paused: u32,
}

impl Hold {
    /// Gives how long the write took.
    pub(super) fn note_write(&mut self, began: Instant, callers: u32) -> Duration {
        let now = now();
        let took = now - began;
        let flush_time = self.flush_time.map_or(took, |before| took.min(before + before / 64));
        self.flush_time = Some(flush_time);
        self.expected = callers;
        self.paused = self.paused.saturating_sub(1);
        self.until = (self.paused == 0).then(|| now + (flush_time * HOLD_PERCENT / 100).min(HOLD_MAX));
        took
    }

    /// Whether to keep the frame open a little longer, with `callers` waiting for it.
    pub(super) fn should_wait(&mut self, callers: u32) -> bool {
        let Some(until) = self.until else { return false };
        if callers >= self.expected {
            self.pause /= 2;
        } else if now() < until {
            return true;
        } else {
            self.pause = (2 * self.pause + 1).min(PAUSE_MAX);
            self.paused = self.pause;
        }
        self.until = None;
        false
    }
}
