//! The way of a send or a commit through the driver: given ids and a place under the lock, or refused.

use std::sync::Arc;

use restante_wal::Position;

use super::parcel::Parcel;
use super::reply::Reply;
use super::turn::Turn;
use super::{Driver, Mode, Urgency};
use crate::model::cause::Refusal;
use crate::model::entry::Place;
use crate::model::error::{Error, Result};
use crate::model::message::Sent;
use crate::model::note::Outcome;
use crate::model::queue::{Address, Kind, QueueRef};
use crate::rules::duplicates::{self, Sifting};
use crate::rules::moves::Moves;
use crate::rules::relay::{self, Dispatch};
use crate::rules::send::{self, Consignment};
use crate::rules::transaction::Dealings;
use crate::state::View;
use crate::storage::cache::SMALL_BYTES_MAX;
use crate::table::Totals;

/// Where the messages of a parcel go, who sends them, and what else is to happen with that.
#[derive(Clone, Copy)]
pub(super) struct Posting<'a> {
    pub(super) targets: &'a [QueueRef],
    pub(super) by: Option<&'a Arc<str>>,
    pub(super) dealings: Option<&'a Dealings>,
}

impl<'a> Posting<'a> {
    #[inline]
    fn to(address: &'a Address) -> Posting<'a> {
        Posting { targets: std::slice::from_ref(&address.queue), by: address.by.as_ref(), dealings: None }
    }
}

/// What became of each message of a parcel.
pub(crate) struct Posted {
    first_id: u64,
    messages: usize,
    duplicates: Vec<(usize, u64)>,
    /// By the index among those that were stored.
    skipped: Vec<(usize, String)>,
}

impl Posted {
    #[inline]
    pub(crate) fn one(self) -> Sent {
        let (first, skipped) = (self.duplicates.first(), self.skipped.into_iter().map(|(_, queue)| queue));
        let skipped = (skipped.len() > 0).then(|| Arc::new(skipped.collect()));
        Sent { id: first.map_or(self.first_id, |(_, id)| *id), duplicate: first.is_some(), skipped }
    }

    #[inline]
    pub(crate) fn all(self) -> Vec<Sent> {
        let (mut duplicates, mut ids) = (self.duplicates.into_iter().peekable(), self.first_id..);
        let sent = |index| match duplicates.next_if(|(of, _)| *of == index) {
            Some((_, id)) => Sent { id, duplicate: true, skipped: None },
            None => Sent { id: ids.next().unwrap_or_default(), duplicate: false, skipped: None },
        };
        let mut all: Vec<Sent> = (0..self.messages).map(sent).collect();
        if !self.skipped.is_empty() {
            let mut stored: Vec<_> = all.iter_mut().filter(|sent| !sent.duplicate).collect();
            for (index, queue) in self.skipped {
                Arc::make_mut(stored[index].skipped.get_or_insert_default()).push(queue);
            }
        }
        all
    }
}

/// A send or a commit that cannot fail any more.
#[derive(Default)]
pub(super) struct Admitted {
    pub(super) sifting: Sifting,
    moves: Option<Moves>,
}

impl Admitted {
    /// What its execution will give, but for the queues that it skips.
    pub(super) fn foresee(&self, first_id: u64, messages: usize) -> Posted {
        Posted { first_id, messages, duplicates: self.sifting.duplicates.clone(), skipped: Vec::new() }
    }
}

impl Driver {
    #[inline]
    pub(crate) fn send<T: Send + 'static>(
        &self,
        address: &Address,
        mut parcel: Parcel,
        answer: fn(Posted) -> T,
    ) -> Reply<T> {
        if address.is_topic {
            self.route_ahead(std::slice::from_ref(&address.queue), &mut parcel);
        }
        if let Some(refusal) = &parcel.refusal {
            return self.refuse_at_once(Posting::to(address), &parcel, Error::clone(refusal));
        }
        self.call_or_refuse(Urgency::Send(parcel.log_bytes()), address, move |turn, address, admitted| {
            turn.post(Posting::to(address), parcel, admitted, answer)
        })
    }

    /// Runs the filters of those targets that are topics, so that the lock need not be held for it.
    pub(super) fn route_ahead(&self, targets: &[QueueRef], parcel: &mut Parcel) {
        parcel.prepare_dispatch(None);
        let routers = self.core().map(|core| {
            Vec::from_iter(targets.iter().map(|target| core.state.relays.router(target.id).cloned()))
        });
        let (Ok(routers), Some(dispatch)) = (routers, &mut parcel.dispatch) else { return };
        for (index, (target, ..)) in parcel.consignment.messages().enumerate() {
            routers[target].iter().for_each(|router| drop(dispatch.route(targets[target].id, router, index)));
        }
    }

    /// For what is wrong whatever the state, and so need not wait its turn.
    #[cold]
    pub(super) fn refuse_at_once<T>(&self, posting: Posting<'_>, parcel: &Parcel, error: Error) -> Reply<T> {
        self.note_refusal(posting, parcel, Refusal::of(&error));
        Reply::at_once(Err(error))
    }

    pub(super) fn note_refusal(&self, posting: Posting<'_>, parcel: &Parcel, refusal: Refusal) {
        if parcel.len() > 0 && self.settings.mode == Mode::Alone {
            // A store that has stopped or closed keeps no history.
            let _ = self.turn(|turn| turn.note_each(posting, parcel, |_| Some(Outcome::Refused(refusal))));
        }
    }
}

impl Turn<'_> {
    /// Carries out all of a send or a commit, or none of it.
    #[inline]
    pub(super) fn post<T>(
        &mut self,
        posting: Posting<'_>,
        mut parcel: Parcel,
        admitted: Result<()>,
        answer: fn(Posted) -> T,
    ) -> Reply<T> {
        if let Err(no_room) = admitted {
            // That is what the view of a driven store says too, which must leave no note.
            if !matches!(no_room, Error::ReadOnly) {
                self.refuse(posting, parcel, &no_room);
            }
            return Reply::at_once(Err(no_room));
        }
        let mut admitted = Admitted::default();
        if let Err(refusal) = self.admit(posting, &mut parcel, &mut admitted) {
            self.refuse(posting, parcel, &refusal);
            self.write_listed_notes();
            return self.reply(Err(refusal));
        }
        match self.execute(posting, parcel, &mut admitted) {
            Ok((posted, position)) => Reply::after(Ok(answer(posted)), &self.driver.log, position),
            Err(error) => Reply::at_once(Err(error)),
        }
    }

    #[inline]
    pub(super) fn admit(
        &self,
        posting: Posting<'_>,
        parcel: &mut Parcel,
        admitted: &mut Admitted,
    ) -> Result<()> {
        let (state, Posting { targets, dealings, .. }) = (self.state(), posting);
        if let Some(dealings) = dealings {
            dealings.admit(&state.held, self.now, admitted.moves.get_or_insert_default())?;
        }
        admitted.sifting = duplicates::sift(&state.held, targets, &parcel.consignment, self.now);
        let is_new = |index| admitted.sifting.first_id_of(index).is_none();
        let rest =
            (!admitted.sifting.duplicates.is_empty()).then(|| Box::new(parcel.consignment.filtered(is_new)));
        let leaving =
            |queue| dealings.map_or(Totals::default(), |dealings| dealings.leaving(&state.held, queue));
        if send::admit(
            &state.held,
            targets,
            rest.as_deref().unwrap_or(&parcel.consignment),
            leaving,
            self.now,
        )? {
            parcel.prepare_dispatch(None);
        }
        let Some(dispatch) = &mut parcel.dispatch else { return Ok(()) };
        relay::admit(state, (targets, &parcel.consignment), is_new, leaving, dispatch, self.now)
    }

    /// Gives what became of the messages, and how far the log must be durable for that to stand.
    #[inline]
    pub(super) fn execute(
        &mut self,
        posting: Posting<'_>,
        mut parcel: Parcel,
        admitted: &mut Admitted,
    ) -> Result<(Posted, Position)> {
        let (Admitted { sifting, moves }, messages) = (admitted, parcel.len());
        let may_not_wait = sifting.duplicates.is_empty()
            && posting.dealings.is_none()
            && parcel.consignment.is_all_express();
        if !sifting.duplicates.is_empty() {
            self.note_each(posting, &parcel, |index| sifting.first_id_of(index).map(Outcome::Duplicate));
            parcel.retain(|index| sifting.first_id_of(index).is_none());
        }
        if let Some((dealings, moves)) = posting.dealings.zip(moves.as_mut()) {
            dealings.execute(&mut self.step_by(posting.by), moves);
        }
        let mut dispatch = parcel.dispatch.take();
        let (first_id, end) = self.store(posting, parcel, sifting, dispatch.as_deref_mut())?;
        let skipped =
            dispatch.as_mut().map(|dispatch| std::mem::take(&mut dispatch.skipped)).unwrap_or_default();
        dispatch
            .into_iter()
            .filter(|_| messages > 1)
            .for_each(|dispatch| self.later(move |_| drop(dispatch)));
        let position = if may_not_wait { self.reservation_of(first_id + messages as u64 - 1) } else { end };
        Ok((
            Posted { first_id, messages, duplicates: std::mem::take(&mut sifting.duplicates), skipped },
            position,
        ))
    }

    #[cold]
    pub(super) fn refuse(&mut self, posting: Posting<'_>, parcel: Parcel, error: &Error) {
        // Only the queue that refused a transaction counts that, and it may be none of the targets.
        let culprit = error.queue().filter(|_| posting.dealings.is_some());
        let is_behind = |target: &QueueRef, name: &str| {
            let is_its_subscription = |view: View<'_>| view.kind() == Kind::Subscription(target.id);
            let found = || self.state().held.families.view(self.state().find(name)?.id);
            *target.name == *name || found().is_some_and(is_its_subscription)
        };
        let blamed = Vec::from_iter(
            posting.targets.iter().map(|target| culprit.is_none_or(|name| is_behind(target, name))),
        );
        let targets: Vec<usize> = parcel.consignment.messages().map(|(target, ..)| target).collect();
        self.note_each(posting, &parcel, |index| {
            Some(Outcome::Refused(if blamed[targets[index]] { Refusal::of(error) } else { Refusal::Aborted }))
        });
        self.later(move |_| drop(parcel));
    }

    /// Notes each message whose index has an outcome.
    pub(super) fn note_each(
        &mut self,
        posting: Posting<'_>,
        parcel: &Parcel,
        outcome: impl Fn(usize) -> Option<Outcome>,
    ) {
        for (index, (target, tags)) in parcel.tags().enumerate() {
            let is_on_record =
                |outcome: &Outcome| !(parcel.is_offer && matches!(outcome, Outcome::Refused(_)));
            if let Some(outcome) = outcome(index).filter(is_on_record) {
                self.note(&posting.targets[target], posting.by, outcome, tags);
            }
        }
    }

    /// Gives the first id, and where the record ends.
    #[inline]
    fn store(
        &mut self,
        posting: Posting<'_>,
        parcel: Parcel,
        sifting: &Sifting,
        dispatch: Option<&mut Dispatch>,
    ) -> Result<(u64, Position)> {
        let reserved_id = self.state().held.reserved_id;
        let worth_caching = self.is_wanted_soon(posting.targets, &parcel.consignment);
        let mut step = self.step_by(posting.by);
        // First, since a message that is passed on may come back round to its queue.
        sifting.execute(&mut step);
        let first_id = send::execute(&mut step, posting.targets, &parcel.consignment, dispatch);
        if parcel.has_metadata {
            (first_id..)
                .zip(parcel.tags())
                .for_each(|(id, (_, tags))| step.transcript.history.tag(id, tags, step.now.wall));
        }
        if !sifting.duplicates.is_empty() {
            self.write_listed_notes();
        }
        let Parcel { bodies, consignment, .. } = parcel;
        let span = self.append(&bodies)?;
        let (core, sizes) = (&mut *self.core, consignment.sizes());
        if core.state.held.reserved_id != reserved_id {
            let durable = self.driver.log.durable();
            core.reservations.retain(|(_, position)| *position > durable);
            core.reservations.push_back((reserved_id, span.end));
        }
        if !sizes.is_empty() {
            core.stored = span.end;
            core.locations.ledger.record(first_id, span.start, sizes);
        }
        if worth_caching {
            core.cache.add_sent((first_id, span.end), bodies, sizes, &mut core.afterwards.dropped);
        } else if bodies.bytes() > SMALL_BYTES_MAX {
            core.afterwards.dropped.push(bodies.into_bytes());
        }
        Ok((first_id, span.end))
    }

    /// Behind a backlog that is larger than the cache, a body would only push out others before its turn came.
    #[inline]
    fn is_wanted_soon(&self, targets: &[QueueRef], consignment: &Consignment) -> bool {
        consignment.any_ready(|target, priority| {
            self.state().held.families.view(targets[target].id).is_none_or(|view| {
                let ready = view.place(Place::Ready);
                ready.totals().weight < self.core.cache.recent_bytes_max()
                    || ready.first().is_some_and(|first| first.priority < priority)
            })
        })
    }

    /// How far the log must be durable before an id is shown, so that it is never used again.
    pub(super) fn reservation_of(&self, id: u64) -> Position {
        let mut newest_first = self.core.reservations.iter().rev();
        newest_first.find(|(first_id, _)| *first_id <= id).map_or(Position::ZERO, |(_, position)| *position)
    }
}
