//! What a caller can see, as facts by name, in one form for the store and for the model.

use std::collections::BTreeMap;

use restante::{
    Browse, Cause, Find, MessageState, Receive, Store, StoredMessage, Subject, TraceEvent, Whereabouts,
};

use super::model::{LIST, Line, Message, Model};
use super::run::wait;
use super::workload::{LABEL, SESSIONS};
use crate::clock::since_start;
use crate::machine::Outcome;

#[derive(Default)]
pub struct Picture {
    facts: BTreeMap<String, String>,
    /// Then the stories are not compared.
    pub has_forgotten: bool,
}

/// The state, and the session of a ready message. The order between sessions is the store's choice.
type Rank = (u8, Option<String>);

fn rank(state: MessageState, session: Option<&str>, has_sessions: bool) -> Rank {
    match state {
        MessageState::Ready => (0, session.filter(|_| has_sessions).map(str::to_owned)),
        MessageState::Locked => (1, None),
        _ => (2, None),
    }
}

fn state_of(message: &Message) -> MessageState {
    match (message.lock, message.due) {
        (Some(_), _) => MessageState::Locked,
        (None, Some(_)) => MessageState::Scheduled,
        (None, None) => MessageState::Ready,
    }
}

fn stored(message: &StoredMessage) -> String {
    let [due, expires] =
        [message.due_at(), message.expires_at()].map(|time| Some(since_start(time?).as_secs()));
    let reason = message.dead_lettered().map(|dead| dead.reason.to_string());
    let facts = (message.priority(), message.session_id(), message.failed_deliveries(), due, expires, reason);
    format!("{} {:?} {facts:?} {:x}", message.id(), message.state(), crc32c::crc32c(message.body()))
}

fn modelled(message: &Message) -> String {
    let facts =
        (message.priority, message.session, message.failures, message.due, message.expires, &message.reason);
    format!("{} {:?} {facts:?} {:x}", message.id, state_of(message), crc32c::crc32c(&message.body))
}

impl Picture {
    fn add_messages(&mut self, name: &str, mut messages: Vec<(Rank, String)>) {
        messages.sort_by(|one, other| one.0.cmp(&other.0));
        let messages = Vec::from_iter(messages.into_iter().map(|(_, message)| message));
        self.facts.insert(format!("messages of {name}"), messages.join(" | "));
    }

    /// No rule orders what one step does in different queues. A purge takes all copies in one event.
    fn add_story(&mut self, id: u64, mut lines: Vec<Line>, mut places: Vec<String>) {
        lines.sort_by(|one, other| one.0.cmp(&other.0));
        lines.dedup_by(|one, other| one == other && matches!(one.2, Cause::Purged | Cause::QueueDeleted));
        places.sort();
        places.dedup();
        self.facts.insert(format!("story of {id:09}"), format!("{lines:?}, now in {places:?}"));
    }

    /// The states of sessions can be read only `at_open`, when nobody holds one.
    pub fn of_store(store: &Store, at_open: bool) -> Outcome<Picture> {
        let mut picture = Picture::default();
        for stats in wait(store, store.stats())??.queues {
            let (name, is_main) = (&stats.name, !stats.name.contains('$'));
            assert_eq!(stats.entered, stats.held.total() + stats.left.total(), "{stats:?}");
            if name == LIST || (!is_main && stats.entered == 0) {
                continue;
            }
            let queue = store.queue(name)?;
            let options = is_main.then(|| queue.options()).transpose()?;
            let has_sessions = options.as_ref().is_some_and(|options| options.sessions);
            let rules = if is_main && name.contains('/') { queue.rules()? } else { Vec::new() };
            let rules = Vec::from_iter(rules.iter().map(|(name, filter)| (name, filter.to_string())));
            let pauses = is_main.then_some((stats.sends_paused, stats.deliveries_paused));
            picture
                .facts
                .insert(format!("definition of {name}"), format!("{options:?} {rules:?} {pauses:?}"));
            let left = BTreeMap::from_iter(stats.left.counts().filter(|(_, count)| *count > 0));
            let counts = (stats.entered, stats.held.total(), left, stats.sessions);
            picture.facts.insert(format!("counts of {name}"), format!("{counts:?}"));
            let page = wait(store, queue.browse(Browse::new().max_messages(65_536)))??;
            let show =
                |held: &StoredMessage| (rank(held.state(), held.session_id(), has_sessions), stored(held));
            picture.add_messages(name, page.messages.iter().map(show).collect());
            for id in SESSIONS.into_iter().filter(|_| has_sessions && at_open) {
                let session = wait(store, queue.accept_session("reader", id, Receive::new()))??;
                let state = wait(store, session.state())??;
                picture
                    .facts
                    .extend(state.map(|state| (format!("session {id} of {name}"), format!("{state:?}"))));
                wait(store, session.close())??;
            }
        }
        let trace = wait(store, store.trace(Find::label(LABEL).limit(10_000)))??;
        trace.damage.into_iter().try_for_each(Err)?;
        assert!(!trace.more);
        picture.has_forgotten = trace.history_since.is_some();
        for story in trace.stories {
            let Subject::Message(id) = story.subject else { continue };
            // A send that was a duplicate is a note, which a crash may lose.
            let is_told = |event: &TraceEvent| event.cause != Cause::Duplicate || event.moved_to.is_some();
            let lines = story.events.into_iter().filter(is_told).flat_map(|event| {
                let line = (event.queue, since_start(event.time).as_secs(), event.cause, event.moved_to);
                std::iter::repeat_n(line, event.count as usize)
            });
            let places = story.held.into_iter().map(|Whereabouts { queue, .. }| queue);
            picture.add_story(id, lines.collect(), places.collect());
        }
        Ok(picture)
    }

    pub fn of_model(model: &Model, at_open: bool) -> Picture {
        let (mut picture, mut places) = (Picture::default(), BTreeMap::<u64, Vec<String>>::new());
        for (name, queue) in &model.queues {
            let (is_main, has_sessions) = (!name.contains('$'), queue.options.sessions);
            if name == LIST || (!is_main && queue.entered == 0) {
                continue;
            }
            let options = is_main.then_some(&queue.options);
            let rules = Vec::from_iter(queue.rules.iter().map(|(name, rule)| (name, rule.sql())));
            let pauses = is_main.then_some((queue.sends_paused, queue.deliveries_paused));
            picture
                .facts
                .insert(format!("definition of {name}"), format!("{options:?} {rules:?} {pauses:?}"));
            let is_used =
                |id: &&str| has_sessions && queue.messages.iter().any(|held| held.session == Some(id));
            let sessions = SESSIONS.into_iter().filter(is_used).count();
            let counts = (queue.entered, queue.messages.len(), &queue.left, sessions);
            picture.facts.insert(format!("counts of {name}"), format!("{counts:?}"));
            let show = |held: &Message| (rank(state_of(held), held.session, has_sessions), modelled(held));
            picture.add_messages(name, model.in_order(name).iter().map(show).collect());
            for (id, state) in queue.states.iter().filter(|_| at_open) {
                picture.facts.insert(format!("session {id} of {name}"), format!("{state:?}"));
            }
            queue.messages.iter().for_each(|held| places.entry(held.id).or_default().push(name.clone()));
        }
        for (id, lines) in &model.stories {
            picture.add_story(*id, lines.to_vec(), places.remove(id).unwrap_or_default());
        }
        picture
    }

    /// The first thing in which the store differs from the model.
    pub fn difference(&self, model: &Picture) -> Option<String> {
        let names = self.facts.keys().chain(model.facts.keys());
        let mut names = names.filter(|name| !(self.has_forgotten && name.starts_with("story")));
        let name = names.find(|name| self.facts.get(*name) != model.facts.get(*name))?;
        let [found, told] =
            [self, model].map(|picture| picture.facts.get(name).map_or("nothing", |fact| fact));
        Some(format!("{name}\nstore: {found}\nmodel: {told}"))
    }
}
