//! A store under loom, which tries the orders in which a few threads can meet in it.
//!
//! A lost wake-up shows as a deadlock. The log has its own models; here each call of it is one step.

mod pending;
mod receivers;

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use loom::sync::{Condvar, Mutex, MutexGuard};
use loom::thread::{Builder, JoinHandle};

use crate::simulation::{self, SimulatedDisk};
use crate::{ManualClock, Options, Queue, QueueOptions, Store};

const PREEMPTIONS_MAX: usize = 3;
const STACK_WORDS: usize = 1 << 15;

thread_local! {
    /// All threads of a model run on the thread of its test.
    static CLOCK: RefCell<Option<ManualClock>> = const { RefCell::new(None) };
}

fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().stack_size(STACK_WORDS).spawn(work).unwrap()
}

/// `LOOM_MAX_PREEMPTIONS` makes it try more orders.
fn explore(scenario: fn()) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(PREEMPTIONS_MAX);
    model.max_branches = 10_000;
    // The first thread's stack is too small for a store.
    model.check(move || spawn(scenario).join().unwrap());
}

/// A store without threads, and an empty queue in it.
fn open() -> (Store, Queue) {
    let clock = ManualClock::new(SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000));
    CLOCK.set(Some(clock.clone()));
    let options = Options::new().segment_bytes(64 << 10).clock(clock);
    let store = simulation::open(&options, &SimulatedDisk::new(0)).unwrap();
    let queue = store.create_queue("jobs", QueueOptions::new()).wait().unwrap();
    (store, queue)
}

/// It ends when the store closes or stops.
fn start_timer(store: &Store) -> JoinHandle<()> {
    let handle = Arc::clone(&store.handle);
    spawn(move || handle.run_timer(&handle.timer.0))
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap()
}

/// Both ends of a parker, since loom has none that is apart from a thread.
#[derive(Clone, Default)]
pub(super) struct Parker(Arc<(Mutex<bool>, Condvar)>);

impl Parker {
    pub(super) fn new() -> Parker {
        Parker::default()
    }

    pub(super) fn unparker(&self) -> &Parker {
        self
    }

    pub(super) fn unpark(&self) {
        *lock(&self.0.0) = true;
        self.0.1.notify_one();
    }

    pub(super) fn park(&self) {
        let mut is_rung = lock(&self.0.0);
        while !std::mem::take(&mut *is_rung) {
            is_rung = self.0.1.wait(is_rung).unwrap();
        }
    }

    /// Time passes only here, so a timer that sleeps without a limit sleeps until it is rung.
    pub(super) fn park_timeout(&self, duration: Duration) {
        CLOCK.with_borrow(Clone::clone).unwrap().advance(duration);
        self.park();
    }

    pub(super) fn park_deadline(&self, deadline: Instant) {
        self.park_timeout(deadline.saturating_duration_since(Instant::now()));
    }
}
