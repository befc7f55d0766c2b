//! When each queue next needs attention.
//!
//! A queue has one alarm on each clock, set for the earliest time that its tables' summaries show.
//! So a timer costs nothing for each message. An alarm may ring early and find nothing, but never late.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Bounds, Queue, State, View};
use crate::model::entry::{Entry, Place, SCHEDULED_FOR_EVER};
use crate::model::queue::{Definition, QueueId};
use crate::model::time::{self, Millis, NEVER, Now};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timeline {
    Wall,
    Steady,
}

pub(crate) struct Alarms {
    set: [BTreeSet<(Millis, QueueId)>; 2],
    /// The first of each set, where every command can afford to look.
    earliest: [Millis; 2],
}

impl Default for Alarms {
    fn default() -> Alarms {
        Alarms { set: Default::default(), earliest: [NEVER; 2] }
    }
}

impl Alarms {
    #[inline]
    pub(crate) fn earliest(&self, timeline: Timeline) -> Millis {
        self.earliest[timeline as usize]
    }

    #[inline]
    pub(crate) fn any_due(&self, now: Now) -> bool {
        self.earliest(Timeline::Wall) <= now.wall || self.earliest(Timeline::Steady) <= now.steady
    }

    #[inline]
    pub(super) fn arm(&mut self, id: QueueId, definition: &Arc<Definition>, queue: &mut Queue) {
        let times = View { id, definition, queue }.next_alarms();
        for timeline in [Timeline::Wall, Timeline::Steady] {
            if times[timeline as usize] < queue.armed[timeline as usize] {
                self.reset(timeline, id, &mut queue.armed[timeline as usize], times[timeline as usize]);
            }
        }
    }

    pub(super) fn reset(&mut self, timeline: Timeline, queue: QueueId, armed: &mut Millis, time: Millis) {
        let set = &mut self.set[timeline as usize];
        set.remove(&(*armed, queue));
        if time != NEVER {
            set.insert((time, queue));
        }
        *armed = time;
        self.earliest[timeline as usize] = set.first().map_or(NEVER, |(time, _)| *time);
    }
}

impl View<'_> {
    /// When a journal or dead-letter queue must lose its earliest arrival.
    pub(crate) fn trim_time(&self, earliest: &Entry, bytes: u64) -> Millis {
        match self.retention() {
            Some(retention) if retention.max_bytes.is_some_and(|max_bytes| bytes > max_bytes) => 0,
            Some(retention) => {
                retention.max_age.map_or(NEVER, |age| time::after(earliest.arrived_at, time::millis(age)))
            }
            None => NEVER,
        }
    }

    #[inline]
    fn next_alarms(&self) -> [Millis; 2] {
        let (ready, parked) = (self.place(Place::Ready), self.place(Place::Parked));
        let due = parked
            .first()
            .map_or(NEVER, |entry| if entry.rank < SCHEDULED_FOR_EVER { entry.rank } else { NEVER });
        let own = match (self.id.is_main(), self.definition.deliveries_paused_until) {
            (true, 0) => NEVER,
            (true, until) => until,
            (false, _) => {
                ready.first().map_or(NEVER, |entry| self.trim_time(entry, self.contents().totals().weight))
            }
        };
        [due.min(own), self.place(Place::Locked).summary().deadline]
    }
}

impl State {
    /// Moves a queue's alarms forward, if it needs attention sooner than they say.
    pub(crate) fn arm(&mut self, id: QueueId) {
        if let Some(family) =
            self.held.families.get_mut(id).filter(|family| family.member(id.role()).is_some())
        {
            let (definition, queue) = family.parts_mut(id.role());
            self.alarms.arm(id, definition, queue);
        }
    }

    fn set_alarm(&mut self, id: QueueId, timeline: Timeline, time: Millis) {
        let queue = self.held.families.get_mut(id).expect("alarms go with their queue").member_mut(id.role());
        self.alarms.reset(timeline, id, &mut queue.armed[timeline as usize], time);
    }

    /// Clears an alarm that is due. The caller deals with the queue, and then arms it again.
    pub(crate) fn take_alarm(&mut self, now: Now) -> Option<(QueueId, Timeline)> {
        let (id, timeline) = [(Timeline::Steady, now.steady), (Timeline::Wall, now.wall)]
            .into_iter()
            .find_map(|(timeline, now)| {
                let (time, id) = self.alarms.set[timeline as usize].first()?;
                (*time <= now).then_some((*id, timeline))
            })?;
        self.set_alarm(id, timeline, NEVER);
        Some((id, timeline))
    }

    /// Entries whose locks have ended by `now`, as far as `budget` rows reach. The caller must move them next.
    pub(crate) fn overdue_locks(&mut self, id: QueueId, now: Millis, budget: &mut usize) -> Vec<Entry> {
        let mut overdue = Vec::new();
        if let Some(family) = self.held.families.get_mut(id) {
            let locked = &mut family.member_mut(id.role()).contents.places[Place::Locked as usize];
            locked.sweep(
                |bounds: &Bounds| bounds.deadline <= now,
                budget,
                |entry| {
                    overdue.extend((entry.deadline <= now).then(|| entry.clone()));
                    entry.deadline <= now
                },
            );
        }
        overdue
    }
}
