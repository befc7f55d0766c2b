//! Sessions: numbering them as their messages arrive, and what is delivered next in one.

use std::collections::HashMap;
use std::sync::Arc;

use super::select::{self, Budget};
use crate::model::entry::{Entry, Flags, Key, Place};
use crate::model::error::Result;
use crate::model::queue::{QueueId, QueueRef};
use crate::model::remark::SessionTag;
use crate::model::stored::StoredMessage;
use crate::model::time::Now;
use crate::state::{State, View};

/// The numbers of the sessions that are begun by moves which have not been executed yet.
#[derive(Default)]
pub(super) struct Numbers(HashMap<Arc<str>, u64>);

impl Numbers {
    /// The tag that the message with this id gets in a queue. Only one that uses sessions numbers them.
    pub(super) fn tag(&mut self, state: &State, view: View<'_>, name: &Arc<str>, id: u64) -> SessionTag {
        let new = || *self.0.entry(Arc::clone(name)).or_insert(id);
        let number = if view.has_sessions() { number(state, view.id, name).unwrap_or_else(new) } else { 0 };
        SessionTag { number, name: Arc::clone(name) }
    }
}

pub(super) fn number(state: &State, queue: QueueId, name: &str) -> Option<u64> {
    Some(state.sessions(queue)?.get(name)?.0)
}

pub(crate) fn check_has_sessions<'a>(state: &'a State, queue: &QueueRef) -> Result<View<'a>> {
    let view = state.held.view(queue)?;
    if view.has_sessions() { Ok(view) } else { Err(queue.not_allowed("the queue does not use sessions")) }
}

/// The free session whose waiting message is oldest.
pub(crate) fn next_free<'a>(state: &'a State, view: View<'_>, now: Now) -> Option<&'a Arc<str>> {
    let (_, name) = state.sessions(view.id)?.next_free().filter(|_| !select::is_paused(view, now))?;
    Some(name)
}

/// Adds the next messages of a session to `selected`.
pub(crate) fn next(
    state: &State,
    (queue, name): (&QueueRef, &str),
    mut budget: Budget,
    now: Now,
    selected: &mut Vec<StoredMessage>,
) -> Result<()> {
    let view = check_has_sessions(state, queue)?;
    let session = state.sessions(queue.id).and_then(|sessions| sessions.get(name));
    if let Some((number, session)) =
        session.filter(|(_, session)| session.held_up == 0 && !select::is_paused(view, now))
    {
        let is_next =
            |entry: &Entry| entry.rank == number && (session.locked == 0 || !entry.flags.has(Flags::SUSPECT));
        let mut ready = view.place(Place::Ready).from(Key::first_of(number));
        ready.visit_while(|entry| {
            is_next(entry) && select::take((queue, 1, entry), &mut budget, now, selected)
        });
    }
    Ok(())
}
