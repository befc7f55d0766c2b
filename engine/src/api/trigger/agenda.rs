//! What a trigger has been shown and has yet to finish. With what it has seen, that is its progress.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::format::codec::{Codec, Input, put_delta};
use crate::model::entry::Key;
use crate::rules::watch::Seen;
use crate::{MessageState, StoredMessage};

/// How long a message that was shown is taken to be still there, and how soon a locked one is tried again.
pub(super) const SHELF_LIFE: Duration = Duration::from_millis(100);

pub(super) struct Task {
    /// Its place in the queue's order. One that is tried again comes first.
    key: Key,
    pub(super) id: u64,
    /// The message, and when it was shown.
    shown: Option<(StoredMessage, Instant)>,
}

impl Task {
    pub(super) fn again(id: u64) -> Task {
        Task { key: Key::default(), id, shown: None }
    }

    /// The message, unless it may have left long since.
    pub(super) fn into_fresh(self) -> Option<StoredMessage> {
        self.shown.filter(|(_, at)| at.elapsed() < SHELF_LIFE).map(|(message, _)| message)
    }
}

#[derive(Default)]
pub(super) struct Agenda {
    pub(super) seen: Seen,
    pub(super) waiting: VecDeque<Task>,
    /// The ids that workers have.
    under_way: Vec<u64>,
    /// The ids that cannot be had now, and when they are tried again.
    put_off: Vec<u64>,
    retry_at: Option<Instant>,
    pub(super) is_looking: bool,
    pub(super) idle_workers: usize,
    /// Whether it has got further than what is stored.
    pub(super) is_ahead: bool,
    pub(super) is_stopping: bool,
}

impl Agenda {
    /// Progress that makes no sense counts as none, which repeats calls and loses none.
    pub(super) fn from_progress(bytes: &[u8]) -> Agenda {
        let (mut input, mut id) = (Input(bytes), 0);
        let seen = input.get().unwrap_or_default();
        let ids = std::iter::from_fn(|| input.delta(id).ok().inspect(|next| id = *next));
        Agenda { seen, waiting: ids.map(Task::again).collect(), ..Agenda::default() }
    }

    pub(super) fn progress(&self) -> Vec<u8> {
        let (mut bytes, mut before) = (self.seen.to_bytes(), 0);
        for id in self.under_way.iter().chain(&self.put_off).chain(self.waiting.iter().map(|task| &task.id)) {
            put_delta(&mut bytes, std::mem::replace(&mut before, *id), *id);
        }
        bytes
    }

    /// Takes in what a look has shown. `keys` are in the order of arrival.
    pub(super) fn add(&mut self, (seen, keys): (Seen, Vec<Key>), messages: Vec<StoredMessage>) {
        let now = Instant::now();
        self.seen = seen;
        for message in messages {
            let key = keys[keys.partition_point(|key| key.arrival < message.entry.arrival)];
            let place = self.waiting.partition_point(|task| task.key <= key);
            let (id, is_whole) = (message.id(), message.state() != MessageState::Damaged);
            self.waiting.insert(place, Task { key, id, shown: is_whole.then_some((message, now)) });
        }
    }

    pub(super) fn begin(&mut self) -> Option<Task> {
        if self.retry_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.put_off.drain(..).rev().for_each(|id| self.waiting.push_front(Task::again(id)));
        }
        let task = self.waiting.pop_front()?;
        self.under_way.push(task.id);
        Some(task)
    }

    pub(super) fn end(&mut self, id: u64, next: Next) {
        self.under_way.iter().position(|other| *other == id).map(|index| self.under_way.swap_remove(index));
        match next {
            Next::Done => {}
            Next::Again => self.waiting.push_front(Task::again(id)),
            Next::Later => {
                self.put_off.push(id);
                self.retry_at.get_or_insert_with(|| Instant::now() + SHELF_LIFE);
            }
        }
    }

    /// How long a worker with nothing to do may wait.
    pub(super) fn patience(&self) -> Duration {
        if self.retry_at.is_some() { SHELF_LIFE } else { Duration::MAX }
    }
}

/// What is left to do for a message.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Next {
    Done,
    Again,
    Later,
}
