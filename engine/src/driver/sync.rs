//! What callers and the timer thread meet at. The unit tests have loom's instead, for `models`.

#[cfg(not(test))]
pub(super) use {
    super::lock,
    crossbeam_utils::sync::{Parker, Unparker},
    std::sync::{Mutex, MutexGuard},
};
#[cfg(test)]
pub(super) use {
    super::models::{Parker, Parker as Unparker, lock},
    loom::sync::{Mutex, MutexGuard},
};
