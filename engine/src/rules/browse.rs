//! Looking at messages without changing anything.

use super::select::Budget;
use crate::model::entry::{AWAITING, DAMAGED, DEFERRED, Entry, Key, MessageState, Place};
use crate::model::error::Result;
use crate::model::queue::QueueRef;
use crate::model::stored::StoredMessage;
use crate::model::token::Token;
use crate::state::{Snapshot, View};

/// Where a browse goes on. Keys do not shift, so no message that stays put is missed or seen twice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Bookmark(Place, Key);

impl Bookmark {
    /// Where the ready messages of that rank begin.
    pub(crate) fn at_rank(rank: u64) -> Bookmark {
        Bookmark(Place::Ready, Key::first_of(rank))
    }

    fn start_of(state: MessageState) -> Bookmark {
        match state {
            MessageState::Ready => Bookmark(Place::Ready, Key::default()),
            MessageState::Locked => Bookmark(Place::Locked, Key::default()),
            MessageState::Scheduled => Bookmark(Place::Parked, Key::default()),
            MessageState::Awaiting => Bookmark(Place::Parked, Key::first_of(AWAITING)),
            MessageState::Deferred => Bookmark(Place::Parked, Key::first_of(DEFERRED)),
            MessageState::Damaged => Bookmark(Place::Parked, Key::first_of(DAMAGED)),
        }
    }
}

fn list(view: View<'_>, queue: &QueueRef, place: Place, entry: Entry) -> StoredMessage {
    let holder = view.contents().holder_name(&entry).filter(|_| place == Place::Locked).cloned();
    StoredMessage { holder, ..StoredMessage::new(queue, place, entry) }
}

/// A page of messages in one state or in all, and where the next page begins if there is one.
pub(crate) fn page(
    held: &Snapshot,
    queue: &QueueRef,
    (state, from): (Option<MessageState>, Bookmark),
    mut budget: Budget,
) -> Result<(Vec<StoredMessage>, Option<Bookmark>)> {
    let view = held.view(queue)?;
    let from = state.map_or(from, |state| from.max(Bookmark::start_of(state)));
    let mut page = Vec::new();
    for place in Place::ALL.into_iter().filter(|place| *place >= from.0) {
        for entry in view.place(place).from(if place == from.0 { from.1 } else { Key::default() }) {
            if state.is_some_and(|state| state != MessageState::of(place, entry.rank)) {
                return Ok((page, None));
            } else if !budget.spend(&entry, page.is_empty()) {
                return Ok((page, Some(Bookmark(place, entry.key()))));
            }
            page.push(list(view, queue, place, entry));
        }
    }
    Ok((page, None))
}

pub(crate) fn by_id(held: &Snapshot, queue: &QueueRef, id: u64) -> Result<StoredMessage> {
    find(held.view(queue)?, id).ok_or_else(|| queue.message_not_found(id))
}

pub(super) fn find(view: View<'_>, id: u64) -> Option<StoredMessage> {
    view.contents().find(id).map(|(place, entry)| list(view, &view.reference(), place, entry))
}

/// The messages of those tokens whose locks have not been ended.
pub(crate) fn locked(held: &Snapshot, tokens: &[Token]) -> Vec<StoredMessage> {
    let mut found = Vec::with_capacity(tokens.len());
    for tokens in tokens.chunk_by(|one, next| one.queue == next.queue && one.serial < next.serial) {
        let Some(view) = held.families.view(tokens[0].queue) else { continue };
        let (queue, mut cursor) =
            (view.reference(), view.place(Place::Locked).from(Key::first_of(tokens[0].serial)));
        for token in tokens {
            cursor.seek(Key::first_of(token.serial));
            let entry = cursor
                .row()
                .filter(|entry| (entry.rank, entry.id, held.epoch) == (token.serial, token.id, token.epoch));
            found.extend(entry.map(|entry| list(view, &queue, Place::Locked, entry.clone())));
        }
    }
    found
}
