//! Figures about queues, from their counters and their tables' totals. Nothing is scanned.

use std::time::Duration;

use super::select;
use crate::model::entry::{AWAITING, DAMAGED, DEFERRED, Entry, Key, Place};
use crate::model::queue::QueueId;
use crate::model::stats::{Held, QueueStats};
use crate::model::time::{NEVER, Now};
use crate::state::{Snapshot, View};
use crate::table::Table;

const PRIORITIES_MAX: usize = 1024;

pub(crate) fn of_queue(view: View<'_>, now: Now) -> QueueStats {
    let parked = view.place(Place::Parked);
    let [scheduled, before_deferred, before_damaged] =
        [AWAITING, DEFERRED, DAMAGED].map(|rank| parked.rank(Key::first_of(rank)));
    let sends_paused = view.id.is_main() && view.definition.sends_paused_until > now.wall;
    let deliveries_paused = select::is_paused(view, now);
    let time_left = |is_paused: bool, until| match until {
        _ if !is_paused => Duration::ZERO,
        NEVER => Duration::MAX,
        until => Duration::from_millis(until - now.wall),
    };
    QueueStats {
        name: view.reference().name.to_string(),
        kind: view.kind().shown(),
        sessions: view.queue.sessions,
        entered: view.queue.entered,
        held: Held {
            ready: view.place(Place::Ready).len(),
            locked: view.place(Place::Locked).len(),
            scheduled,
            awaiting: before_deferred - scheduled,
            deferred: before_damaged - before_deferred,
            damaged: parked.len() - before_damaged,
        },
        left: view.queue.left,
        ready_by_priority: if view.goes_by_priority() {
            by_priority(view.place(Place::Ready))
        } else {
            Vec::new()
        },
        oldest_age: oldest(view).map(|entry| Duration::from_millis(now.wall.saturating_sub(entry.sent_at))),
        refused: view.queue.refused,
        duplicates: view.queue.duplicates,
        failed_deliveries: view.queue.failed_deliveries,
        bytes: view.contents().totals().weight,
        sends_paused,
        sends_paused_for: time_left(sends_paused, view.definition.sends_paused_until),
        deliveries_paused,
        deliveries_paused_for: time_left(deliveries_paused, view.definition.deliveries_paused_until),
    }
}

fn by_priority(ready: &Table<Entry>) -> Vec<(u32, u64)> {
    let (mut counts, mut before) = (Vec::new(), 0);
    let mut next = ready.first().cloned();
    while let Some(first) = next.filter(|_| counts.len() < PRIORITIES_MAX) {
        let end = first.rank.checked_add(1).map(Key::first_of);
        let through = end.map_or(ready.len(), |end| ready.rank(end));
        counts.push((first.priority, through - std::mem::replace(&mut before, through)));
        next = end.and_then(|end| ready.from(end).next());
    }
    counts
}

/// Ids rise with time, and the tables' summaries lead to the lowest.
fn oldest(view: View<'_>) -> Option<Entry> {
    let least = |place: &Table<Entry>| place.least(|bounds| bounds.ids.first, |entry| entry.id);
    view.contents().places.iter().filter_map(least).min_by_key(|entry| entry.id)
}

/// The queues that have been used, by the names of their families.
pub(crate) fn views_by_name(held: &Snapshot) -> Vec<View<'_>> {
    let is_shown = |view: &View<'_>| match view.id {
        QueueId::STORE => false,
        QueueId::DRIVEN => view.queue.entered > 0 || view.queue.refused > 0,
        _ => true,
    };
    let mut views: Vec<_> = held.families.views().filter(is_shown).collect();
    views.sort_by_key(|view| &view.definition.name);
    views
}
