//! The sessions of a queue. They follow from its entries, so they are not saved, and an open finds them again.
//!
//! A session's ready entries have its number as their rank, and so lie together in the order of arrival.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Contents;
use crate::model::entry::{Entry, Flags, Key, Place};
use crate::model::remark::SessionTag;

/// About what one takes here.
pub(super) const SESSION_MEMORY_BYTES: u64 = 256;

pub(crate) struct Session {
    name: Arc<str>,
    entries: u64,
    pub(crate) locked: u64,
    /// How many of its entries are backing off.
    pub(crate) held_up: u64,
    /// The arrival of its first ready entry.
    head: Option<u64>,
    /// What it was listed under among the free ones. One that is accepted leaves the list unawares.
    listed: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Sessions {
    numbers: HashMap<Arc<str>, u64>,
    by_number: FxHashMap<u64, Session>,
    /// Those that nobody holds and that have something to deliver: its arrival, and the session's number.
    free: BTreeMap<(u64, u64), Arc<str>>,
    /// The receiver that holds each, which need not have messages. No hold outlives a restart.
    owners: HashMap<Arc<str>, u32>,
}

/// Whether entries were put into their place or taken out.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shift {
    In,
    Out,
}

impl Sessions {
    pub(super) fn of(contents: &Contents) -> Sessions {
        let mut sessions = Sessions::default();
        for place in Place::ALL {
            contents.place(place).rows().visit_while(|entry| {
                sessions.count(place, entry, Shift::In);
                true
            });
        }
        let numbers: Vec<u64> = sessions.by_number.keys().copied().collect();
        numbers.into_iter().for_each(|number| _ = sessions.relist(number));
        sessions
    }

    pub(super) fn len(&self) -> u64 {
        self.by_number.len() as u64
    }

    /// The session with that name and its number, if it has messages.
    pub(crate) fn get(&self, name: &str) -> Option<(u64, &Session)> {
        let number = *self.numbers.get(name)?;
        Some((number, self.by_number.get(&number)?))
    }

    /// The free one whose waiting message is oldest.
    pub(crate) fn next_free(&self) -> Option<(u64, &Arc<str>)> {
        self.free.first_key_value().map(|((_, number), name)| (*number, name))
    }

    pub(crate) fn owner(&self, name: &str) -> Option<u32> {
        self.owners.get(name).copied()
    }

    pub(super) fn owners(&self) -> impl Iterator<Item = u32> {
        self.owners.values().copied()
    }

    pub(super) fn set_owner(&mut self, name: &Arc<str>, owner: Option<u32>) {
        match owner {
            Some(owner) => self.owners.insert(Arc::clone(name), owner),
            None => self.owners.remove(name),
        };
        // Among a million sessions each look at the large maps misses the cache, and the next one needs none.
        if let Some(next) =
            self.free.first_entry().filter(|next| Arc::ptr_eq(next.get(), name) && owner.is_some())
        {
            next.remove();
        } else if let Some(&number) = self.numbers.get(name) {
            let listed = self.by_number.get_mut(&number).and_then(|session| session.listed.take());
            listed.map(|head| self.free.remove(&(head, number)));
            self.relist(number);
        }
    }

    /// Gives all but the owners, to be freed outside the lock.
    pub(super) fn clear(&mut self) -> Sessions {
        let owners = std::mem::take(&mut self.owners);
        std::mem::replace(self, Sessions { owners, ..Sessions::default() })
    }

    /// Follows a change of the contents, and adds the owners whom that concerns to `concerned`.
    pub(super) fn note(
        &mut self,
        contents: &Contents,
        (place, shift): (Place, Shift),
        entries: &[Entry],
        concerned: &mut Vec<u32>,
    ) {
        let number = |entry: &Entry| entry.session().map(|session| session.number);
        for alike in entries.chunk_by(|one, next| number(one) == number(next)) {
            alike.iter().for_each(|entry| self.count(place, entry, shift));
            let Some(number) = number(&alike[0]) else { continue };
            if let Some(session) =
                self.by_number.get_mut(&number).filter(|_| (place, shift) == (Place::Ready, Shift::Out))
            {
                let rest = (session.entries > session.locked)
                    .then(|| contents.place(Place::Ready).from(Key::first_of(number)));
                session.head = rest
                    .and_then(|rest| rest.row().filter(|head| head.rank == number).map(|head| head.arrival));
            }
            concerned.extend(self.relist(number));
        }
    }

    fn count(&mut self, place: Place, entry: &Entry, shift: Shift) {
        let Some(SessionTag { number, name }) = entry.session() else { return };
        let session = self.by_number.entry(*number).or_insert_with(|| {
            self.numbers.insert(Arc::clone(name), *number);
            Session { name: Arc::clone(name), entries: 0, locked: 0, held_up: 0, head: None, listed: None }
        });
        let step = if shift == Shift::In { 1 } else { -1 };
        let count = |counter: &mut u64, counts: bool| {
            *counter = counter.saturating_add_signed(step * i64::from(counts))
        };
        count(&mut session.entries, true);
        count(&mut session.locked, place == Place::Locked);
        count(&mut session.held_up, place == Place::Parked && entry.flags.has(Flags::HOLDS_UP));
        if (place, shift) == (Place::Ready, Shift::In) {
            session.head = Some(session.head.map_or(entry.arrival, |head| head.min(entry.arrival)));
        }
    }

    /// Gives its owner.
    fn relist(&mut self, number: u64) -> Option<u32> {
        let session = self.by_number.get_mut(&number)?;
        let owner = self.owners.get(&session.name).copied();
        let listed = session.head.filter(|_| owner.is_none() && session.held_up == 0);
        if session.listed != listed {
            std::mem::replace(&mut session.listed, listed).map(|before| self.free.remove(&(before, number)));
            self.free.extend(listed.map(|head| ((head, number), Arc::clone(&session.name))));
        }
        if session.entries == 0 {
            self.numbers.remove(&session.name);
            self.by_number.remove(&number);
        }
        owner
    }
}
