//! What an event does to the entries of one queue.

use std::sync::Arc;

use super::sessions::{Sessions, Shift};
use super::{Contents, Effects, Hold, IdRange, Owed, Queue, View};
use crate::format::codec::{Decoded, Malformed};
use crate::model::cause::Cause;
use crate::model::entry::{AWAITING, Entry, Flags, Place, SCHEDULED_FOR_EVER};
use crate::model::event::{Amendment, Failures, Fate, Lock, Move, Store, To};
use crate::model::message::{Due, Terms};
use crate::model::queue::{Definition, Kind, QueueId};
use crate::model::stats::Left;
use crate::model::tally::Tally;
use crate::model::time::{Lease, Millis, NEVER};

const NO_HOLD: Malformed = Malformed("a lock has no holder");
/// A search by id follows each of these priorities through the table. Others go through the index.
const ORDERED_PRIORITIES: u32 = 16;

pub(super) struct Edit<'a> {
    pub(super) id: QueueId,
    pub(super) definition: &'a Arc<Definition>,
    pub(super) queue: &'a mut Queue,
    pub(super) sessions: Option<&'a mut Sessions>,
    /// Those that are between two places.
    pub(super) entries: &'a mut Vec<Entry>,
    pub(super) effects: &'a mut Effects,
}

impl Edit<'_> {
    #[inline]
    pub(super) fn view(&self) -> View<'_> {
        View { id: self.id, definition: self.definition, queue: self.queue }
    }

    /// Takes in what [`add_sent`] has left in `entries`.
    #[inline]
    pub(super) fn store(&mut self, are_scheduled: bool) -> Decoded<()> {
        if self.entries.iter().any(|entry| entry.flags.has(Flags::OWES)) {
            self.note_debts(Cause::Sent, To::Ready);
        }
        self.enter();
        if are_scheduled { self.park(|entry| entry.parked_rank) } else { self.put(Place::Ready) }
    }

    /// Carries out a move as far as this queue goes. What goes on to another is left in `entries`.
    #[inline]
    pub(super) fn move_out(
        &mut self,
        moved: &Move,
        by: Option<&Arc<str>>,
        time: Millis,
        next_serial: &mut u64,
    ) -> Decoded<()> {
        let Move { from, runs, fate, .. } = moved;
        match fate.to {
            To::Skip(_) => return Ok(()),
            To::Copy(_) => {
                self.queue.contents.copy(*from, runs, self.entries)?;
                self.entries.iter_mut().for_each(|entry| entry.flags.set(Flags::SHARED, true));
                unlock(self.entries, fate.to);
            }
            _ => self.take(moved)?,
        }
        if matches!(fate.to, To::Ready | To::Parked(_) | To::Queue(_)) {
            for entry in self.entries.iter_mut() {
                entry.tally = entry.tally.and(Tally::of_move(*from, fate, entry.rank > time));
            }
        }
        if let Some(amendment) = &fate.amendment {
            if amendment.failures == Failures::Increment {
                self.queue.failed_deliveries =
                    self.queue.failed_deliveries.saturating_add(self.entries.len() as u64);
            }
            amend(self.entries, amendment, time);
        }
        match fate.to {
            To::Copy(_) | To::Skip(_) => Ok(()),
            To::Gone | To::Queue(_) => {
                self.leave(moved);
                Ok(())
            }
            To::Locked(lock) => self.lock((*from, by), lock, next_serial),
            To::Parked(rank) => {
                // One that was locked while it was scheduled goes back to that, and has no place to keep.
                let backs_off =
                    *from == Place::Locked && rank < SCHEDULED_FOR_EVER && fate.cause != Cause::Deferred;
                for entry in self.entries.iter_mut().filter(|entry| entry.flags.has(Flags::IN_SESSION)) {
                    let holds_up = backs_off && (entry.parked_rank == 0 || entry.flags.has(Flags::HOLDS_UP));
                    entry.flags.set(Flags::HOLDS_UP, holds_up);
                }
                self.park(|_| rank)
            }
            To::Ready => self.make_ready(*from, time),
        }
    }

    /// Takes in what a move has left in `entries`.
    pub(super) fn move_in(&mut self, from: Place, cause: Cause, time: Millis) -> Decoded<()> {
        let is_receipt = self.view().kind() == Kind::Incoming;
        // Only a list copies scheduled messages, and those of one event are due together.
        let due = self
            .entries
            .first()
            .map(|entry| entry.rank)
            .filter(|_| from == Place::Parked && cause == Cause::Copied && self.id.is_main());
        for entry in self.entries.iter_mut() {
            entry.arrived_at = time.max(1);
            entry.flags = entry.flags.after_move(cause);
            // Dead letters, journal entries and receipts do not expire.
            entry.life = if self.id.is_main() && !is_receipt { entry.life } else { 0 };
            if is_receipt {
                (entry.flags, entry.bytes, entry.own_lease) = (Flags::BODILESS, 0, Lease::UNSET);
            }
            self.effects.returned.include(IdRange::of(entry.id));
        }
        self.enter();
        match if is_receipt { Some(AWAITING) } else { due } {
            Some(rank) => self.park(|_| rank),
            None => self.put(Place::Ready),
        }
    }

    pub(super) fn clear(&mut self) {
        let contents = &mut self.queue.contents;
        self.effects.relieved.extend(contents.holds.keys());
        self.effects.written_off |=
            contents.places.iter().any(|place| place.summary().flags.has(Flags::OWES));
        self.queue.left.purged += contents.totals().rows;
        if contents.totals().rows > 0 {
            let sessions = self.sessions.as_mut().map(|sessions| sessions.clear());
            self.effects.garbage.push(Box::new((std::mem::replace(contents, Contents::EMPTY), sessions)));
        }
    }

    #[inline]
    fn take(&mut self, Move { from, runs, fate, .. }: &Move) -> Decoded<()> {
        let contents = &mut self.queue.contents;
        let locked_suspects = contents.locked_suspects;
        contents.take(*from, runs, self.entries)?;
        // Any of these may have held up the messages behind it.
        if contents.locked_suspects < locked_suspects
            || (*from == Place::Ready && fate.cause != Cause::Delivered)
            || self.sessions.is_some()
        {
            self.effects.stirred.push(self.id);
        }
        if let Some(sessions) = &mut self.sessions {
            sessions.note(contents, (*from, Shift::Out), self.entries, &mut self.effects.relieved);
        }
        if *from != Place::Locked || matches!(fate.to, To::Locked(_)) {
            return Ok(());
        }
        for alike in self.entries.chunk_by(|one, next| one.holder == next.holder) {
            let holder = alike[0].holder;
            let hold = contents.holds.get_mut(&holder).ok_or(NO_HOLD)?;
            hold.locks = hold.locks.checked_sub(alike.len() as u64).ok_or(NO_HOLD)?;
            if hold.locks == 0 {
                contents.holds.remove(&holder);
            }
            self.effects.relieved.push(holder);
        }
        unlock(self.entries, fate.to);
        Ok(())
    }

    #[inline]
    fn put(&mut self, place: Place) -> Decoded<()> {
        self.queue.contents.put(place, self.entries)?;
        if let Some(sessions) = &mut self.sessions {
            sessions.note(&self.queue.contents, (place, Shift::In), self.entries, &mut self.effects.relieved);
        }
        if place == Place::Ready {
            self.effects.stirred.push(self.id);
        }
        self.entries.clear();
        Ok(())
    }

    #[inline]
    fn leave(&mut self, Move { runs, fate, .. }: &Move) {
        *exit(&mut self.queue.left, fate) += self.entries.len() as u64;
        if self.entries.iter().any(|entry| entry.flags.has(Flags::OWES)) {
            self.note_debts(fate.cause, fate.to);
        }
        if fate.to == To::Gone {
            let has_bodies = self.definition.kind != Kind::Incoming;
            self.effects.departed.extend(runs.iter().filter(|_| has_bodies).map(|run| (run.id, run.count)));
            self.entries.clear();
        }
    }

    #[cold]
    fn note_debts(&mut self, cause: Cause, to: To) {
        let owing = self.entries.iter().filter(|entry| entry.flags.has(Flags::OWES));
        let owed = owing.filter_map(|entry| {
            Some(Owed { id: entry.id, debt: **entry.remark.as_ref()?.debt.as_ref()?, cause, to })
        });
        self.effects.owed.extend(owed);
    }

    /// Gives each entry that is `chosen` the tail of its rank.
    #[inline]
    fn arrive(&mut self, mut chosen: impl FnMut(&mut Entry) -> bool) {
        let view = View { id: self.id, definition: self.definition, queue: self.queue };
        let (mut next_arrival, mut highest_id) = (self.queue.next_arrival, self.queue.highest_id);
        let (by_priority, has_sessions) = (view.goes_by_priority(), view.has_sessions());
        for entry in self.entries.iter_mut() {
            if !chosen(entry) {
                entry.rank = view.ready_rank(entry);
                continue;
            }
            let is_ordered = entry.id > highest_id
                && if by_priority { entry.priority < ORDERED_PRIORITIES } else { !has_sessions };
            entry.flags.set(Flags::HOLDS_UP.and(Flags::SHIPPED), false);
            entry.flags.set(Flags::INDEXED, !is_ordered);
            entry.flags.set(Flags::IN_SESSION, has_sessions);
            view.seat(entry, next_arrival);
            (next_arrival, highest_id) = (next_arrival + 1, highest_id.max(entry.id));
        }
        (self.queue.next_arrival, self.queue.highest_id) = (next_arrival, highest_id);
    }

    #[inline]
    fn enter(&mut self) {
        self.queue.entered += self.entries.len() as u64;
        self.arrive(|_| true);
    }

    fn park(&mut self, rank: impl Fn(&Entry) -> u64) -> Decoded<()> {
        for entry in self.entries.iter_mut() {
            (entry.rank, entry.parked_rank) = (rank(entry), 0);
            entry.flags.set(Flags::INDEXED, true);
        }
        self.put(Place::Parked)
    }

    /// From a lock an entry gets its old place back, and so does one that has held up its session.
    fn make_ready(&mut self, from: Place, time: Millis) -> Decoded<()> {
        self.entries.iter().for_each(|entry| self.effects.returned.include(IdRange::of(entry.id)));
        let is_main = self.id.is_main();
        self.arrive(|entry| {
            let was_parked = std::mem::take(&mut entry.parked_rank) != 0 || from == Place::Parked;
            let arrives = was_parked && !entry.flags.has(Flags::HOLDS_UP);
            entry.flags.set(Flags::HOLDS_UP, false);
            // Elsewhere it is the time of the dead-lettering or journaling, which stays.
            entry.arrived_at = if arrives && is_main { time.max(1) } else { entry.arrived_at };
            arrives
        });
        self.put(Place::Ready)
    }

    #[inline]
    fn lock(
        &mut self,
        (from, by): (Place, Option<&Arc<str>>),
        lock: Lock,
        next_serial: &mut u64,
    ) -> Decoded<()> {
        if from != Place::Locked {
            let name = by.ok_or(NO_HOLD)?;
            let hold = || Hold { name: Arc::clone(name), locks: 0, first_serial: *next_serial };
            self.queue.contents.holds.entry(lock.holder).or_insert_with(hold).locks +=
                self.entries.len() as u64;
            let is_shipped = self.view().kind().is_shipped();
            for entry in self.entries.iter_mut() {
                entry.parked_rank = if from == Place::Parked { entry.rank } else { 0 };
                (entry.rank, entry.holder) = (*next_serial, lock.holder);
                entry.flags.set(Flags::SHIPPED, is_shipped);
                *next_serial += 1;
            }
        }
        for entry in self.entries.iter_mut() {
            (entry.deadline, entry.lease) = (lock.deadline, lock.lease);
            entry.flags.set(Flags::TAKEN, lock.taken);
        }
        self.put(Place::Locked)
    }
}

/// Adds the entries of a send. Those that are scheduled have their due time as their parked rank.
#[inline]
pub(super) fn add_sent(entries: &mut Vec<Entry>, store: &Store<'_>, time: Millis) {
    let Terms { priority, flags, lease: own_lease, ttl: own_ttl, due, .. } = store.terms;
    let (remark, start) = (store.remark.clone(), entries.len());
    let mut entry = Entry { sent_at: time, priority, flags, own_lease, own_ttl, remark, ..Entry::default() };
    let due = if let Due::At(due) = due { Some(due) } else { None };
    entry.parked_rank = due.unwrap_or(0);
    entry.live_for(store.ttl, due.unwrap_or(time));
    entries.resize(start + store.sizes.len(), entry);
    for ((entry, &bytes), id) in entries[start..].iter_mut().zip(&*store.sizes).zip(store.first_id..) {
        (entry.id, entry.bytes) = (id, bytes);
    }
}

#[inline]
fn unlock(entries: &mut [Entry], to: To) {
    for entry in entries.iter_mut().filter(|_| to != To::Gone) {
        (entry.holder, entry.deadline, entry.lease) = (0, NEVER, Lease::UNSET);
        entry.flags.set(Flags::TAKEN, false);
        // Within its queue that tells whether the entry has an old place to go back to.
        entry.parked_rank = if matches!(to, To::Ready | To::Parked(_)) { entry.parked_rank } else { 0 };
    }
}

fn amend(entries: &mut [Entry], amendment: &Amendment, time: Millis) {
    for entry in entries {
        entry.failures = match amendment.failures {
            Failures::Keep => entry.failures,
            Failures::Increment => entry.failures.saturating_add(1),
            Failures::Reset => 0,
        };
        if let Some(priority) = amendment.priority.filter(|priority| *priority != entry.priority) {
            entry.priority = priority;
            entry.flags.set(Flags::INDEXED, true);
        }
        if let Some(remark) = &amendment.remark {
            entry.remark.clone_from(remark);
        }
        if let Some(ttl) = amendment.ttl {
            entry.live_for(ttl, time);
        }
        if let Some(suspicion) = amendment.suspicion {
            entry.flags.set(Flags::SUSPICION, false);
            entry.flags.set(suspicion.only(Flags::SUSPICION), true);
        }
    }
}

/// The counter for entries that leave their queue by this fate.
#[inline]
fn exit<'a>(left: &'a mut Left, fate: &Fate) -> &'a mut u64 {
    match (fate.cause, fate.to) {
        (Cause::Completed | Cause::Taken, _) => &mut left.completed,
        (Cause::Forwarded | Cause::Distributed | Cause::Duplicate, _) => &mut left.forwarded,
        (Cause::Accepted | Cause::Confirmed, _) => &mut left.transferred,
        (Cause::Redriven, _) => &mut left.redriven,
        (_, To::Queue(_)) => &mut left.dead_lettered,
        (Cause::Expired, _) => &mut left.expired,
        (Cause::Unmatched | Cause::Returned, _) => &mut left.undeliverable,
        (Cause::Evicted, _) => &mut left.evicted,
        (Cause::Trimmed, _) => &mut left.trimmed,
        (Cause::ExpressDiscarded, _) => &mut left.express_discarded,
        _ => &mut left.removed,
    }
}
