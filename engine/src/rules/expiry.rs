//! Messages whose time to live has passed.

use super::moves::Moves;
use super::{Step, fate};
use crate::model::entry::Place;
use crate::model::queue::QueueId;

/// Removes a slice of them. The ready ones come first, and from the front, where they hold up receives.
pub(super) fn expire(step: &mut Step<'_>, queue: QueueId, budget: &mut usize) {
    for place in [Place::Ready, Place::Parked] {
        let overdue = step.state.overdue((queue, place), step.now, budget);
        let Some(view) = step.state.held.families.view(queue) else { return };
        let mut moves = Moves::default();
        overdue.iter().for_each(|entry| {
            moves.add(queue, place, entry, || fate::expired(&step.state.held, view, entry))
        });
        moves.execute(step);
    }
}
