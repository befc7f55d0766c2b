//! The policy for what is delivered next.

use smallvec::SmallVec;

use super::Listed;
use crate::model::entry::{Entry, Place};
use crate::model::error::Result;
use crate::model::queue::QueueRef;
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

/// Whether a receive from the queue would get something.
#[inline]
pub(crate) fn has_next(view: View<'_>, now: Now) -> bool {
    !view.place(Place::Ready).is_empty() && !is_paused(view, now)
}

/// The next messages of some queues: each queue in its own order, and between them by priority and then id.
#[inline]
pub(crate) fn next(
    held: &Snapshot,
    queues: &[QueueRef],
    mut budget: Budget,
    now: Now,
) -> Result<Vec<Listed>> {
    let mut heads: SmallVec<[(&QueueRef, Cursor<'_, Entry>); 1]> = SmallVec::new();
    let mut available = 0;
    for queue in queues {
        let view = held.view(queue)?;
        if has_next(view, now) {
            available += view.place(Place::Ready).len();
            heads.push((queue, view.place(Place::Ready).rows()));
        }
    }
    let urgency = |entry: &Entry| (!entry.priority, entry.id);
    let mut selected = Vec::with_capacity(budget.messages.min(available as usize));
    while budget.messages > 0 {
        let fronts = || {
            heads.iter().enumerate().filter_map(|(index, (_, cursor))| Some((urgency(cursor.row()?), index)))
        };
        let Some((_, best)) = fronts().min() else { break };
        let rival = fronts().filter(|(_, index)| *index != best).min();
        let (queue, cursor) = &mut heads[best];
        cursor.visit_while(|entry| {
            let taken = rival.is_none_or(|rival| (urgency(entry), best) < rival)
                && budget.spend(entry, selected.is_empty());
            if taken {
                selected.push(Listed::new(queue, Place::Ready, entry.clone()));
            }
            taken
        });
    }
    Ok(selected)
}
