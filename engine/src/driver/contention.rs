//! Waiting for the engine's lock.
//!
//! Handing the state from one core's cache to another's costs more than a call does. So threads that
//! keep running into each other stand back for longer and longer, and each makes many calls in a row.
//! A thread that seldom meets another stands back only briefly.

use std::cell::Cell;
use std::sync::{LockResult, Mutex, MutexGuard};
use std::time::{Duration, Instant};

const PAUSE_MIN: Duration = Duration::from_micros(2);
const PAUSE_MAX: Duration = Duration::from_micros(128);
/// After this many the holder is taken to be busy with something long, or off its core.
const LOOKS_BEFORE_SLEEP: u32 = 6;

thread_local! {
    /// When this thread's last wait ended, and how long it had stood back.
    static LAST_WAIT: Cell<Option<(Instant, Duration)>> = const { Cell::new(None) };
}

#[inline]
pub(super) fn lock<T>(mutex: &Mutex<T>) -> LockResult<MutexGuard<'_, T>> {
    mutex.try_lock().or_else(|_| wait_for(mutex))
}

#[cold]
fn wait_for<T>(mutex: &Mutex<T>) -> LockResult<MutexGuard<'_, T>> {
    let mut now = Instant::now();
    let pause = match LAST_WAIT.get() {
        Some((ended, pause)) if now - ended < 3 * pause => (2 * pause).min(PAUSE_MAX),
        _ => PAUSE_MIN,
    };
    let (mut next_look, mut guard) = (now + pause, None);
    for _ in 0..LOOKS_BEFORE_SLEEP {
        while now < next_look {
            // Another thread may have use for the core meanwhile.
            if pause > 4 * PAUSE_MIN {
                std::thread::yield_now()
            } else {
                std::hint::spin_loop()
            }
            now = Instant::now();
        }
        guard = mutex.try_lock().ok();
        if guard.is_some() {
            break;
        }
        next_look = now + PAUSE_MIN;
    }
    let guard = guard.map_or_else(|| mutex.lock(), Ok);
    LAST_WAIT.set(Some((Instant::now(), pause)));
    guard
}
