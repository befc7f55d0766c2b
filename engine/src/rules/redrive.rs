//! Moving dead letters back, or on to another queue.

use std::sync::Arc;
use std::task::Poll;

use super::moves::Moves;
use super::route::{self, Influx};
use super::sessions::Numbers;
use super::{SLICE_ENTRIES, Step, receive, select};
use crate::model::cause::Cause;
use crate::model::entry::{Entry, Flags, Key, MessageState, Place};
use crate::model::error::{Error, Result};
use crate::model::event::{Amendment, Failures, Fate, To};
use crate::model::queue::{QueueId, QueueRef, Role};
use crate::model::remark::{DeadLetterReason, Remark};
use crate::model::time::Now;
use crate::state::{State, View};
use crate::table::Totals;

/// Which dead letters to move, and where.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    pub(crate) count: Option<u64>,
    pub(crate) id: Option<u64>,
    pub(crate) reason: Option<DeadLetterReason>,
    pub(crate) target: Option<String>,
}

/// A redrive that is under way.
pub(crate) struct Job {
    source: QueueRef,
    selection: Selection,
    next: Key,
    /// Later arrivals are left alone, or a message that fails again at once would go round for ever.
    arrival_end: Option<u64>,
    moved: u64,
}

/// Moves into one queue that are yet to be executed.
#[derive(Default)]
struct Slice {
    moves: Moves,
    target: Option<QueueId>,
    influx: Influx,
    numbers: Numbers,
}

/// If the queue is one of dead letters: redrives the one with that id, and gives the queue that it went back to.
pub(super) fn bring_back(step: &mut Step<'_>, queue: &QueueRef, id: u64) -> Result<QueueRef> {
    if matches!(queue.id.role(), Role::Main | Role::Journal) {
        return Ok(queue.clone());
    }
    let view = step.state.held.view(queue)?;
    let home = home_of(step.state, view, receive::unlocked(view, queue, id)?.entry.remark.as_deref(), None)?;
    select::check_is_plain(step.state.held.view(&home)?)?;
    Job::new(queue.clone(), Selection { id: Some(id), ..Selection::default() }).finish(step).map(|_| home)
}

/// Where a dead letter is redriven to.
fn home_of(
    state: &State,
    view: View<'_>,
    remark: Option<&Remark>,
    target: Option<&String>,
) -> Result<QueueRef> {
    match target.or(remark.and_then(|remark| remark.origin.as_ref())) {
        Some(name) => state.named(name),
        None if view.id.with(Role::Main) == QueueId::STORE => {
            Err(view.reference().not_allowed("a dead letter here does not know its queue; name a target"))
        }
        None => Ok(QueueRef { id: view.id.with(Role::Main), name: Arc::clone(&view.definition.name) }),
    }
}

impl Job {
    pub(crate) fn new(source: QueueRef, selection: Selection) -> Job {
        Job { source, selection, next: Key::default(), arrival_end: None, moved: 0 }
    }

    /// Does a slice. In the end it gives the number of messages that it moved.
    pub(crate) fn advance(&mut self, step: &mut Step<'_>) -> Poll<Result<u64>> {
        let mut slice = Slice::default();
        let finished = self.admit(step.state, &mut slice, step.now);
        slice.moves.execute(step);
        if let Some(target) = slice.target {
            route::make_room(step, target, slice.influx);
        }
        self.moved += slice.influx.messages;
        match finished {
            Ok(false) => Poll::Pending,
            Ok(true) => Poll::Ready(Ok(self.moved)),
            Err(error) => self.give_up(error),
        }
    }

    /// Does all the slices.
    pub(crate) fn finish(mut self, step: &mut Step<'_>) -> Result<u64> {
        loop {
            if let Poll::Ready(moved) = self.advance(step) {
                return moved;
            }
        }
    }

    pub(crate) fn give_up(&self, cause: Error) -> Poll<Result<u64>> {
        Poll::Ready(Err(cause.after(self.moved)))
    }

    fn admit(&mut self, state: &State, slice: &mut Slice, now: Now) -> Result<bool> {
        let view = state.held.view(&self.source)?;
        if matches!(view.id.role(), Role::Main | Role::Journal) {
            return Err(self.source.not_allowed("only a dead-letter queue can be redriven"));
        }
        if let Some(id) = self.selection.id.filter(|_| self.selection.count != Some(0)) {
            let message = receive::unlocked(view, &self.source, id)?;
            if MessageState::of(message.place, message.entry.rank) == MessageState::Damaged {
                return Err(self.source.message_damaged(id));
            }
            return self.admit_entry(state, (view, message.place, &message.entry), slice, now).map(|_| true);
        }
        let arrival_end = *self.arrival_end.get_or_insert(view.queue.next_arrival);
        let mut cursor = view.place(Place::Ready).from(self.next);
        for _ in 0..SLICE_ENTRIES {
            let wanted = self.selection.count.is_none_or(|count| self.moved + slice.influx.messages < count);
            let Some(entry) = cursor.row().filter(|entry| wanted && entry.arrival < arrival_end) else {
                return Ok(true);
            };
            if !self.admit_entry(state, (view, Place::Ready, entry), slice, now)? {
                break;
            }
            self.next = entry.key().successor();
            cursor.advance();
        }
        Ok(false)
    }

    /// Gives `false` if the entry is for another queue than the slice, and must wait for the next.
    fn admit_entry(
        &self,
        state: &State,
        found: (View<'_>, Place, &Entry),
        slice: &mut Slice,
        now: Now,
    ) -> Result<bool> {
        let (view, place, entry) = found;
        let remark = entry.remark.as_deref();
        if self.selection.reason.is_some()
            && self.selection.reason.as_ref() != remark.and_then(|remark| remark.reason.as_ref())
        {
            return Ok(true);
        }
        let target = home_of(state, view, remark, self.selection.target.as_ref())?;
        if *slice.target.get_or_insert(target.id) != target.id {
            return Ok(false);
        }
        let (influx, to) =
            (slice.influx.with(entry.bytes, route::marks(entry.flags, remark)), state.held.view(&target)?);
        route::admit(to, influx, Totals::default, now)?;
        slice.influx = influx;
        slice.moves.add(view.id, place, entry, || {
            let ttl = Some(route::ttl(to, entry.own_ttl));
            // All that it keeps is its note, and where it is to go.
            let kept = Remark {
                note: remark.and_then(|remark| remark.note.clone()),
                session: entry.session().map(|session| slice.numbers.tag(state, to, &session.name, entry.id)),
                destination: remark
                    .and_then(|remark| remark.destination.clone())
                    .filter(|_| to.kind().is_shipped()),
                ..Remark::default()
            };
            let amendment = Amendment {
                failures: Failures::Reset,
                remark: Some((kept != Remark::default()).then(|| Arc::new(kept))),
                ttl,
                priority: None,
                suspicion: Some(Flags::NONE),
            };
            Fate::amended(To::Queue(target.id), Cause::Redriven, amendment)
        });
        Ok(true)
    }
}
