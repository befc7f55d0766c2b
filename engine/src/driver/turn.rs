//! One hold of the lock: a command, its events on their way to the log, and what follows from them.

use std::ops::Range;
use std::sync::Arc;

use restante_wal::{Batch, Position};

use super::reply::{Promise, Reply};
use super::sync::MutexGuard;
use super::{Core, Driver};
use crate::model::entry::Entry;
use crate::model::error::{Error, Result};
use crate::model::time::{Millis, Now};
use crate::rules::{Step, timers};
use crate::state::{IdRange, State, Timeline, key_group};
use crate::storage::cache::Dropped;
use crate::storage::history::CHUNK_BYTES;

const RECORD_BYTES_KEPT: usize = 1 << 20;

/// Work that waits until the lock is released.
#[derive(Default)]
pub(super) struct Afterwards {
    pub(super) dropped: Dropped,
    tasks: Vec<Task>,
}

type Task = Box<dyn FnOnce(&Driver) + Send>;

impl Afterwards {
    pub(super) fn run(self, driver: &Driver) {
        self.tasks.into_iter().for_each(|task| task(driver));
    }
}

pub(crate) struct Turn<'a> {
    pub(super) driver: &'a Driver,
    pub(crate) now: Now,
    pub(super) core: MutexGuard<'a, Core>,
}

impl Driver {
    /// Runs `work` under the lock, out of turn. For what reads the state, or frees space.
    #[inline]
    pub(crate) fn turn<T>(&self, work: impl FnOnce(&mut Turn<'_>) -> T) -> Result<T> {
        let mut turn = self.begin()?;
        let result = work(&mut turn);
        turn.end();
        Ok(result)
    }

    #[inline]
    pub(super) fn begin(&self) -> Result<Turn<'_>> {
        let now = self.clock.now();
        Ok(Turn { driver: self, now, core: self.core()? })
    }
}

impl<'a> Turn<'a> {
    #[inline]
    pub(crate) fn state(&self) -> &State {
        &self.core.state
    }

    #[inline]
    pub(crate) fn step(&mut self) -> Step<'_> {
        self.step_by(None)
    }

    #[inline]
    pub(crate) fn step_by<'s>(&'s mut self, by: Option<&'s Arc<str>>) -> Step<'s> {
        let core = &mut *self.core;
        Step { state: &mut core.state, now: self.now, by, transcript: &mut core.transcript }
    }

    /// The moment that the state is of, on the wall clock.
    pub(crate) fn as_of(&self) -> Millis {
        self.driver.frozen_at.unwrap_or(self.now.wall)
    }

    /// How far back the history reaches, unless it has all.
    pub(super) fn history_since(&self) -> Option<Millis> {
        self.core.locations.horizon().map(|horizon| horizon.time)
    }

    /// Appends the events so far, behind the bodies that they give ids to, and gives their place.
    #[inline]
    pub(super) fn append(&mut self, bodies: &Batch) -> Result<Range<Position>> {
        if self.core.transcript.record.is_empty() {
            return Ok(self.driver.log.end()..self.driver.log.end());
        }
        self.append_record(bodies)
    }

    fn append_record(&mut self, bodies: &Batch) -> Result<Range<Position>> {
        let (core, log) = (&mut *self.core, &self.driver.log);
        // The record stays, so that every later append of this turn fails too.
        if let Some(misfit) = core.transcript.misfit {
            let problem = format!("the state of the queues does not add up: {}", misfit.0);
            return Err(self.driver.stop(Error::Internal { problem }));
        }
        core.batch.clear();
        core.batch.push(&core.transcript.record);
        core.transcript.record.clear();
        let span = log.append_all(&[bodies, &core.batch]).map_err(|error| self.driver.stop(error.into()))?;
        if core.transcript.record.capacity() > RECORD_BYTES_KEPT {
            (core.transcript.record, core.batch) = Default::default();
        }
        if core.transcript.history.bytes() >= CHUNK_BYTES {
            core.locations.recent.push(span.end, core.transcript.history.take());
        }
        if core.state.effects.returned != IdRange::default() {
            let mut ids = std::mem::take(&mut core.state.effects.returned);
            if core.returned.1 > log.durable() {
                ids.include(core.returned.0);
            }
            core.returned = (ids, span.end);
        }
        while let changed @ 1.. = core.state.effects.changed_keys {
            core.keys_changed[changed.trailing_zeros() as usize] = span.end;
            core.state.effects.changed_keys = changed & (changed - 1);
        }
        if span.end >= core.keeper_due {
            core.keeper_due = Position::from(u64::MAX);
            self.later(|driver| driver.keeper.ring());
        }
        Ok(span)
    }

    /// Answers once everything so far is durable: the command's events, and the state that it saw.
    #[inline]
    pub(crate) fn reply<T>(&mut self, result: Result<T>) -> Reply<T> {
        match self.append(&Batch::new()) {
            Ok(span) => Reply::after(result, &self.driver.log, span.end),
            Err(error) => Reply::at_once(Err(error)),
        }
    }

    /// Answers with what depends on one key's value alone, once that is durable.
    pub(crate) fn reply_about<T>(&self, key: &[u8], answer: T) -> Reply<T> {
        // An earlier call of this turn may have changed the value, and then failed to reach the log.
        if let Some(failure) = self.driver.failure.get() {
            return Reply::at_once(Err(Error::Stopped { cause: Arc::clone(failure) }));
        }
        Reply::after(Ok(answer), &self.driver.log, self.core.keys_changed[key_group(key)])
    }

    pub(super) fn later(&mut self, task: impl FnOnce(&Driver) + Send + 'static) {
        self.core.afterwards.tasks.push(Box::new(task));
    }

    pub(super) fn keep<T: Send + 'static>(&mut self, promise: Promise<T>, reply: Reply<T>) {
        self.later(move |_| promise.keep(reply));
    }

    /// Deals with a slice of the timers that are due, so that a command sees time as it is.
    #[inline]
    pub(super) fn catch_up(&mut self) {
        self.end_lapsed_sessions();
        if self.core.state.any_due(self.now) && matches!(self.room_to_settle(), Ok(true)) {
            let core = &mut *self.core;
            let mut step =
                Step { state: &mut core.state, now: self.now, by: None, transcript: &mut core.transcript };
            let receiver = |entry: &Entry| core.receivers.get(entry.holder as usize);
            timers::run(&mut step, &|entry| {
                receiver(entry).is_none_or(|receiver| receiver.was_handed(entry.rank))
            });
            // A failure has stopped the store, which the caller finds out at its own append.
            let _ = self.append(&Batch::new());
            self.serve_waiters();
        }
    }

    #[inline]
    pub(super) fn end(mut self) {
        self.serve_waiters();
        let _ = self.append(&Batch::new());
        let core = &mut *self.core;
        while let Some(copied) = core.state.effects.copied.pop() {
            core.cache.share(copied);
        }
        if !core.state.relays.backlogged.is_empty() && !std::mem::replace(&mut core.is_pumping, true) {
            core.afterwards.tasks.push(Box::new(|driver| driver.pump.ring()));
        }
        while let Some(departed) = core.state.effects.departed.pop() {
            core.cache.depart(departed, &mut core.afterwards.dropped);
        }
        let alarms = &core.state.alarms;
        if alarms.earliest(Timeline::Wall) < core.timer_due.wall
            || alarms.earliest(Timeline::Steady) < core.timer_due.steady
            || core.state.audit.is_some()
        {
            self.ring_timer();
        }
        if !self.core.state.effects.garbage.is_empty() {
            let garbage = std::mem::take(&mut self.core.state.effects.garbage);
            self.later(|driver| driver.keeper.discard(garbage));
        }
        let Turn { driver, mut core, .. } = self;
        if !core.afterwards.tasks.is_empty() || !core.afterwards.dropped.is_empty() {
            let afterwards = std::mem::take(&mut core.afterwards);
            drop(core);
            afterwards.run(driver);
        }
    }

    pub(super) fn ring_timer(&mut self) {
        if std::mem::take(&mut self.core.timer_due) != Now::default() {
            self.later(|driver| driver.timer.ring());
        }
    }
}
