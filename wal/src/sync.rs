//! The locks and the clock of group commit. The unit tests have loom's instead, for `write::models`.

pub(crate) use std::sync::atomic::Ordering;
use std::sync::{LockResult, PoisonError};
#[cfg(not(test))]
pub(crate) use std::{
    sync::atomic::{AtomicBool, AtomicU64},
    sync::{Condvar, Mutex, MutexGuard},
    thread::yield_now,
};

#[cfg(test)]
pub(crate) use {
    crate::write::models::{now, yield_now},
    loom::sync::atomic::{AtomicBool, AtomicU64},
    loom::sync::{Condvar, Mutex, MutexGuard},
};

#[cfg(not(test))]
#[inline]
pub(crate) fn now() -> std::time::Instant {
    std::time::Instant::now()
}

/// No caller's code runs under these locks and no update under them can stop half-way, so a panic
/// elsewhere on the holder's thread leaves what they guard whole.
pub(crate) fn unpoisoned<T>(result: LockResult<T>) -> T {
    result.unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    unpoisoned(mutex.lock())
}
