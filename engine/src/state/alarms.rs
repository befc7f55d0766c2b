//! When each queue next needs attention.
//!
//! A queue has one alarm on each clock, set for the earliest time that its tables' summaries show.
//! So a timer costs nothing for each message. An alarm may ring early and find nothing, but never late.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Bounds, Queue, State, View};
use crate::model::claim::Digest;
use crate::model::entry::{Entry, Place, SCHEDULED_FOR_EVER};
use crate::model::queue::{Definition, QueueId};
use crate::model::time::{self, Millis, NEVER, Now};

const CLAIM_SWEEPS_PER_WINDOW: u64 = 16;
/// The two clocks may drift apart by this much before it counts as a step.
const DRIFT_MAX: Millis = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timeline {
    Wall,
    Steady,
}

impl Timeline {
    fn of(self, now: Now) -> Millis {
        if self == Timeline::Wall { now.wall } else { now.steady }
    }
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
    fn any_due(&self, now: Now) -> bool {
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
    /// Whether the timers have yet to deal with something that expires or becomes ready.
    #[inline]
    pub(crate) fn is_overdue(&self, now: Now) -> bool {
        self.queue.armed[Timeline::Wall as usize] <= now.wall
    }

    /// The same by what it holds, where an alarm may be left from a message that has gone.
    pub(crate) fn has_overdue(&self, now: Now) -> bool {
        self.next_alarms()[Timeline::Wall as usize] <= now.wall
    }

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
        let expiry = ready.summary().expires_at.min(parked.summary().expires_at);
        [due.min(own).min(expiry), self.place(Place::Locked).summary().deadline.min(self.claims_lapse_at())]
    }

    /// Claims that have ended are left for a while, so that each sweep of a page finds several.
    #[inline]
    fn claims_lapse_at(&self) -> Millis {
        match self.queue.extras.claims.summary().0 {
            NEVER => NEVER,
            first_end => first_end.saturating_add(self.claims_slack()),
        }
    }

    fn claims_slack(&self) -> Millis {
        self.options().duplicate_window.map_or(0, |window| time::millis(window) / CLAIM_SWEEPS_PER_WINDOW)
    }
}

impl State {
    /// Whether the timers have anything to do.
    #[inline]
    pub(crate) fn any_due(&self, now: Now) -> bool {
        self.alarms.any_due(now) || self.has_missed_a_step(now) || self.audit.is_some()
    }

    /// Whether anything goes by the wall clock, so that a step of it must be noticed.
    pub(crate) fn follows_the_wall(&self) -> bool {
        self.claims > 0 || self.alarms.earliest(Timeline::Wall) != NEVER
    }

    /// An open tells from the wall clock how long the store was closed. A step that is not on
    /// record would pass for such time, and change the duplicate windows.
    #[inline]
    pub(crate) fn has_missed_a_step(&self, now: Now) -> bool {
        let then = self.held.clocks;
        self.claims > 0 && (now.wall + then.steady).abs_diff(then.wall + now.steady) > DRIFT_MAX
    }

    /// Sets a queue's alarms after its turn. If it is still due, it goes behind the others that are.
    pub(crate) fn rearm(&mut self, id: QueueId, timeline: Timeline, now: Now) {
        self.arm(id);
        let now = timeline.of(now);
        if self.held.families.view(id).is_some_and(|view| view.queue.armed[timeline as usize] < now) {
            self.set_alarm(id, timeline, now);
        }
    }

    /// Moves a queue's alarms forward, if it needs attention sooner than they say.
    pub(super) fn arm(&mut self, id: QueueId) {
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
    pub(crate) fn take_alarm(&mut self, timeline: Timeline, now: Now) -> Option<QueueId> {
        let (_, id) =
            *self.alarms.set[timeline as usize].first().filter(|(time, _)| *time <= timeline.of(now))?;
        self.set_alarm(id, timeline, NEVER);
        Some(id)
    }

    /// Entries whose locks have ended, or that are not locked and have expired, as far as `budget` rows
    /// reach. The caller must move them next.
    pub(crate) fn overdue(
        &mut self,
        (id, place): (QueueId, Place),
        now: Now,
        budget: &mut usize,
    ) -> Vec<Entry> {
        let is_overdue = |deadline: Millis, expires_at: Millis| match place {
            Place::Locked => deadline <= now.steady,
            _ => expires_at <= now.wall,
        };
        let Some(family) = self.held.families.get_mut(id) else { return Vec::new() };
        family.member_mut(id.role()).contents.places[place as usize].sweep(
            |bounds: &Bounds| is_overdue(bounds.deadline, bounds.expires_at),
            budget,
            |entry| is_overdue(entry.deadline, entry.expires_at()),
        )
    }

    /// The same for claims whose windows have ended.
    pub(crate) fn lapsed_claims(&mut self, id: QueueId, now: Now, budget: &mut usize) -> Vec<Digest> {
        let slack = self.held.families.view(id).map_or(0, |view| view.claims_slack());
        let Some(family) = self.held.families.get_mut(id) else { return Vec::new() };
        let lapsed = family.member_mut(id.role()).extras.claims.sweep(
            |first_end| first_end.0.saturating_add(slack) <= now.steady,
            budget,
            |claim| claim.until <= now.steady,
        );
        lapsed.into_iter().map(|claim| claim.digest).collect()
    }
}
