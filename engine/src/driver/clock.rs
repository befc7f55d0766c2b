//! The two clocks, real or driven by a test.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use super::sync::{Mutex, lock};
use super::timer::Bell;
use crate::model::time::{Millis, Now};

/// Rounds down, and takes a time before 1970 for 1970.
fn wall_nanos(time: SystemTime) -> u128 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos()
}

pub(crate) struct Clock {
    source: Source,
    /// What the store's steady clock is ahead of the source's, wrapping.
    lead: AtomicU64,
}

enum Source {
    System(SystemClock),
    Manual(ManualClock),
}

impl Clock {
    /// `steady_at` gives the steady time to start from, for a time on the wall.
    pub(super) fn new(
        manual: Option<&ManualClock>,
        timer: &Arc<Bell>,
        steady_at: impl FnOnce(Millis) -> Millis,
    ) -> Clock {
        let source = manual.map_or_else(
            || Source::System(SystemClock::new()),
            |manual| {
                let mut shared = lock(&manual.0);
                shared.timers.retain(|timer| timer.strong_count() > 0);
                shared.timers.push(Arc::downgrade(timer));
                Source::Manual(manual.clone())
            },
        );
        let now = source.now();
        Clock { source, lead: steady_at(now.wall).wrapping_sub(now.steady).into() }
    }

    /// For a driven store, whose time is its leader's.
    pub(super) fn set_steady(&self, steady: Millis) {
        self.lead.store(steady.wrapping_sub(self.source.now().steady), Relaxed);
    }

    /// The time on the wall, for before there is a clock.
    pub(crate) fn wall(manual: Option<&ManualClock>) -> Millis {
        (wall_nanos(manual.map_or_else(SystemTime::now, ManualClock::now)) / 1_000_000) as Millis
    }

    #[inline]
    pub(crate) fn steady(&self) -> Millis {
        match &self.source {
            Source::System(clock) => (clock.micros() / 1000).wrapping_add(self.lead.load(Relaxed)),
            Source::Manual(_) => self.now().steady,
        }
    }

    #[inline]
    pub(crate) fn now(&self) -> Now {
        let now = self.source.now();
        Now { steady: now.steady.wrapping_add(self.lead.load(Relaxed)), ..now }
    }
}

impl Source {
    #[inline]
    fn now(&self) -> Now {
        match self {
            Source::System(clock) => clock.now(),
            Source::Manual(clock) => {
                let shared = lock(&clock.0);
                Now {
                    wall: (wall_nanos(shared.wall) / 1_000_000) as Millis,
                    steady: shared.steady.as_millis() as Millis,
                }
            }
        }
    }
}

/// Reads the wall clock once a millisecond, and in between goes by the steady one. That halves the cost of a call.
pub(crate) struct SystemClock {
    origin: Instant,
    /// The wall clock at `origin`, in microseconds, as last measured.
    offset_micros: AtomicU64,
    measured_at: AtomicU64,
}

impl SystemClock {
    fn new() -> SystemClock {
        SystemClock {
            origin: Instant::now(),
            offset_micros: AtomicU64::new(0),
            measured_at: AtomicU64::new(u64::MAX),
        }
    }

    #[inline]
    fn micros(&self) -> u64 {
        let elapsed = self.origin.elapsed();
        elapsed.as_secs() * 1_000_000 + u64::from(elapsed.subsec_micros())
    }

    #[inline]
    fn now(&self) -> Now {
        let mut micros = self.micros();
        if self.measured_at.load(std::sync::atomic::Ordering::Acquire) != micros / 1000 {
            micros = self.measure();
        }
        Now { wall: micros.wrapping_add(self.offset_micros.load(Relaxed)) / 1000, steady: micros / 1000 }
    }

    fn measure(&self) -> u64 {
        loop {
            let (before, wall, after) = (self.micros(), wall_nanos(SystemTime::now()) / 1000, self.micros());
            // A thread that was preempted between the readings would skew the offset for everybody.
            if after - before < 100 {
                self.offset_micros.store((wall as u64).wrapping_sub(after), Relaxed);
                self.measured_at.store(after / 1000, std::sync::atomic::Ordering::Release);
                return after;
            }
        }
    }
}

struct ManualTime {
    wall: SystemTime,
    steady: Duration,
    timers: Vec<Weak<Bell>>,
}

/// A clock that moves only when it is told to, for tests of locks, delays and expiry that never sleep.
///
/// Give it to [`Options::clock`](crate::Options::clock). Clones are the same clock, and it can serve
/// one store after another, so time can pass while a store is closed.
///
/// ```
/// # use restante::*;
/// # use std::time::{Duration, SystemTime};
/// # let folder = tempfile::tempdir()?;
/// let clock = ManualClock::new(SystemTime::UNIX_EPOCH);
/// let store = Options::new().clock(clock.clone()).open(folder.path())?;
/// clock.advance(Duration::from_secs(60));
/// assert_eq!(store.as_of(), SystemTime::UNIX_EPOCH + Duration::from_secs(60));
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct ManualClock(Arc<Mutex<ManualTime>>);

impl ManualClock {
    /// A clock that shows this time.
    pub fn new(wall: SystemTime) -> ManualClock {
        ManualClock(Arc::new(Mutex::new(ManualTime { wall, steady: Duration::ZERO, timers: Vec::new() })))
    }

    /// The time that it shows.
    pub fn now(&self) -> SystemTime {
        lock(&self.0).wall
    }

    /// Lets time pass.
    pub fn advance(&self, duration: Duration) {
        self.change(|time| (time.wall, time.steady) = (time.wall + duration, time.steady + duration));
    }

    /// Steps the wall clock, as an operator or a time daemon does. No time passes.
    pub fn set(&self, wall: SystemTime) {
        self.change(|time| time.wall = wall);
    }

    fn change(&self, change: impl FnOnce(&mut ManualTime)) {
        let mut time = lock(&self.0);
        change(&mut time);
        time.timers.iter().filter_map(Weak::upgrade).for_each(|timer| timer.ring());
    }
}

impl std::fmt::Debug for ManualClock {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("ManualClock").field(&self.now()).finish()
    }
}
