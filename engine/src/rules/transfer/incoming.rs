//! The destination's side: whether an envelope's message may enter, and remembering the answer.

use std::sync::Arc;

use bytes::Bytes;

use super::fingerprints::Fingerprint;
use crate::format::codec::{Codec, Input};
use crate::model::cause::Refusal;
use crate::model::entry::Flags;
use crate::model::error::{Error, Result};
use crate::model::event::{Event, Setting};
use crate::model::message::{Due, Terms};
use crate::model::queue::{INCOMING_PREFIX, Kind, QueueId, QueueRef, prefix};
use crate::model::remark::Remark;
use crate::model::time::{Millis, NEVER, Now};
use crate::model::transfer::{Debt, Letter, Postmark, Verdict};
use crate::model::window::Window;
use crate::rules::send::Consignment;
use crate::rules::{Step, keys};
use crate::state::State;

pub(crate) fn name_of(sender: [u8; 16]) -> String {
    format!("{INCOMING_PREFIX}{:032x}", u128::from_be_bytes(sender))
}

/// The queue of the receipts that a store is owed. Its values are the windows of that store's streams,
/// and the fingerprints of the messages in those.
pub(crate) fn queue(step: &mut Step<'_>, sender: [u8; 16]) -> Result<QueueRef> {
    super::queue(step, &name_of(sender), Kind::Incoming, None)
}

/// Leaves of a message's terms what another machine may say.
pub(crate) fn sanitize(terms: &mut Terms) {
    terms.flags = terms.flags.only(Flags::OF_SENDER.and(Flags::TRANSACTIONAL));
    terms.flags.set(Flags::SOURCE_JOURNAL, false);
    terms
        .flags
        .set(Flags::EXPRESS, terms.flags.has(Flags::EXPRESS) && !terms.flags.has(Flags::TRANSACTIONAL));
    terms.due = Due::Now;
}

/// A letter that is being answered.
pub(crate) struct Arrival {
    incoming: QueueId,
    postmark: Postmark,
    fingerprint: Fingerprint,
    window: Window,
    /// Whether it brings the news that more numbers are settled.
    settles: bool,
    is_transactional: bool,
    expires_at: Millis,
}

impl Arrival {
    pub(crate) fn new(step: &mut Step<'_>, postmark: Postmark, letter: &Letter) -> Result<Arrival> {
        let incoming = queue(step, postmark.sender)?.id;
        let stored = keys::get(&step.state.held, incoming, &key_of(postmark))
            .map(|bytes| Input(&bytes).whole::<Window>());
        let bad =
            |_| Error::Internal { problem: "the record of another store's envelopes is bad".to_owned() };
        let mut window = stored.transpose().map_err(bad)?.unwrap_or_default();
        let settles = letter.unsettled > window.unsettled;
        window.forget_below(letter.unsettled);
        let is_transactional = letter.message.terms.flags.has(Flags::TRANSACTIONAL);
        Ok(Arrival {
            incoming,
            postmark,
            fingerprint: Fingerprint::new(incoming, postmark, &letter.message.body),
            window,
            settles,
            is_transactional,
            expires_at: letter.expires_at,
        })
    }

    /// The answer, if the letter has had one or must wait for it.
    pub(crate) fn known_verdict(&self, state: &State) -> Option<Verdict> {
        let is_same = || self.fingerprint.is_known(&state.held);
        self.window.answer(self.postmark.sequence, self.is_transactional, is_same)
    }

    /// Gives the message what is left of its time to live, and the receipt that it will owe.
    pub(crate) fn prepare(&self, state: &State, queue: QueueId, consignment: &mut Consignment, now: Now) {
        let (Postmark { stream, sequence, id, sent_at, .. }, own_id) = (self.postmark, state.held.next_id);
        let (sequence_lead, id_lead) = (sequence.wrapping_sub(own_id), id.wrapping_sub(own_id));
        let debt =
            Debt { incoming: self.incoming, queue, stream, sequence_lead, id_lead, sent_at, loss: None };
        consignment.amend(|terms, remark| {
            terms.ttl = if self.expires_at == NEVER {
                0
            } else {
                self.expires_at.saturating_sub(now.wall + 1).max(1)
            };
            if self.is_transactional {
                terms.flags.set(Flags::OWES, true);
                let others = remark.as_deref().cloned().unwrap_or_default();
                *remark = Some(Arc::new(Remark { debt: Some(Box::new(debt)), ..others }));
            }
        });
    }

    /// A duplicate stores nothing, so no second receipt would ever follow.
    pub(crate) fn accepted(&self, is_duplicate: bool) -> Verdict {
        if is_duplicate && self.is_transactional { Verdict::Received } else { Verdict::Accepted }
    }

    /// Must be in the same record as the message, if that is stored.
    pub(crate) fn remember(mut self, step: &mut Step<'_>, verdict: Verdict) {
        self.window.record(self.postmark.sequence, verdict);
        let window = Some(self.window.to_bytes().into());
        step.emit(&Event::Set(self.incoming, Setting::Value(key_of(self.postmark), window)));
        self.fingerprint.remember(step, self.window.unsettled);
        // A large batch brings that news once, and may leave more than goes at once.
        if self.settles || self.fingerprint.begins_a_sheet() {
            self.fingerprint.forget_below(step, self.window.unsettled);
        }
    }
}

fn key_of(postmark: Postmark) -> Bytes {
    prefix::key(prefix::WINDOW, postmark.stream.to_be_bytes())
}

/// The queue that a letter is for, unless it is refused before that is asked.
pub(crate) fn destination(
    state: &State,
    machine: &str,
    letter: &Letter,
    now: Now,
) -> Result<QueueRef, Refusal> {
    let options = super::options(&state.held);
    if options.check_names && !options.names.iter().any(|name| name.eq_ignore_ascii_case(machine)) {
        return Err(Refusal::WrongMachine);
    }
    let queue = state.find(&letter.queue).ok_or(Refusal::QueueNotFound)?;
    if letter.reach_by.min(letter.expires_at) <= now.wall { Err(Refusal::TooLate) } else { Ok(queue) }
}
