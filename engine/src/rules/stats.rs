//! Figures about queues, from their counters and their tables' totals. Nothing is scanned.

use super::select;
use crate::model::entry::{DAMAGED, DEFERRED, Key, Place};
use crate::model::queue::QueueId;
use crate::model::stats::{Held, QueueStats};
use crate::model::time::Now;
use crate::state::{Snapshot, View};

pub(crate) fn of_queue(view: View<'_>, now: Now) -> QueueStats {
    let parked = view.place(Place::Parked);
    let [before_deferred, before_damaged] = [DEFERRED, DAMAGED].map(|rank| parked.rank(Key::first_of(rank)));
    QueueStats {
        name: view.reference().name.to_string(),
        entered: view.queue.entered,
        held: Held {
            ready: view.place(Place::Ready).len(),
            locked: view.place(Place::Locked).len(),
            scheduled: before_deferred,
            deferred: before_damaged - before_deferred,
            damaged: parked.len() - before_damaged,
        },
        left: view.queue.left,
        bytes: view.contents().totals().weight,
        sends_paused: view.id.is_main() && view.definition.sends_paused_until > now.wall,
        deliveries_paused: select::is_paused(view, now),
    }
}

/// The queues that have been used, by the names of their families.
pub(crate) fn views_by_name(held: &Snapshot) -> Vec<View<'_>> {
    let mut views: Vec<_> = held.families.views().filter(|view| view.id != QueueId::STORE).collect();
    views.sort_by_key(|view| &view.definition.name);
    views
}
