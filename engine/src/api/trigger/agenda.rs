//! What a trigger has been shown and has yet to finish. With what it has seen, that is its progress.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use crate::driver::lookout::Sighting;
use crate::format::codec::{Codec, Input, put_delta};
use crate::model::entry::Key;
use crate::model::time::Millis;
use crate::rules::watch::Seen;
use crate::{MessageState, StoredMessage};

/// How long a message that was shown is taken to be still there.
const SHELF_LIFE: Duration = Duration::from_millis(100);
/// Where nothing limits its deliveries, a message that keeps failing would otherwise take a whole core.
const QUICK_TRIES: u32 = 10;
const PAUSE_MIN: Millis = 100;
const PAUSE_MAX: Millis = 60_000;
/// With this many tasks it takes on no more, which bounds its memory and its progress.
const UNFINISHED_MAX: usize = 10_000;

// An id takes ten bytes at most, and the rest is for the last look and for what has been seen.
const _: () = assert!(10 * UNFINISHED_MAX < crate::limits::VALUE_BYTES_MAX / 2);

/// How long to wait before trying again, after that many earlier pauses.
pub(super) fn pause(earlier: u32) -> Millis {
    PAUSE_MIN.saturating_mul(2u64.saturating_pow(earlier)).min(PAUSE_MAX)
}

/// A message to deal with.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Task {
    pub(super) id: u64,
    /// How often it has failed since the trigger started.
    failures: u32,
}

/// A message as a look showed it, and when.
pub(super) struct Shown(StoredMessage, Instant);

impl Shown {
    /// The message, unless it may have left long since.
    pub(super) fn if_fresh(self) -> Option<StoredMessage> {
        (self.1.elapsed() < SHELF_LIFE).then_some(self.0)
    }
}

struct Waiting {
    /// Its place in the queue's order. One that is tried again comes first.
    key: Key,
    task: Task,
    shown: Option<Shown>,
}

impl Waiting {
    fn again(task: Task) -> Waiting {
        Waiting { key: Key::default(), task, shown: None }
    }
}

/// What is left to do for a message.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Next {
    Done,
    /// The handler failed.
    Again,
    /// The store failed, as when it is full.
    Later,
    /// Another receiver holds it back.
    WhenFree,
    /// Deliveries are paused, which holds back those behind it too.
    WhenResumed,
}

#[derive(Default)]
pub(super) struct Agenda {
    pub(super) seen: Seen,
    waiting: VecDeque<Waiting>,
    /// The id that each worker has.
    under_way: Vec<Option<u64>>,
    /// Until the lookout is roused.
    held_back: Vec<Task>,
    /// Until these times on the store's steady clock.
    put_off: BTreeSet<(Millis, Task)>,
    /// No task begins until the lookout is roused.
    is_paused: bool,
    pub(super) is_looking: bool,
    pub(super) idle_workers: usize,
    /// Whether it has got further than what is stored.
    pub(super) is_ahead: bool,
    pub(super) is_stopping: bool,
}

impl Agenda {
    /// Progress that makes no sense counts as none, which repeats calls and loses none.
    pub(super) fn new(workers: usize, progress: &[u8]) -> Agenda {
        let (mut input, mut id) = (Input(progress), 0);
        let seen = input.get().unwrap_or_default();
        let ids = std::iter::from_fn(|| input.delta(id).ok().inspect(|next| id = *next));
        let waiting = ids.map(|id| Waiting::again(Task { id, failures: 0 })).collect();
        Agenda { seen, waiting, under_way: vec![None; workers], ..Agenda::default() }
    }

    /// As it is, or as it will be once that worker is done.
    pub(super) fn progress(&self, done: Option<usize>) -> Vec<u8> {
        let others = self.under_way.iter().enumerate().filter(|(worker, _)| Some(*worker) != done);
        let tasks = (self.held_back.iter().chain(self.put_off.iter().map(|(_, task)| task)))
            .chain(self.waiting.iter().map(|waiting| &waiting.task));
        let (mut bytes, mut before) = (self.seen.to_bytes(), 0);
        for id in others.filter_map(|(_, id)| *id).chain(tasks.map(|task| task.id)) {
            put_delta(&mut bytes, std::mem::replace(&mut before, id), id);
        }
        bytes
    }

    /// How many tasks could begin now.
    pub(super) fn backlog(&self) -> usize {
        self.waiting.len()
    }

    /// How many tasks wait for another try.
    pub(super) fn postponed(&self) -> usize {
        self.held_back.len() + self.put_off.len()
    }

    pub(super) fn is_full(&self) -> bool {
        self.backlog() + self.postponed() + self.under_way.iter().flatten().count() >= UNFINISHED_MAX
    }

    /// Takes in what a look has shown.
    pub(super) fn add(&mut self, sighting: Sighting, messages: Vec<StoredMessage>, now: Millis) {
        let (Sighting { seen, keys, was_roused }, at) = (sighting, Instant::now());
        self.seen = seen;
        if was_roused {
            self.is_paused = false;
            // Not at once, since a busy queue would have them tried all the time.
            self.put_off.extend(self.held_back.drain(..).map(|task| (now + PAUSE_MIN, task)));
        }
        for message in messages {
            let key = keys[keys.partition_point(|key| key.arrival < message.entry.arrival)];
            let place = self.waiting.partition_point(|waiting| waiting.key <= key);
            let task = Task { id: message.id(), failures: 0 };
            let shown = (message.state() != MessageState::Damaged).then_some(Shown(message, at));
            self.waiting.insert(place, Waiting { key, task, shown });
        }
    }

    /// Gives a worker its next task. The clock is read only if it matters.
    pub(super) fn begin(&mut self, worker: usize, now: impl Fn() -> Millis) -> Option<(Task, Option<Shown>)> {
        let mut place = 0;
        while self.next_due().is_some_and(|due| due <= now())
            && let Some((_, task)) = self.put_off.pop_first()
        {
            self.waiting.insert(place, Waiting::again(task));
            place += 1;
        }
        let Waiting { task, shown, .. } = self.waiting.pop_front_if(|_| !self.is_paused)?;
        self.under_way[worker] = Some(task.id);
        Some((task, shown))
    }

    /// Leaves the worker's task out of the progress from now on.
    pub(super) fn strike_off(&mut self, worker: usize) {
        self.under_way[worker] = None;
    }

    pub(super) fn end(&mut self, worker: usize, task: Task, next: Next, now: impl Fn() -> Millis) {
        self.strike_off(worker);
        let failures = task.failures.saturating_add(1);
        match next {
            Next::Done => {}
            Next::WhenFree => self.held_back.push(task),
            Next::WhenResumed => {
                self.waiting.push_front(Waiting::again(task));
                self.is_paused = true;
            }
            Next::Again if failures < QUICK_TRIES => {
                self.waiting.push_front(Waiting::again(Task { failures, ..task }))
            }
            Next::Again | Next::Later => {
                let failures = failures.max(QUICK_TRIES);
                self.put_off.insert((now() + pause(failures - QUICK_TRIES), Task { failures, ..task }));
            }
        }
    }

    /// When the first task that was put off is due.
    pub(super) fn next_due(&self) -> Option<Millis> {
        self.put_off.first().map(|(due, _)| *due)
    }
}
