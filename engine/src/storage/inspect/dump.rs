//! The log in words.

use std::fmt::Write;
use std::ops::ControlFlow;
use std::sync::Arc;

use bytes::Bytes;
use restante_wal::Position;
use rustc_hash::FxHashMap;

use super::{Site, audit, begin};
use crate::format::message;
use crate::model::entry::{MessageState, Place};
use crate::model::error::{Error, Result};
use crate::model::event::{Clear, Define, Epoch, Event, Move, Setting, Store, To};
use crate::model::message::Due;
use crate::model::note::Outcome;
use crate::model::queue::QueueId;
use crate::model::report::LogEntry;
use crate::model::time::{self, Millis};
use crate::storage::restart;
use crate::storage::tape::{Command, Passage};

/// Shows `visit` each entry of the segments that the store has now, and each damaged place.
pub(crate) fn dump(site: Site<'_>, visit: &mut dyn FnMut(Result<LogEntry>) -> ControlFlow<()>) -> Result<()> {
    let (mut inspection, root) = begin(site.disk)?;
    let directory = inspection.directory().clone();
    let (newest, mut damage) = restart::load_newest(&directory, &root)?;
    // The owner may have freed those checkpoints.
    damage.retain(|_| !inspection.is_outdated());
    damage.extend(inspection.check_manifest()?.map(Error::from));
    let families = newest.iter().flat_map(|(_, loaded)| loaded.held.families.iter());
    let mut names =
        Names(families.map(|(id, family)| (id.family(), Arc::clone(&family.definition.name))).collect());
    drop(newest);
    let mut show = |entry| if visit(entry).is_break() { Err(Error::Closed) } else { Ok(()) };
    if damage.into_iter().try_for_each(|error| show(Err(error))).is_err() {
        return Ok(());
    }
    let played = inspection.segments().into_iter().try_for_each(|segment| {
        let file = directory.path_of(segment.file);
        let entry = |position: Position, at: Option<Millis>, (kind, text), body| {
            let (offset, time) = (position.offset().into(), at.map(time::system_time));
            Ok(LogEntry { file: file.clone(), offset, time, kind, text, body })
        };
        audit::play_while_listed(site, &mut inspection, segment, |passage| match passage {
            Passage::Command(Command { extent, time, events, bodies }) => {
                for (body, record) in bodies.iter().filter_map(|body| Some((body, body.record?))) {
                    let (text, bytes) = message_in_words(&body.id.to_string(), record);
                    show(entry(body.position, Some(time), ("message", text), Some(bytes)))?;
                }
                events.iter().try_for_each(|(event, by)| {
                    let (kind, mut text) = names.event_in_words(event);
                    by.iter().for_each(|by| _ = write!(text, ", by {by:?}"));
                    show(entry(extent.start, Some(time), (kind, text), None))
                })
            }
            Passage::Orphan(position, record) => {
                let (text, bytes) = message_in_words("of unknown id", record);
                show(entry(position, None, ("message", text), Some(bytes)))
            }
            Passage::Damage(error) | Passage::Flaw(error) => show(Err(error)),
            Passage::Gap(_) => Ok(()),
        })
    });
    if matches!(played, Err(Error::Closed)) { Ok(()) } else { played }
}

fn message_in_words(id: &str, record: &[u8]) -> (String, Bytes) {
    let mut body = Bytes::copy_from_slice(record);
    let metadata = message::decode(&mut body).ok().flatten().unwrap_or_default();
    let mut text = format!("{id}, {} bytes", body.len());
    for (name, value) in [
        ("label", &metadata.label),
        ("message id", &metadata.message_id),
        ("correlation id", &metadata.correlation_id),
        ("session", &metadata.session_id),
    ] {
        value.iter().for_each(|value| _ = write!(text, ", {name} {value:?}"));
    }
    metadata.properties.iter().for_each(|(name, value)| _ = write!(text, ", {name:?} = {value:?}"));
    (text, body)
}

fn ids_in_words(first: u64, count: u64) -> String {
    if count == 1 {
        first.to_string()
    } else {
        format!("{first}-{}", first.wrapping_add(count).wrapping_sub(1))
    }
}

/// By family.
struct Names(FxHashMap<u64, Arc<str>>);

impl Names {
    fn of(&self, queue: QueueId) -> String {
        let unknown = || format!("#{}", queue.family()).into();
        let name = if queue.family() == 0 {
            "".into()
        } else {
            self.0.get(&queue.family()).cloned().unwrap_or_else(unknown)
        };
        if queue == QueueId::STORE {
            "the store".to_owned()
        } else {
            format!("{:?}", queue.role().name_in(&name))
        }
    }

    fn event_in_words(&mut self, event: &Event<'_>) -> (&'static str, String) {
        match event {
            Event::Store(store) => ("store", self.store_in_words(store)),
            Event::Move(moved) => ("move", self.move_in_words(moved)),
            Event::Clear(Clear { queue, messages, deletes }) => {
                self.0.extend(deletes.clone().map(|name| (queue.family(), name)));
                let verb = if deletes.is_some() { "deleted" } else { "purged" };
                ("clear", format!("{} {verb}, with {messages} in it", self.of(*queue)))
            }
            Event::Define(Define { queue, definition, before }) => {
                self.0.insert(queue.family(), Arc::clone(&definition.name));
                let verb = if before.is_some() { "changed" } else { "created" };
                ("define", format!("{} {} {verb}", definition.kind.shown(), self.of(*queue)))
            }
            Event::Set(queue, setting) => {
                ("set", format!("{} in {}", setting_in_words(setting), self.of(*queue)))
            }
            Event::Epoch(Epoch { applied: applied @ 1.., next_id, .. }) => {
                ("epoch", format!("command {applied}, next id {next_id}"))
            }
            Event::Epoch(Epoch { epoch, next_id, reserved_id, .. }) => (
                "epoch",
                format!("{epoch}, next id {next_id}, {} reserved", reserved_id.saturating_sub(*next_id)),
            ),
            Event::Note(note) => {
                let outcome = match note.outcome {
                    Outcome::Refused(refusal) => format!("refused ({refusal})"),
                    Outcome::Duplicate(first_id) => format!("taken for a duplicate of {first_id}"),
                };
                ("note", format!("{} sent to {:?} and {outcome}", note.count, note.name))
            }
        }
    }

    fn store_in_words(&self, Store { queue, first_id, terms, ttl, sizes, .. }: &Store<'_>) -> String {
        let ids = ids_in_words(*first_id, sizes.len() as u64);
        let mut text = format!("{ids} in {}, priority {}", self.of(*queue), terms.priority);
        if *ttl != 0 {
            let _ = write!(text, ", time to live {} ms", ttl);
        }
        if let Due::At(due) = terms.due {
            let _ = write!(text, ", due at {due} ms after 1970");
        }
        text
    }

    fn move_in_words(&self, Move { queue, from, runs, fate }: &Move) -> String {
        let ids = Vec::from_iter(runs.iter().map(|run| ids_in_words(run.id, run.count.into()))).join(",");
        let from = ["ready", "locked", "parked"][*from as usize];
        let to = match fate.to {
            To::Gone => "gone".to_owned(),
            To::Ready => "ready".to_owned(),
            To::Locked(_) => "locked".to_owned(),
            To::Parked(rank) => MessageState::of(Place::Parked, rank).to_string(),
            To::Queue(target) => self.of(target),
            To::Copy(target) => format!("a copy in {}", self.of(target)),
            To::Skip(target) => format!("no copy in {}", self.of(target)),
        };
        format!("{ids} in {}, {from} -> {to}: {}", self.of(*queue), fate.cause)
    }
}

fn setting_in_words(setting: &Setting) -> String {
    match setting {
        Setting::Value(key, Some(value)) => {
            format!("key \"{}\" set to {} bytes", key.escape_ascii(), value.len())
        }
        Setting::Value(key, None) => format!("key \"{}\" deleted", key.escape_ascii()),
        Setting::Claims(claims) => format!("{} message ids remembered", claims.len()),
        Setting::Lapsed(digests) => format!("{} message ids forgotten", digests.len()),
        Setting::Rule(name, Some(filter)) => format!("rule {name:?} set to {filter:?}"),
        Setting::Rule(name, None) => format!("rule {name:?} removed"),
    }
}
