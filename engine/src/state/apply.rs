//! Applying events. Nothing else changes an entry or a counter, so the counters always add up.
//!
//! An error means that the event does not fit the state: bad bytes in a replay, or else our own fault.

use std::sync::Arc;

use super::edit::{self, Edit};
use super::{Family, State, Timeline};
use crate::filter::Filter;
use crate::format::codec::{Decoded, Malformed};
use crate::format::event::checked_id;
use crate::model::cause::{Cause, Refusal};
use crate::model::event::{Clear, Epoch, Event, Move, Setting, Store, To};
use crate::model::limits::ID_MAX;
use crate::model::message::Due;
use crate::model::note::{Note, Outcome};
use crate::model::queue::{Definition, Kind, QueueId, Role};
use crate::model::time::{Millis, NEVER, Now};

const NO_QUEUE: Malformed = Malformed("an event names a queue that does not exist");
const MOVING_CAPACITY_KEPT: usize = 4096;
/// A send of this many like messages takes one descent into a table, and gains nothing from company.
const STRETCH_LONG: usize = 64;
/// About 15 MB, and as much again while they are sorted.
const GATHERED_MAX: usize = 1 << 17;
/// Ready messages of a few priorities meet few pages however many are gathered.
const GATHERED_ALIKE_MAX: usize = 1024;

/// What sends have in common that enter their queue together.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Gathering {
    queue: QueueId,
    are_scheduled: bool,
}

impl Gathering {
    #[inline]
    fn of(store: &Store<'_>) -> Gathering {
        Gathering { queue: store.queue, are_scheduled: matches!(store.terms.due, Due::At(_)) }
    }
}

impl State {
    #[inline]
    pub(crate) fn apply(&mut self, event: &Event<'_>, by: Option<&Arc<str>>, time: Millis) -> Decoded<()> {
        debug_assert!(self.gathering.is_none(), "gathered sends were left out of their queue");
        match event {
            Event::Store(store) => self.gather(store, time).and_then(|()| self.enter_gathered()),
            Event::Move(moved) => self.move_entries(moved, by, time),
            Event::Clear(Clear { queue, deletes: None, .. }) => self.clear(*queue),
            Event::Clear(Clear { queue, .. }) => self.delete(*queue),
            Event::Define(define) => self.define(define.queue, &define.definition),
            Event::Set(queue, setting) => self.set(*queue, setting),
            Event::Epoch(epoch) => self.begin_epoch(epoch, time),
            Event::Note(note) => self.note(note),
        }
    }

    /// The same, but a send may stay out of its queue until [`State::enter_gathered`], which must come before
    /// anything looks at its entries or counters. Sends of scattered priorities or due times then meet each
    /// page once.
    #[inline]
    pub(crate) fn apply_soon(
        &mut self,
        event: &Event<'_>,
        by: Option<&Arc<str>>,
        time: Millis,
    ) -> Decoded<()> {
        match event {
            Event::Store(store) if store.remark.is_none() && store.sizes.len() < STRETCH_LONG => {
                let gathering = Gathering::of(store);
                let is_alike = !gathering.are_scheduled
                    && self.moving.last().is_some_and(|last| last.priority == store.terms.priority);
                let gathered_max = if is_alike { GATHERED_ALIKE_MAX } else { GATHERED_MAX };
                if self.gathering != Some(gathering) || self.moving.len() >= gathered_max {
                    self.enter_gathered()?;
                    // So that the error is about this event, and not a later one.
                    self.held.families.get(store.queue).ok_or(NO_QUEUE)?;
                }
                self.gather(store, time)
            }
            _ => self.enter_gathered().and_then(|()| self.apply(event, by, time)),
        }
    }

    #[inline]
    pub(crate) fn enter_gathered(&mut self) -> Decoded<()> {
        let Some(Gathering { queue, are_scheduled }) = self.gathering.take() else { return Ok(()) };
        self.edit(queue, |edit| edit.store(are_scheduled)).inspect_err(|_| self.moving.clear())
    }

    /// Changes a queue, and keeps all that follows from its entries up to date.
    #[inline]
    fn edit(&mut self, id: QueueId, change: impl FnOnce(&mut Edit<'_>) -> Decoded<()>) -> Decoded<()> {
        let (definition, queue) = self.held.families.get_mut(id).ok_or(NO_QUEUE)?.parts_mut(id.role());
        let before = queue.totals();
        let sessions =
            (definition.options.sessions && id.is_main()).then(|| self.sessions.entry(id).or_default());
        let mut edit =
            Edit { id, definition, queue, sessions, entries: &mut self.moving, effects: &mut self.effects };
        change(&mut edit)?;
        edit.queue.sessions = edit.sessions.as_ref().map_or(0, |sessions| sessions.len());
        if edit.view().relays() {
            self.relays.note(edit.view());
        }
        self.totals = self.totals + queue.totals() - before;
        self.alarms.arm(id, definition, queue);
        if self.moving.is_empty() && self.moving.capacity() > MOVING_CAPACITY_KEPT {
            self.moving = Vec::new();
        }
        Ok(())
    }

    #[inline]
    fn gather(&mut self, store: &Store<'_>, time: Millis) -> Decoded<()> {
        self.held.next_id = self.held.next_id.max(checked_id(store.first_id)? + store.sizes.len() as u64);
        self.gathering = Some(Gathering::of(store));
        edit::add_sent(&mut self.moving, store, time);
        Ok(())
    }

    #[inline]
    fn move_entries(&mut self, moved: &Move, by: Option<&Arc<str>>, time: Millis) -> Decoded<()> {
        let (mut next_serial, cause) = (self.held.next_serial, moved.fate.cause);
        self.edit(moved.queue, |edit| edit.move_out(moved, by, time, &mut next_serial))?;
        self.held.next_serial = next_serial;
        let count = || moved.runs.iter().map(|run| u64::from(run.count)).sum::<u64>();
        if matches!(moved.fate.to, To::Gone | To::Queue(_)) {
            self.departures += count();
        }
        if cause == Cause::LockExpired {
            self.expired_locks += count();
        }
        match moved.fate.to {
            To::Queue(target) => self.edit(target, |edit| edit.move_in(moved.from, cause, time)),
            To::Copy(target) => self.edit(target, |edit| {
                let has_bodies = edit.view().kind() != Kind::Incoming;
                edit.effects
                    .copied
                    .extend(moved.runs.iter().filter(|_| has_bodies).map(|run| (run.id, run.count)));
                edit.move_in(moved.from, cause, time)
            }),
            To::Skip(target) if cause == Cause::Duplicate => {
                self.count(target, Outcome::Duplicate(0), count())
            }
            To::Skip(target) => self.count(target, Outcome::Refused(Refusal::QueueFull), count()),
            _ => Ok(()),
        }
    }

    fn clear(&mut self, id: QueueId) -> Decoded<()> {
        self.departures += 1;
        self.edit(id, |edit| {
            edit.clear();
            Ok(())
        })
    }

    fn define(&mut self, id: QueueId, definition: &Arc<Definition>) -> Decoded<()> {
        match self.held.families.get_mut(id) {
            Some(family)
                if (&family.definition.name, family.definition.kind)
                    == (&definition.name, definition.kind) =>
            {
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
                self.relays.add(id, definition.kind);
            }
            _ => return Err(Malformed("a queue's name or number is used twice")),
        }
        self.held.families.view(id).into_iter().for_each(|view| self.relays.note(view));
        self.effects.stirred.push(id);
        self.effects
            .relieved
            .extend(self.sessions.get(&id).into_iter().flat_map(|sessions| sessions.owners()));
        Role::ALL.into_iter().for_each(|role| self.arm(id.with(role)));
        Ok(())
    }

    fn delete(&mut self, id: QueueId) -> Decoded<()> {
        if id.family() == QueueId::STORE.family() {
            return Err(NO_QUEUE);
        }
        let roles: Vec<Role> =
            self.held.families.get(id).ok_or(NO_QUEUE)?.members().map(|(role, _)| role).collect();
        roles.iter().try_for_each(|role| self.clear(id.with(*role)))?;
        let mut family = self.held.families.remove(id).ok_or(NO_QUEUE)?;
        self.names.remove(&family.definition.name);
        self.totals = self.totals - family.totals();
        for role in roles {
            let queue = family.member_mut(role);
            for timeline in [Timeline::Wall, Timeline::Steady] {
                self.alarms.reset(timeline, id.with(role), &mut queue.armed[timeline as usize], NEVER);
            }
            self.claims -= queue.extras.claims.len();
        }
        self.effects.stirred.extend(Role::ALL.map(|role| id.with(role)));
        let router = self.relays.remove(id, family.definition.kind);
        self.effects.garbage.push(Box::new((family, router, self.sessions.remove(&id))));
        Ok(())
    }

    fn set(&mut self, id: QueueId, setting: &Setting) -> Decoded<()> {
        self.edit(id, |edit| edit.queue.extras.apply(setting))?;
        match setting {
            Setting::Claims(claims) => self.claims += claims.len() as u64,
            Setting::Lapsed(digests) => self.claims -= digests.len() as u64,
            Setting::Rule(name, text) => {
                let filter = text
                    .as_deref()
                    .map(Filter::sql)
                    .transpose()
                    .map_err(|_| Malformed("a rule's filter is bad"))?;
                self.relays.set_rule(self.held.families.view(id).ok_or(NO_QUEUE)?, name, filter);
            }
            Setting::Value(key, _) => self.effects.changed_keys |= 1 << super::key_group(key),
        }
        Ok(())
    }

    /// The queue may be gone, and then only the history has a use for it.
    fn note(&mut self, note: &Note) -> Decoded<()> {
        if self.held.families.get(note.queue).is_some() {
            self.count(note.queue, note.outcome, note.count)
        } else {
            Ok(())
        }
    }

    /// Counts messages that did not enter a queue.
    fn count(&mut self, id: QueueId, outcome: Outcome, messages: u64) -> Decoded<()> {
        self.edit(id, |edit| {
            let counter = match outcome {
                Outcome::Refused(Refusal::Aborted) => return Ok(()),
                Outcome::Refused(_) => &mut edit.queue.refused,
                Outcome::Duplicate(_) => &mut edit.queue.duplicates,
            };
            *counter = counter.saturating_add(messages);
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
        if epoch.epoch != held.epoch {
            (held.opened_id, self.expired_locks) = (epoch.next_id, 0);
        }
        (held.epoch, held.next_id, held.reserved_id) = (epoch.epoch, epoch.next_id, epoch.reserved_id);
        (held.clocks, held.applied) = (Now { wall: time, steady: epoch.steady }, epoch.applied);
        Ok(())
    }
}
