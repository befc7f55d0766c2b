//! The second receipts. Each is parked in its sender's queue when the message arrives, and made ready when that leaves.

use std::sync::Arc;

use super::incoming;
use crate::model::cause::{Cause, Refusal};
use crate::model::entry::{Entry, Key, Place};
use crate::model::event::{Amendment, Fate, To};
use crate::model::queue::QueueId;
use crate::model::remark::Remark;
use crate::model::transfer::{Debt, Postmark, Receipt, Verdict};
use crate::rules::Step;
use crate::rules::moves::{Moves, move_one};
use crate::state::{Owed, State};

/// How many parked receipts an audit looks at in one slice.
const AUDIT_SLICE: usize = 256;

fn debt_of(entry: &Entry) -> Option<Debt> {
    entry.remark.as_ref()?.debt.as_deref().copied()
}

fn with(to: To, debt: Debt) -> Fate {
    let remark = Remark { debt: Some(Box::new(debt)), ..Remark::default() };
    Fate::amended(to, Cause::Due, Amendment { remark: Some(Some(Arc::new(remark))), ..Amendment::default() })
}

/// Deals with the receipts for what the last event did, in the same record.
#[cold]
pub(in crate::rules) fn follow_up(step: &mut Step<'_>) {
    if std::mem::take(&mut step.state.effects.written_off) {
        begin_audit(step.state);
    }
    let (owed, held, mut moves) =
        (std::mem::take(&mut step.state.effects.owed), &step.state.held, Moves::default());
    for Owed { id, debt, cause, to } in owed {
        let find = |queue| held.families.view(queue)?.contents().find(id);
        if cause == Cause::Sent {
            find(debt.queue).into_iter().for_each(|(place, entry)| {
                moves.add_decided(debt.queue, place, &entry, with(To::Copy(debt.incoming), debt))
            });
        } else if let Some((Place::Parked, entry)) = find(debt.incoming) {
            moves.add_decided(
                debt.incoming,
                Place::Parked,
                &entry,
                with(To::Ready, Debt { loss: loss(cause, to), ..debt }),
            );
        }
    }
    moves.execute(step);
}

/// A topic, or a queue that forwards, has received a message once it has passed that on.
fn loss(cause: Cause, to: To) -> Option<Refusal> {
    match (cause, to) {
        (Cause::Completed | Cause::Taken | Cause::Forwarded | Cause::Distributed, _) => None,
        (Cause::Expired, _) => Some(Refusal::Expired),
        (Cause::Unmatched, _) => Some(Refusal::Unmatched),
        (_, To::Queue(_)) => Some(Refusal::Rejected),
        _ => Some(Refusal::Purged),
    }
}

/// A purge names no message, so the receipts for what it took are found afterwards, in slices. An
/// open starts that again, since a crash may have cut it short.
pub(in crate::rules) fn begin_audit(state: &mut State) {
    state.audit = next_with_debts(state, None);
}

fn next_with_debts(state: &State, after: Option<QueueId>) -> Option<(QueueId, Key)> {
    let has_debts = |queue: &QueueId| {
        state.held.families.view(*queue).is_some_and(|view| !view.place(Place::Parked).is_empty())
    };
    state
        .incoming()
        .filter(|queue| Some(*queue) > after)
        .filter(has_debts)
        .min()
        .map(|queue| (queue, Key::default()))
}

pub(in crate::rules) fn audit(step: &mut Step<'_>) {
    let Some((queue, from)) = step.state.audit else { return };
    let (held, mut moves) = (&step.state.held, Moves::default());
    let mut parked =
        held.families.view(queue).into_iter().flat_map(|view| view.place(Place::Parked).from(from));
    for entry in parked.by_ref().take(AUDIT_SLICE) {
        let is_gone = |debt: &Debt| {
            held.families.view(debt.queue).is_none_or(|view| view.contents().find(entry.id).is_none())
        };
        if let Some(debt) = debt_of(&entry).filter(is_gone) {
            moves.add_decided(
                queue,
                Place::Parked,
                &entry,
                with(To::Ready, Debt { loss: Some(Refusal::Purged), ..debt }),
            );
        }
    }
    let next =
        parked.next().map(|entry| (queue, entry.key())).or_else(|| next_with_debts(step.state, Some(queue)));
    drop(parked);
    step.state.audit = next;
    moves.execute(step);
}

pub(crate) fn receipt(entry: &Entry, sender: [u8; 16]) -> Option<Receipt> {
    let debt = debt_of(entry)?;
    let verdict = debt.loss.map_or(Verdict::Received, Verdict::NotReceived);
    Some(Receipt { postmark: debt.postmark(sender, entry.id), verdict, kept_as: Some(entry.id) })
}

/// Forgets a receipt that has arrived.
pub(crate) fn thanked(step: &mut Step<'_>, postmark: Postmark, id: u64) {
    let Some(queue) = step.state.find(&incoming::name_of(postmark.sender)) else { return };
    let found = step.state.held.families.view(queue.id).and_then(|view| view.contents().find(id));
    let is_it =
        |entry: &Entry| debt_of(entry).is_some_and(|debt| debt.postmark(postmark.sender, id) == postmark);
    if let Some((place, entry)) = found.filter(|(place, entry)| *place != Place::Parked && is_it(entry)) {
        move_one(step, queue.id, place, &entry, Fate::new(To::Gone, Cause::Accepted));
    }
}
