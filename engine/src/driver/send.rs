//! The way of a send or a commit through the driver: given ids and a place under the lock, or refused.

use std::sync::Arc;

use restante_wal::Position;

use super::parcel::Parcel;
use super::reply::Reply;
use super::turn::Turn;
use super::{Driver, Urgency};
use crate::model::cause::Refusal;
use crate::model::entry::Place;
use crate::model::error::{Error, Result};
use crate::model::message::Sent;
use crate::model::note::Outcome;
use crate::model::queue::{Address, QueueRef};
use crate::rules::duplicates::{self, Sifting};
use crate::rules::moves::Moves;
use crate::rules::send::{self, Consignment};
use crate::rules::transaction::Dealings;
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
pub(crate) struct Receipt {
    first_id: u64,
    messages: usize,
    duplicates: Vec<(usize, u64)>,
}

impl Receipt {
    #[inline]
    pub(crate) fn one(self) -> Sent {
        match self.duplicates.first() {
            Some(&(_, id)) => Sent { id, duplicate: true },
            None => Sent { id: self.first_id, duplicate: false },
        }
    }

    #[inline]
    pub(crate) fn all(self) -> Vec<Sent> {
        let (mut duplicates, mut ids) = (self.duplicates.into_iter().peekable(), self.first_id..);
        let sent = |index| match duplicates.next_if(|(of, _)| *of == index) {
            Some((_, id)) => Sent { id, duplicate: true },
            None => Sent { id: ids.next().unwrap_or_default(), duplicate: false },
        };
        (0..self.messages).map(sent).collect()
    }
}

impl Driver {
    #[inline]
    pub(crate) fn send<T: Send + 'static>(
        &self,
        address: &Address,
        parcel: Parcel,
        answer: fn(Receipt) -> T,
    ) -> Reply<T> {
        if let Some(refusal) = &parcel.refusal {
            return self.refuse_at_once(Posting::to(address), &parcel, Error::clone(refusal));
        }
        self.call_or_refuse(Urgency::Send(parcel.log_bytes()), address, move |turn, address, admitted| {
            turn.post(Posting::to(address), parcel, admitted, answer)
        })
    }

    /// For what is wrong whatever the state, and so need not wait its turn.
    #[cold]
    pub(super) fn refuse_at_once<T>(&self, posting: Posting<'_>, parcel: &Parcel, error: Error) -> Reply<T> {
        self.note_refusal(posting, parcel, Refusal::of(&error));
        Reply::at_once(Err(error))
    }

    pub(super) fn note_refusal(&self, posting: Posting<'_>, parcel: &Parcel, refusal: Refusal) {
        if parcel.len() > 0 {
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
        answer: fn(Receipt) -> T,
    ) -> Reply<T> {
        if let Err(no_room) = admitted {
            self.refuse(posting, parcel, &no_room);
            return Reply::at_once(Err(no_room));
        }
        let (held, messages) = (&self.core.state.held, parcel.len());
        let sifting = duplicates::sift(held, posting.targets, &parcel.consignment, self.now);
        let is_new = |index| sifting.first_id_of(index).is_none();
        let rest = (!sifting.duplicates.is_empty()).then(|| Box::new(parcel.consignment.filtered(is_new)));
        let mut moves = None;
        let admitted = self.admit(posting, rest.as_deref().unwrap_or(&parcel.consignment), &mut moves);
        if let Err(refusal) = admitted {
            self.refuse(posting, parcel, &refusal);
            self.write_listed_notes();
            return self.reply(Err(refusal));
        }
        let may_not_wait =
            rest.is_none() && posting.dealings.is_none() && parcel.consignment.is_all_express();
        if rest.is_some() {
            self.note_each(posting, &parcel, |index| sifting.first_id_of(index).map(Outcome::Duplicate));
            parcel.retain(is_new);
        }
        if let Some((dealings, moves)) = posting.dealings.zip(moves.as_mut()) {
            dealings.execute(&mut self.step_by(posting.by), moves);
        }
        match self.store(posting, parcel, &sifting) {
            Ok((first_id, end)) => {
                let position =
                    if may_not_wait { self.reservation_of(first_id + messages as u64 - 1) } else { end };
                let receipt = Receipt { first_id, messages, duplicates: sifting.duplicates };
                Reply::after(Ok(answer(receipt)), &self.driver.log, position)
            }
            Err(error) => Reply::at_once(Err(error)),
        }
    }

    #[inline]
    fn admit(
        &self,
        posting: Posting<'_>,
        consignment: &Consignment,
        moves: &mut Option<Moves>,
    ) -> Result<()> {
        let held = &self.core.state.held;
        if let Some(dealings) = posting.dealings {
            dealings.admit(held, self.now, moves.get_or_insert_default())?;
        }
        let leaving =
            |queue| posting.dealings.map_or(Totals::default(), |dealings| dealings.leaving(held, queue));
        send::admit(held, posting.targets, consignment, leaving, self.now)
    }

    #[cold]
    fn refuse(&mut self, posting: Posting<'_>, parcel: Parcel, error: &Error) {
        // Only the queue that refused a transaction counts that, and it may be none of the targets.
        let culprit = error.queue();
        let targets: Vec<usize> = parcel.consignment.messages().map(|(target, ..)| target).collect();
        self.note_each(posting, &parcel, |index| {
            let is_blameless = culprit.is_some_and(|name| *name != *posting.targets[targets[index]].name);
            Some(Outcome::Refused(if is_blameless { Refusal::Aborted } else { Refusal::of(error) }))
        });
        self.later(move |_| drop(parcel));
    }

    /// Notes each message whose index has an outcome.
    fn note_each(
        &mut self,
        posting: Posting<'_>,
        parcel: &Parcel,
        outcome: impl Fn(usize) -> Option<Outcome>,
    ) {
        for (index, (target, tags)) in parcel.tags().enumerate() {
            if let Some(outcome) = outcome(index).filter(|_| !self.driver.settings.read_only) {
                self.note(&posting.targets[target], posting.by, outcome, tags);
            }
        }
    }

    /// Gives the first id, and where the record ends.
    #[inline]
    fn store(&mut self, posting: Posting<'_>, parcel: Parcel, sifting: &Sifting) -> Result<(u64, Position)> {
        let reserved_id = self.state().held.reserved_id;
        let worth_caching = self.is_wanted_soon(posting.targets, &parcel.consignment);
        let mut step = self.step_by(posting.by);
        let first_id = send::execute(&mut step, posting.targets, &parcel.consignment);
        sifting.execute(&mut step);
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
