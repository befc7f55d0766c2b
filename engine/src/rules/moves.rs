//! Gathering the fates of many entries into few events.

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

use super::Step;
use crate::model::entry::{Entry, Key, Place};
use crate::model::event::{Event, Fate, Move, Run};
use crate::model::queue::QueueId;
use crate::model::remark::Remark;
use crate::state::View;

/// How many entries one event moves at most, which bounds the memory for applying it.
const MOVE_ENTRIES_MAX: usize = 65_536;

/// All that a fate may depend on, so that it is decided once for a stretch of like entries.
#[derive(Clone, Copy, Default, PartialEq)]
struct Likeness {
    numbers: [u64; 4],
    remark: Option<*const Remark>,
}

impl Likeness {
    #[inline]
    fn of(entry: &Entry) -> Likeness {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let numbers = [
            pair(entry.failures, entry.holder),
            pair(entry.own_lease.0, entry.lease.0),
            entry.flags.0.into(),
            entry.parked_rank,
        ];
        Likeness { numbers, remark: entry.remark.as_ref().map(Arc::as_ptr) }
    }
}

/// Moves that were admitted and are yet to be executed. One list serves one kind of decision.
#[derive(Default)]
pub(crate) struct Moves {
    list: SmallVec<[Move; 1]>,
    last: Likeness,
    /// Keeps the remark of `last` alive, so that its address is not given to another.
    last_remark: Option<Arc<Remark>>,
}

impl Moves {
    #[inline]
    pub(super) fn add(&mut self, queue: QueueId, from: Place, entry: &Entry, decide: impl FnOnce() -> Fate) {
        let likeness = Likeness::of(entry);
        let mut open = self.list.last_mut().filter(|last| last.queue == queue && last.from == from);
        if open.is_none() || likeness != self.last {
            self.last = likeness;
            self.last_remark.clone_from(&entry.remark);
            let fate = decide();
            open = open.filter(|open| open.fate == fate);
            if open.is_none() {
                self.list.push(Move { queue, from, runs: smallvec![Run::of(entry)], fate, by: None });
                return;
            }
        }
        if let Some(Move { runs, .. }) = open
            && !runs.last_mut().is_some_and(|run| run.extend(from, entry))
        {
            runs.push(Run::of(entry));
        }
    }

    #[inline]
    pub(crate) fn execute(self, step: &mut Step<'_>) {
        self.execute_by(step, None);
    }

    #[inline]
    pub(super) fn execute_by(self, step: &mut Step<'_>, by: Option<&Arc<str>>) {
        for moved in self.list {
            step.emit(&Event::Move(Move { by: by.cloned(), ..moved }));
        }
    }
}

/// Moves one entry.
pub(super) fn move_one(step: &mut Step<'_>, queue: QueueId, from: Place, entry: &Entry, fate: Fate) {
    step.emit(&Event::Move(Move { queue, from, runs: smallvec![Run::of(entry)], fate, by: None }));
}

/// Moves the first `count` entries from `key` on that are `chosen`, however many that is.
pub(super) fn move_where(
    step: &mut Step<'_>,
    (queue, place): (QueueId, Place),
    (mut key, mut count): (Key, u64),
    chosen: impl Fn(&Entry) -> bool,
    decide: impl Fn(View<'_>, &Entry) -> Fate,
) {
    while let Some(view) = step.state.held.families.view(queue).filter(|_| count > 0) {
        let (mut moves, mut room) = (Moves::default(), MOVE_ENTRIES_MAX);
        let mut cursor = view.place(place).from(key);
        cursor.visit_while(|entry| {
            let go_on = count > 0 && room > 0;
            if go_on && chosen(entry) {
                moves.add(queue, place, entry, || decide(view, entry));
                (count, room) = (count - 1, room - 1);
            }
            go_on
        });
        let next = cursor.row().map(Entry::key);
        drop(cursor);
        moves.execute(step);
        let Some(next) = next else { return };
        key = next;
    }
}
