//! Applying events. Nothing else changes an entry or a counter, so the counters always add up.
//!
//! An error means that the event does not fit the state: bad bytes in a replay, or else our own fault.

use std::sync::Arc;

use super::{Contents, Effects, Family, Hold, IdRange, Queue, State, Timeline};
use crate::format::codec::{Decoded, Malformed};
use crate::model::cause::{Cause, Refusal};
use crate::model::entry::{Entry, Flags, Place, rank_of_priority};
use crate::model::event::{Amendment, Clear, Epoch, Event, Failures, Fate, Lock, Move, Setting, Store, To};
use crate::model::message::{Due, Terms};
use crate::model::note::{Note, Outcome};
use crate::model::queue::{Definition, QueueId, Role};
use crate::model::stats::Left;
use crate::model::time::{Lease, Millis, NEVER, Now};

const NO_QUEUE: Malformed = Malformed("an event names a queue that does not exist");
const ID_MAX: u64 = 1 << 62;
/// A search by id follows each of these priorities through the table. Others go through the index.
const ORDERED_PRIORITIES: u32 = 16;
const MOVING_CAPACITY_KEPT: usize = 4096;

impl State {
    #[inline]
    pub(crate) fn apply(&mut self, event: &Event<'_>, by: Option<&Arc<str>>, time: Millis) -> Decoded<()> {
        match event {
            Event::Store(store) => self.store(store, time),
            Event::Move(moved) => self.move_entries(moved, by, time),
            Event::Clear(Clear { queue, deletes: None, .. }) => self.clear(*queue),
            Event::Clear(Clear { queue, .. }) => self.delete(*queue),
            Event::Define(define) => self.define(define.queue, &define.definition),
            Event::Set(queue, setting) => self.set(*queue, setting),
            Event::Epoch(epoch) => self.begin_epoch(epoch, time),
            Event::Note(note) => self.note(note),
        }
    }

    /// Changes a queue, and keeps its alarms and the totals up to date.
    #[inline]
    fn edit(
        &mut self,
        id: QueueId,
        edit: impl FnOnce(&mut Queue, &Definition, &mut Vec<Entry>, &mut Effects) -> Decoded<()>,
    ) -> Decoded<()> {
        let (definition, queue) = self.held.families.get_mut(id).ok_or(NO_QUEUE)?.parts_mut(id.role());
        let before = queue.totals();
        edit(queue, definition, &mut self.moving, &mut self.effects)?;
        self.totals = self.totals + queue.totals() - before;
        self.alarms.arm(id, definition, queue);
        if self.moving.is_empty() && self.moving.capacity() > MOVING_CAPACITY_KEPT {
            self.moving = Vec::new();
        }
        Ok(())
    }

    #[inline]
    fn store(&mut self, store: &Store<'_>, time: Millis) -> Decoded<()> {
        if !(1..ID_MAX).contains(&store.first_id) {
            return Err(Malformed("an id is out of range"));
        }
        self.held.next_id = self.held.next_id.max(store.first_id + store.sizes.len() as u64);
        self.edit(store.queue, |queue, definition, entries, effects| {
            let Terms { priority, flags, lease: own_lease, ttl: own_ttl, due } = store.terms;
            let mut entry = Entry { sent_at: time, priority, flags, own_lease, own_ttl, ..Entry::default() };
            entry.live_for(store.ttl, if let Due::At(due) = due { due } else { time });
            entries.resize(store.sizes.len(), entry);
            for ((entry, &bytes), id) in entries.iter_mut().zip(&*store.sizes).zip(store.first_id..) {
                (entry.id, entry.bytes) = (id, bytes);
            }
            enter(queue, store.queue, definition, entries);
            if let Due::At(due) = due {
                return park(&mut queue.contents, entries, due);
            }
            effects.stirred.push(store.queue);
            queue.contents.put(Place::Ready, entries)
        })
    }

    #[inline]
    fn move_entries(&mut self, moved: &Move, by: Option<&Arc<str>>, time: Millis) -> Decoded<()> {
        let (id, fate) = (moved.queue, &moved.fate);
        let mut next_serial = self.held.next_serial;
        let mut departures = 0;
        self.edit(id, |queue, definition, entries, effects| {
            let locked_suspects = queue.contents.locked_suspects;
            queue.contents.take(moved.from, &moved.runs, entries)?;
            // Either may have held up the messages behind it.
            if queue.contents.locked_suspects < locked_suspects
                || (moved.from == Place::Ready && fate.cause != Cause::Delivered)
            {
                effects.stirred.push(id);
            }
            if moved.from == Place::Locked && !matches!(fate.to, To::Locked(_)) {
                unlock(&mut queue.contents, entries, fate, effects)?;
            }
            if let Some(amendment) = &fate.amendment {
                amend(entries, amendment, time);
            }
            match fate.to {
                To::Gone | To::Queue(_) => {
                    departures = entries.len() as u64;
                    *exit(&mut queue.left, fate) += departures;
                    if fate.to == To::Gone {
                        effects.departed.extend(moved.runs.iter().map(|run| (run.id, run.count)));
                        entries.clear();
                    }
                    Ok(())
                }
                To::Locked(lock) => {
                    self::lock(&mut queue.contents, entries, (moved.from, by), lock, &mut next_serial)
                }
                To::Parked(rank) => park(&mut queue.contents, entries, rank),
                To::Ready => {
                    effects.stirred.push(id);
                    entries.iter().for_each(|entry| effects.returned.include(IdRange::of(entry.id)));
                    make_ready(queue, id, definition, entries, moved.from, time)
                }
            }
        })?;
        (self.held.next_serial, self.departures) = (next_serial, self.departures + departures);
        if let To::Queue(target) = fate.to { self.move_in(target, time) } else { Ok(()) }
    }

    fn move_in(&mut self, id: QueueId, time: Millis) -> Decoded<()> {
        self.edit(id, |queue, definition, entries, effects| {
            for entry in entries.iter_mut() {
                // Dead letters and journal entries do not expire.
                (entry.arrived_at, entry.life) = (time.max(1), if id.is_main() { entry.life } else { 0 });
            }
            effects.stirred.push(id);
            entries.iter().for_each(|entry| effects.returned.include(IdRange::of(entry.id)));
            enter(queue, id, definition, entries);
            queue.contents.put(Place::Ready, entries)
        })
    }

    fn clear(&mut self, id: QueueId) -> Decoded<()> {
        self.departures += 1;
        self.edit(id, |queue, _, _, effects| {
            queue.left.purged += queue.contents.totals().rows;
            discard(&mut queue.contents, effects);
            Ok(())
        })
    }

    fn define(&mut self, id: QueueId, definition: &Arc<Definition>) -> Decoded<()> {
        match self.held.families.get_mut(id) {
            Some(family) if family.definition.name == definition.name => {
                family.definition = Arc::clone(definition)
            }
            None if id.is_main()
                && id.family() >= self.held.next_family
                && !self.names.contains_key(&definition.name) =>
            {
                let family = Family::new(Arc::clone(definition));
                self.totals = self.totals + family.totals();
                self.names.insert(Arc::clone(&definition.name), id);
                self.held.families.insert(id, family);
                self.held.next_family = id.family() + 1;
            }
            _ => return Err(Malformed("a queue's name or number is used twice")),
        }
        self.effects.stirred.push(id);
        Role::ALL.into_iter().for_each(|role| self.arm(id.with(role)));
        Ok(())
    }

    fn delete(&mut self, id: QueueId) -> Decoded<()> {
        if id.family() == QueueId::STORE.family() {
            return Err(NO_QUEUE);
        }
        let mut family = self.held.families.remove(id).ok_or(NO_QUEUE)?;
        self.names.remove(&family.definition.name);
        self.totals = self.totals - family.totals();
        self.departures += 1;
        for role in Role::ALL {
            let queue = family.member_mut(role);
            for timeline in [Timeline::Wall, Timeline::Steady] {
                self.alarms.reset(timeline, id.with(role), &mut queue.armed[timeline as usize], NEVER);
            }
            discard(&mut queue.contents, &mut self.effects);
            self.claims -= queue.extras.claims.len();
            self.effects.stirred.push(id.with(role));
        }
        self.effects.garbage.push(Box::new(family));
        Ok(())
    }

    fn set(&mut self, id: QueueId, setting: &Setting) -> Decoded<()> {
        self.edit(id, |queue, _, _, _| queue.extras.apply(setting))?;
        match setting {
            Setting::Claims(claims) => self.claims += claims.len() as u64,
            Setting::Lapsed(digests) => self.claims -= digests.len() as u64,
            Setting::Value(..) => {}
        }
        Ok(())
    }

    /// The queue may be gone, and then only the history has a use for it.
    fn note(&mut self, note: &Note) -> Decoded<()> {
        if self.held.families.get(note.queue).is_none() {
            return Ok(());
        }
        self.edit(note.queue, |queue, _, _, _| {
            let counter = match note.outcome {
                Outcome::Refused(Refusal::Aborted) => return Ok(()),
                Outcome::Refused(_) => &mut queue.refused,
                Outcome::Duplicate(_) => &mut queue.duplicates,
            };
            *counter = counter.saturating_add(note.count);
            Ok(())
        })
    }

    fn begin_epoch(&mut self, epoch: &Epoch, time: Millis) -> Decoded<()> {
        if !(self.held.next_id..=epoch.reserved_id).contains(&epoch.next_id)
            || epoch.reserved_id.max(epoch.steady) >= ID_MAX
        {
            return Err(Malformed("ids go backwards"));
        }
        let held = &mut self.held;
        held.opened_id = if epoch.epoch == held.epoch { held.opened_id } else { epoch.next_id };
        (held.epoch, held.next_id, held.reserved_id) = (epoch.epoch, epoch.next_id, epoch.reserved_id);
        held.clocks = Now { wall: time, steady: epoch.steady };
        Ok(())
    }
}

fn discard(contents: &mut Contents, effects: &mut Effects) {
    effects.relieved.extend(contents.holds.keys());
    if contents.totals().rows > 0 {
        effects.garbage.push(Box::new(std::mem::replace(contents, Contents::EMPTY)));
    }
}

/// Dead-letter queues and journals go by arrival alone.
#[inline]
fn ready_rank(id: QueueId, entry: &Entry) -> u64 {
    if id.is_main() { rank_of_priority(entry.priority) } else { 0 }
}

/// Gives an entry the tail of its priority.
#[inline]
fn arrive(queue: &mut Queue, id: QueueId, definition: &Definition, entry: &mut Entry) {
    let ordered = entry.id > queue.highest_id && (entry.priority < ORDERED_PRIORITIES || !id.is_main());
    entry.flags.set(Flags::INDEXED, !ordered);
    entry.flags.set(Flags::BY_ID, definition.options.order_by_id && id.is_main());
    (entry.rank, entry.arrival) = (ready_rank(id, entry), queue.next_arrival);
    queue.next_arrival += 1;
    queue.highest_id = queue.highest_id.max(entry.id);
}

#[inline]
fn enter(queue: &mut Queue, id: QueueId, definition: &Definition, entries: &mut [Entry]) {
    queue.entered += entries.len() as u64;
    entries.iter_mut().for_each(|entry| arrive(queue, id, definition, entry));
}

fn park(contents: &mut Contents, entries: &mut Vec<Entry>, rank: u64) -> Decoded<()> {
    for entry in entries.iter_mut() {
        entry.rank = rank;
        entry.flags.set(Flags::INDEXED, true);
    }
    contents.put(Place::Parked, entries)
}

fn make_ready(
    queue: &mut Queue,
    id: QueueId,
    definition: &Definition,
    entries: &mut Vec<Entry>,
    from: Place,
    time: Millis,
) -> Decoded<()> {
    for entry in entries.iter_mut() {
        if from == Place::Parked || std::mem::take(&mut entry.parked_rank) != 0 {
            arrive(queue, id, definition, entry);
            // Elsewhere it is the time of the dead-lettering or journaling, which stays.
            entry.arrived_at = if id.is_main() { time.max(1) } else { entry.arrived_at };
        } else {
            entry.rank = ready_rank(id, entry);
        }
    }
    queue.contents.put(Place::Ready, entries)
}

#[inline]
fn lock(
    contents: &mut Contents,
    entries: &mut Vec<Entry>,
    (from, by): (Place, Option<&Arc<str>>),
    lock: Lock,
    next_serial: &mut u64,
) -> Decoded<()> {
    if from != Place::Locked {
        let name = by.ok_or(Malformed("a lock has no holder"))?;
        let hold = || Hold { name: Arc::clone(name), locks: 0, first_serial: *next_serial };
        contents.holds.entry(lock.holder).or_insert_with(hold).locks += entries.len() as u64;
        for entry in entries.iter_mut() {
            entry.parked_rank = if from == Place::Parked { entry.rank } else { 0 };
            (entry.rank, entry.holder) = (*next_serial, lock.holder);
            *next_serial += 1;
        }
    }
    for entry in entries.iter_mut() {
        (entry.deadline, entry.lease) = (lock.deadline, lock.lease);
        entry.flags.set(Flags::TAKEN, lock.taken);
    }
    contents.put(Place::Locked, entries)
}

#[inline]
fn unlock(contents: &mut Contents, entries: &mut [Entry], fate: &Fate, effects: &mut Effects) -> Decoded<()> {
    const NO_HOLD: Malformed = Malformed("a lock has no holder");
    for alike in entries.chunk_by(|one, next| one.holder == next.holder) {
        let holder = alike[0].holder;
        let hold = contents.holds.get_mut(&holder).ok_or(NO_HOLD)?;
        hold.locks = hold.locks.checked_sub(alike.len() as u64).ok_or(NO_HOLD)?;
        if hold.locks == 0 {
            contents.holds.remove(&holder);
        }
        effects.relieved.push(holder);
    }
    if fate.to != To::Gone {
        for entry in entries {
            (entry.holder, entry.deadline, entry.lease) = (0, NEVER, Lease::UNSET);
            entry.flags.set(Flags::TAKEN, false);
            // `make_ready` needs it, to know that the entry has no old place to go back to.
            entry.parked_rank = if fate.to == To::Ready { entry.parked_rank } else { 0 };
        }
    }
    Ok(())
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
        (Cause::Redriven, _) => &mut left.redriven,
        (_, To::Queue(_)) => &mut left.dead_lettered,
        (Cause::Expired, _) => &mut left.expired,
        (Cause::Evicted, _) => &mut left.evicted,
        (Cause::Trimmed, _) => &mut left.trimmed,
        (Cause::ExpressDiscarded, _) => &mut left.express_discarded,
        _ => &mut left.removed,
    }
}
