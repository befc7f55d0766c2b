//! Whether a state that was loaded is one that events could have made, as far as that shows without a scan.
//!
//! It keeps all later arithmetic in range. A flaw that it misses shows as an event that does not fit.

use super::{Queue, Snapshot};
use crate::format::codec::{Decoded, Malformed};
use crate::model::entry::{Entry, Place};
use crate::model::limits::ID_MAX;
use crate::model::queue::QueueId;
use crate::table::Table;

/// All of a queue's counters can be added up.
const COUNTER_MAX: u64 = 1 << 58;

impl Snapshot {
    pub(crate) fn check(&self) -> Decoded<()> {
        let Snapshot { clocks, next_id, reserved_id, next_family, next_serial, .. } = *self;
        let numbers = [clocks.wall, clocks.steady, next_id, reserved_id, next_family, next_serial];
        if next_id == 0 || numbers.iter().any(|number| *number >= ID_MAX) {
            return Err(Malformed("a counter of the store is out of range"));
        }
        self.families.get(QueueId::STORE).ok_or(Malformed("the store's own queues are missing"))?;
        for (id, family) in self.families.iter() {
            if id.family() >= next_family || !family.definition.suits(id) {
                return Err(Malformed("a queue has a number, name or kind that it cannot have"));
            }
            if !family.members().all(|(_, queue)| counters_fit(queue) && self.has_issued(queue)) {
                return Err(Malformed("a queue's counters do not fit its messages"));
            }
        }
        Ok(())
    }

    /// Whether the ids, arrivals and serial numbers in the queue have been given out.
    fn has_issued(&self, queue: &Queue) -> bool {
        let is_issued = |place: &Table<Entry>| {
            let bounds = place.summary();
            place.is_empty() || (bounds.ids.last < self.next_id && bounds.arrivals.last < queue.next_arrival)
        };
        let last_lock = queue.contents.place(Place::Locked).last();
        queue.contents.places.iter().all(is_issued)
            && last_lock.is_none_or(|entry| entry.rank < self.next_serial)
    }
}

fn counters_fit(queue: &Queue) -> bool {
    let (contents, locked) = (&queue.contents, queue.contents.place(Place::Locked).len());
    let mut counters = queue.left.counts().map(|(_, count)| count).chain([queue.next_arrival, queue.entered]);
    counters.all(|counter| counter < COUNTER_MAX)
        && contents.holds.values().try_fold(0, |sum, hold| hold.locks.checked_add(sum)) == Some(locked)
        && contents.express <= contents.totals().rows
        && contents.locked_suspects <= locked
}
