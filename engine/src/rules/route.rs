//! The policy for whether messages may land in a queue, and what gives way to them.

use super::Step;
use super::moves::Moves;
use crate::model::cause::Cause;
use crate::model::entry::{Entry, Flags, Key, Place};
use crate::model::error::{Error, QuotaUnit, Requirement, Result, Traffic};
use crate::model::event::{Fate, To};
use crate::model::options::{QueueOptions, Transactions, WhenFull};
use crate::model::queue::{Kind, QueueId};
use crate::model::remark::Remark;
use crate::model::time::{self, Millis, Now};
use crate::state::{Bounds, View};
use crate::table::Totals;

/// Flags that only an [`Influx`] has: a message names a session, or a queue on another machine.
pub(super) const HAS_SESSION: Flags = Flags(1 << 30);
const HAS_DESTINATION: Flags = Flags(1 << 31);

/// A message's flags, with those that its remark stands for.
#[inline]
pub(super) fn marks(mut flags: Flags, remark: Option<&Remark>) -> Flags {
    if let Some(remark) = remark {
        flags.set(HAS_SESSION, remark.session.is_some());
        flags.set(HAS_DESTINATION, remark.destination.is_some());
    }
    flags
}

/// Messages that are about to enter a queue.
#[derive(Clone, Copy, Default)]
pub(crate) struct Influx {
    pub(crate) messages: u64,
    pub(crate) bytes: u64,
    largest_bytes: u64,
    /// The flags that some of them have, and those that some lack.
    had: Flags,
    lacked: Flags,
}

impl Influx {
    #[inline]
    pub(crate) fn with(mut self, bytes: u32, flags: Flags) -> Influx {
        self.count(bytes);
        self.mark(flags);
        self
    }

    #[inline]
    pub(super) fn count(&mut self, bytes: u32) {
        (self.messages, self.bytes) = (self.messages + 1, self.bytes + u64::from(bytes));
        self.largest_bytes = self.largest_bytes.max(bytes.into());
    }

    #[inline]
    pub(super) fn mark(&mut self, flags: Flags) {
        (self.had, self.lacked) = (self.had.and(flags), self.lacked.and(Flags(!flags.0)));
    }

    /// What the queue requires and one of the messages is not.
    #[inline]
    fn mismatch(self, options: &QueueOptions) -> Option<Requirement> {
        match options.transactions {
            Transactions::Required if self.lacked.has(Flags::TRANSACTIONAL) => {
                Some(Requirement::Transactional)
            }
            Transactions::Forbidden if self.had.has(Flags::TRANSACTIONAL) => {
                Some(Requirement::NonTransactional)
            }
            _ if options.require_authenticated && self.lacked.has(Flags::AUTHENTICATED) => {
                Some(Requirement::Authenticated)
            }
            _ if options.require_encrypted && self.lacked.has(Flags::ENCRYPTED) => {
                Some(Requirement::Encrypted)
            }
            _ if options.sessions && self.lacked.has(HAS_SESSION) => Some(Requirement::Session),
            _ => None,
        }
    }
}

/// The time to live that counts in a queue, for a message that asks for `own`. Zero is no limit.
#[inline]
pub(super) fn ttl(view: View<'_>, own: Millis) -> Millis {
    match (own, time::ttl(view.options().ttl)) {
        (0, either) | (either, 0) => either,
        (own, of_queue) => own.min(of_queue),
    }
}

/// `leaving` gives the locked messages that the same command takes out of the queue.
#[inline]
pub(super) fn admit(
    view: View<'_>,
    influx: Influx,
    leaving: impl FnOnce() -> Totals,
    now: Now,
) -> Result<()> {
    let options = view.options();
    if !view.id.is_main() {
        return Err(view.reference().not_allowed("a dead-letter queue or journal takes no sends"));
    } else if view.kind() == Kind::Incoming
        || (view.kind() == Kind::Outgoing && influx.lacked.has(HAS_DESTINATION))
    {
        return Err(view
            .reference()
            .not_allowed("only a message for a queue on that machine can wait for it"));
    } else if view.definition.sends_paused_until > now.wall {
        return Err(Error::Paused { queue: view.definition.name.to_string(), what: Traffic::Sends });
    } else if let Some(required) = influx.mismatch(options) {
        return Err(Error::Mismatch { queue: view.definition.name.to_string(), required });
    } else if (options.max_messages.is_none() && options.max_bytes.is_none()) || influx.messages == 0 {
        return Ok(());
    }
    let (staying, messages, bytes) = match options.when_full {
        WhenFull::Refuse => (view.contents().totals() - leaving(), influx.messages, influx.bytes),
        // Locked messages cannot give way, so each new one must fit beside them.
        WhenFull::DiscardOldest => (view.place(Place::Locked).totals() - leaving(), 1, influx.largest_bytes),
    };
    excess(view, staying.rows + messages, staying.weight + bytes).map_or(Ok(()), |reached| {
        let alone = excess(view, messages, bytes);
        let (queue, (quota, unit)) = (view.definition.name.to_string(), alone.unwrap_or(reached));
        Err(Error::QueueFull { queue, quota, unit, can_fit: alone.is_none() })
    })
}

/// The quota that these amounts go past, and its unit.
fn excess(view: View<'_>, messages: u64, bytes: u64) -> Option<(u64, QuotaUnit)> {
    let over =
        |quota: Option<u64>, amount, unit| quota.filter(|quota| amount > *quota).map(|quota| (quota, unit));
    over(view.options().max_messages, messages, QuotaUnit::Messages).or(over(
        view.options().max_bytes,
        bytes,
        QuotaUnit::Bytes,
    ))
}

/// Discards the oldest messages of the lowest priority until the queue is within its quota.
///
/// After a quota was lowered it discards no more than came in, since a lower limit binds only new sends.
#[inline]
pub(super) fn make_room(step: &mut Step<'_>, queue: QueueId, influx: Influx) {
    let mut evicted = Totals::default();
    while let Some(view) = step.state.held.families.view(queue)
        && view.options().when_full == WhenFull::DiscardOldest
    {
        let (mut held, mut moves, before) = (view.contents().totals(), Moves::default(), evicted);
        let is_over = |held: Totals, evicted: Totals| {
            (excess(view, held.rows, 0).is_some() && evicted.rows < influx.messages)
                || (excess(view, 0, held.weight).is_some() && evicted.weight < influx.bytes)
        };
        if !is_over(held, evicted) {
            return;
        }
        let mut evict = |place, entry: &Entry| {
            is_over(held, evicted) && {
                moves.add(queue, place, entry, || Fate::new(To::Gone, Cause::Evicted));
                let one = Totals::of(entry);
                (held, evicted) = (held - one, evicted + one);
                true
            }
        };
        let worth = |entry: &Entry| (entry.priority, entry.id);
        let least = |place| {
            let entry = view
                .place(place)
                .least(|bounds: &Bounds| (bounds.lowest_priority, bounds.ids.first), worth)?;
            Some((place, entry))
        };
        // Ready ones that go by priority are in the right order already, and can go many at a time.
        let searched = least(Place::Parked)
            .into_iter()
            .chain((!view.goes_by_priority()).then(|| least(Place::Ready)).flatten());
        let searched = searched.min_by_key(|(_, entry)| worth(entry));
        let goes_first = |entry: &Entry| {
            view.goes_by_priority() && searched.as_ref().is_none_or(|(_, other)| worth(entry) < worth(other))
        };
        let ready = view.place(Place::Ready);
        let mut lowest = ready.from(Key::first_of(ready.last().map_or(0, |lowest| lowest.rank)));
        match &searched {
            Some((place, first)) if !lowest.row().is_some_and(goes_first) => {
                // Nothing can come between neighbours of one priority whose ids follow each other.
                let mut next_ids = first.id..;
                let mut follows =
                    |entry: &Entry| entry.priority == first.priority && Some(entry.id) == next_ids.next();
                view.place(*place)
                    .from(first.key())
                    .visit_while(|entry| follows(entry) && evict(*place, entry));
            }
            _ => lowest.visit_while(|entry| goes_first(entry) && evict(Place::Ready, entry)),
        }
        drop(lowest);
        if evicted == before {
            return;
        }
        moves.execute(step);
    }
}
