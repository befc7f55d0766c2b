//! Opening and closing a store.

use std::collections::VecDeque;
use std::ops::Deref;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use restante_wal::disk::{Disk, LimitedDisk, WallSteps};
use restante_wal::{Batch, Log, Position};

use super::clock::Clock;
use super::fetcher::Fetcher;
use super::keeper::Keeper;
use super::read_ahead::ReadAhead;
use super::reply::Reply;
use super::timer::Bell;
use super::tracer::Tracer;
use super::{Core, Driver, Mode, Settings, Urgency, lock, sync};
use crate::model::error::{Error, Result};
use crate::model::time::{Millis, Now};
use crate::rules::lifecycle;
use crate::state::{KEY_GROUPS, Snapshot, State};
use crate::storage::Locations;
use crate::storage::cache::Cache;
use crate::storage::restart::{self, READ_ONLY_ATTEMPTS, Restarted};
use crate::storage::upkeep::Urge;

/// Keeps a store open. When the last share of it goes, the store closes.
pub(crate) struct Handle {
    driver: Arc<Driver>,
    /// `None` once it has closed.
    threads: Mutex<Option<Vec<JoinHandle<()>>>>,
    lodgers: Mutex<Vec<Weak<dyn Lodger>>>,
}

/// Something that uses the store on threads of its own, and has work to finish before that closes.
pub(crate) trait Lodger: Send + Sync {
    /// Returns once it has stopped. A second call does nothing.
    fn leave(&self);
}

impl Deref for Handle {
    type Target = Driver;

    #[inline]
    fn deref(&self) -> &Driver {
        &self.driver
    }
}

impl Core {
    /// `quarter_bytes` is a quarter of what the caches may take.
    fn new(state: State, locations: Locations, quarter_bytes: usize, has_crashed: bool) -> Core {
        Core {
            state,
            locations,
            cache: Cache::new(2 * quarter_bytes, quarter_bytes),
            read_ahead: ReadAhead::new(quarter_bytes),
            receivers: Default::default(),
            waiters: Default::default(),
            line: Default::default(),
            jobs: VecDeque::new(),
            reserve: Default::default(),
            files_bytes: 0,
            stirred: Default::default(),
            transcript: Default::default(),
            notes: Default::default(),
            session_deadlines: Default::default(),
            is_pumping: false,
            wary_receives: has_crashed.then(|| (super::receive::WARY_RECEIVES_IN_ALL, Default::default())),
            batch: Batch::new(),
            afterwards: Default::default(),
            returned: Default::default(),
            keys_changed: [Position::ZERO; KEY_GROUPS],
            stored: Position::ZERO,
            reservations: VecDeque::new(),
            timer_due: Now::default(),
            keeper_due: Position::from(u64::MAX),
            closed: false,
        }
    }
}

impl Handle {
    pub(crate) fn open(disk: Arc<dyn Disk>, settings: Settings) -> Result<Arc<Handle>> {
        let began = Instant::now();
        // A command that has its number cannot be refused, so there the limit is only asked beforehand.
        let disk = match settings.disk_bytes_max.filter(|_| settings.mode != Mode::Driven) {
            Some(limit) => Arc::new(LimitedDisk::new(disk, limit)),
            None => disk,
        };
        let (log, Restarted { state, locations, upkeep, damage }, opened_at) = recover(&disk, &settings)?;
        let has_crashed = !lifecycle::was_closed(&state.held);
        tracing::info!(
            path = ?disk.path(),
            queues = state.queue_count(),
            messages = state.totals().rows,
            was_closed = (state.held.applied == 0).then_some(!has_crashed),
            took = ?began.elapsed(),
            "opened the store"
        );

        let [(timer_parker, timer), (keeper_parker, keeper), (pump_parker, pump)] =
            [(); 3].map(|()| Bell::new());
        let clock =
            Clock::new(settings.clock.as_ref(), &timer, |wall| lifecycle::steady_at_open(&state.held, wall));
        let quarter = settings.cache_bytes / 4;
        let core = Core::new(state, locations, quarter, has_crashed);
        let has_timers = settings.background && settings.mode == Mode::Alone;
        let driver = Arc::new(Driver {
            core: sync::Mutex::new(core),
            clock,
            wall_steps: (has_timers && settings.clock.is_none()).then(|| WallSteps::new().ok()).flatten(),
            hears_of_steps: AtomicBool::new(false),
            tracer: Tracer::new(),
            pump,
            frozen_at: (settings.mode == Mode::ReadOnly).then_some(opened_at),
            fetcher: Fetcher::new(&log, quarter),
            keeper: Keeper::new(keeper, upkeep),
            failure: OnceLock::new(),
            closing: AtomicBool::new(false),
            log,
            settings,
            timer,
        });
        driver.measure_files();
        if driver.settings.mode == Mode::Alone {
            driver.make_room_to_open();
            driver.begin_epoch()?;
        }
        damage.iter().for_each(|damage| driver.report(damage));

        let handle = Handle { driver, threads: Mutex::new(Some(Vec::new())), lodgers: Mutex::default() };
        if handle.settings.background {
            handle.spawn("restante-read", Driver::run_fetcher)?;
            handle.spawn("restante-trace", Driver::run_tracer)?;
        }
        if handle.wall_steps.is_some() {
            handle.spawn("restante-clock", Driver::run_step_watch)?;
        }
        if has_timers {
            handle.spawn("restante-timer", move |driver| driver.run_timer(&timer_parker))?;
            handle.spawn("restante-relay", move |driver| driver.run_pump(&pump_parker))?;
        }
        if handle.settings.background && handle.settings.mode != Mode::ReadOnly {
            handle.spawn("restante-upkeep", move |driver| driver.run_keeper(&keeper_parker))?;
        }
        Ok(Arc::new(handle))
    }

    fn spawn(&self, name: &str, work: impl FnOnce(&Driver) + Send + 'static) -> Result<()> {
        let driver = Arc::clone(&self.driver);
        let thread = self.spawn_thread(name, move || driver.guarded(|| work(&driver)))?;
        lock(&self.threads).get_or_insert_default().push(thread);
        Ok(())
    }

    pub(crate) fn spawn_thread(
        &self,
        name: &str,
        work: impl FnOnce() + Send + 'static,
    ) -> Result<JoinHandle<()>> {
        let path = self.log.directory().path();
        let failed = |cause: std::io::Error| Error::Io {
            action: "start a thread for",
            path: path.to_owned(),
            cause: cause.into(),
        };
        thread::Builder::new().name(name.to_owned()).spawn(work).map_err(failed)
    }

    pub(crate) fn lodge(&self, lodger: Weak<dyn Lodger>) {
        let mut lodgers = lock(&self.lodgers);
        lodgers.retain(|lodger| lodger.strong_count() > 0);
        lodgers.push(lodger);
    }

    /// A second call does nothing.
    pub(crate) fn close(&self) -> Result<()> {
        let lodgers = std::mem::take(&mut *lock(&self.lodgers));
        lodgers.iter().filter_map(Weak::upgrade).for_each(|lodger| lodger.leave());
        // Held to the end, so that a second caller too returns only when all is done.
        let mut running = lock(&self.threads);
        let Some(threads) = running.take() else { return Ok(()) };
        self.finish_waiting_calls(&threads);
        // Locks that can no longer be given back on disk stay, so that what was taken for good is handed over.
        if let Err(stopped) = self.log.check() {
            self.stop(stopped.into());
        }
        let ended = self.begin().and_then(|mut turn| {
            if self.settings.mode == Mode::Alone {
                turn.write_notes();
                lifecycle::close(&mut turn.step());
            }
            turn.core.closed = true;
            turn.append(&Batch::new())
        });
        self.closing.store(true, Ordering::Release);
        self.core_regardless().closed = true;
        self.fail_all(ended.as_ref().err().unwrap_or(&Error::Closed));
        self.fetcher.close();
        self.tracer.close();
        // Setting a timer that is open cannot fail.
        self.wall_steps.iter().for_each(|steps| drop(steps.end()));
        self.timer.ring();
        self.keeper.ring();
        self.pump.ring();
        // One of them may have dropped the last handle, along with a receive that nobody wanted any more.
        let (own, others): (Vec<_>, Vec<_>) = threads.into_iter().partition(is_current);
        others.into_iter().for_each(|thread| drop(thread.join()));
        if ended.is_ok() && own.is_empty() && self.settings.mode != Mode::ReadOnly {
            // It only makes the next open quicker, and a failure of it has been reported.
            let _ = self.round(Urge::Closing, None);
        }
        let closed = self.log.close().map_err(Error::from);
        ended
            .and(closed)
            .inspect(|()| tracing::info!(path = ?self.log.directory().path(), "closed the store"))
    }

    /// Calls that wait in line were made before the close, so they come first.
    fn finish_waiting_calls(&self, threads: &[JoinHandle<()>]) {
        if self.settings.background && !threads.is_empty() && !threads.iter().any(is_current) {
            let _ = self.call(Urgency::InOrder, &(), |_, ()| Reply::at_once(Ok(()))).wait();
        }
    }
}

/// Gives the log, the state, and a time such that all that was confirmed before it is there.
fn recover(disk: &Arc<dyn Disk>, settings: &Settings) -> Result<(Log, Restarted, Millis)> {
    let options = restante_wal::Options::new()
        .create(settings.create)
        .read_only(settings.mode == Mode::ReadOnly)
        .background(settings.background)
        .segment_bytes(settings.segment_bytes_max);
    let attempt = || {
        let began = Clock::wall(settings.clock.as_ref());
        let mut recovery = options.recover_on(Arc::clone(disk))?;
        let restarted = restart::restart(&mut recovery);
        let looks_damaged = restarted.as_ref().map_or(true, |restarted| !restarted.damage.is_empty());
        if looks_damaged && recovery.is_outdated() {
            return Err(Error::Outdated);
        }
        let restarted = restarted?;
        check_kind(&restarted.state.held, settings.mode, disk.path())?;
        Ok((recovery.finish().map_err(|error| Error::from(error).into_refusal())?, restarted, began))
    };
    // The owner of a store that is opened read-only may free a file under it.
    let mut attempts = std::iter::repeat_with(attempt).take(READ_ONLY_ATTEMPTS);
    attempts.find(|outcome| !matches!(outcome, Err(Error::Outdated))).unwrap_or(Err(Error::Outdated))
}

fn check_kind(held: &Snapshot, mode: Mode, path: &Path) -> Result<()> {
    let is_driven = held.applied > 0;
    match mode {
        Mode::Alone if is_driven => {}
        // It has been opened, or is what a salvage made.
        Mode::Driven if !is_driven && (held.epoch > 0 || held.clocks != Now::default()) => {}
        _ => return Ok(()),
    }
    Err(Error::WrongKind { path: path.to_owned(), is_driven })
}

fn is_current(thread: &JoinHandle<()>) -> bool {
    thread.thread().id() == thread::current().id()
}

impl Drop for Handle {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!(%error, "the store did not close cleanly");
        }
    }
}

impl Driver {
    fn begin_epoch(&self) -> Result<()> {
        let epoch = self.log.epoch();
        let begun = self.turn(|turn| {
            lifecycle::open(&mut turn.step(), epoch);
            turn.reply(Ok(()))
        })?;
        begun.wait().map_err(Error::into_refusal)
    }

    /// Does what the timer thread and the log's threads would, for a store that has none.
    #[cfg(feature = "simulation")]
    pub(crate) fn tick_by_hand(&self) -> Result<()> {
        while self.turn(|turn| turn.tick() == Some(super::timer::BREATH))? {}
        while self.pump_once(&mut Default::default())? {}
        match self.log.maintain() {
            Err(error) if !error.is_disk_full() => Err(error.into()),
            _ => Ok(()),
        }
    }
}
