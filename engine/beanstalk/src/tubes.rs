//! The tubes: a queue is created when a client names it, and deleted when it is empty and nobody refers to it.
//!
//! A queue that somebody has set up, which shows in its options, is never deleted.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexMap;
use restante::{Error, Queue, QueueKind, QueueOptions, Result, Store, SubQueue};

use crate::command::is_tube_name;

pub(crate) const DEFAULT_TUBE: &str = "default";

/// The options of a queue that the server creates: jobs go by id, and no number of time-outs buries one.
pub fn tube_options() -> QueueOptions {
    QueueOptions::new().order_by_id(true).max_deliveries(None)
}

/// What `stats-tube` shows beside the store's figures. It starts at zero with the server.
#[derive(Default)]
pub(crate) struct Counts {
    pub(crate) jobs: AtomicU64,
    pub(crate) using: AtomicU64,
    pub(crate) watching: AtomicU64,
    pub(crate) waiting: AtomicU64,
    pub(crate) deletes: AtomicU64,
    pub(crate) pauses: AtomicU64,
    pub(crate) pause_seconds: AtomicU64,
}

#[derive(Default)]
struct Tube {
    counts: Arc<Counts>,
    references: usize,
    /// How many attempts to delete its queue are under way.
    deletions: usize,
    is_kept: bool,
}

/// Keeps a tube in being until it is given to [`Tubes::leave`].
pub(crate) struct Reference {
    pub(crate) queue: Queue,
    pub(crate) counts: Arc<Counts>,
}

pub(crate) struct Tubes {
    store: Store,
    /// The default one comes first, as in beanstalkd's list.
    by_name: Mutex<IndexMap<String, Tube>>,
}

impl Tubes {
    /// Takes over the store's queues, and deletes those that an earlier server had no time to.
    pub(crate) async fn load(store: &Store, kept: &[String]) -> Result<Tubes> {
        let mut by_name = IndexMap::from([(DEFAULT_TUBE.to_owned(), Tube::default())]);
        let (mut kept, mut empty) = ([kept, &[DEFAULT_TUBE.to_owned()]].concat(), Vec::new());
        for stats in store.stats().await?.queues {
            if SubQueue::parse(&stats.name).is_some() {
                continue;
            }
            let options = store.queue(&stats.name)?.options()?;
            kept.extend(options.forward_to.clone());
            let takes_sends =
                matches!(stats.kind, QueueKind::Queue | QueueKind::Topic | QueueKind::Subscription);
            if takes_sends && is_tube_name(&stats.name) {
                let is_kept = stats.kind != QueueKind::Queue || options != tube_options();
                empty.extend(
                    (stats.held.total() == 0 && !stats.deliveries_paused).then(|| stats.name.clone()),
                );
                by_name.insert(stats.name, Tube { is_kept, ..Tube::default() });
            }
        }
        for name in kept.into_iter().filter(|name| is_tube_name(name)) {
            // What is forwarded to a queue that is not there yet would be stranded.
            if store.queue(&name).is_err() {
                store.create_queue(&name, tube_options()).await?;
            }
            by_name.entry(name).or_default().is_kept = true;
        }
        let tubes = Tubes { store: store.clone(), by_name: Mutex::new(by_name) };
        for deletion in Vec::from_iter(empty.iter().map(|name| tubes.delete_if_unused(name))) {
            deletion.await;
        }
        Ok(tubes)
    }

    fn lock(&self) -> MutexGuard<'_, IndexMap<String, Tube>> {
        self.by_name.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.lock().keys().cloned().collect()
    }

    pub(crate) fn counts(&self, name: &str) -> Option<Arc<Counts>> {
        self.lock().get(name).map(|tube| Arc::clone(&tube.counts))
    }

    /// Refers to a tube, and makes it if there is none. `store` has the client's name.
    pub(crate) async fn enter(&self, store: &Store, name: &str) -> Result<Reference> {
        let (counts, may_be_doomed) = {
            let mut by_name = self.lock();
            let tube = by_name.entry(name.to_owned()).or_default();
            tube.references += 1;
            (Arc::clone(&tube.counts), tube.deletions > 0)
        };
        let found = store.queue(name).ok().filter(|queue| !may_be_doomed && queue.belongs_to().is_none());
        // Calls keep their order, so this comes after the deletion.
        let queue =
            if let Some(queue) = found { Ok(queue) } else { store.create_queue(name, tube_options()).await };
        match queue {
            Ok(queue) => Ok(Reference { queue, counts }),
            Err(error) => {
                let mut by_name = self.lock();
                by_name[name].references -= 1;
                if by_name[name].references + by_name[name].deletions == 0 && !by_name[name].is_kept {
                    by_name.swap_remove(name);
                }
                Err(error)
            }
        }
    }

    pub(crate) fn leave(&self, reference: Reference) -> impl Future<Output = ()> {
        let name = reference.queue.name();
        self.lock()[name].references -= 1;
        self.delete_if_unused(name)
    }

    pub(crate) fn note_delete(&self, name: &str) -> impl Future<Output = ()> + use<'_> {
        if let Some(tube) = self.lock().get(name) {
            tube.counts.deletes.fetch_add(1, Relaxed);
        }
        self.delete_if_unused(name)
    }

    /// The call is made at once, so many of them share a flush.
    fn delete_if_unused(&self, name: &str) -> impl Future<Output = ()> + use<'_> {
        let mut by_name = self.lock();
        let deletion =
            by_name.get_mut(name).filter(|tube| tube.references == 0 && !tube.is_kept).and_then(|tube| {
                // A program that embeds the server may have set it up meanwhile.
                let queue = self
                    .store
                    .queue(name)
                    .ok()
                    .filter(|queue| queue.options().ok() == Some(tube_options()))?;
                tube.deletions += 1;
                Some((queue.delete_if_empty(), queue))
            });
        drop(by_name);
        async move {
            let Some((deletion, queue)) = deletion else { return };
            let is_gone = matches!(deletion.await, Ok(()) | Err(Error::QueueNotFound { .. }));
            let mut by_name = self.lock();
            let tube = &mut by_name[queue.name()];
            tube.deletions -= 1;
            if is_gone && tube.references + tube.deletions == 0 && self.store.queue(queue.name()).is_err() {
                by_name.swap_remove(queue.name());
            }
        }
    }
}
