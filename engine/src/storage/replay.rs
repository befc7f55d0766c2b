//! Applying the log's records to a checkpoint, and noting on the way where bodies are and what the history lacks.

use std::ops::Range;
use std::sync::Arc;

use restante_wal::{Position, RECORD_HEADER_BYTES};

use super::Locations;
use super::catalog::Catalog;
use super::checkpoint::Loaded;
use super::history::{CHUNK_BYTES, Recent};
use super::ledger::Ledger;
use super::tape::Command;
use crate::format::codec::{Decoded, Input, Malformed};
use crate::format::event::{self, Signed};
use crate::format::history::Teller;
use crate::format::message::{self, KIND_BYTES};
use crate::model::event::Event;
use crate::model::note::Tags;
use crate::model::time::Millis;
use crate::state::State;

pub(super) const MISMATCH: Malformed = Malformed("bodies and their events do not match");

pub(super) struct Replay {
    pub(super) state: State,
    ledger: Ledger,
    catalog: Arc<Catalog>,
    /// The bodies that the next record of events is to give ids.
    bodies: Vec<(Position, u32)>,
    /// The tags of each, encoded.
    tags: Vec<u8>,
    history: Teller,
    recent: Recent,
    /// Where the last record of events ends.
    end: Position,
}

type Apply<'a> = dyn FnMut(&mut State, &Event<'_>, Option<&Arc<str>>, Millis) -> Decoded<()> + 'a;

/// From its start to its end.
pub(super) fn extent_of(position: Position, record: &[u8]) -> Range<Position> {
    position..position.advanced((RECORD_HEADER_BYTES + record.len()) as u32)
}

impl Replay {
    pub(super) fn new(loaded: Loaded, from: Position, catalog: &Arc<Catalog>) -> Replay {
        let mut recent = Recent::default();
        recent.push(from, loaded.recent);
        Replay {
            state: State::new(loaded.held),
            ledger: loaded.ledger,
            catalog: Arc::clone(catalog),
            bodies: Vec::new(),
            tags: Vec::new(),
            history: Teller::default(),
            recent,
            end: from,
        }
    }

    /// [`Replay::after_records`] must follow the last.
    pub(super) fn record(&mut self, position: Position, record: &[u8]) -> Decoded<()> {
        match event::decode(record)? {
            Some((time, events)) => {
                self.events(extent_of(position, record), time, events, &mut State::apply_soon)
            }
            None => {
                message::tags(record).map(|tags| self.body(position, record.len() as u32 - KIND_BYTES, tags))
            }
        }
    }

    pub(super) fn command(&mut self, command: Command<'_>, apply: &mut Apply<'_>) -> Decoded<()> {
        for body in command.bodies {
            let tags = body.record.and_then(|record| message::tags(record).ok());
            self.body(body.position, body.bytes, tags.unwrap_or_default());
        }
        self.events(command.extent, command.time, command.events.into_iter().map(Ok), apply)
    }

    #[inline]
    fn body(&mut self, position: Position, bytes: u32, tags: Tags<&str>) {
        self.bodies.push((position, bytes));
        message::encode_tags(tags, &mut self.tags);
    }

    fn events(
        &mut self,
        extent: Range<Position>,
        time: Millis,
        events: impl Iterator<Item = Decoded<Signed>>,
        apply: &mut Apply<'_>,
    ) -> Decoded<()> {
        let (mut bodies, mut tags) = (&self.bodies[..], Input(&self.tags));
        let is_new = extent.start >= self.catalog.history.saved;
        for event in events {
            let (event, by) = event?;
            if is_new {
                self.history.tell(&event, by.as_deref(), time);
            }
            if let Event::Store(store) = &event {
                let own = bodies.split_off(..store.sizes.len()).ok_or(MISMATCH)?;
                if !own.iter().map(|(_, bytes)| bytes).eq(store.sizes.iter()) {
                    return Err(MISMATCH);
                } else if store.first_id < self.state.held.next_id || self.ledger.last_id() >= store.first_id
                {
                    return Err(Malformed("an id is used twice"));
                }
                let is_unsealed = extent.start.segment() >= self.catalog.sealed_below;
                if let Some((first, _)) = own.first().filter(|_| is_unsealed) {
                    self.ledger.record(store.first_id, *first, &store.sizes);
                }
                for id in (store.first_id..).take(if is_new { own.len() } else { 0 }) {
                    self.history.tag(id, message::decode_tags(&mut tags)?, time);
                }
            }
            apply(&mut self.state, &event, by.as_ref(), time)?;
        }
        if !bodies.is_empty() {
            return Err(MISMATCH);
        }
        self.bodies.clear();
        self.tags.clear();
        self.end = extent.end;
        if self.history.bytes() >= CHUNK_BYTES {
            self.recent.push(self.end, self.history.take());
        }
        self.state.effects.clear();
        Ok(())
    }

    /// Brings the state up to date. An error comes with the place that it is about.
    pub(super) fn after_records(&mut self) -> Result<(), (Position, Malformed)> {
        self.state.enter_gathered().map_err(|bad| (self.end, bad))?;
        self.state.effects.clear();
        // Otherwise this open would pass, and the next take them for the bodies of a later record.
        self.bodies.first().map_or(Ok(()), |(position, _)| Err((*position, MISMATCH)))
    }

    pub(super) fn finish(mut self) -> (State, Locations) {
        self.recent.push(self.end, self.history.take());
        let mut locations = Locations { ledger: self.ledger, recent: self.recent, ..Locations::default() };
        locations.switch_to(self.catalog);
        (self.state, locations)
    }
}
