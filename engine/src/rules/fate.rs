//! The policy for where a message goes when its lock ends.
//!
//! | The lock ends by | The message |
//! |---|---|
//! | complete, or receive-and-delete | enters its queue's journal, or else the store's if it asks to, or is gone |
//! | dead-letter | enters the dead-letter queue |
//! | defer | is parked until it is asked for, or for the delay |
//! | a crash that another message may have caused, on its last allowed delivery | goes back uncounted, as a suspect |
//! | a failure, on its last allowed delivery | enters the dead-letter queue |
//! | any other failure | counts it, and goes back after the delay or the queue's back-off |
//! | a release | goes back, after the delay if there is one |
//!
//! Going back means to where it was locked from: its old place, its schedule, or being deferred.
//! If its time to live has passed meanwhile, it expires there at once.
//!
//! A message that two crashes in a row find locked is a suspect, and is delivered alone from then on.
//! So one that kills the process is dead-lettered, and those that came with it are not.

use std::sync::Arc;

use super::transfer;
use crate::model::cause::Cause;
use crate::model::entry::{DEFERRED, Entry, Flags, SCHEDULED_FOR_EVER};
use crate::model::event::{Amendment, Failures, Fate, To};
use crate::model::options::QueueOptions;
use crate::model::queue::{Kind, QueueId, Role};
use crate::model::remark::{DeadLetterReason, Remark};
use crate::model::settlement::{Details, Settlement, Verb};
use crate::model::time::{self, Millis, Now};
use crate::state::{Snapshot, View};

/// How a lock ends.
#[derive(Clone, Copy)]
pub(crate) struct Ending<'a> {
    pub(super) verb: Verb,
    cause: Cause,
    details: Option<&'a Details>,
}

/// The fate of a message that a crash found locked, `in_company` if its receiver held others too.
pub(super) fn after_crash(view: View<'_>, entry: &Entry, in_company: bool, now: Now) -> Fate {
    // Its receiver may have been handed the message, and was promised that nobody else would be.
    if entry.flags.has(Flags::TAKEN) {
        return removed(view, entry, Cause::Taken);
    }
    let is_spared = in_company && !entry.flags.has(Flags::SUSPECT) && is_last_delivery(view, entry);
    let ending = if is_spared { Ending::released(Cause::Crash) } else { Ending::failed(Cause::Crash) };
    let mut fate = kept(view, entry, ending, now);
    let suspicion = match fate.to {
        To::Queue(_) => Flags::NONE,
        _ if view.kind().is_shipped() => Flags::NONE,
        _ if view.id.is_main() && (is_spared || entry.flags.has(Flags::CRASHED)) => Flags::SUSPICION,
        _ => Flags::CRASHED,
    };
    fate.amendment.get_or_insert_default().suspicion = Some(suspicion);
    fate
}

fn is_last_delivery(view: View<'_>, entry: &Entry) -> bool {
    view.id.is_main()
        && view.options().max_deliveries.is_some_and(|max| entry.failures.saturating_add(1) >= max)
}

/// The fate of a message whose time to live has passed.
pub(super) fn expired(held: &Snapshot, view: View<'_>, entry: &Entry) -> Fate {
    if view.kind() == Kind::Outgoing {
        return transfer::outgoing::timed_out(held, view, entry);
    } else if view.options().discard_expired || entry.flags.has(Flags::DISCARDABLE) {
        return Fate::new(To::Gone, Cause::Expired);
    }
    let why = (DeadLetterReason::Expired, "its time to live had passed".to_owned());
    explained(To::Queue(view.id.with(Role::DeadLetters)), Cause::Expired, entry, why)
}

/// A fate with a reason and a description, as a dead letter has them.
pub(super) fn explained(
    to: To,
    cause: Cause,
    entry: &Entry,
    (reason, description): (DeadLetterReason, String),
) -> Fate {
    remarked(to, cause, entry, Remark { reason: Some(reason), description, ..remark_of(entry) })
}

pub(super) fn remarked(to: To, cause: Cause, entry: &Entry, remark: Remark) -> Fate {
    let (remark, suspicion) = (Some(Some(Arc::new(remark))), acquittal(entry));
    Fate::amended(to, cause, Amendment { remark, suspicion, ..Amendment::default() })
}

fn acquittal(entry: &Entry) -> Option<Flags> {
    entry.flags.has(Flags::SUSPICION).then_some(Flags::NONE)
}

impl<'a> Ending<'a> {
    pub(crate) const TAKEN: Ending<'static> =
        Ending { verb: Verb::Complete, cause: Cause::Taken, details: None };

    #[inline]
    pub(crate) fn settled(settlement: &'a Settlement) -> Ending<'a> {
        let cause = match settlement.verb {
            Verb::Complete => Cause::Completed,
            Verb::Abandon => Cause::Abandoned,
            Verb::Release => Cause::Released,
            Verb::DeadLetter => Cause::Rejected,
            Verb::Defer => Cause::Deferred,
        };
        Ending { verb: settlement.verb, cause, details: settlement.details.as_deref() }
    }

    pub(crate) fn failed(cause: Cause) -> Ending<'a> {
        Ending { verb: Verb::Abandon, cause, details: None }
    }

    pub(crate) fn released(cause: Cause) -> Ending<'a> {
        Ending { verb: Verb::Release, cause, details: None }
    }
}

#[inline]
pub(super) fn decide(view: View<'_>, entry: &Entry, ending: Ending<'_>, now: Now) -> Fate {
    match ending {
        Ending { verb: Verb::Complete, cause, .. } => removed(view, entry, cause),
        ending => kept(view, entry, ending, now),
    }
}

#[inline]
fn removed(view: View<'_>, entry: &Entry, cause: Cause) -> Fate {
    let (family, origin) = match view.id.role() {
        Role::Main if view.options().journal => (view.id, None),
        Role::Main if entry.flags.has(Flags::SOURCE_JOURNAL) => {
            (QueueId::STORE, Some(view.definition.name.to_string()))
        }
        _ => return Fate::new(To::Gone, cause),
    };
    let receiver = view.contents().holder_name(entry).map(|name| name.to_string());
    remarked(
        To::Queue(family.with(Role::Journal)),
        cause,
        entry,
        Remark { receiver, origin, ..remark_of(entry) },
    )
}

fn kept(view: View<'_>, entry: &Entry, ending: Ending<'_>, now: Now) -> Fate {
    let details = ending.details;
    let failed = ending.verb == Verb::Abandon;
    let failures = entry.failures.saturating_add(failed.into());
    let exhausted = failed && is_last_delivery(view, entry);

    let mut remark = details
        .and_then(|details| details.note.clone())
        .map(|note| Remark { note: Some(note), ..remark_of(entry) });
    let mut dead_letter = |reason, description: String| {
        let remark = remark.get_or_insert_with(|| remark_of(entry));
        (remark.reason, remark.description) = (Some(reason), description);
        To::Queue(view.id.with(Role::DeadLetters))
    };
    let to = match (ending.verb, details.and_then(|details| details.delay)) {
        (Verb::DeadLetter, _) => {
            let Details { reason, description, .. } = details.cloned().unwrap_or_default();
            dead_letter(DeadLetterReason::Rejected(reason), description)
        }
        _ if exhausted => dead_letter(DeadLetterReason::MaxDeliveries, last_failure(failures, ending.cause)),
        (_, Some(delay)) => after(delay, now),
        (Verb::Defer, None) => To::Parked(DEFERRED),
        _ if entry.parked_rank > now.wall => To::Parked(entry.parked_rank),
        _ if failed && view.id.is_main() => after(backoff(view.options(), failures), now),
        _ => To::Ready,
    };
    // Only a receiver that has dealt with the message shows that the process survives it.
    let survived =
        matches!(ending.cause, Cause::Abandoned | Cause::Rejected | Cause::Deferred | Cause::Aborted);
    let amendment = Amendment {
        ttl: None,
        suspicion: acquittal(entry).filter(|_| survived || exhausted),
        failures: if failed { Failures::Increment } else { Failures::Keep },
        priority: details.and_then(|details| details.priority),
        remark: remark.map(|remark| Some(Arc::new(remark))),
    };
    Fate::amended(to, ending.cause, amendment)
}

pub(super) fn remark_of(entry: &Entry) -> Remark {
    entry.remark.as_deref().cloned().unwrap_or_default()
}

fn after(delay: Millis, now: Now) -> To {
    if delay == 0 { To::Ready } else { To::Parked(time::after(now.wall, delay).min(SCHEDULED_FOR_EVER)) }
}

fn backoff(options: &QueueOptions, failures: u32) -> Millis {
    let first = time::millis(options.backoff);
    let doubled = first.saturating_mul(2u64.saturating_pow(failures.saturating_sub(1)));
    doubled.min(time::millis(options.max_backoff).max(first))
}

fn last_failure(failures: u32, cause: Cause) -> String {
    let how = match cause {
        Cause::LockExpired => "its lock expired",
        Cause::ReceiverDropped => "its receiver was dropped",
        Cause::Aborted => "its transaction was aborted",
        Cause::Crash => "the store crashed",
        _ => "it was abandoned",
    };
    format!("delivery {failures} failed: {how}")
}
