//! Applying events after some were lost, for a salvage. It prefers a duplicate to a loss.
//!
//! Past a gap, keys and places no longer match, so events find their messages by id. What a later
//! event would destroy, but may have left in the gap, goes to the store's dead letters instead.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{State, View};
use crate::format::codec::Decoded;
use crate::format::history::Teller;
use crate::model::cause::Cause;
use crate::model::entry::{Entry, Place};
use crate::model::event::{Amendment, Clear, Define, Epoch, Event, Fate, Move, Run, Setting, Store, To};
use crate::model::message::Message;
use crate::model::queue::{Definition, Kind, QueueId, Role};
use crate::model::remark::{DeadLetterReason, Remark, SessionTag};
use crate::model::time::Millis;

const RUN_ENTRIES_MAX: u32 = 65_536;

#[derive(Default)]
pub(crate) struct Mender {
    /// Messages below this id may have moved in a gap. `None` before the first.
    doubtful_below: Option<u64>,
    /// The families whose definitions were lost.
    stand_ins: BTreeSet<QueueId>,
    pub(crate) dead_lettered: u64,
    /// What it has done on its own account.
    pub(crate) history: Teller,
    /// Of the latest event.
    pub(crate) time: Millis,
}

impl Mender {
    /// Ends all locks, since nobody knows what became of them. Later ones are passed over.
    pub(crate) fn note_gap(&mut self, state: &mut State) -> Decoded<()> {
        if self.doubtful_below.replace(state.held.next_id).is_some() {
            return Ok(());
        }
        let back =
            |entry: &Entry| if entry.parked_rank == 0 { To::Ready } else { To::Parked(entry.parked_rank) };
        for queue in Vec::from_iter(state.held.families.views().map(|view| view.id)) {
            self.move_each(state, (queue, Place::Locked), |entry| {
                Some(Fate::new(back(entry), Cause::Crash))
            })?;
        }
        Ok(())
    }

    pub(crate) fn has_met_a_gap(&self) -> bool {
        self.doubtful_below.is_some()
    }

    /// The names of those whose definitions it had to make up, if they are still there.
    pub(crate) fn stand_ins(&self, state: &State) -> Vec<String> {
        let families = self.stand_ins.iter().filter_map(|id| state.held.families.get(*id));
        families.map(|family| family.definition.name.to_string()).collect()
    }

    pub(crate) fn apply(
        &mut self,
        state: &mut State,
        event: &Event<'_>,
        by: Option<&Arc<str>>,
        time: Millis,
    ) -> Decoded<()> {
        self.time = time;
        let Some(doubtful_below) = self.doubtful_below else { return state.apply(event, by, time) };
        match event {
            Event::Store(store) => {
                self.provide(state, store.queue)?;
                let remark = in_present_session(state, store.queue, &store.remark);
                self.run(state, Event::Store(Store { remark, ..store.clone() }))
            }
            Event::Move(moved) => self.move_by_id(state, moved),
            Event::Clear(clear) => self.clear(state, clear, doubtful_below),
            Event::Define(define) => self.define(state, define),
            Event::Set(queue, setting) => self.set(state, *queue, setting),
            Event::Epoch(epoch) => {
                let next_id = epoch.next_id.max(state.held.next_id);
                self.run(
                    state,
                    Event::Epoch(Epoch { next_id, reserved_id: epoch.reserved_id.max(next_id), ..*epoch }),
                )
            }
            Event::Note(_) => state.apply(event, by, time),
        }
    }

    /// Takes in messages with consecutive ids of which nothing is known but their stored bytes.
    pub(crate) fn adopt(&mut self, state: &mut State, first_id: u64, sizes: &[u32]) -> Decoded<()> {
        let (queue, terms, sizes) = (QueueId::STORE, Message::new("").terms, Cow::Borrowed(sizes));
        self.run(state, Event::Store(Store { queue, first_id, terms, ttl: 0, remark: None, sizes }))?;
        self.evacuate(
            state,
            queue,
            u64::MAX,
            "the record of its queue was lost, and it may have been settled",
        )
    }

    /// Removes the messages with these ascending ids, and tells `removed` of each in each queue.
    pub(crate) fn remove(
        &mut self,
        state: &mut State,
        (ids, cause): (&[u64], Cause),
        mut removed: impl FnMut(&Arc<str>, u64),
    ) -> Decoded<()> {
        let (is_gone, held) = (|id: u64| ids.binary_search(&id).is_ok(), state.held.clone());
        for view in held.families.views().filter(|view| !ids.is_empty() && view.kind() != Kind::Incoming) {
            let name = view.reference().name;
            for place in Place::ALL {
                self.move_each(state, (view.id, place), |entry| {
                    is_gone(entry.id).then(|| removed(&name, entry.id)).map(|()| Fate::new(To::Gone, cause))
                })?;
            }
            // A lost message must get in when it is sent again.
            let claims =
                view.queue.extras.claims.rows().filter(|claim| cause == Cause::Lost && is_gone(claim.id));
            self.set(state, view.id, &Setting::Lapsed(claims.map(|claim| claim.digest).collect()))?;
        }
        Ok(())
    }

    fn run(&self, state: &mut State, event: Event<'_>) -> Decoded<()> {
        state.apply(&event, None, self.time)
    }

    /// Makes a family whose definition was lost.
    fn provide(&mut self, state: &mut State, queue: QueueId) -> Decoded<()> {
        if state.held.families.get(queue).is_some() {
            return Ok(());
        }
        let mut name = format!("salvaged-{}", queue.family());
        while state.names.contains_key(name.as_str()) {
            name.push('+');
        }
        self.stand_ins.insert(queue.with(Role::Main));
        self.create(state, queue.with(Role::Main), Definition { name: name.into(), ..Definition::default() })
    }

    /// Makes a topic whose definition was lost, by the name of a subscription. Says whether it is there.
    fn provide_topic(&mut self, state: &mut State, topic: QueueId, subscription: &str) -> Decoded<bool> {
        let name = subscription.rsplit_once('/').map(|(name, _)| name);
        let name = name.filter(|name| !name.is_empty() && !state.names.contains_key(*name));
        if let Some(name) = name.filter(|_| state.held.families.get(topic).is_none()) {
            self.stand_ins.insert(topic);
            self.create(
                state,
                topic,
                Definition { name: name.into(), kind: Kind::Topic, ..Definition::default() },
            )?;
        }
        Ok(state.relays.router(topic).is_some())
    }

    fn create(&self, state: &mut State, queue: QueueId, definition: Definition) -> Decoded<()> {
        let next_family = std::mem::take(&mut state.held.next_family);
        self.run(state, Event::Define(Define { queue, definition: Arc::new(definition), before: None }))?;
        state.held.next_family = state.held.next_family.max(next_family);
        Ok(())
    }

    fn define(&mut self, state: &mut State, Define { queue, definition, .. }: &Define) -> Decoded<()> {
        let (queue, mut definition) = (*queue, Definition::clone(definition));
        if let Kind::Subscription(topic) = definition.kind
            && !self.provide_topic(state, topic, &definition.name)?
        {
            definition.kind = Kind::Queue;
            self.stand_ins.insert(queue);
        }
        if let Some(namesake) = state.names.get(&definition.name).copied().filter(|other| *other != queue) {
            self.clear(state, &Clear { queue: namesake, messages: 0, deletes: Some("".into()) }, u64::MAX)?;
        }
        let Some(family) = state.held.families.get_mut(queue) else {
            return self.create(state, queue, definition);
        };
        let before = Arc::clone(&family.definition);
        if definition.kind != before.kind {
            return Ok(());
        } else if definition.name != before.name {
            family.definition =
                Arc::new(Definition { name: Arc::clone(&definition.name), ..Definition::clone(&before) });
            let moved = state.names.remove(&before.name).map(|id| (Arc::clone(&definition.name), id));
            state.names.extend(moved);
            state.totals = state.held.totals();
            self.stand_ins.remove(&queue);
        }
        let (old, new) = (&before.options, &definition.options);
        if old.sessions != new.sessions || (old.order_by_id && !new.order_by_id) {
            self.evacuate(state, queue, u64::MAX, "its queue was empty later, so it may have been settled")?;
        }
        self.run(state, Event::Define(Define { queue, definition: Arc::new(definition), before: None }))
    }

    fn clear(&mut self, state: &mut State, clear: &Clear, doubtful_below: u64) -> Decoded<()> {
        if state.held.families.get(clear.queue).is_none()
            || clear.queue == QueueId::STORE.with(Role::DeadLetters)
        {
            return Ok(());
        }
        let is_subscription = |view: &View<'_>| view.kind() == Kind::Subscription(clear.queue);
        let deletes_topic = clear.deletes.is_some() && state.relays.router(clear.queue).is_some();
        let below =
            deletes_topic.then(|| state.held.families.views().filter(is_subscription).map(|view| view.id));
        for queue in Vec::from_iter(below.into_iter().flatten()) {
            self.clear(state, &Clear { queue, ..clear.clone() }, doubtful_below)?;
        }
        for role in
            Role::ALL.into_iter().filter(|role| clear.deletes.is_some() || *role == clear.queue.role())
        {
            let why = "its queue was purged or deleted later, but it may have moved on before that";
            self.evacuate(state, clear.queue.with(role), doubtful_below, why)?;
        }
        self.run(state, Event::Clear(clear.clone()))
    }

    fn set(&mut self, state: &mut State, queue: QueueId, setting: &Setting) -> Decoded<()> {
        let Some(view) = state.held.families.view(queue) else { return Ok(()) };
        let mut digests = match setting {
            Setting::Claims(claims) => claims.iter().map(|claim| claim.digest).collect(),
            Setting::Lapsed(digests) => digests.clone(),
            _ => Vec::new(),
        };
        digests.retain(|digest| view.queue.extras.claims.get(digest).is_some());
        self.run(state, Event::Set(queue, Setting::Lapsed(digests)))?;
        if matches!(setting, Setting::Lapsed(_)) {
            Ok(())
        } else {
            self.run(state, Event::Set(queue, setting.clone()))
        }
    }

    fn move_by_id(&mut self, state: &mut State, Move { queue, runs, fate, .. }: &Move) -> Decoded<()> {
        if matches!(fate.to, To::Locked(_)) {
            return Ok(());
        }
        let Some(view) = state.held.families.view(*queue) else { return Ok(()) };
        for id in Vec::from_iter(runs.iter().flat_map(|run| ids_to_look_for(view, run))) {
            let found = state.held.families.view(*queue).and_then(|view| view.contents().find(id));
            let Some((from, entry)) = found else { continue };
            let (target, mut fate) = (fate.to.target().unwrap_or(*queue), fate.clone());
            self.provide(state, target)?;
            if let Some(remark) = fate.amendment.as_mut().and_then(|amendment| amendment.remark.as_mut()) {
                *remark = in_present_session(state, target, remark);
            }
            let moved = Move { queue: *queue, from, runs: SmallVec::inline([Run::of(&entry)]), fate };
            self.run(state, Event::Move(Cow::Owned(moved)))?;
        }
        Ok(())
    }

    /// Moves a queue's messages below an id to the store's dead letters.
    fn evacuate(&mut self, state: &mut State, queue: QueueId, below: u64, why: &str) -> Decoded<()> {
        let Some(view) = state.held.families.view(queue).filter(|view| view.kind() != Kind::Incoming) else {
            return Ok(());
        };
        let origin = Some(view.definition.name.to_string()).filter(|name| !name.is_empty());
        let (reason, description) = (Some(DeadLetterReason::Salvaged), why.to_owned());
        let (to, mut count) = (To::Queue(QueueId::STORE.with(Role::DeadLetters)), 0);
        let common = Remark { reason, description, origin, ..Remark::default() };
        for place in Place::ALL {
            self.move_each(state, (queue, place), |entry| {
                let remark =
                    Some(Some(Arc::new(Remark { session: entry.session().cloned(), ..common.clone() })));
                count += u64::from(entry.id < below);
                (entry.id < below)
                    .then(|| Fate::amended(to, Cause::Salvaged, Amendment { remark, ..Amendment::default() }))
            })?;
        }
        self.dead_lettered += count;
        Ok(())
    }

    /// Moves those of a place that `decide` has a fate for, and tells the history unless that only ends a lock.
    fn move_each(
        &mut self,
        state: &mut State,
        (queue, from): (QueueId, Place),
        mut decide: impl FnMut(&Entry) -> Option<Fate>,
    ) -> Decoded<()> {
        let Some(table) = state.held.families.view(queue).map(|view| view.place(from).clone()) else {
            return Ok(());
        };
        let mut decided = table.rows().filter_map(|entry| Some((decide(&entry)?, entry))).peekable();
        while let Some((fate, first)) = decided.next() {
            let mut run = Run::of(&first);
            let mut joins = |(other, entry): &(Fate, Entry)| {
                *other == fate && run.count < RUN_ENTRIES_MAX && run.extend(from, entry)
            };
            while decided.next_if(&mut joins).is_some() {}
            let is_told = fate.cause != Cause::Crash;
            let event = Event::Move(Cow::Owned(Move { queue, from, runs: SmallVec::inline([run]), fate }));
            if is_told {
                self.history.tell(&event, Some("a salvage"), self.time);
            }
            self.run(state, event)?;
            state.effects.clear();
        }
        Ok(())
    }
}

/// A run may claim billions, so the work is bounded by what the queue holds.
fn ids_to_look_for(view: View<'_>, run: &Run) -> Vec<u64> {
    let ids = run.id..run.id + u64::from(run.count);
    if u64::from(run.count) <= view.contents().totals().rows {
        return ids.collect();
    }
    let held = Place::ALL.into_iter().flat_map(|place| view.place(place).rows()).map(|entry| entry.id);
    BTreeSet::from_iter(held.filter(|id| ids.contains(id))).into_iter().collect()
}

/// A session whose end was lost keeps its number, and its later messages must join it.
fn in_present_session(state: &State, queue: QueueId, remark: &Option<Arc<Remark>>) -> Option<Arc<Remark>> {
    let renumbered = remark.as_deref().and_then(|remark| {
        let name = Arc::clone(&remark.session.as_ref()?.name);
        let (number, _) = state.sessions(queue)?.get(&name)?;
        Some(Arc::new(Remark { session: Some(SessionTag { number, name }), ..remark.clone() }))
    });
    renumbered.or_else(|| remark.clone())
}
