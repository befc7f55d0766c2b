//! What happens because time has passed.

use super::fate::{self, Ending};
use super::moves::Moves;
use super::{SLICE_ENTRIES, Step, duplicates, expiry, lifecycle, queues, transfer};
use crate::model::cause::Cause;
use crate::model::entry::{Entry, Place};
use crate::model::event::{Fate, Lock, To};
use crate::model::queue::{Definition, QueueId};
use crate::model::time::NEVER;
use crate::state::Timeline;

/// What an alarm costs, in entries, even if it finds nothing.
const ALARM_COST: usize = 16;

/// Deals with a slice of what is due. If more is, the alarms still say so.
///
/// `was_handed_over` says whether a locked message has reached its receiver.
pub(crate) fn run(step: &mut Step<'_>, was_handed_over: &dyn Fn(&Entry) -> bool) {
    lifecycle::note_clocks(step);
    transfer::debts::audit(step);
    // Each clock and each kind of work has its share, so that a mass of one holds up no other.
    serve(step, Timeline::Steady, |step, queue, budget| {
        expire_locks(step, queue, budget, was_handed_over);
        duplicates::forget_lapsed(step, queue, budget);
    });
    serve(step, Timeline::Wall, |step, queue, budget| {
        end_pause(step, queue);
        let mut share = *budget / 2 + 1;
        expiry::expire(step, queue, &mut share);
        *budget = *budget / 2 + share;
        make_due(step, queue, budget);
        trim(step, queue, budget);
    });
}

/// The same for a driven store. Each kind of work waits until the one before has none left, so the
/// outcome does not depend on where the slices end.
pub(crate) fn run_in_order(step: &mut Step<'_>) {
    lifecycle::note_clocks(step);
    if step.state.alarms.earliest(Timeline::Steady) <= step.now.steady {
        return serve(step, Timeline::Steady, |step, queue, budget| {
            expire_locks(step, queue, budget, &|_| true);
            duplicates::forget_lapsed(step, queue, budget);
        });
    }
    serve(step, Timeline::Wall, |step, queue, budget| {
        end_pause(step, queue);
        expiry::expire(step, queue, budget);
        make_due(step, queue, budget);
        trim(step, queue, budget);
    });
}

fn serve(step: &mut Step<'_>, timeline: Timeline, attend: impl Fn(&mut Step<'_>, QueueId, &mut usize)) {
    let mut budget = SLICE_ENTRIES;
    while budget > 0
        && let Some(queue) = step.state.take_alarm(timeline, step.now)
    {
        attend(step, queue, &mut budget);
        step.state.rearm(queue, timeline, step.now);
        budget = budget.saturating_sub(ALARM_COST);
    }
}

fn expire_locks(
    step: &mut Step<'_>,
    queue: QueueId,
    budget: &mut usize,
    was_handed_over: &dyn Fn(&Entry) -> bool,
) {
    let overdue = step.state.overdue((queue, Place::Locked), step.now, budget);
    let Some(view) = step.state.held.families.view(queue) else { return };
    let (mut expired, mut unstarted) = (Moves::default(), Moves::default());
    for entry in &overdue {
        if was_handed_over(entry) {
            let failed = Ending::failed(Cause::LockExpired);
            expired.add(queue, Place::Locked, entry, || fate::decide(view, entry, failed, step.now));
        } else {
            // Its time starts when the caller comes for it.
            let lock = Lock { deadline: NEVER, ..Lock::of(entry) };
            unstarted.add(queue, Place::Locked, entry, || Fate::new(To::Locked(lock), Cause::Delivered));
        }
    }
    expired.execute(step);
    unstarted.execute(step);
}

/// The event is what wakes the waiting receivers, and keeps a step back of the clock from pausing again.
fn end_pause(step: &mut Step<'_>, queue: QueueId) {
    let Some(view) = step.state.held.families.view(queue).filter(|_| queue.is_main()) else { return };
    if (1..=step.now.wall).contains(&view.definition.deliveries_paused_until) {
        let definition = Definition { deliveries_paused_until: 0, ..Definition::clone(view.definition) };
        queues::define(step, queue, definition);
    }
}

fn make_due(step: &mut Step<'_>, queue: QueueId, budget: &mut usize) {
    let Some(view) = step.state.held.families.view(queue) else { return };
    let mut moves = Moves::default();
    view.place(Place::Parked).rows().visit_while(|entry| {
        let due = entry.rank <= step.now.wall && *budget > 0;
        if due {
            moves.add(queue, Place::Parked, entry, || Fate::new(To::Ready, Cause::Due));
            *budget -= 1;
        }
        due
    });
    moves.execute(step);
}

fn trim(step: &mut Step<'_>, queue: QueueId, budget: &mut usize) {
    let Some(view) = step.state.held.families.view(queue) else { return };
    let (mut moves, mut bytes) = (Moves::default(), view.contents().totals().weight);
    view.place(Place::Ready).rows().visit_while(|entry| {
        let due = view.trim_time(entry, bytes) <= step.now.wall && *budget > 0;
        if due {
            moves.add(queue, Place::Ready, entry, || Fate::new(To::Gone, Cause::Trimmed));
            (*budget, bytes) = (*budget - 1, bytes - u64::from(entry.bytes));
        }
        due
    });
    moves.execute(step);
}
