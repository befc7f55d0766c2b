//! Envelopes and receipts on their way into the store.

use std::sync::Arc;

use super::parcel::Parcel;
use super::reply::Reply;
use super::send::{Admitted, Posting};
use super::turn::Turn;
use super::{Driver, Urgency};
use crate::model::cause::Refusal;
use crate::model::error::{Error, Result};
use crate::model::limits::{self, BATCH_BYTES_MAX, BATCH_OPERATIONS_MAX};
use crate::model::note::Outcome;
use crate::model::queue::{QueueId, QueueRef};
use crate::model::transfer::{Contents, Envelope, Letter, Receipt, Verdict};
use crate::rules::SLICE_ENTRIES;
use crate::rules::transfer::incoming::{self, Arrival};
use crate::rules::transfer::{debts, outgoing};

/// More than the events take that remember an answer, as a rule.
const ANSWER_BYTES: usize = 512;
/// Each is looked up by itself, so a turn takes on fewer of them than of entries.
const SLICE: usize = SLICE_ENTRIES / 8;

impl Driver {
    pub(crate) fn accept(&self, mut envelopes: Vec<Envelope>) -> Result<Reply<Vec<Receipt>>> {
        limits::check("envelopes in a batch", envelopes.len(), BATCH_OPERATIONS_MAX)?;
        let body_bytes =
            envelopes.iter().filter_map(Envelope::letter).map(|letter| letter.message.body.len());
        limits::check("bytes in a batch", body_bytes.sum(), BATCH_BYTES_MAX)?;
        envelopes.sort_by_key(|envelope| envelope.postmark);
        let parcel = |envelope: &mut Envelope| {
            let Contents::Letter(letter) = &mut envelope.contents else { return Parcel::default() };
            incoming::sanitize(&mut letter.message.terms);
            Parcel::new(std::slice::from_ref(&letter.message), None, self.settings.message_bytes_max)
        };
        let parcels: Vec<Parcel> = envelopes.iter_mut().map(parcel).collect();
        let bytes = parcels
            .iter()
            .filter(|parcel| parcel.len() > 0)
            .map(|parcel| parcel.log_bytes() + ANSWER_BYTES)
            .sum();
        // Thanks free space, so a full store takes them.
        let urgency = if bytes == 0 { Urgency::Settlement } else { Urgency::Send(bytes) };
        Ok(self.in_slices(urgency, envelopes.into_iter().zip(parcels), |turn, (envelope, parcel)| {
            let Envelope { postmark, contents, .. } = &envelope;
            match contents {
                Contents::Thanks(id) => debts::thanked(&mut turn.step(), *postmark, *id),
                Contents::Letter(letter) => {
                    let verdict = turn.accept(&envelope, letter, parcel)?;
                    return Ok(Some(Receipt { postmark: *postmark, verdict, kept_as: None }));
                }
            }
            Ok(None)
        }))
    }

    pub(crate) fn acknowledge(&self, receipts: Vec<Receipt>) -> Result<Reply<Vec<Envelope>>> {
        limits::check("receipts in a batch", receipts.len(), BATCH_OPERATIONS_MAX)?;
        let uuid = self.log.uuid();
        if receipts.iter().any(|receipt| receipt.sender() != uuid) {
            return Err(Error::Invalid {
                problem: "a receipt is for another store; bring it to the one that its `sender` names",
            });
        }
        Ok(self.in_slices(Urgency::Settlement, receipts.into_iter(), |turn, receipt| {
            Ok(outgoing::acknowledge(&mut turn.step(), &receipt))
        }))
    }

    /// Deals with each item, and lets other calls in between slices. Each can be done twice without harm.
    fn in_slices<I: ExactSizeIterator + Send + 'static, T: Send + 'static>(
        &self,
        urgency: Urgency,
        mut items: I,
        deal: fn(&mut Turn<'_>, I::Item) -> Result<Option<T>>,
    ) -> Reply<Vec<T>> {
        let mut answers = Vec::new();
        let mut slice = move |turn: &mut Turn<'_>, room: Result<()>| {
            let dealt = room.and_then(|()| {
                items
                    .by_ref()
                    .take(SLICE)
                    .try_for_each(|item| deal(turn, item).map(|answer| answers.extend(answer)))
            });
            (dealt.is_err() || items.len() == 0)
                .then(|| turn.reply(dealt.map(|()| std::mem::take(&mut answers))))
        };
        self.call(urgency, &(), move |turn, ()| {
            slice(turn, Ok(())).unwrap_or_else(|| turn.start_job(Some(QueueId::STORE), slice))
        })
    }
}

impl Turn<'_> {
    fn accept(&mut self, envelope: &Envelope, letter: &Letter, mut parcel: Parcel) -> Result<Verdict> {
        let arrival = Arrival::new(&mut self.step(), envelope.postmark, letter)?;
        if let Some(verdict) = arrival.known_verdict(self.state()) {
            return Ok(verdict);
        }
        let destination = incoming::destination(self.state(), &envelope.machine, letter, self.now);
        let target = self.state().find(&letter.queue).unwrap_or_else(|| QueueRef::unknown(&letter.queue));
        let by: Arc<str> = format!("store {:032x}", u128::from_be_bytes(envelope.sender())).into();
        let posting = Posting { targets: std::slice::from_ref(&target), by: Some(&by), dealings: None };
        arrival.prepare(self.state(), target.id, &mut parcel.consignment, self.now);
        let mut admitted = Admitted::default();
        let checked = destination.and_then(|_| {
            let checked = parcel.refusal.take().map_or(Ok(()), |refusal| Err(*refusal));
            checked
                .and_then(|()| self.admit(posting, &mut parcel, &mut admitted))
                .map_err(|error| Refusal::of(&error))
        });
        let verdict = match checked {
            Ok(()) => arrival.accepted(!admitted.sifting.duplicates.is_empty()),
            Err(Refusal::Paused) => return Ok(Verdict::Later),
            Err(refusal) => {
                self.note_each(posting, &parcel, |_| Some(Outcome::Refused(refusal)));
                self.write_listed_notes();
                Verdict::Refused(refusal)
            }
        };
        arrival.remember(&mut self.step(), verdict);
        if checked.is_ok() {
            self.execute(posting, parcel, &mut admitted)?;
        }
        Ok(verdict)
    }
}
