//! What opening and closing do to the state, and the reserving of ids.

use super::Step;
use super::fate::{self, Ending};
use super::moves::move_where;
use crate::model::entry::{Entry, Flags, Key, Place};
use crate::model::event::{Cause, Epoch, Event, Fate, To};
use crate::model::queue::QueueId;
use crate::state::View;

/// An express send hands out its id before the log is durable, so ids are reserved this far ahead,
/// and an open after a crash skips what is left of them.
const IDS_AHEAD: u64 = 50_000;

#[inline]
pub(super) fn reserve_ids(step: &mut Step<'_>, count: u64) {
    let held = &step.state.held;
    if held.next_id + count + IDS_AHEAD > held.reserved_id {
        let reserved_id = held.next_id + count + 2 * IDS_AHEAD;
        step.emit(&Event::Epoch(Epoch { epoch: held.epoch, next_id: held.next_id, reserved_id }));
    }
}

/// Discards the express messages, and fails the deliveries that a crash cut short.
pub(crate) fn open(step: &mut Step<'_>, epoch: u64) {
    let next_id = step.state.held.reserved_id.max(step.state.held.next_id);
    step.emit(&Event::Epoch(Epoch { epoch, next_id, reserved_id: next_id + 2 * IDS_AHEAD }));
    for queue in queues_where(step, |view| view.contents().express > 0) {
        for place in Place::ALL {
            let count = step.state.held.families.view(queue).map_or(0, |view| view.contents().express);
            let is_express = |entry: &Entry| entry.flags.has(Flags::EXPRESS);
            let discard = |_: View<'_>, _: &Entry| Fate::new(To::Gone, Cause::ExpressDiscarded);
            move_where(step, (queue, place), (Key::default(), count), is_express, discard);
        }
    }
    end_all_locks(step, Ending::failed(Cause::Crash));
}

/// Gives back the locks and the ids that were not used.
pub(crate) fn close(step: &mut Step<'_>) {
    end_all_locks(step, Ending::released(Cause::StoreClosed));
    let held = &step.state.held;
    step.emit(&Event::Epoch(Epoch { epoch: held.epoch, next_id: held.next_id, reserved_id: held.next_id }));
}

fn end_all_locks(step: &mut Step<'_>, ending: Ending<'_>) {
    let now = step.now;
    for queue in queues_where(step, |view| !view.place(Place::Locked).is_empty()) {
        let decide = |view: View<'_>, entry: &Entry| fate::decide(view, entry, ending, now);
        move_where(step, (queue, Place::Locked), (Key::default(), u64::MAX), |_| true, decide);
    }
}

fn queues_where(step: &Step<'_>, chosen: impl Fn(&View<'_>) -> bool) -> Vec<QueueId> {
    step.state.held.families.views().filter(chosen).map(|view| view.id).collect()
}
