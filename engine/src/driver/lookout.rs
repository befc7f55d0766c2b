//! A receiver that is shown each arrival in its queue once, for a trigger.

use std::sync::Arc;

use super::Handle;
use super::handout::{Extra, Handout};
use super::receivers::{Ask, Part, Seat};
use super::reply::Reply;
use super::turn::Turn;
use crate::model::entry::Key;
use crate::model::error::Result;
use crate::model::queue::QueueRef;
use crate::rules::watch::{Obstacles, Seen};

pub(crate) struct Lookout {
    seen: Seen,
    /// What stood in the way of a message that the trigger waits for.
    obstacles: Option<Obstacles>,
    /// Whether the next look ends at once.
    is_roused: bool,
}

/// What a look gives along with its messages.
pub(crate) struct Sighting {
    pub(crate) seen: Seen,
    /// Of each message, in order of arrival.
    pub(crate) keys: Vec<Key>,
    /// Whether a message that was held back may be free now.
    pub(crate) was_roused: bool,
}

impl Lookout {
    fn note(&mut self, present: Obstacles) {
        self.is_roused |= self.obstacles.take_if(|before| *before != present).is_some();
    }
}

impl Seat {
    /// Two with one name would overwrite each other's progress.
    pub(crate) fn lookout(
        handle: &Arc<Handle>,
        name: &str,
        queue: &QueueRef,
        seen: Seen,
    ) -> Result<Arc<Seat>> {
        let lookout = Lookout { seen, obstacles: None, is_roused: false };
        let seat = Seat::new(handle, name, Some(queue.clone()), Part::Lookout(Box::new(lookout)));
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
        self.instruct(None, |lookout, _| (lookout.seen, lookout.is_roused) = (seen, true));
    }

    /// Ends the present look, or else the next.
    pub(crate) fn rouse(&self) {
        self.instruct(None, |lookout, _| lookout.is_roused = true);
    }

    /// Has a look end once that message may be free, so that nobody need poll for it.
    pub(crate) fn watch_over(&self, id: u64) {
        self.instruct(Some(id), |lookout, in_the_way| match in_the_way {
            Some(obstacles) => {
                lookout.note(obstacles);
                lookout.obstacles = Some(obstacles);
            }
            None => lookout.is_roused = true,
        });
    }

    /// `change` is told what holds back the message with that id, if anything does.
    fn instruct(&self, id: Option<u64>, change: impl FnOnce(&mut Lookout, Option<Obstacles>)) {
        let Ok(number) = self.number else { return };
        // A store that has closed says so at the next look.
        let _ = self.handle.turn(|turn| {
            let (core, now) = (&mut *turn.core, turn.now);
            let (receiver, held) = (&mut core.receivers[number as usize], &core.state.held);
            let (Part::Lookout(lookout), queue) = (&mut receiver.part, receiver.watched[0].id) else {
                return;
            };
            let in_the_way = held.families.view(queue).zip(id).and_then(|(view, id)| {
                Some(Obstacles::of(held, view, now)).filter(|obstacles| obstacles.hold_back(view, id))
            });
            change(lookout, in_the_way);
            core.state.effects.stirred.push(queue);
        });
    }
}

impl Turn<'_> {
    pub(super) fn try_look(&mut self, number: u32, ask: Ask) -> Option<Reply<Handout>> {
        let core = &mut *self.core;
        let receiver = &mut core.receivers[number as usize];
        let (Part::Lookout(lookout), queue) = (&mut receiver.part, &receiver.watched[0]) else { return None };
        let view = match core.state.held.view(queue) {
            Ok(view) => view,
            Err(gone) => return Some(self.reply(Err(gone))),
        };
        lookout.note(Obstacles::of(&core.state.held, view, self.now));
        let (mut keys, messages): (Vec<_>, Vec<_>) =
            lookout.seen.look(view, queue, ask.budget, self.now).into_iter().unzip();
        let was_roused = std::mem::take(&mut lookout.is_roused);
        if messages.is_empty() && !was_roused {
            return None;
        }
        keys.sort_by_key(|key| key.arrival);
        let sighting = Sighting { seen: lookout.seen.clone(), keys, was_roused };
        let mut handout = Handout::default();
        (handout.messages, handout.extra) = (messages, Extra::Sighting(Box::new(sighting)));
        let supply = self.attach_records(&mut handout.messages);
        Some(self.hand_out(handout, supply))
    }
}
