//! Answering a trace, from the history and a snapshot of the state.
//!
//! Events name queues by number, and a purge names no message. So a story is drafted first, and a
//! second search then finds the purges and deletions that end it and the names of deleted queues.

mod draft;
mod messages;
mod queue;

use std::ops::RangeInclusive;

use crate::format::clue::{Clue, Query};
use crate::format::codec::Decoded;
use crate::format::history::{self, Item};
use crate::model::note::NOTE_PERIOD;
use crate::model::time::{self, Millis, NEVER};
use crate::model::trace::{Find, Sought, Story};
use crate::state::Snapshot;

/// Is shown a chunk of the history and its number, and says whether it wants earlier ones.
pub(crate) type Reader<'a> = &'a mut dyn FnMut(u64, &[u8]) -> Decoded<bool>;

/// Shows a reader the chunks that may concern a query, the latest first.
pub(crate) type Archive<'a> = &'a mut dyn FnMut(&Query<'_>, Reader<'_>);

/// The number of an item's chunk, and its index there.
type Order = (u64, usize);

/// Gives the stories, and whether the limit has left out any. No id above `forgotten_id` has lost its send.
pub(crate) fn run(
    held: &Snapshot,
    archive: Archive<'_>,
    find: &Find,
    forgotten_id: u64,
) -> (Vec<Story>, bool) {
    match &find.sought {
        Sought::Id(id) => (messages::by_id(held, archive, *id, forgotten_id), false),
        Sought::Tag(tag, text) => messages::by_tag(held, archive, (*tag, text), find),
        Sought::Queue(name) => queue::story(held, archive, name, find),
    }
}

/// The times at which a send that was only counted may belong in the answer.
pub(crate) fn times_of_unlisted(find: &Find, stories: &[Story]) -> Option<RangeInclusive<Millis>> {
    match find.sought {
        Sought::Tag(..) => Some(find.times.clone()),
        // Only a message with a message id has duplicates.
        Sought::Id(_) => {
            let sent = stories.first().filter(|story| story.message_id.is_some())?.events.first()?.time;
            Some(time::millis_at(sent).saturating_sub(NOTE_PERIOD)..=NEVER)
        }
        // A queue's story has their counts.
        Sought::Queue(_) => None,
    }
}

/// Shows `take` what `pick` makes of the items that may concern a query, the latest first, until it says to stop.
fn search<T>(
    archive: Archive<'_>,
    query: &Query<'_>,
    mut pick: impl FnMut(Order, &Item<'_>, &mut Vec<T>),
    mut take: impl FnMut(T) -> bool,
) {
    archive(query, &mut |number, chunk| {
        let (mut picked, mut index) = (Vec::new(), 0);
        history::read(chunk, |item| {
            index += 1;
            pick((number, index), item, &mut picked);
        })?;
        Ok(picked.into_iter().rev().all(&mut take))
    });
}

fn at_any_time(clues: impl IntoIterator<Item = Clue<'static>>) -> Query<'static> {
    Query { clues: clues.into_iter().collect(), times: 0..=NEVER }
}
