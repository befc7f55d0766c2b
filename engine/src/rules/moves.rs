//! Gathering the fates of many entries into few events.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::Step;
use crate::model::cause::Cause;
use crate::model::entry::{Entry, Key, Place};
use crate::model::event::{Event, Fate, Move, Run, To};
use crate::model::queue::QueueId;
use crate::model::remark::Remark;
use crate::state::View;

/// How many entries one event moves at most, which bounds the memory for applying it.
const MOVE_ENTRIES_MAX: usize = 65_536;

/// All that a fate may depend on, beside the remark, so that it is decided once for a stretch of like entries.
#[inline]
fn likeness(entry: &Entry) -> [u64; 5] {
    let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    [
        pair(entry.failures, entry.holder),
        pair(entry.own_lease.0, entry.lease.0),
        entry.flags.0.into(),
        entry.parked_rank,
        entry.own_ttl,
    ]
}

/// Moves that were admitted and are yet to be executed. One list serves one kind of decision.
///
/// It is large, and every call fills one, so it is passed by reference.
pub(crate) struct Moves {
    earlier: Vec<Move>,
    /// Without its last run, which is `run` unless that is empty.
    open: Move,
    run: Run,
    /// Of the last entry.
    likeness: [u64; 5],
    remark: Option<Arc<Remark>>,
}

impl Default for Moves {
    #[inline]
    fn default() -> Moves {
        let fate = Fate::new(To::Gone, Cause::Removed);
        let open = Move { queue: QueueId::STORE, from: Place::Ready, runs: SmallVec::new(), fate };
        Moves { earlier: Vec::new(), open, run: Run::default(), likeness: [0; 5], remark: None }
    }
}

impl Moves {
    #[inline]
    pub(super) fn add(&mut self, queue: QueueId, from: Place, entry: &Entry, decide: impl FnOnce() -> Fate) {
        let same_place = self.run.count > 0 && self.open.queue == queue && self.open.from == from;
        let differences =
            likeness(entry).iter().zip(self.likeness).fold(0, |bits, (new, old)| bits | (new ^ old));
        if !same_place || differences != 0 || entry.remark != self.remark {
            (self.likeness, self.remark) = (likeness(entry), entry.remark.clone());
            return self.add_decided(queue, from, entry, decide());
        }
        self.extend(from, entry);
    }

    /// For a fate that depends on more than the entry's likeness.
    #[inline]
    pub(super) fn add_decided(&mut self, queue: QueueId, from: Place, entry: &Entry, fate: Fate) {
        if self.run.count > 0 && (self.open.queue, self.open.from) == (queue, from) && fate == self.open.fate
        {
            return self.extend(from, entry);
        }
        self.close();
        (self.open.queue, self.open.from, self.open.fate, self.run) = (queue, from, fate, Run::of(entry));
    }

    #[inline]
    fn extend(&mut self, from: Place, entry: &Entry) {
        if !self.run.extend(from, entry) {
            self.open.runs.push(std::mem::replace(&mut self.run, Run::of(entry)));
        }
    }

    #[inline]
    fn close(&mut self) {
        if self.run.count > 0 {
            self.open.runs.push(self.run);
            let runs = std::mem::take(&mut self.open.runs);
            self.earlier.push(Move { runs, ..self.open.clone() });
        }
    }

    /// Lets the list go on with another kind of decision.
    #[inline]
    pub(super) fn decide_anew(&mut self) {
        self.close();
        self.run = Run::default();
    }

    /// Leaves the list empty.
    #[inline]
    pub(crate) fn execute(&mut self, step: &mut Step<'_>) {
        if self.run.count > 0 {
            self.open.runs.push(std::mem::take(&mut self.run));
        }
        for moved in self.earlier.iter().chain((!self.open.runs.is_empty()).then_some(&self.open)) {
            step.emit(&Event::Move(Cow::Borrowed(moved)));
        }
        self.earlier.clear();
        self.open.runs.clear();
    }
}

/// Moves one entry.
pub(super) fn move_one(step: &mut Step<'_>, queue: QueueId, from: Place, entry: &Entry, fate: Fate) {
    step.emit(&Event::Move(Cow::Owned(Move { queue, from, runs: SmallVec::inline([Run::of(entry)]), fate })));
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
