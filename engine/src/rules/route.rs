//! The policy for whether messages may land in a queue, and what gives way to them.

use super::Step;
use super::moves::Moves;
use crate::model::entry::{Key, Place};
use crate::model::error::{Error, Result};
use crate::model::event::{Cause, Fate, To};
use crate::model::options::WhenFull;
use crate::model::queue::QueueId;
use crate::model::time::Now;
use crate::state::View;

/// Messages that are about to enter a queue.
#[derive(Clone, Copy, Default)]
pub(crate) struct Influx {
    pub(crate) messages: u64,
    pub(crate) bytes: u64,
    pub(crate) largest_bytes: u64,
}

impl Influx {
    #[inline]
    pub(crate) fn with(self, bytes: u32) -> Influx {
        let bytes = u64::from(bytes);
        Influx {
            messages: self.messages + 1,
            bytes: self.bytes + bytes,
            largest_bytes: self.largest_bytes.max(bytes),
        }
    }
}

#[inline]
pub(super) fn admit(view: View<'_>, influx: Influx, now: Now) -> Result<()> {
    if !view.id.is_main() {
        return Err(view.reference().not_allowed("a dead-letter queue or journal takes no sends"));
    } else if view.definition.sends_paused_until > now.wall {
        return Err(Error::Paused { name: view.definition.name.to_string(), what: "sends" });
    }
    let options = view.options();
    if options.max_messages.is_none() && options.max_bytes.is_none() {
        return Ok(());
    }
    let held = view.contents().totals();
    let (messages, bytes) = match options.when_full {
        WhenFull::Refuse => (held.rows + influx.messages, held.weight + influx.bytes),
        // Only ready messages can give way, so each new one must fit beside the others.
        WhenFull::DiscardOldest => {
            let pinned = held - view.place(Place::Ready).totals();
            (pinned.rows + influx.messages.min(1), pinned.weight + influx.largest_bytes)
        }
    };
    excess(view, messages, bytes).map_or(Ok(()), |(quota, unit)| {
        Err(Error::QueueFull { name: view.definition.name.to_string(), quota, unit })
    })
}

/// The quota that these amounts go past, and its unit.
fn excess(view: View<'_>, messages: u64, bytes: u64) -> Option<(u64, &'static str)> {
    let over =
        |quota: Option<u64>, amount, unit| quota.filter(|quota| amount > *quota).map(|quota| (quota, unit));
    over(view.options().max_messages, messages, "messages").or(over(view.options().max_bytes, bytes, "bytes"))
}

/// Discards the oldest messages of the lowest priority until the queue is within its quota.
///
/// After a quota was lowered it discards no more than came in, since a lower limit binds only new sends.
#[inline]
pub(super) fn make_room(step: &mut Step<'_>, queue: QueueId, influx: Influx) {
    let (mut messages, mut bytes) = (0, 0);
    while let Some(view) = step.state.held.families.view(queue)
        && view.options().when_full == WhenFull::DiscardOldest
        && let Some(lowest) = view.place(Place::Ready).last()
    {
        let (mut held, mut moves, messages_before) = (view.contents().totals(), Moves::default(), messages);
        view.place(Place::Ready).from(Key::first_of(lowest.rank)).visit_while(|entry| {
            let over_count = excess(view, held.rows, 0).is_some() && messages < influx.messages;
            let evict = over_count || (excess(view, 0, held.weight).is_some() && bytes < influx.bytes);
            if evict {
                moves.add(queue, Place::Ready, entry, || Fate::new(To::Gone, Cause::Evicted));
                (messages, bytes) = (messages + 1, bytes + u64::from(entry.bytes));
                (held.rows, held.weight) = (held.rows - 1, held.weight - u64::from(entry.bytes));
            }
            evict
        });
        if messages == messages_before {
            return;
        }
        moves.execute(step);
    }
}
