//! Time as the state sees it: milliseconds, given as an argument.

use std::time::{Duration, SystemTime};

use super::error::{Error, Result};

/// Milliseconds: since the Unix epoch on the wall clock, since the store was made on the steady one.
pub(crate) type Millis = u64;

pub(crate) const NEVER: Millis = u64::MAX;

/// The end of the year 9999. Later times count as never, which keeps all arithmetic in range.
const LATEST: Millis = 253_402_300_799_999;

/// One moment on both clocks. Locks and duplicate windows run on the steady one, which no step moves;
/// expiry and schedules on the wall.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Now {
    pub(crate) wall: Millis,
    pub(crate) steady: Millis,
}

impl Now {
    /// For times from outside.
    pub(crate) fn checked(wall: Millis, steady: Millis) -> Result<Now> {
        let beyond = Error::Invalid { problem: "a time lies beyond the year 9999" };
        (wall.max(steady) <= LATEST).then_some(Now { wall, steady }).ok_or(beyond)
    }
}

/// Rounds up, so that nothing happens early.
#[inline]
pub(crate) fn millis(duration: Duration) -> Millis {
    let whole = duration.as_secs().saturating_mul(1000);
    never_if_late(whole.saturating_add(duration.subsec_nanos().div_ceil(1_000_000).into()))
}

/// A time to live as it is stored, where zero is no limit.
#[inline]
pub(crate) fn ttl(ttl: Option<Duration>) -> Millis {
    ttl.map(millis).filter(|ttl| *ttl != NEVER).map_or(0, |ttl| ttl.max(1))
}

pub(crate) fn duration(millis: Millis) -> Duration {
    if millis > LATEST { Duration::MAX } else { Duration::from_millis(millis) }
}

/// The first tick at which `span` has surely passed since `now`, which was rounded down.
#[inline]
pub(crate) fn after(now: Millis, span: Millis) -> Millis {
    never_if_late(now.saturating_add(span).saturating_add(1))
}

/// Rounds down, as the times of events do.
pub(crate) fn millis_at(time: SystemTime) -> Millis {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis().try_into().unwrap_or(NEVER)
}

pub(crate) fn system_time(wall: Millis) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(wall.min(LATEST))
}

#[inline]
fn never_if_late(millis: Millis) -> Millis {
    if millis > LATEST { NEVER } else { millis }
}

/// A lock's length in the four bytes that an entry has for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lease(pub(crate) u32);

impl Lease {
    /// Leaves the choice to the next in line: the call, the message, the queue.
    pub(crate) const UNSET: Lease = Lease(0);
    pub(crate) const UNLIMITED: Lease = Lease(u32::MAX);

    /// More than 49 days counts as unlimited.
    #[inline]
    pub(crate) fn new(duration: Duration) -> Lease {
        Lease(millis(duration).max(1).try_into().unwrap_or(u32::MAX))
    }

    #[inline]
    pub(crate) fn or(self, other: impl FnOnce() -> Lease) -> Lease {
        if self == Lease::UNSET { other() } else { self }
    }

    #[inline]
    pub(crate) fn millis(self) -> Millis {
        if self == Lease::UNLIMITED { NEVER } else { self.0.into() }
    }
}

/// In words: in the largest unit that counts it in whole numbers, and to more than one.
pub(crate) fn span(duration: Duration) -> String {
    let millis = duration.as_millis();
    let units = [(86_400_000, "days"), (3_600_000, "h"), (60_000, "min"), (1000, "s")];
    let fitting =
        units.into_iter().find(|(unit, _)| millis.is_multiple_of(*unit) && (millis > *unit || *unit == 1000));
    fitting.map_or_else(|| format!("{millis} ms"), |(unit, name)| format!("{} {name}", millis / unit))
}
