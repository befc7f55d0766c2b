//! Filling a frame while the runtimes are busy with the tasks that the last writes woke.
//!
//! Another write would hurry none of those tasks, and take the processor from them.

use std::time::Duration;

/// So many woken tasks keep a runtime busy for longer than a write takes.
const PLENTY: u64 = 128;
const NAP: Duration = Duration::from_micros(100);
const NAPS_MAX: u32 = 10;
/// Idlers are counted in again at this many a write, so one write in sixteen at most waits for them in vain.
const IDLERS_FORGOTTEN: u64 = PLENTY / 16;

#[derive(Default)]
pub(super) struct RunQueue {
    /// The woken tasks that did not run when they were last waited for. Their runtime may have been
    /// off its core for a moment, or may leave them alone for good.
    idlers: u64,
}

impl RunQueue {
    /// It is asked once for each write, with the tasks that were woken and have not run yet.
    pub(super) fn is_long(&mut self, woken: u64) -> bool {
        self.idlers = self.idlers.saturating_sub(IDLERS_FORGOTTEN).min(woken);
        woken - self.idlers >= PLENTY
    }

    /// Waits until few of them are left, but not for long, and only while they get fewer.
    pub(super) fn let_run(&mut self, woken: impl Fn() -> u64) {
        let mut before = woken();
        for _ in 0..NAPS_MAX {
            std::thread::sleep(NAP);
            let left = woken();
            self.idlers = if left == before { left } else { 0 };
            if left - self.idlers < PLENTY {
                return;
            }
            before = left;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn tasks_that_never_run_delay_few_writes() {
        let mut queue = RunQueue::default();
        let delayed = (0..160).filter(|_| queue.is_long(1000).then(|| queue.let_run(|| 1000)).is_some());
        assert_eq!(delayed.count(), 10);
    }

    #[test]
    fn a_runtime_that_stalled_once_is_waited_for_again() {
        let (mut queue, woken) = (RunQueue::default(), Cell::new(1000));
        queue.let_run(|| 1000);
        assert_eq!((0..100).position(|_| queue.is_long(1000)), Some(15));
        queue.let_run(|| woken.replace(woken.get() - 10));
        assert!(queue.is_long(woken.get()));
    }
}
