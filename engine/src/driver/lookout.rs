//! A receiver that is shown each arrival in its queue once, for a trigger.

use std::sync::Arc;

use super::Handle;
use super::handout::{Extra, Handout};
use super::receivers::{Ask, Part, Seat};
use super::reply::Reply;
use super::turn::Turn;
use crate::model::error::Result;
use crate::model::queue::QueueRef;
use crate::rules::watch::Seen;

impl Seat {
    /// Two with one name would overwrite each other's progress.
    pub(crate) fn lookout(
        handle: &Arc<Handle>,
        name: &str,
        queue: &QueueRef,
        seen: Seen,
    ) -> Result<Arc<Seat>> {
        let seat = Seat::new(handle, name, Some(queue.clone()), Part::Lookout(seen));
        seat.number.clone()?;
        let namesakes = handle.turn(|turn| {
            let open =
                turn.core.receivers.iter().map(|(_, other)| other).filter(|other| other.ended.is_none());
            open.filter(|other| {
                matches!(other.part, Part::Lookout(_))
                    && *other.holder.name == *name
                    && other.watched[0].id == queue.id
            })
            .count()
        })?;
        if namesakes > 1 {
            Err(queue.not_allowed("a trigger of that name is running on it"))
        } else {
            Ok(seat)
        }
    }

    /// Has what a failed look took be shown again.
    pub(crate) fn rewind(&self, seen: Seen) {
        if let Ok(number) = self.number {
            let _ = self.handle.turn(|turn| turn.core.receivers[number as usize].part = Part::Lookout(seen));
        }
    }
}

impl Turn<'_> {
    pub(super) fn try_look(&mut self, number: u32, ask: Ask) -> Option<Reply<Handout>> {
        let core = &mut *self.core;
        let receiver = &mut core.receivers[number as usize];
        let (Part::Lookout(seen), queue) = (&mut receiver.part, &receiver.watched[0]) else { return None };
        let view = match core.state.held.view(queue) {
            Ok(view) => view,
            Err(gone) => return Some(self.reply(Err(gone))),
        };
        let (mut keys, messages): (Vec<_>, Vec<_>) =
            seen.look(view, queue, ask.budget, self.now).into_iter().unzip();
        if messages.is_empty() {
            return None;
        }
        keys.sort_by_key(|key| key.arrival);
        let mut handout = Handout::default();
        (handout.messages, handout.extra) = (messages, Extra::Seen(Box::new((seen.clone(), keys))));
        let supply = self.attach_records(&mut handout.messages);
        Some(self.hand_out(handout, supply))
    }
}
