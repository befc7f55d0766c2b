//! How long the log has been without room for the leader's entries.

use std::time::Duration;

use tokio::time::Instant;

use crate::space::ROOM_PATIENCE;

/// After a pause this long it is another shortage, and the trim gets its time again.
const PAUSE: Duration = Duration::from_secs(60);

/// The first and the last of a series of entries that found no room.
#[derive(Default)]
pub(super) struct Shortage(Option<(Instant, Instant)>);

impl Shortage {
    /// Notes one more, and says whether trimming the log has had its time.
    pub(super) fn is_hopeless(&mut self, now: Instant) -> bool {
        let first = self.0.filter(|(_, last)| now - *last < PAUSE).map_or(now, |(first, _)| first);
        self.0 = Some((first, now));
        now - first >= ROOM_PATIENCE
    }
}

#[test]
fn a_shortage_is_hopeless_after_three_seconds_and_begins_anew_after_a_long_pause() {
    let (mut shortage, start) = (Shortage::default(), Instant::now());
    let verdicts =
        [0, 2, 3, 62, 122, 124, 125].map(|at| shortage.is_hopeless(start + Duration::from_secs(at)));
    assert_eq!(verdicts, [false, false, true, true, false, false, true]);
}
