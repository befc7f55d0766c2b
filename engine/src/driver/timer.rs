//! The thread for what happens without a call: timers, time-outs, long jobs, and the calls that wait in line.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Wake;
use std::time::Duration;

use super::Driver;
use super::admission::ROOM_INTERVAL;
use super::reply::Reply;
use super::sync::{Parker, Unparker};
use super::turn::Turn;
use crate::model::error::Error;
use crate::model::time::{NEVER, Now};
use crate::state::Timeline;

/// Between two slices, so that callers get the lock: a mutex alone would hand it straight back.
pub(super) const BREATH: Duration = Duration::from_micros(50);
const FULL_INTERVAL: Duration = Duration::from_millis(500);
/// How soon a step of the wall clock is noticed, while anything waits for that clock, if the system does not tell.
const WALL_INTERVAL_MILLIS: u64 = 500;
/// The store reads the wall clock once a millisecond, so after this it has seen a step.
const STEP_SETTLES: Duration = Duration::from_millis(2);

/// Wakes a parked thread.
pub(super) struct Bell(pub(super) Unparker);

impl Bell {
    pub(super) fn new() -> (Parker, Arc<Bell>) {
        let parker = Parker::new();
        let bell = Arc::new(Bell(parker.unparker().clone()));
        (parker, bell)
    }

    pub(super) fn ring(&self) {
        self.0.unpark();
    }
}

impl Wake for Bell {
    fn wake(self: Arc<Bell>) {
        self.ring();
    }
}

impl Turn<'_> {
    /// Does a slice of everything, and gives how long the thread can sleep.
    pub(super) fn tick(&mut self) -> Option<Duration> {
        // Nothing that happens in this turn needs to ring.
        self.core.timer_due = Now::default();
        self.catch_up();
        self.time_out_waiters();
        if self.core.notes.due() <= self.now.steady {
            self.write_notes();
        }
        let line_is_ready = self.serve_line();
        let is_busy = self.core.state.any_due(self.now) || !self.core.jobs.is_empty();
        let room = if is_busy { self.room_to_settle() } else { Ok(true) };
        let (has_room, is_full) = (matches!(room, Ok(true)), room.is_err());
        if has_room || is_full {
            self.advance_job(room.map(drop));
        }
        self.serve_waiters();

        let (core, now) = (&mut *self.core, self.now);
        let busy = core.state.any_due(now) || !core.jobs.is_empty();
        if line_is_ready || (is_busy && has_room) {
            return Some(BREATH);
        } else if busy || !core.line.is_empty() {
            return Some(if is_full { FULL_INTERVAL } else { ROOM_INTERVAL });
        }
        let wall = core.state.alarms.earliest(Timeline::Wall);
        let steady = core
            .state
            .alarms
            .earliest(Timeline::Steady)
            .min(core.waiters.next_deadline())
            .min(core.notes.due());
        let steady = core.session_deadlines.first().map_or(steady, |(deadline, _)| steady.min(*deadline));
        core.timer_due = Now { wall, steady };
        let must_look = core.state.follows_the_wall() && !self.driver.hears_of_steps.load(Ordering::Relaxed);
        let wall_sleep = (wall != NEVER).then(|| wall - now.wall);
        let steady_sleep = (steady != NEVER).then(|| steady.saturating_sub(now.steady));
        let sleeps = [wall_sleep, steady_sleep, must_look.then_some(WALL_INTERVAL_MILLIS)];
        sleeps.into_iter().flatten().min().map(Duration::from_millis)
    }
}

impl Driver {
    pub(super) fn run_timer(&self, parker: &Parker) {
        while !self.closing.load(Ordering::Acquire) {
            let mut sleep = Ok(Some(Duration::ZERO));
            self.guarded(|| sleep = self.turn(|turn| turn.tick()));
            match sleep {
                Ok(Some(sleep)) => parker.park_timeout(sleep),
                Ok(None) => parker.park(),
                Err(Error::Closed) => return,
                Err(error) => {
                    self.report(&error);
                    return self.fail_all(&error);
                }
            }
        }
    }

    /// Rings the timer thread after each step of the wall clock.
    pub(super) fn run_step_watch(&self) {
        self.hears_of_steps.store(true, Ordering::Relaxed);
        while self.wall_steps.as_ref().is_some_and(|steps| steps.wait().unwrap_or(false)) {
            std::thread::sleep(STEP_SETTLES);
            self.timer.ring();
        }
        self.hears_of_steps.store(false, Ordering::Relaxed);
        self.timer.ring();
    }

    /// Answers everybody who waits, once the store has stopped or closed.
    pub(super) fn fail_all(&self, error: &Error) {
        let mut core = self.core_regardless();
        let (waiters, calls, jobs) =
            (core.waiters.take_all(), core.line.refuse_all(error), std::mem::take(&mut core.jobs));
        // What a turn that panicked, or that closed the store, left undone.
        let afterwards = std::mem::take(&mut core.afterwards);
        drop(core);
        afterwards.run(self);
        waiters.into_iter().for_each(|promise| promise.keep(Reply::at_once(Err(error.clone()))));
        calls.into_iter().for_each(|refuse| refuse());
        self.refuse_compactions(error);
        jobs.into_iter().for_each(|job| job.fail(error));
    }
}
