//! Passing messages on: from a topic to its subscriptions, to a list of queues, and by forwarding.
//!
//! A message first enters the topic or the queue that it was sent to, like any other. In the same
//! record it is then copied or moved on, so the counters add up and the history has every hop.

mod convoy;
mod dispatch;
mod forecast;

use std::collections::BTreeMap;
use std::ops::Range;

use self::convoy::Convoy;
pub(crate) use self::dispatch::{Dispatch, List};
pub(crate) use self::forecast::admit;
use super::moves::{Moves, move_one};
use super::{Step, fate};
use crate::model::cause::{Cause, Refusal};
use crate::model::entry::{DAMAGED, Entry, Place};
use crate::model::event::{Fate, To};
use crate::model::limits::{COPIES_MAX, HOPS_MAX};
use crate::model::options::Unmatched;
use crate::model::queue::{Kind, QueueId, Role};
use crate::model::remark::DeadLetterReason;
use crate::model::stored::StoredMessage;
use crate::state::View;

/// Once the events of one command take this much, it forwards no further.
const RECORD_BYTES_MAX: usize = 64 << 20;

/// An entry that is to be passed on, and the index of its message in the dispatch.
#[derive(Clone)]
struct Traveller {
    index: usize,
    place: Place,
    entry: Entry,
}

/// Whether what enters the queue now moves on in the same record. It must not overtake those that wait.
#[inline]
pub(super) fn passes_on_at_once(view: View<'_>, dispatch: &Dispatch) -> bool {
    view.relays()
        && view.definition.deliveries_paused_until == 0
        && (view.place(Place::Ready).is_empty() || dispatch.emptying.contains(&view.id))
}

/// Passes on the messages that were just stored, from that id and arrival on.
pub(super) fn pass_on_stored(
    step: &mut Step<'_>,
    queue: QueueId,
    (id, arrival): (u64, u64),
    indexes: Range<usize>,
    dispatch: &mut Dispatch,
) {
    let Some(view) = step.state.held.families.view(queue) else { return };
    // A topic keeps a scheduled message until it is due, but nobody would remember a list.
    let found = view.contents().find(id).filter(|(place, first)| {
        first.arrival == arrival && (*place == Place::Ready || queue == QueueId::STORE)
    });
    if let Some((place, first)) = found {
        let travellers = indexes.zip(view.place(place).from(first.key())).map(|(index, entry)| Traveller {
            index,
            place,
            entry,
        });
        let travellers = travellers.collect();
        pass_on(step, queue, travellers, dispatch);
    }
}

/// Passes on those of the messages that are still ready in the queue, and sets the unreadable ones aside.
pub(crate) fn pass_on_waiting(
    step: &mut Step<'_>,
    queue: QueueId,
    messages: &[StoredMessage],
    dispatch: &mut Dispatch,
) {
    let Some(view) =
        step.state.held.families.view(queue).filter(|_| step.state.relays.backlogged.contains(&queue))
    else {
        return;
    };
    let (mut ready, now) = (view.place(Place::Ready).rows(), step.now);
    let travellers =
        messages.iter().enumerate().filter(|(_, message)| message.place == Place::Ready).filter_map(
            |(index, message)| {
                ready.seek(message.entry.key());
                let entry = ready
                    .row()
                    .filter(|entry| entry.key() == message.entry.key() && entry.expires_at() > now.wall)?;
                Some(Traveller { index, place: Place::Ready, entry: entry.clone() })
            },
        );
    let travellers = travellers.collect();
    drop(ready);
    pass_on(step, queue, travellers, dispatch);
    for message in messages.iter().filter(|message| message.place != Place::Ready) {
        let found = step.state.held.families.view(queue).and_then(|view| view.contents().find(message.id()));
        if let Some((Place::Ready, entry)) = found {
            move_one(step, queue, Place::Ready, &entry, Fate::new(To::Parked(DAMAGED), Cause::Damaged));
        }
    }
}

fn pass_on(step: &mut Step<'_>, source: QueueId, travellers: Vec<Traveller>, dispatch: &mut Dispatch) {
    match step.state.held.families.view(source).map(|view| view.options().forward_to.clone()) {
        Some(Some(target)) => forward(step, (source, &target), &travellers, dispatch),
        Some(None) => distribute(step, source, &travellers, dispatch),
        None => {}
    }
}

/// The fate of a message that `target` did not take.
fn stopped(to: To, entry: &Entry, target: &str, refusal: Refusal) -> Fate {
    let why =
        (DeadLetterReason::Refused(refusal), format!("it was to go to {target}, but {}", refusal.in_words()));
    fate::explained(to, Cause::NotForwarded, entry, why)
}

fn forward(
    step: &mut Step<'_>,
    (source, name): (QueueId, &str),
    travellers: &[Traveller],
    dispatch: &mut Dispatch,
) {
    let mut convoy = step
        .state
        .find(name)
        .map(|target| Convoy::new(source, target.id, To::Queue(target.id), Cause::Forwarded));
    let mut others = Moves::default();
    // Topics that forward into each other multiply a message with each hop.
    let is_spent = dispatch.copies > 2 * COPIES_MAX || step.transcript.record.len() > RECORD_BYTES_MAX;
    dispatch.emptying.push(source);
    for traveller @ Traveller { place, entry, .. } in travellers {
        let boarded = match &mut convoy {
            _ if entry.flags.hops() >= HOPS_MAX || is_spent => Err(Refusal::TooManyHops),
            Some(convoy) => convoy.board(step.state, traveller, dispatch, step.now),
            None => Err(Refusal::QueueNotFound),
        };
        match boarded {
            Ok(true) => {}
            Ok(false) => others.add_decided(source, *place, entry, Fate::new(To::Gone, Cause::Distributed)),
            Err(refusal) => {
                let to = To::Queue(source.with(Role::TransferDeadLetters));
                others.add_decided(source, *place, entry, stopped(to, entry, name, refusal));
            }
        }
    }
    dispatch.emptying.pop();
    convoy.iter_mut().for_each(|convoy| convoy.depart(step));
    others.execute(step);
    convoy.into_iter().for_each(|convoy| convoy.arrive(step, dispatch));
}

fn distribute(step: &mut Step<'_>, source: QueueId, travellers: &[Traveller], dispatch: &mut Dispatch) {
    let mut parties = BTreeMap::<(usize, QueueId), Vec<_>>::new();
    let mut departures = Moves::default();
    let Some(view) = step.state.held.families.view(source) else { return };
    for traveller @ Traveller { index, place, entry } in travellers {
        let routes = dispatch.routes(step.state, source, *index);
        for (turn, route) in routes.iter().enumerate() {
            // A list may name a queue twice, and is served in its own order.
            let turn = if view.kind() == Kind::Topic { 0 } else { turn };
            parties.entry((turn, route.queue)).or_default().push((traveller, route.failure.clone()));
        }
        let fate = match view.options().unmatched {
            _ if !routes.is_empty() => Fate::new(To::Gone, Cause::Distributed),
            Unmatched::Discard => Fate::new(To::Gone, Cause::Unmatched),
            Unmatched::DeadLetter | Unmatched::Refuse => {
                let why = (DeadLetterReason::Unmatched, Refusal::Unmatched.in_words().to_owned());
                fate::explained(To::Queue(source.with(Role::DeadLetters)), Cause::Unmatched, entry, why)
            }
        };
        departures.add_decided(source, *place, entry, fate);
    }
    let skips_full = dispatch.skips_full(view);
    dispatch.emptying.push(source);
    for ((_, target), party) in parties {
        let (mut convoy, mut others) =
            (Convoy::new(source, target, To::Copy(target), Cause::Copied), Moves::default());
        let view = step.state.held.families.view(target);
        let name = view.map(|view| view.reference().name).unwrap_or_default();
        for (traveller @ Traveller { index, place, entry }, failure) in party {
            let fate = match failure
                .map_or_else(|| Ok(convoy.board(step.state, traveller, dispatch, step.now)), Err)
            {
                Ok(Ok(_)) => continue,
                Ok(Err(Refusal::QueueFull)) if skips_full => {
                    dispatch.skipped.push((*index, name.to_string()));
                    Fate::new(To::Skip(target), Cause::Skipped)
                }
                Ok(Err(refusal)) => {
                    stopped(To::Copy(target.with(Role::TransferDeadLetters)), entry, &name, refusal)
                }
                Err((rule, failure)) => {
                    let why = (
                        DeadLetterReason::FilterFailed,
                        format!("the filter of rule {rule} failed: {failure}"),
                    );
                    fate::explained(To::Copy(target.with(Role::DeadLetters)), Cause::FilterFailed, entry, why)
                }
            };
            others.add_decided(source, *place, entry, fate);
        }
        convoy.depart(step);
        others.execute(step);
        convoy.arrive(step, dispatch);
    }
    dispatch.emptying.pop();
    departures.execute(step);
}
