//! All that a caller can see of a store, in one form for the store and for the model.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, SystemTime};

use restante::{Browse, Bytes, MessageState, QueueOptions, Result, Store, StoredMessage};

use crate::model::{self, Model, Place};

/// The wall clock when a run begins.
pub fn start() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000)
}

#[derive(PartialEq)]
struct Body(Bytes);

impl fmt::Debug for Body {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} bytes from {:02x?}", self.0.len(), &self.0[..self.0.len().min(2)])
    }
}

#[derive(Debug, PartialEq)]
pub struct Shown {
    id: u64,
    state: MessageState,
    priority: u32,
    failures: u32,
    due: Option<Duration>,
    note: Option<String>,
    body: Body,
}

impl Shown {
    pub fn stored(message: &StoredMessage) -> Shown {
        Shown {
            id: message.id(),
            state: message.state(),
            priority: message.priority(),
            failures: message.failed_deliveries(),
            due: message.due_at().map(|due| due.duration_since(start()).unwrap()),
            note: message.note().map(str::to_owned),
            body: Body(message.body().clone()),
        }
    }

    pub fn modelled(message: &model::Message) -> Shown {
        Shown {
            id: message.id,
            state: message.state(),
            priority: message.priority,
            failures: message.failures,
            due: if let (Place::Scheduled(due), None) = (message.place, message.lock) {
                Some(due)
            } else {
                None
            },
            note: message.note.clone(),
            body: Body(message.body.clone()),
        }
    }
}

#[derive(Debug, PartialEq)]
struct QueuePicture {
    entered: u64,
    left: BTreeMap<&'static str, u64>,
    bytes: u64,
    options: Option<QueueOptions>,
    messages: Vec<Shown>,
}

/// Dead-letter queues and journals that were never used are left out.
#[derive(PartialEq)]
pub struct Picture(BTreeMap<String, QueuePicture>);

impl Picture {
    pub fn of_store(store: &Store) -> Result<Picture> {
        let mut queues = BTreeMap::new();
        for stats in store.stats().wait()?.queues {
            let is_main = !stats.name.contains('$');
            if !is_main && stats.entered == 0 {
                continue;
            }
            let (queue, mut messages) = (store.queue(&stats.name)?, Vec::new());
            let mut next = Some(Browse::new());
            while let Some(browse) = next {
                let page = queue.browse(browse).wait()?;
                messages.extend(page.messages.iter().map(Shown::stored));
                next = page.next;
            }
            assert_eq!(stats.entered, stats.held.total() + stats.left.total(), "{stats:?}");
            for (state, count) in stats.held.counts() {
                let in_state = |shown: &&Shown| format!("{:?}", shown.state).eq_ignore_ascii_case(state);
                assert!(count == 0 || messages.iter().filter(in_state).count() as u64 == count, "{stats:?}");
            }
            let left = stats.left.counts().filter(|(_, count)| *count > 0).collect();
            let options = is_main.then(|| queue.options()).transpose()?;
            let picture =
                QueuePicture { entered: stats.entered, left, bytes: stats.bytes, options, messages };
            queues.insert(stats.name, picture);
        }
        Ok(Picture(queues))
    }

    pub fn of_model(model: &Model) -> Picture {
        let used = model.queues.iter().filter(|(_, queue)| queue.options.is_some() || queue.entered > 0);
        let picture = |queue: &model::Queue| QueuePicture {
            entered: queue.entered,
            left: queue.left.clone(),
            bytes: queue.bytes(),
            options: queue.options.clone(),
            messages: queue.in_order().into_iter().map(Shown::modelled).collect(),
        };
        Picture(used.map(|(name, queue)| (name.clone(), picture(queue))).collect())
    }

    /// The first queue in which the store differs from the model.
    pub fn difference(&self, model: &Picture) -> String {
        let name = self.0.keys().chain(model.0.keys()).find(|name| self.0.get(*name) != model.0.get(*name));
        name.map_or_else(String::new, |name| {
            format!("{name}\nstore: {:?}\nmodel: {:?}", self.0.get(name), model.0.get(name))
        })
    }
}
