//! The thread that runs upkeep: when the log moves to a new segment, once a second while the store
//! is in use, and not at all once an idle store has caught up.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use restante_wal::Position;

use super::reply::{Promise, Reply};
use super::sync::Parker;
use super::timer::Bell;
use super::{Driver, Mode, lock};
use crate::model::error::{Error, Result};
use crate::model::stats::DiskStats;
use crate::state::Garbage;
use crate::storage::Locations;
use crate::storage::upkeep::{self, Host, Outlook, Survey, Upkeep, Urge};

const ROUND_INTERVAL: Duration = Duration::from_secs(1);
const STARVED_INTERVAL: Duration = Duration::from_millis(10);
/// While commits flow, upkeep rests this many times as long as each of its steps took.
const PAUSE_FACTOR: u32 = 3;
const PAUSE_MAX: Duration = Duration::from_millis(5);

#[derive(Default)]
struct Tray {
    garbage: Vec<Garbage>,
    compactions: Vec<Promise<()>>,
    error: Option<Error>,
    disk: DiskStats,
    garbage_bytes: u64,
}

pub(super) struct Keeper {
    bell: Arc<Bell>,
    upkeep: Mutex<Upkeep>,
    tray: Mutex<Tray>,
    /// A call was refused or held up for want of space since the last round began.
    starved: AtomicBool,
    /// Whether that was last for want of space, and not for another failure to make a segment.
    lacks_space: AtomicBool,
    /// Where the log ended when the last round began, if that was for want of space and freed none. Else zero.
    stuck_at: AtomicU64,
}

impl Keeper {
    pub(super) fn new(bell: Arc<Bell>, upkeep: Upkeep) -> Keeper {
        Keeper {
            bell,
            upkeep: Mutex::new(upkeep),
            tray: Mutex::default(),
            starved: false.into(),
            lacks_space: false.into(),
            stuck_at: 0.into(),
        }
    }

    pub(super) fn ring(&self) {
        self.bell.ring();
    }

    pub(super) fn starve(&self, lacks_space: bool) {
        self.note_shortage(lacks_space);
        if !self.starved.swap(true, Ordering::Relaxed) {
            tracing::debug!(lacks_space, "calls are short of room, so upkeep runs at once");
            self.ring();
        }
    }

    /// For a starved round that the caller runs itself.
    pub(super) fn note_shortage(&self, lacks_space: bool) {
        self.lacks_space.store(lacks_space, Ordering::Relaxed);
    }

    /// Whatever was appended since the last round may have given the next one something to free.
    pub(super) fn is_stuck_at(&self, log_end: Position) -> bool {
        self.stuck_at.load(Ordering::Relaxed) == u64::from(log_end)
    }

    /// Frees the tables of purged queues on the keeper's time.
    pub(super) fn discard(&self, garbage: Vec<Garbage>) {
        lock(&self.tray).garbage.extend(garbage);
        self.ring();
    }

    pub(super) fn note_error(&self, error: Option<Error>) {
        lock(&self.tray).error = error;
    }
}

/// The store as one round of upkeep sees it.
struct Visit<'a> {
    driver: &'a Driver,
    /// Called between the steps, in place of resting.
    interlude: Option<&'a mut dyn FnMut()>,
    may_rest: bool,
    may_give_up: bool,
    step_began: Instant,
    log_end: Position,
    first_segment: u32,
}

impl Host for Visit<'_> {
    fn survey(&mut self) -> Result<Survey> {
        // A close has ended the calls by then, and still wants its checkpoint.
        let mut core = if self.may_give_up { self.driver.core()? } else { self.driver.core_regardless() };
        let position = self.driver.log.end();
        Ok(Survey {
            held: core.state.held.clone(),
            locations: core.locations_at(position),
            position,
            wall: self.driver.clock.now().wall,
            disk_bytes_max: self.driver.settings.disk_bytes_max,
            departures: core.state.departures(),
            state_bytes: core.state.memory_bytes(),
            lacks_space: self.driver.keeper.lacks_space.load(Ordering::Relaxed)
                || self.driver.log.is_starved(),
        })
    }

    fn relocate(&mut self, change: &dyn Fn(&mut Locations)) {
        let mut core = self.driver.core_regardless();
        let _freed_outside_the_lock = core.locations.clone();
        change(&mut core.locations);
        drop(core);
        drop(self.driver.fetcher.pins.write());
    }

    fn pause(&mut self) -> Result<()> {
        if self.may_give_up && self.driver.closing.load(Ordering::Acquire) {
            return Err(Error::Closed);
        }
        let log_end = self.driver.log.end();
        if let Some(interlude) = &mut self.interlude {
            interlude();
        } else if self.may_rest && std::mem::replace(&mut self.log_end, log_end) != log_end {
            // Once the log has run on by two segments, falling further behind is the greater harm.
            let behind = log_end.segment() >= self.first_segment + 2;
            std::thread::sleep(if behind {
                Duration::ZERO
            } else {
                (self.step_began.elapsed() * PAUSE_FACTOR).min(PAUSE_MAX)
            });
        }
        self.step_began = Instant::now();
        Ok(())
    }

    fn report(&mut self, error: Error) {
        self.driver.report(&error);
    }
}

impl Driver {
    pub(super) fn run_keeper(&self, parker: &Parker) {
        let mut next_round = Some(Instant::now() + ROUND_INTERVAL);
        let mut last_round = Instant::now();
        while !self.closing.load(Ordering::Acquire) && self.failure.get().is_none() {
            let (garbage, compactions) = {
                let mut tray = lock(&self.keeper.tray);
                (std::mem::take(&mut tray.garbage), std::mem::take(&mut tray.compactions))
            };
            drop(garbage);
            let starved = self.keeper.starved.swap(false, Ordering::Relaxed);
            let rolled = self.watch_log(false);
            if !compactions.is_empty()
                || starved
                || rolled
                || next_round.is_some_and(|due| Instant::now() >= due)
            {
                std::thread::sleep(if starved {
                    STARVED_INTERVAL.saturating_sub(last_round.elapsed())
                } else {
                    Duration::ZERO
                });
                last_round = Instant::now();
                next_round = self.keep(compactions, starved).map(|rest| Instant::now() + rest);
            } else if let Some(due) = next_round {
                parker.park_deadline(due);
            } else if self.watch_log(true) {
                next_round = Some(Instant::now() + ROUND_INTERVAL);
            } else {
                parker.park();
            }
        }
    }

    /// Does the work that is wanted, and gives how long to rest before the next round, if there is to be one.
    fn keep(&self, compactions: Vec<Promise<()>>, starved: bool) -> Option<Duration> {
        let mut outcome = Ok(Outlook::Later);
        self.guarded(|| {
            outcome = match (compactions.is_empty(), starved || self.log.is_starved()) {
                (false, _) => self.compact_fully().map(|()| Outlook::Later),
                (true, true) => self.round(Urge::Starved, None),
                (true, false) => self.round(Urge::Routine, None),
            };
        });
        let answer = self.core().map(drop).and(outcome.clone().map(drop));
        compactions.into_iter().for_each(|promise| promise.keep(Reply::at_once(answer.clone())));
        match outcome {
            Ok(Outlook::Progressing) => Some(Duration::ZERO),
            Ok(Outlook::Settled) => None,
            Ok(Outlook::Later) | Err(_) => Some(ROUND_INTERVAL),
        }
    }

    /// Asks to be rung at the next append, or some way into the next segment, when the messages that
    /// were in flight at the turn have gone. Says whether that has happened already.
    fn watch_log(&self, any_append: bool) -> bool {
        let seen = lock(&self.keeper.upkeep).last_position();
        let lead = self.log.segments().last().map_or(0, |newest| newest.bytes / 8) as u32;
        let due = if any_append { seen.advanced(1) } else { Position::new(seen.segment().max(1) + 1, lead) };
        let mut core = self.core_regardless();
        core.keeper_due = due;
        self.log.end() >= due
    }

    /// One round, and what follows from it for the reserve and the figures.
    pub(crate) fn round(&self, urge: Urge, interlude: Option<&mut dyn FnMut()>) -> Result<Outlook> {
        let mut upkeep = lock(&self.keeper.upkeep);
        let log_end = self.log.end();
        let mut visit = Visit {
            driver: self,
            interlude: interlude.map(|interlude| interlude as &mut dyn FnMut()),
            may_rest: urge == Urge::Routine,
            may_give_up: urge != Urge::Closing,
            step_began: Instant::now(),
            log_end,
            first_segment: log_end.segment(),
        };
        let outcome = upkeep.round(&self.log, &mut visit, urge);
        self.measure(&upkeep);
        drop(upkeep);
        let stuck = urge == Urge::Starved && !matches!(outcome, Ok(Outlook::Progressing));
        self.keeper.stuck_at.store(if stuck { log_end.into() } else { 0 }, Ordering::Relaxed);
        match &outcome {
            Ok(_) => drop(lock(&self.keeper.tray).error.take_if(|error| !error.is_damage())),
            Err(Error::Closed) => {}
            Err(error @ (Error::Unconfirmed { .. } | Error::Stopped { .. })) => {
                drop(self.stop(error.clone()))
            }
            Err(error) => self.report(error),
        }
        outcome
    }

    /// Whether space is short, for a store that has no thread to notice.
    #[cfg(feature = "simulation")]
    pub(crate) fn take_starvation(&self) -> bool {
        self.keeper.starved.swap(false, Ordering::Relaxed) || self.log.is_starved()
    }

    pub(super) fn measure_files(&self) {
        self.measure(&lock(&self.keeper.upkeep));
    }

    fn measure(&self, upkeep: &Upkeep) {
        let files = upkeep.files();
        let mut tray = lock(&self.keeper.tray);
        (tray.disk, tray.garbage_bytes) = (files, upkeep.garbage_bytes());
        drop(tray);
        let state_bytes = self.core_regardless().state.memory_bytes();
        let reserve = upkeep::reserve(&self.log, state_bytes);
        self.log.set_reserve(reserve.bytes);
        let mut core = self.core_regardless();
        (core.reserve, core.files_bytes) = (reserve, files.total());
    }

    fn compact_fully(&self) -> Result<()> {
        // Under traffic there is always more, so only what was there at the start counts.
        let segment = self.log.end().segment();
        while self.round(Urge::Thorough, None)? == Outlook::Progressing {
            if self.log.end().segment() > segment + 2 && !lock(&self.keeper.upkeep).compacted_last_round() {
                break;
            }
        }
        Ok(self.log.shed_surplus()?)
    }

    /// Runs upkeep until nothing is left to gain.
    pub(crate) fn compact(&self) -> Reply<()> {
        if self.settings.mode == Mode::ReadOnly {
            return Reply::at_once(Err(Error::ReadOnly));
        } else if !self.settings.background {
            return Reply::at_once(self.compact_fully());
        }
        let (promise, reply) = Reply::later();
        lock(&self.keeper.tray).compactions.push(promise);
        self.keeper.ring();
        // If the keeper has ended meanwhile, nobody else would answer.
        if let Err(error) = self.core().map(drop) {
            self.refuse_compactions(&error);
        }
        reply
    }

    pub(super) fn refuse_compactions(&self, error: &Error) {
        let compactions = std::mem::take(&mut lock(&self.keeper.tray).compactions);
        compactions.into_iter().for_each(|promise| promise.keep(Reply::at_once(Err(error.clone()))));
    }

    /// The space that the store takes, the garbage in that, and what went wrong in the background last.
    pub(super) fn health(&self) -> (DiskStats, u64, Option<Error>) {
        let (log, reserve) = (self.log.used_bytes(), self.log.spare_bytes());
        let tray = lock(&self.keeper.tray);
        (DiskStats { log: tray.disk.log + log, reserve, ..tray.disk }, tray.garbage_bytes, tray.error.clone())
    }
}
