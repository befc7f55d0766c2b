//! All that a caller can see of a store, in one form for the store and for the model.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use restante::{Browse, Bytes, MessageState, QueueOptions, Store, StoredMessage};

use crate::clock::since_start;
use crate::machine::{Outcome, Struck, answer};
use crate::queues::model::{self, Counts, Model, Noted, Place};
use crate::queues::stories::Stories;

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
    expires: Option<Duration>,
    message_id: Option<String>,
    /// Express, transactional, authenticated, encrypted.
    marks: [bool; 4],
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
            due: message.due_at().map(since_start),
            expires: message.expires_at().map(since_start),
            message_id: message.message_id().map(str::to_owned),
            marks: [
                message.is_express(),
                message.is_transactional(),
                message.is_authenticated(),
                message.is_encrypted(),
            ],
            note: message.note().map(str::to_owned),
            body: Body(message.body().clone()),
        }
    }

    pub fn modelled(message: &model::Message) -> Shown {
        let sent = &message.sent;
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
            expires: message.expires,
            message_id: sent.message_id.map(str::to_owned),
            marks: [sent.express, sent.transactional, sent.authenticated, sent.encrypted],
            note: message.note.clone(),
            body: Body(sent.body.clone()),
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

impl QueuePicture {
    fn modelled(queue: &model::Queue) -> QueuePicture {
        QueuePicture {
            entered: queue.entered,
            left: queue.left.clone(),
            bytes: queue.bytes(),
            options: queue.options.clone(),
            messages: queue.in_order().into_iter().map(Shown::modelled).collect(),
        }
    }
}

pub struct Picture {
    /// Dead-letter queues and journals that were never used are left out.
    queues: BTreeMap<String, QueuePicture>,
    keys: BTreeMap<Bytes, Bytes>,
    pub stories: Stories,
    pub notes: Counts,
}

impl Picture {
    /// `latest` says which ids there may be stories of.
    pub fn of_store(store: &Store, latest: &Model) -> Outcome<Picture> {
        let (mut queues, mut notes) = (BTreeMap::new(), Counts::new());
        for stats in answer(store, store.stats())?.queues {
            let is_main = !stats.name.contains('$');
            if !is_main && stats.entered == 0 {
                continue;
            }
            let (queue, mut messages) = (store.queue(&stats.name)?, Vec::new());
            let mut next = Some(Browse::new());
            while let Some(browse) = next {
                let page = answer(store, queue.browse(browse))?;
                messages.extend(page.messages.iter().map(Shown::stored));
                next = page.next;
            }
            if messages.iter().any(|shown| shown.state == MessageState::Damaged) {
                return Err(Struck::ShownDamaged);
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
            notes.insert(Noted::RefusedBy(stats.name.clone()), stats.refused);
            notes.insert(Noted::DuplicateIn(stats.name.clone()), stats.duplicates);
            queues.insert(stats.name, picture);
        }
        let keys = answer(store, store.keys().scan(""))?.collect();
        let stories = Stories::of_store(store, latest)?;
        notes.extend(stories.duplicates());
        notes.retain(|_, count| *count > 0);
        Ok(Picture { queues, keys, stories, notes })
    }

    /// The first thing in which the store differs from the model.
    pub fn difference(&self, model: &Model) -> Option<String> {
        let used = |queue: &&model::Queue| queue.options.is_some() || queue.entered > 0;
        let of_queue = |name: &String| {
            let (found, modelled) =
                (self.queues.get(name), model.queues.get(name).filter(used).map(QueuePicture::modelled));
            (found != modelled.as_ref()).then(|| format!("{name}\nstore: {found:?}\nmodel: {modelled:?}"))
        };
        let of_key = |key: &Bytes| {
            let [found, modelled] = [&self.keys, &model.keys].map(|keys| keys.get(key).cloned().map(Body));
            (found != modelled).then(|| format!("key {key:?}\nstore: {found:?}\nmodel: {modelled:?}"))
        };
        let unknown = self.queues.keys().filter(|name| !model.queues.contains_key(*name));
        (model.queues.keys().chain(unknown).find_map(of_queue))
            .or_else(|| self.keys.keys().chain(model.keys.keys()).find_map(of_key))
            .or_else(|| self.stories.difference(model))
            .or_else(|| model.notes.difference(&self.notes, |id| self.stories.untold_duplicates_max(id)))
    }
}
