//! A transaction while it is put together, and its commit. Until then the store knows only of its locks.

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::handout::Handout;
use super::parcel::Parcel;
use super::receivers::Seat;
use super::reply::Reply;
use super::send::{Posted, Posting};
use super::{Driver, Urgency, lock};
use crate::model::cause::{Cause, Refusal};
use crate::model::entry::Flags;
use crate::model::error::{Error, Result};
use crate::model::limits::{self, BATCH_BYTES_MAX, BATCH_OPERATIONS_MAX};
use crate::model::message::Message;
use crate::model::queue::{Address, QueueId, QueueRef};
use crate::model::settlement::Settlement;
use crate::model::token::Token;
use crate::rules::fate::Ending;
use crate::rules::keys::Change;
use crate::rules::settle::{self, Ruling};
use crate::rules::transaction::Dealings;

/// More than the event of a settlement or a change takes, beyond its texts.
const EVENT_BYTES: usize = 64;

/// The deliveries that a transaction has received. Unless it commits, they fail when this is dropped.
#[derive(Default)]
struct Received {
    tokens: Vec<Token>,
    /// They keep the locks from ending with their receivers.
    seats: Vec<Arc<Seat>>,
    /// A store that has no room for the commit must not blame the messages, or it would dead-letter them all.
    is_blameless: bool,
}

impl Received {
    fn abort(&mut self) -> Reply<()> {
        let tokens = std::mem::take(&mut self.tokens);
        let Some(seat) = self.seats.first().filter(|_| !tokens.is_empty()) else {
            return Reply::at_once(Ok(()));
        };
        let ending = if self.is_blameless { Ending::released } else { Ending::failed }(Cause::Aborted);
        seat.handle.call(Urgency::Cleanup, &(), move |turn, ()| {
            settle::pass_lasting(&mut turn.step(), tokens, Ruling::End(ending));
            turn.reply(Ok(()))
        })
    }
}

impl Drop for Received {
    fn drop(&mut self) {
        drop(self.abort());
    }
}

/// Where a transaction's receives put their deliveries, when they hand them over. Empty once it has ended.
#[derive(Clone)]
pub(crate) struct Intake(Arc<Mutex<Option<Received>>>);

impl Intake {
    /// Hands the messages over and takes in their deliveries, unless the transaction has ended.
    pub(crate) fn take_in(&self, handout: &mut Handout) -> Result<()> {
        let mut received = lock(&self.0);
        let ended = Error::Invalid { problem: "the transaction ended before its receive was waited for" };
        let received = received.as_mut().ok_or(ended)?;
        handout.hand_over()?;
        if let Some(grant) = &handout.grant {
            received.tokens.extend(handout.messages.iter().map(|message| message.lock_token(grant.epoch)));
            if !received.seats.last().is_some_and(|last| Arc::ptr_eq(last, &grant.seat)) {
                received.seats.push(Arc::clone(&grant.seat));
            }
        }
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct Draft {
    by: Option<Arc<str>>,
    targets: SmallVec<QueueRef, 1>,
    /// The number of each target but the first.
    numbers: FxHashMap<QueueId, usize>,
    parcel: Parcel,
    dealings: Dealings,
    intake: Option<Intake>,
    operations: usize,
    /// What its settlements and changes take in the log, and whether any of that is a value to keep.
    other_bytes: usize,
    stores_values: bool,
    has_topics: bool,
    /// The sessions whose state it changes, which must still be held.
    sessions: Vec<Arc<Seat>>,
}

impl Draft {
    #[inline]
    pub(crate) fn new(by: Option<Arc<str>>) -> Draft {
        Draft { by, ..Draft::default() }
    }

    /// Has the commit refused unless the check has passed.
    #[inline]
    pub(crate) fn require(&mut self, check: Result<()>) {
        self.parcel.require(check);
    }

    /// Counts an operation, and says whether the transaction can still be committed.
    #[inline]
    fn count(&mut self, other_bytes: usize) -> bool {
        (self.operations, self.other_bytes) = (self.operations + 1, self.other_bytes + other_bytes);
        self.require(limits::check("operations in a transaction", self.operations, BATCH_OPERATIONS_MAX));
        let bytes = self.parcel.message_bytes() + self.other_bytes;
        self.require(limits::check("bytes in a transaction", bytes, BATCH_BYTES_MAX));
        self.parcel.refusal.is_none()
    }

    #[inline]
    pub(crate) fn send(
        &mut self,
        Address { queue, by, is_topic, remote }: &Address,
        mut message: Message,
        message_bytes_max: usize,
    ) {
        if self.by.is_none() {
            self.by.clone_from(by);
        }
        let target = match self.targets.first() {
            Some(first) if first.id != queue.id => {
                *self.numbers.entry(queue.id).or_insert(self.targets.len())
            }
            _ => 0,
        };
        if target == self.targets.len() {
            self.targets.push(queue.clone());
        }
        message.terms.flags.set(Flags::EXPRESS, false);
        message.terms.flags.set(Flags::TRANSACTIONAL, true);
        self.has_topics |= is_topic;
        self.parcel.push((target, remote.as_ref()), &message, message_bytes_max);
        self.count(0);
    }

    #[inline]
    pub(crate) fn settle(&mut self, token: Token, settlement: Settlement) {
        self.require(settlement.check());
        if self.count(settlement.text_bytes()) {
            self.dealings.settle(token, settlement);
        }
    }

    pub(crate) fn change(&mut self, change: Change) {
        self.require(change.check());
        if self.count(change.bytes()) {
            self.stores_values |= change.value.is_some();
            self.dealings.changes.push(change);
        }
    }

    pub(crate) fn change_in_session(&mut self, seat: &Arc<Seat>, change: Change) {
        self.sessions.push(Arc::clone(seat));
        self.change(change);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.operations == 0 && self.intake.is_none() && self.parcel.refusal.is_none()
    }

    pub(crate) fn intake(&mut self) -> Intake {
        self.intake.get_or_insert_with(|| Intake(Arc::new(Mutex::new(Some(Received::default()))))).clone()
    }

    #[inline]
    fn end_receives(&mut self) -> Option<Received> {
        self.intake.take().and_then(|intake| lock(&intake.0).take())
    }

    /// For one that has received nothing.
    pub(super) fn finish_alone(&mut self) -> Parcel {
        let finished = self.dealings.finish(std::iter::empty());
        self.require(finished);
        std::mem::take(&mut self.parcel)
    }

    #[inline]
    pub(super) fn posting(&self) -> Posting<'_> {
        Posting { targets: &self.targets, by: self.by.as_ref(), dealings: Some(&self.dealings) }
    }
}

impl Driver {
    #[inline]
    pub(crate) fn commit<T: Send + 'static>(
        &self,
        mut draft: Box<Draft>,
        answer: fn(Posted) -> T,
    ) -> Reply<T> {
        let mut received = draft.end_receives();
        let tokens = received.as_ref().map_or(&[][..], |received| &received.tokens);
        let finished = draft.dealings.finish(tokens.iter().copied());
        draft.require(finished);
        draft.require(limits::check("deliveries in a transaction", tokens.len(), BATCH_OPERATIONS_MAX));
        if let Some(refusal) = &draft.parcel.refusal {
            return self.refuse_at_once(draft.posting(), &draft.parcel, Error::clone(refusal));
        }
        if draft.has_topics {
            self.route_ahead(&draft.targets, &mut draft.parcel);
        }
        let urgency = match draft.parcel.len() {
            // It keeps its order with the calls that put keys.
            0 if !draft.stores_values => Urgency::InOrder,
            sends => Urgency::Send(
                draft.parcel.log_bytes() + draft.other_bytes + (draft.operations - sends) * EVENT_BYTES,
            ),
        };
        self.call_or_refuse(urgency, &(), move |turn, (), admitted| {
            received.iter_mut().for_each(|received| received.is_blameless = admitted.is_err());
            let parcel = std::mem::take(&mut draft.parcel);
            let admitted =
                admitted.and_then(|()| draft.sessions.iter().try_for_each(|seat| turn.check_is_held(seat)));
            if !draft.sessions.is_empty() {
                let seats = std::mem::take(&mut draft.sessions);
                turn.later(move |_| drop(seats));
            }
            let reply = turn.post(draft.posting(), parcel, admitted, answer);
            if let Some(mut received) = received.take() {
                if matches!(reply, Reply::Known(Ok(_), _)) {
                    received.tokens.clear();
                }
                turn.later(move |_| drop(received));
            }
            reply
        })
    }

    pub(crate) fn abort(&self, mut draft: Box<Draft>) -> Reply<()> {
        self.note_refusal(draft.posting(), &draft.parcel, Refusal::Aborted);
        draft.end_receives().map_or(Reply::at_once(Ok(())), |mut received| received.abort())
    }
}
