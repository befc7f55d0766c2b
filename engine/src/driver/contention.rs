//! Waiting for the engine's lock.
//!
//! Handing the state from one core's cache to another's costs more than a call does. So a thread
//! that keeps running into another takes a nap, and each makes many calls in a row. A thread that
//! seldom meets another only spins for a moment.

use std::cell::Cell;
use std::sync::LockResult;
use std::time::{Duration, Instant};

use super::sync::{Mutex, MutexGuard};

const SPIN: Duration = Duration::from_micros(2);
const NAP: Duration = Duration::from_micros(100);
/// After this many the holder is taken to be busy with a large batch, or off its core.
const LOOKS_FOR_A_CALL: u32 = 6;
/// One thread in the process goes on for about as long as such a batch takes, and the others sleep.
const LOOKS_FOR_A_BATCH: u32 = 50;

static LONG_SPINNER: std::sync::Mutex<()> = std::sync::Mutex::new(());

thread_local! {
    /// Meeting another thread before this moment counts as meeting it again at once.
    static CROWDED_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

#[inline]
pub(super) fn lock<T>(mutex: &Mutex<T>) -> LockResult<MutexGuard<'_, T>> {
    // A model must repeat exactly, and spinning goes by the real time.
    if cfg!(test) { mutex.lock() } else { mutex.try_lock().or_else(|_| wait_for(mutex)) }
}

#[cold]
fn wait_for<T>(mutex: &Mutex<T>) -> LockResult<MutexGuard<'_, T>> {
    let crowded = CROWDED_UNTIL.get().is_some_and(|until| Instant::now() < until);
    if crowded {
        std::thread::sleep(NAP);
    }
    let look = |_| {
        let until = Instant::now() + SPIN;
        while Instant::now() < until {
            std::hint::spin_loop();
        }
        mutex.try_lock().ok()
    };
    if let Some(guard) = (0..LOOKS_FOR_A_CALL).find_map(look) {
        CROWDED_UNTIL.set(Some(Instant::now() + 3 * if crowded { NAP } else { SPIN }));
        return Ok(guard);
    }
    // Beside a batch, handing the state over costs little, so a nap would only lose time.
    CROWDED_UNTIL.set(None);
    let guard = LONG_SPINNER.try_lock().ok().and_then(|_alone| (0..LOOKS_FOR_A_BATCH).find_map(look));
    guard.map_or_else(|| mutex.lock(), Ok)
}
