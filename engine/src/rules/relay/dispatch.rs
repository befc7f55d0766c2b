//! What the messages of one command need on their way: their metadata, and their routes.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::filter::Facts;
use crate::filter::router::{Route, Router};
use crate::model::claim::Digest;
use crate::model::entry::Flags;
use crate::model::message::Metadata;
use crate::model::queue::{QueueId, QueueRef};
use crate::rules::route::Influx;
use crate::rules::send::Consignment;
use crate::state::{State, View};

/// More than the events take that copy a run of messages to one queue.
const COPY_EVENT_BYTES: usize = 40;

/// The queues that a broker has chosen itself.
#[derive(Clone, Debug)]
pub(crate) struct List {
    pub(crate) queues: Arc<[QueueRef]>,
    pub(crate) skips_full: bool,
}

/// Where a message goes from a topic, by that version of its rules.
type Routing = Option<(u64, Arc<[Route]>)>;

#[derive(Default)]
pub(crate) struct Dispatch {
    /// Each message's metadata and priority.
    messages: Vec<(Option<Box<Metadata>>, u32)>,
    /// By topic, and then by message.
    routings: FxHashMap<QueueId, Vec<Routing>>,
    pub(super) list: Option<(List, Arc<[Route]>)>,
    /// The index of a message, and a queue that it did not get into.
    pub(crate) skipped: Vec<(usize, String)>,
    /// About what the events for the routes so far take in the log.
    pub(crate) event_bytes: usize,
    pub(super) copies: usize,
    /// What the command has yet to store in each of its targets. Nothing that it passes on may take that room.
    pub(in crate::rules) reserved: FxHashMap<QueueId, Influx>,
    /// The queues whose ready messages are on their way out, and so are no backlog to wait behind.
    pub(super) emptying: Vec<QueueId>,
}

impl Dispatch {
    pub(crate) fn new(messages: Vec<(Option<Box<Metadata>>, u32)>, list: Option<List>) -> Dispatch {
        let routes =
            |list: &List| list.queues.iter().map(|queue| Route { queue: queue.id, failure: None }).collect();
        let event_bytes = list.as_ref().map_or(0, |list| list.queues.len() * COPY_EVENT_BYTES);
        Dispatch {
            messages,
            list: list.map(|list| (list.clone(), routes(&list))),
            event_bytes,
            ..Dispatch::default()
        }
    }

    /// With one target there is nothing to come after what is passed on.
    pub(in crate::rules) fn reserve(&mut self, targets: &[QueueRef], consignment: &Consignment) {
        let influxes = targets.iter().enumerate().map(|(index, queue)| (queue.id, consignment.influx(index)));
        self.reserved.extend(influxes.filter(|_| targets.len() > 1));
    }

    pub(super) fn metadata(&self, index: usize) -> Option<&Metadata> {
        self.messages[index].0.as_deref()
    }

    /// What stands for a message's id in a queue that would look for it among those that it has had.
    pub(super) fn digest(&self, index: usize, flags: Flags, target: View<'_>) -> Option<Digest> {
        let detects = target.options().duplicate_window.is_some() && !flags.has(Flags::REDRIVEN);
        self.metadata(index).filter(|_| detects)?.message_id.as_deref().map(Digest::of)
    }

    /// Runs a topic's filters on a message, unless that was done. A sender does it before it takes the lock.
    pub(crate) fn route(&mut self, topic: QueueId, router: &Router, index: usize) -> Arc<[Route]> {
        let routings = self.routings.entry(topic).or_insert_with(|| vec![None; self.messages.len()]);
        if let Some((_, routes)) = routings[index].as_ref().filter(|(version, _)| *version == router.version)
        {
            return Arc::clone(routes);
        }
        let (metadata, priority) = &self.messages[index];
        let found = router.route(&Facts { metadata: metadata.as_deref(), priority: *priority, body: None });
        let before = routings[..index]
            .last()
            .and_then(|before| before.as_ref())
            .filter(|(_, routes)| **routes == *found);
        let routes = before.map(|(_, routes)| Arc::clone(routes)).unwrap_or_else(|| {
            self.event_bytes += found.len() * COPY_EVENT_BYTES;
            found.iter().cloned().collect()
        });
        routings[index] = Some((router.version, Arc::clone(&routes)));
        routes
    }

    /// Where a message goes from a topic, or from the store's own queue to the list.
    pub(super) fn routes(&mut self, state: &State, source: QueueId, index: usize) -> Arc<[Route]> {
        match (state.relays.router(source), &self.list) {
            (Some(router), _) => self.route(source, router, index),
            (None, Some((_, routes))) => Arc::clone(routes),
            (None, None) => Arc::default(),
        }
    }

    pub(super) fn skips_full(&self, source: View<'_>) -> bool {
        self.list
            .as_ref()
            .filter(|_| source.id == QueueId::STORE)
            .map_or(source.options().skip_full, |(list, _)| list.skips_full)
    }

    /// Leaves the messages whose index is `kept`.
    pub(crate) fn retain(&mut self, kept: impl Fn(usize) -> bool) {
        fn retain<T>(items: &mut Vec<T>, kept: impl Fn(usize) -> bool) {
            let mut indexes = 0..;
            items.retain(|_| indexes.next().is_some_and(&kept));
        }
        retain(&mut self.messages, &kept);
        self.routings.values_mut().for_each(|routings| retain(routings, &kept));
    }
}
