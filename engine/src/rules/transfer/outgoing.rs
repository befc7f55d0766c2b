//! The sender's side: putting messages into envelopes, and what each receipt means for them.

use std::time::Duration;

use crate::model::cause::{Cause, Refusal};
use crate::model::entry::{AWAITING, Entry, Flags, Place};
use crate::model::error::Result;
use crate::model::event::{Amendment, Fate, Lock, To};
use crate::model::queue::{Kind, OUTGOING_PREFIX, QueueId, QueueRef, Role, check_queue_name};
use crate::model::remark::{DeadLetterReason, Remark};
use crate::model::stored::StoredMessage;
use crate::model::time::{self, Millis, NEVER};
use crate::model::transfer::{Contents, Envelope, Letter, Postmark, Receipt, Verdict};
use crate::rules::moves::move_one;
use crate::rules::{Step, fate};
use crate::state::{Snapshot, View};

const TIME_TO_REACH: Duration = Duration::from_secs(4 * 24 * 3600);
/// How soon an envelope that came too early goes out again.
const RETRY_AFTER: Millis = 1000;

pub(crate) fn queue(step: &mut Step<'_>, machine: &str) -> Result<QueueRef> {
    let name = format!("{OUTGOING_PREFIX}{machine}");
    crate::model::limits::check_name(machine).and_then(|()| check_queue_name(&name))?;
    super::queue(step, &name, Kind::Outgoing, Some(TIME_TO_REACH))
}

pub(crate) fn machine_of(queue: &str) -> &str {
    queue.strip_prefix(OUTGOING_PREFIX).unwrap_or_default()
}

/// The lowest sequence number that still needs an answer.
pub(crate) fn unsettled(view: View<'_>) -> u64 {
    let locked = view.place(Place::Locked).least(|bounds| bounds.arrivals.first, |entry| entry.arrival);
    let firsts = view.place(Place::Ready).first().into_iter().chain(&locked);
    firsts.map(|entry| entry.arrival).min().unwrap_or(view.queue.next_arrival)
}

/// When its own time to live ends. Its entry expires when its time to reach the queue does.
fn expires_at(entry: &Entry) -> Millis {
    if entry.own_ttl == 0 { NEVER } else { time::after(entry.sent_at.max(entry.arrived_at), entry.own_ttl) }
}

pub(crate) fn envelope(message: &StoredMessage, sender: [u8; 16], unsettled: u64) -> Envelope {
    let (entry, mut copy) = (&message.entry, message.to_message());
    copy.terms.flags.set(Flags::TRANSACTIONAL, message.is_transactional());
    let queue = message.destination().unwrap_or_default().to_owned();
    let letter = Letter {
        unsettled,
        queue,
        reach_by: entry.expires_at(),
        expires_at: expires_at(entry),
        message: copy,
    };
    Envelope {
        postmark: Postmark {
            sender,
            stream: message.queue.id.family(),
            sequence: entry.arrival,
            id: entry.id,
            sent_at: entry.sent_at,
        },
        machine: machine_of(message.queue()).to_owned(),
        contents: Contents::Letter(Box::new(letter)),
    }
}

/// Acts on a receipt, unless its message has been dealt with. Gives the thanks that it asks for.
pub(crate) fn acknowledge(step: &mut Step<'_>, receipt: &Receipt) -> Option<Envelope> {
    let Receipt { postmark, verdict, kept_as } = *receipt;
    let view = step
        .state
        .held
        .families
        .view(QueueId::of_family(postmark.stream))
        .filter(|view| view.kind() == Kind::Outgoing);
    let thanks = kept_as.map(|id| {
        let machine = view.map_or("", |view| machine_of(&view.definition.name)).to_owned();
        Envelope { postmark, machine, contents: Contents::Thanks(id) }
    });
    if let Some(view) = view
        && let Some((place, entry)) = find(view, postmark.id)
        && (entry.arrival, entry.sent_at) == (postmark.sequence, postmark.sent_at)
    {
        let queue = view.id;
        for fate in fates(&step.state.held, view, (place, &entry), verdict, step.now).into_iter().flatten() {
            move_one(step, queue, place, &entry, fate);
        }
    }
    thanks
}

/// Receipts mostly come in the order of their envelopes, which spares a search.
fn find(view: View<'_>, id: u64) -> Option<(Place, Entry)> {
    let is_it = |entry: &&Entry| entry.id == id && !entry.flags.has(Flags::SHARED);
    let oldest = view.place(Place::Locked).first().filter(is_it);
    oldest.map(|entry| (Place::Locked, entry.clone())).or_else(|| view.contents().find(id))
}

/// The copy for the journal, and where the message itself goes.
fn fates(
    held: &Snapshot,
    view: View<'_>,
    (place, entry): (Place, &Entry),
    verdict: Verdict,
    now: time::Now,
) -> [Option<Fate>; 2] {
    let is_accepted = place == Place::Parked && entry.rank == AWAITING;
    // A second receipt may come without the first, and then stands for both.
    let is_news = !is_accepted && !matches!(verdict, Verdict::Later | Verdict::Refused(_));
    let journal = (is_news && entry.flags.has(Flags::SOURCE_JOURNAL)).then(|| {
        let (origin, receiver) =
            (view.definition.name.to_string(), machine_of(&view.definition.name).to_owned());
        let remark = Remark { origin: Some(origin), receiver: Some(receiver), ..fate::remark_of(entry) };
        fate::remarked(To::Copy(QueueId::STORE.with(Role::Journal)), Cause::Copied, entry, remark)
    });
    let returned = |refusal: Refusal| {
        let description = format!("{} said that {}", machine_of(&view.definition.name), refusal.in_words());
        failed(held, view, entry, Cause::Returned, (DeadLetterReason::Refused(refusal), description))
    };
    let fate = match verdict {
        Verdict::Received => Some(Fate::new(To::Gone, Cause::Confirmed)),
        Verdict::NotReceived(refusal) => Some(returned(refusal)),
        _ if is_accepted => None,
        Verdict::Refused(refusal) => Some(returned(refusal)),
        Verdict::Accepted if entry.flags.has(Flags::TRANSACTIONAL) => {
            let ttl =
                if entry.own_ttl == 0 { 0 } else { expires_at(entry).saturating_sub(now.wall + 1).max(1) };
            Some(Fate::amended(
                To::Parked(AWAITING),
                Cause::Accepted,
                Amendment { ttl: Some(ttl), ..Amendment::default() },
            ))
        }
        Verdict::Accepted => Some(Fate::new(To::Gone, Cause::Accepted)),
        Verdict::Later => (place == Place::Locked).then(|| {
            let deadline = entry.deadline.min(time::after(now.steady, RETRY_AFTER));
            Fate::new(To::Locked(Lock { deadline, ..Lock::of(entry) }), Cause::Delivered)
        }),
    };
    [journal, fate]
}

/// The fate of a message whose time to reach the queue, or to be received there, has run out.
pub(in crate::rules) fn timed_out(held: &Snapshot, view: View<'_>, entry: &Entry) -> Fate {
    let (reason, description) = match (entry.flags.has(Flags::SHIPPED), entry.flags.has(Flags::TRANSACTIONAL))
    {
        (false, _) => (DeadLetterReason::NotReached, "its time to reach the queue passed before it went out"),
        (true, false) => {
            (DeadLetterReason::NotReached, "it went out, but no receipt came in time; it may have arrived")
        }
        (true, true) => {
            (DeadLetterReason::Unconfirmed, "it went out, but no receipt said in time that it was received")
        }
    };
    failed(held, view, entry, Cause::Expired, (reason, description.to_owned()))
}

fn failed(
    held: &Snapshot,
    view: View<'_>,
    entry: &Entry,
    cause: Cause,
    (reason, description): (DeadLetterReason, String),
) -> Fate {
    let is_discardable =
        entry.flags.has(Flags::DISCARDABLE) || (cause == Cause::Expired && view.options().discard_expired);
    let to = match entry.flags.has(Flags::TRANSACTIONAL) {
        true if !is_discardable || super::options(held).dead_letter_always => {
            To::Queue(QueueId::STORE.with(Role::TransferDeadLetters))
        }
        false if !is_discardable => To::Queue(QueueId::STORE.with(Role::DeadLetters)),
        _ => To::Gone,
    };
    let origin = Some(view.definition.name.to_string());
    fate::remarked(
        to,
        cause,
        entry,
        Remark { reason: Some(reason), description, origin, ..fate::remark_of(entry) },
    )
}
