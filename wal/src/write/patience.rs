//! Waiting by yielding, which spares a wake-up, for as long as that is cheap.
//!
//! Where other programs keep the cores busy, a yield gives one of them a whole time slice, while a
//! sleeper would have run as soon as it was woken. So slow yields put a stop to yielding for a while.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::sync::{now, unpoisoned, yield_now};

const SLOW_YIELD: Duration = Duration::from_millis(1);
/// One slow yield may be chance. The stop doubles each time that another follows it at once.
const STOP_MIN: Duration = Duration::from_millis(1);
const STOP_MAX: Duration = Duration::from_secs(1);
const AT_ONCE: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(super) struct Patience {
    is_stopped: AtomicBool,
    /// When the last stop ends, and how long it is.
    stop: Mutex<Option<(Instant, Duration)>>,
}

impl Patience {
    /// Yields once, unless yielding has been stopped. Says whether it did, and that was quick.
    pub(super) fn try_yield(&self) -> bool {
        let began = now();
        if self.is_stopped.load(Relaxed) {
            if unpoisoned(self.stop.lock()).is_some_and(|(until, _)| began < until) {
                return false;
            }
            self.is_stopped.store(false, Relaxed);
        }
        yield_now();
        self.note_yield(began, now())
    }

    /// Lets others run for a moment: by a yield where that is cheap, and else by the shortest sleep.
    pub(super) fn give_way(&self) {
        if !self.try_yield() {
            std::thread::sleep(Duration::from_micros(1));
        }
    }

    /// Yields while `is_waiting`, for `limit` at most.
    pub(super) fn linger(&self, limit: Duration, is_waiting: impl Fn() -> bool) {
        let until = now() + limit;
        // In a model, more than one yield would only repeat the same states.
        while is_waiting() && self.try_yield() && now() < until && !cfg!(test) {}
    }

    fn note_yield(&self, began: Instant, ended: Instant) -> bool {
        if ended - began < SLOW_YIELD {
            return true;
        }
        let mut stop = unpoisoned(self.stop.lock());
        let length = match *stop {
            // Another thread has met the same delay.
            Some((until, _)) if began < until => return false,
            Some((until, length)) if began < until + AT_ONCE => (2 * length).min(STOP_MAX),
            _ => STOP_MIN,
        };
        *stop = Some((ended + length, length));
        self.is_stopped.store(true, Relaxed);
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The lengths of the stops after slow yields that each begin `gap` after the last stop.
    fn stops(gap: Duration) -> Vec<u128> {
        let (patience, mut began) = (Patience::default(), Instant::now());
        let mut stop = || {
            assert!(!patience.note_yield(began, began + 3 * SLOW_YIELD));
            let (until, length) = patience.stop.lock().unwrap().unwrap();
            began = until + gap;
            length.as_millis()
        };
        (0..12).map(|_| stop()).collect()
    }

    #[test]
    fn busy_cores_stop_yielding_for_long_and_a_rare_delay_does_not() {
        assert_eq!(stops(Duration::ZERO), [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1000, 1000]);
        assert_eq!(stops(Duration::from_millis(80)), [1; 12]);
    }
}
