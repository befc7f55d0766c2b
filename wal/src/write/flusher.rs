//! The thread that writes for those who do not: tasks, and appends that nobody waits for.
//!
//! While the log is busy it looks in once a tick, so an append costs no wake-up and a caller who
//! waits at once finds the writer free. When the log is idle it sleeps until the next append.

use std::time::Duration;

use super::Group;
use super::group::EAGER_BYTES;
use super::run_queue::RunQueue;
use crate::sync::{Ordering, unpoisoned};
use crate::{Position, Result};

/// An append that nobody waits for is written after one or two of these.
const TICK: Duration = Duration::from_millis(2);
const IDLE_BEFORE_MARK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flusher {
    /// It will look at the state before it waits again.
    Busy,
    /// It will look within a tick.
    Ticking,
    /// It will not look unless it is rung.
    Asleep,
}

impl Group {
    pub(crate) fn run_flusher(&self) {
        let mut marked = self.durable();
        let (mut overdue, mut seen) = (Position::ZERO, Position::ZERO);
        let mut run_queue = RunQueue::default();
        let mut state = self.state();
        while !state.closed {
            state.flusher = Flusher::Busy;
            let (end, durable) = (state.tail.end(), self.durable());
            if state.writer.is_some()
                && !state.tail.is_empty()
                && (state.needs_flusher() || overdue > durable)
            {
                let woken = state.polls_woken();
                let runnable = || woken.saturating_sub(self.polls_ended.load(Ordering::Relaxed));
                if run_queue.is_long(runnable()) && !state.tail.holds(EAGER_BYTES) {
                    drop(state);
                    run_queue.let_run(runnable);
                    state = self.state();
                    if state.writer.is_none() || state.tail.is_empty() {
                        continue;
                    }
                }
                self.lead(state);
                state = self.state();
            } else if !state.has_failed() && (end > durable || end > overdue) {
                state.flusher = Flusher::Ticking;
                let (woken, wait) = unpoisoned(self.flusher_bell.wait_timeout(state, TICK));
                state = woken;
                if wait.timed_out() {
                    overdue = std::mem::replace(&mut seen, state.tail.end());
                }
            } else if !state.has_failed() && end > marked {
                state.flusher = Flusher::Asleep;
                let (woken, wait) = unpoisoned(self.flusher_bell.wait_timeout(state, IDLE_BEFORE_MARK));
                state = woken;
                if wait.timed_out() && state.tail.end() == end && !state.closed {
                    marked = self.append_locked(&mut state, &[], 0).end;
                    (overdue, seen) = (marked, marked);
                }
            } else {
                state.flusher = Flusher::Asleep;
                state = unpoisoned(self.flusher_bell.wait(state));
            }
        }
    }

    /// Writes what waits, and then an empty frame. It shows recovery that the frames before it were
    /// confirmed, so that damage to the last of them is not taken for a torn write.
    pub(crate) fn mark(&self) -> Result<()> {
        self.wait(self.end())?;
        self.wait(self.append(&[])?.end)
    }
}
