//! The thin layer between the pure state and the world: the one lock, the log, the threads, the waiters.
//!
//! Encoding and checksums of bodies happen before the lock is taken; wake-ups and frees after it is
//! released; disk reads on another thread.

mod admission;
pub(crate) mod clock;
mod contention;
pub(crate) mod driven;
mod fetcher;
pub(crate) mod handout;
mod inbox;
mod jobs;
mod keeper;
mod line;
pub(crate) mod lookout;
#[cfg(test)]
mod models;
mod notes;
mod open;
pub(crate) mod parcel;
mod pump;
mod read_ahead;
mod receive;
pub(crate) mod receivers;
pub(crate) mod reply;
pub(crate) mod send;
mod session;
pub(crate) mod stats;
mod sync;
mod timer;
mod tracer;
pub(crate) mod transaction;
mod transfer;
pub(crate) mod turn;
mod waiters;

use std::collections::{BTreeSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use restante_wal::disk::WallSteps;
use restante_wal::{Batch, Log, Position};
use rustc_hash::FxHashMap;

pub(crate) use self::admission::Urgency;
use self::clock::Clock;
use self::fetcher::Fetcher;
use self::jobs::Job;
use self::keeper::Keeper;
use self::line::Line;
use self::notes::Notes;
pub(crate) use self::open::{Handle, Lodger};
use self::read_ahead::ReadAhead;
use self::receivers::Receivers;
use self::timer::Bell;
use self::tracer::Tracer;
use self::turn::Afterwards;
use self::waiters::Waiters;
use crate::model::error::{Error, Result};
use crate::model::queue::QueueId;
use crate::model::time::{Millis, Now};
use crate::rules::Transcript;
use crate::state::{IdRange, KEY_GROUPS, State};
use crate::storage::Locations;
use crate::storage::cache::Cache;
use crate::storage::upkeep::Reserve;

type ErrorHook = Arc<dyn Fn(&Error) + Send + Sync>;

/// Who changes a store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Its callers and its timers.
    Alone,
    /// Another process, if any.
    ReadOnly,
    /// Numbered commands.
    Driven,
}

/// What a store was opened with.
#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) create: bool,
    pub(crate) mode: Mode,
    pub(crate) cache_bytes: usize,
    pub(crate) message_bytes_max: usize,
    pub(crate) state_bytes_max: u64,
    pub(crate) disk_bytes_max: Option<u64>,
    pub(crate) segment_bytes_max: u32,
    /// Without threads, callers do the reads and the long jobs, and the rest waits to be asked for.
    pub(crate) background: bool,
    pub(crate) clock: Option<clock::ManualClock>,
    pub(crate) on_error: Option<ErrorHook>,
}

/// All that the lock guards.
struct Core {
    state: State,
    locations: Locations,
    cache: Cache,
    read_ahead: ReadAhead,
    receivers: Receivers,
    waiters: Waiters,
    line: Line,
    jobs: VecDeque<Job>,
    notes: Notes,
    /// When each session's lock ends, and its receiver.
    session_deadlines: BTreeSet<(Millis, u32)>,
    /// Whether the pump knows that there are messages to pass on.
    is_pumping: bool,
    /// After a crash: how many more receives may wait for their locks to be durable, and how many each queue has had.
    wary_receives: Option<(u32, FxHashMap<QueueId, u32>)>,
    reserve: Reserve,
    /// The size of the store's files other than the log's, as upkeep last measured it.
    files_bytes: u64,
    stirred: driven::Stirred,
    /// The events of the present turn, and the batch that carries them to the log.
    transcript: Transcript,
    batch: Batch,
    afterwards: Afterwards,
    /// The entries that became ready other than by a send, and how far the log must be durable for that to stand.
    returned: (IdRange, Position),
    /// For each group of keys: where the last record that changed one of them ends.
    keys_changed: [Position; KEY_GROUPS],
    /// Where the last record with a send ends.
    stored: Position,
    /// Reservations of ids that may not be durable yet: the first id of each, and where its record ends.
    reservations: VecDeque<(u64, Position)>,
    /// When the timer thread will next look of its own accord.
    timer_due: Now,
    /// The keeper wants to hear when the log reaches this.
    keeper_due: Position,
    closed: bool,
}

impl Core {
    /// Where the bodies and the history are, when the log ends at `end`.
    fn locations_at(&mut self, end: Position) -> Locations {
        self.locations.recent.push(end, self.transcript.history.take());
        self.locations.snapshot()
    }
}

pub(crate) struct Driver {
    core: sync::Mutex<Core>,
    pub(crate) log: Log,
    pub(crate) settings: Settings,
    pub(crate) clock: Clock,
    timer: Arc<Bell>,
    wall_steps: Option<WallSteps>,
    hears_of_steps: AtomicBool,
    fetcher: Fetcher,
    keeper: Keeper,
    tracer: Tracer,
    pump: Arc<Bell>,
    /// For a store that is read-only: the moment that it shows.
    pub(crate) frozen_at: Option<Millis>,
    /// Set once the state in memory can no longer be trusted to match the log.
    failure: OnceLock<Arc<Error>>,
    closing: AtomicBool,
}

impl Driver {
    /// Takes the lock, unless the store has stopped or closed.
    #[inline]
    fn core(&self) -> Result<sync::MutexGuard<'_, Core>> {
        let core = contention::lock(&self.core)
            .map_err(|_| self.stop(Error::Internal { problem: "a call panicked".to_owned() }))?;
        match self.failure.get() {
            _ if core.closed => Err(Error::Closed),
            Some(failure) => Err(Error::Stopped { cause: Arc::clone(failure) }),
            None => Ok(core),
        }
    }

    /// Takes the lock for what must go on whatever has happened: failing the waiters, and closing.
    fn core_regardless(&self) -> sync::MutexGuard<'_, Core> {
        sync::lock(&self.core)
    }

    #[cfg(feature = "lock-probe")]
    pub(crate) fn is_core_locked(&self) -> bool {
        self.core.try_lock().is_err()
    }

    /// Stops the store, and gives the error that calls get from now on. It may be called under the lock.
    #[cold]
    fn stop(&self, cause: Error) -> Error {
        let cause = match cause {
            Error::Stopped { cause } | Error::Unconfirmed { cause } => cause,
            other => Arc::new(other),
        };
        let failure = Arc::clone(self.failure.get_or_init(|| cause));
        // The timer thread fails whoever waits, and tells the host.
        self.timer.ring();
        Error::Stopped { cause: failure }
    }

    /// Tells the host of a failure that no call is there to return. Never under the lock.
    pub(crate) fn report(&self, error: &Error) {
        tracing::error!(%error, "a failure in the background");
        self.keeper.note_error(Some(error.clone()));
        if let Some(hook) = &self.settings.on_error {
            // The host's panic has been printed, and must not take a thread of ours with it.
            let _ = catch_unwind(AssertUnwindSafe(|| hook(error)));
        }
    }

    /// Runs a background thread's work. A panic in it stops the store, so it never goes unseen.
    fn guarded(&self, work: impl FnOnce()) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(work)) {
            self.stop(Error::Internal {
                problem: format!("a background thread panicked: {}", restante_wal::panic_text(&*panic)),
            });
        }
    }
}

/// For locks whose data no panic can leave half-changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
