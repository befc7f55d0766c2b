//! Decides which member of a group writes it, and keeps the others waiting until that is done.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use rustix::thread::futex;

/// A short write often ends within a few yields, which cost less than a sleep and a wake-up.
const YIELDS_BEFORE_SLEEP: u32 = 16;

#[derive(Default)]
pub struct Turns {
    /// Twice the number of durable groups, plus one while a write is in flight.
    progress: AtomicU32,
    sleepers: AtomicU32,
}

impl Turns {
    /// Returns once `group` is written. The first member to find the drive idle runs `write`.
    pub fn write_or_wait(&self, group: u32, write: impl FnOnce()) {
        let (due, in_flight, durable) = (2 * group, 2 * group + 1, 2 * group + 2);
        let mut yields = 0;
        loop {
            match self.progress.compare_exchange(due, in_flight, SeqCst, SeqCst) {
                Ok(_) => break,
                Err(seen) if seen >= durable => return,
                Err(_) if yields < YIELDS_BEFORE_SLEEP => {
                    yields += 1;
                    thread::yield_now();
                }
                Err(seen) => {
                    self.sleep_while(seen);
                    yields = 0;
                }
            }
        }
        write();
        self.progress.store(durable, SeqCst);
        if self.sleepers.load(SeqCst) > 0 {
            futex::wake(&self.progress, futex::Flags::PRIVATE, i32::MAX as u32).expect("the futex is valid");
        }
    }

    fn sleep_while(&self, seen: u32) {
        // Either the writer sees this sleeper, or the kernel sees the writer's progress.
        self.sleepers.fetch_add(1, SeqCst);
        // An error is a signal or progress already made, and the caller looks again after both.
        let _ = futex::wait(&self.progress, futex::Flags::PRIVATE, seen, None);
        self.sleepers.fetch_sub(1, SeqCst);
    }
}
