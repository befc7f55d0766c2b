//! What opening and closing do to the state, and the reserving of ids.

use rustc_hash::FxHashMap;

use super::Step;
use super::fate::{self, Ending};
use super::moves::move_where;
use crate::model::cause::Cause;
use crate::model::entry::{Entry, Flags, Key, Place};
use crate::model::event::{Epoch, Event, Fate, To};
use crate::model::queue::QueueId;
use crate::model::time::Millis;
use crate::state::{Snapshot, View};

/// An express send hands out its id before the log is durable, so ids are reserved this far ahead,
/// and an open after a crash skips what is left of them.
const IDS_AHEAD: u64 = 50_000;

#[inline]
pub(super) fn reserve_ids(step: &mut Step<'_>, count: u64) {
    let held = &step.state.held;
    if held.next_id + count + IDS_AHEAD > held.reserved_id {
        let reserved_id = held.next_id + count + 2 * IDS_AHEAD;
        mark(step, reserved_id);
    }
}

/// Records a step of the wall clock.
#[inline]
pub(super) fn note_clocks(step: &mut Step<'_>) {
    if step.state.has_missed_a_step(step.now) {
        mark(step, step.state.held.reserved_id);
    }
}

fn mark(step: &mut Step<'_>, reserved_id: u64) {
    mark_as(step, reserved_id, step.state.held.applied);
}

/// Begins the record of a driven store's command.
pub(crate) fn note_applied(step: &mut Step<'_>, index: u64) {
    mark_as(step, step.state.held.reserved_id, index);
}

fn mark_as(step: &mut Step<'_>, reserved_id: u64, applied: u64) {
    let Snapshot { epoch, next_id, .. } = step.state.held;
    step.emit(&Event::Epoch(Epoch { epoch, next_id, reserved_id, steady: step.now.steady, applied }));
}

/// Whether the state is one that a close left, or a new one.
pub(crate) fn was_closed(held: &Snapshot) -> bool {
    held.reserved_id <= held.next_id
}

/// Where the steady clock goes on at an open: it counts the time that the store was closed.
///
/// A driven store begins no epoch, and so counts none: its machine's wall clock may be far from the leader's.
pub(crate) fn steady_at_open(held: &Snapshot, wall: Millis) -> Millis {
    held.clocks.steady + if held.epoch == 0 { 0 } else { wall.saturating_sub(held.clocks.wall) }
}

/// Discards the express messages, and fails the deliveries that a crash cut short.
pub(crate) fn open(step: &mut Step<'_>, epoch: u64) {
    let next_id = step.state.held.reserved_id.max(step.state.held.next_id);
    let (reserved_id, now) = (next_id + 2 * IDS_AHEAD, step.now);
    step.emit(&Event::Epoch(Epoch { epoch, next_id, reserved_id, steady: now.steady, applied: 0 }));
    for queue in queues_where(step, |view| view.contents().express > 0) {
        for place in Place::ALL {
            let count = step.state.held.families.view(queue).map_or(0, |view| view.contents().express);
            let is_express = |entry: &Entry| entry.flags.has(Flags::EXPRESS);
            let discard = |_: View<'_>, _: &Entry| Fate::new(To::Gone, Cause::ExpressDiscarded);
            move_where(step, (queue, place), (Key::default(), count), is_express, discard);
        }
    }
    let mut locks = FxHashMap::<u32, u64>::default();
    for (holder, hold) in step.state.held.families.views().flat_map(|view| &view.contents().holds) {
        *locks.entry(*holder).or_default() += hold.locks;
    }
    let in_company = |entry: &Entry| locks.get(&entry.holder) != Some(&1);
    end_all_locks(step, |view, entry| fate::after_crash(view, entry, in_company(entry), now));
    super::transfer::debts::begin_audit(step.state);
}

/// Gives back the locks and the ids that were not used.
pub(crate) fn close(step: &mut Step<'_>) {
    let now = step.now;
    end_all_locks(step, |view, entry| fate::decide(view, entry, Ending::released(Cause::StoreClosed), now));
    mark(step, step.state.held.next_id);
}

fn end_all_locks(step: &mut Step<'_>, decide: impl Fn(View<'_>, &Entry) -> Fate) {
    for queue in queues_where(step, |view| !view.place(Place::Locked).is_empty()) {
        move_where(step, (queue, Place::Locked), (Key::default(), u64::MAX), |_| true, &decide);
    }
}

fn queues_where(step: &Step<'_>, chosen: impl Fn(&View<'_>) -> bool) -> Vec<QueueId> {
    step.state.held.families.views().filter(chosen).map(|view| view.id).collect()
}
