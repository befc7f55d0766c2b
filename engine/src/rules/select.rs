//! The policy for what is delivered next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::model::entry::{Entry, Flags, Place};
use crate::model::error::Result;
use crate::model::queue::{Kind, QueueRef};
use crate::model::stored::StoredMessage;
use crate::model::time::Now;
use crate::state::{Snapshot, View};
use crate::table::Cursor;

/// How much one call may take. It gets at least one message, whatever its size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Budget {
    pub(crate) messages: usize,
    pub(crate) bytes: u64,
}

impl Budget {
    /// Pays for an entry if it can.
    #[inline]
    pub(super) fn spend(&mut self, entry: &Entry, is_first: bool) -> bool {
        if self.messages == 0 || (u64::from(entry.bytes) > self.bytes && !is_first) {
            self.messages = 0;
            return false;
        }
        *self = Budget { messages: self.messages - 1, bytes: self.bytes.saturating_sub(entry.bytes.into()) };
        true
    }
}

#[inline]
pub(super) fn is_paused(view: View<'_>, now: Now) -> bool {
    view.definition.deliveries_paused_until > now.wall && view.id.is_main()
}

/// Only one suspect is out at a time, so that a crash shows which of them it was.
#[inline]
pub(super) fn waits_for_a_suspect(view: View<'_>, entry: &Entry) -> bool {
    entry.flags.has(Flags::SUSPECT) && view.contents().locked_suspects > 0
}

/// Whether a receive from the queue would get something.
#[inline]
pub(crate) fn has_next(view: View<'_>, now: Now) -> bool {
    view.place(Place::Ready).first().is_some_and(|first| first.expires_at() > now.wall && !waits_for_a_suspect(view, first))
        && !is_paused(view, now)
        // What rests in a queue that forwards is on its way to the target.
        && !view.relays()
}

/// Whether nobody can say what is next in a queue, since the timers have yet to clear expired messages
/// from its front, or to make those ready that are due.
pub(crate) fn awaits_timers(held: &Snapshot, queue: &QueueRef, now: Now) -> bool {
    held.families.view(queue.id).filter(|view| view.is_overdue(now)).is_some_and(|view| {
        // Each session has a front of its own.
        view.has_sessions()
            || view.place(Place::Ready).first().is_none_or(|first| first.expires_at() <= now.wall)
    })
}

/// Refuses the queues that an ordinary receiver cannot take from.
#[inline]
pub(crate) fn check_is_plain(view: View<'_>) -> Result<()> {
    let problem = match view.kind() {
        _ if view.has_sessions() => "the queue uses sessions; accept one, and receive from that",
        Kind::Topic => "a topic delivers nothing; receive from one of its subscriptions",
        Kind::Outgoing | Kind::Incoming => "its messages are for another store; peek, remove or purge them",
        Kind::Queue | Kind::Subscription(_) => return Ok(()),
    };
    Err(view.reference().not_allowed(problem))
}

/// Adds a ready entry to `selected` if it may join them, and says whether more may follow.
#[inline]
pub(super) fn take(
    (queue, available, entry): (&QueueRef, u64, &Entry),
    budget: &mut Budget,
    now: Now,
    selected: &mut Vec<StoredMessage>,
) -> bool {
    let is_suspect = entry.flags.has(Flags::SUSPECT);
    let may_join = entry.expires_at() > now.wall && (!is_suspect || selected.is_empty());
    may_join && budget.spend(entry, selected.is_empty()) && {
        if selected.is_empty() {
            selected.reserve_exact((1 + budget.messages).min(available as usize));
        }
        // Built in place: a push would build it on the stack first.
        selected.extend(std::iter::once_with(|| StoredMessage::new(queue, Place::Ready, entry.clone())));
        budget.messages > 0 && !is_suspect
    }
}

/// Adds the next messages of some queues to `selected`: each queue in its own order, and between
/// them by priority and then id.
#[inline]
pub(crate) fn next(
    held: &Snapshot,
    (queues, are_shipped): (&[QueueRef], bool),
    mut budget: Budget,
    now: Now,
    selected: &mut Vec<StoredMessage>,
) -> Result<()> {
    let mut take = |queue: &QueueRef, available: u64, entry: &Entry| {
        take((queue, available, entry), &mut budget, now, selected)
    };
    let ready = |queue| -> Result<_> {
        let view = held.view(queue)?;
        if !are_shipped {
            check_is_plain(view)?;
        }
        Ok(has_next(view, now).then(|| view.place(Place::Ready)))
    };
    if let [queue] = queues {
        ready(queue)?
            .into_iter()
            .for_each(|ready| ready.rows().visit_while(|entry| take(queue, ready.len(), entry)));
        return Ok(());
    }
    let mut heads = Vec::new();
    for queue in queues {
        heads.extend(ready(queue)?.map(|ready| (queue, ready.rows())));
    }
    let urgency = |cursor: &Cursor<'_, Entry>, index| {
        cursor.row().map(|entry| Reverse((!entry.priority, entry.id, index)))
    };
    let mut fronts: BinaryHeap<_> =
        heads.iter().enumerate().filter_map(|(index, (_, cursor))| urgency(cursor, index)).collect();
    while let Some(Reverse((.., index))) = fronts.pop()
        && let (queue, cursor) = &mut heads[index]
        && cursor.row().is_some_and(|entry| take(queue, 1, entry))
    {
        cursor.advance();
        fronts.extend(urgency(cursor, index));
    }
    Ok(())
}
