//! The traces of all messages, and whether they are what the model tells.

use std::collections::BTreeMap;
use std::time::Duration;

use restante::{Cause, Find, Store, Story, Subject, Trace, TraceEvent};

use crate::clock::since_start;
use crate::machine::{Outcome, answer};
use crate::queues::model::{LABEL, Line, Model, Noted, Place, receiver_name};

/// How many of those that the label finds are traced by id too.
const SAMPLE: usize = 2;
/// What a story keeps after its send: the latest events, and of those the duplicates.
const EVENTS_MAX: usize = 1000;
const DUPLICATES_MAX: usize = 100;

pub struct Stories {
    by_id: BTreeMap<u64, Story>,
    /// What happened up to then may be forgotten.
    horizon: Option<Duration>,
    /// The refusals and duplicates that came in a flood, and were only counted.
    pub unlisted_sends: u64,
}

fn trace(store: &Store, find: Find) -> Outcome<Trace> {
    let trace = answer(store, store.trace(find))?;
    assert!(!trace.more);
    trace.damage.first().cloned().map_or(Ok(trace), |damage| Err(damage.into()))
}

fn with_id(story: Story) -> Option<(u64, Story)> {
    if let Subject::Message(id) = story.subject { Some((id, story)) } else { None }
}

fn duplicates_in(story: &Story) -> impl Iterator<Item = &TraceEvent> {
    story.events.iter().filter(|event| event.cause == Cause::Duplicate)
}

fn is_full(story: &Story) -> bool {
    story.events.len() >= EVENTS_MAX
}

fn line_of(event: &TraceEvent) -> Line {
    Line {
        time: since_start(event.time),
        cause: event.cause,
        queue: event.queue.clone(),
        moved_to: event.moved_to.clone(),
        delivery: event.delivery.map(|count| (event.by.clone().unwrap_or_default(), count)),
    }
}

impl Stories {
    pub fn of_store(store: &Store, latest: &Model) -> Outcome<Stories> {
        let labelled = trace(store, Find::label(LABEL).limit(10_000))?;
        let horizon = labelled.history_since.map(since_start);
        let mut by_id = BTreeMap::from_iter(labelled.stories.into_iter().filter_map(with_id));
        let sample = fastrand::Rng::with_seed(latest.step as u64).choose_multiple(by_id.keys(), SAMPLE);
        for id in sample {
            assert_eq!(trace(store, Find::id(*id))?.stories, [by_id[id].clone()], "by id and by label");
        }
        // A label is forgotten with its send.
        for (id, _) in latest.stories.iter().filter(|(_, story)| !story.labelled || horizon.is_some()) {
            by_id.extend(trace(store, Find::id(*id))?.stories.into_iter().filter_map(with_id));
        }
        for story in by_id.values().filter(|story| story.omitted_events > 0) {
            assert!(is_full(story) || duplicates_in(story).count() == DUPLICATES_MAX, "{story:?} has room");
        }
        Ok(Stories { by_id, horizon, unlisted_sends: labelled.unlisted_sends })
    }

    pub fn is_whole(&self) -> bool {
        self.horizon.is_none()
    }

    pub fn duplicates(&self) -> impl Iterator<Item = (Noted, u64)> {
        self.by_id
            .iter()
            .map(|(id, story)| (Noted::DuplicateOf(*id), duplicates_in(story).map(|event| event.count).sum()))
    }

    /// The most duplicates of a message that the trace admits to lacking. One event may stand for any number.
    pub fn untold_duplicates_max(&self, id: u64) -> u64 {
        let omits_events = self.by_id.get(&id).is_some_and(|story| story.omitted_events > 0);
        if omits_events || !self.is_whole() { u64::MAX } else { self.unlisted_sends }
    }

    pub fn difference(&self, model: &Model) -> Option<String> {
        let held = model.queues.iter().flat_map(|(name, queue)| {
            queue.messages.iter().map(move |message| {
                let due = match (message.place, message.lock) {
                    (Place::Scheduled(due), None) => Some(due),
                    _ => None,
                };
                let holder = message.lock.map(|lock| receiver_name(lock.receiver));
                (message.id, (name, message.state(), holder, due))
            })
        });
        let mut held = BTreeMap::from_iter(held);
        let unknown = self.by_id.keys().filter(|id| !model.stories.contains_key(id));
        model.stories.keys().chain(unknown).find_map(|id| {
            let story = self.by_id.get(id);
            let events = story.iter().flat_map(|story| &story.events);
            let found = Vec::from_iter(events.filter(|event| event.cause != Cause::Duplicate).map(line_of));
            let told = model.stories.get(id).map_or(&[][..], |story| &story.lines);
            let places = story.iter().flat_map(|story| &story.held);
            let places =
                places.map(|at| (&at.queue, at.state, at.locked_by.clone(), at.due_at.map(since_start)));
            let (places, place) = (Vec::from_iter(places), held.remove(id));
            let omitted = story.filter(|story| is_full(story)).map_or(0, |story| story.omitted_events);
            (!self.agrees(&found, told, omitted as usize) || places != place.as_slice())
                .then(|| format!("message {id}\nstore: {found:?} {places:?}\nmodel: {told:?} {place:?}"))
        })
    }

    fn agrees(&self, found: &[Line], told: &[Line], omitted: usize) -> bool {
        // The omitted events lie between the send and the rest.
        let (found, told) = match (found, told) {
            ([send, found @ ..], [first, told @ ..]) if omitted > 0 && send == first => (found, told),
            whole => whole,
        };
        // A purge or a deletion names no messages, so it is found only by way of an earlier event.
        let may_be_lost = |line: &Line| {
            self.horizon.is_some_and(|horizon| {
                line.time <= horizon
                    || (found.is_empty() && matches!(line.cause, Cause::Purged | Cause::QueueDeleted))
            })
        };
        told.strip_suffix(found).is_some_and(|lost| lost.iter().rev().skip(omitted).all(may_be_lost))
    }
}
