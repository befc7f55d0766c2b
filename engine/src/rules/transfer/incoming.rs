//! The destination's side: whether an envelope's message may enter, and remembering the answer.

use std::sync::Arc;

use bytes::Bytes;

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

/// Each answer adds a fingerprint, and clears away up to this many that are needed no more.
const FORGOTTEN_PER_ANSWER: usize = 256;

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
    /// Tells its message from another that is given the same number.
    fingerprint: [u8; 4],
    window: Window,
    is_transactional: bool,
    expires_at: Millis,
}

impl Arrival {
    pub(crate) fn new(step: &mut Step<'_>, postmark: Postmark, letter: &Letter) -> Result<Arrival> {
        let incoming = queue(step, postmark.sender)?.id;
        let stored = keys::get(&step.state.held, incoming, key_of(postmark))
            .map(|bytes| Input(&bytes).whole::<Window>());
        let bad =
            |_| Error::Internal { problem: "the record of another store's envelopes is bad".to_owned() };
        let mut window = stored.transpose().map_err(bad)?.unwrap_or_default();
        window.forget_below(letter.unsettled);
        let is_transactional = letter.message.terms.flags.has(Flags::TRANSACTIONAL);
        let stamp = crc32c::crc32c([postmark.id, postmark.sent_at].map(u64::to_le_bytes).as_flattened());
        let fingerprint = crc32c::crc32c_append(stamp, &letter.message.body).to_le_bytes();
        Ok(Arrival {
            incoming,
            postmark,
            fingerprint,
            window,
            is_transactional,
            expires_at: letter.expires_at,
        })
    }

    /// The answer, if the letter has had one or must wait for it.
    pub(crate) fn known_verdict(&self, state: &State) -> Option<Verdict> {
        let Postmark { stream, sequence, .. } = self.postmark;
        let stored = || keys::get(&state.held, self.incoming, fingerprint_key(stream, sequence));
        self.window.answer(sequence, self.is_transactional, || {
            stored().is_some_and(|stored| *stored == self.fingerprint)
        })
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
        let Postmark { stream, sequence, .. } = self.postmark;
        self.window.record(sequence, verdict);
        let mut changes = vec![
            (key_of(self.postmark), Some(self.window.to_bytes().into())),
            (fingerprint_key(stream, sequence), Some(Bytes::copy_from_slice(&self.fingerprint))),
        ];
        let needed = fingerprint_key(stream, self.window.unsettled);
        changes.extend(
            (keys::values(&step.state.held, self.incoming).from(fingerprint_key(stream, 0)))
                .take_while(|pair| pair.key < needed)
                .take(FORGOTTEN_PER_ANSWER)
                .map(|pair| (pair.key, None)),
        );
        for (key, value) in changes {
            step.emit(&Event::Set(self.incoming, Setting::Value(key, value)));
        }
    }
}

fn fingerprint_key(stream: u64, sequence: u64) -> Bytes {
    prefix::key(prefix::FINGERPRINT, [stream, sequence].map(u64::to_be_bytes).as_flattened())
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
