//! The states that a crash may leave, and the replies that are yet to rule some of them out.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use restante::{Pending, Result};

use crate::machine::{Outcome, Struck};
use crate::queues::model::{Model, Notes};
use crate::queues::picture::Picture;

#[derive(Clone)]
pub struct History {
    /// The model after each step, from the last confirmed one on.
    states: Vec<Model>,
    /// The highest id that a caller has seen.
    pub shown_id: u64,
    /// How many messages were made, whether or not they were stored.
    pub drafts: usize,
    /// Whether the model has run its timers, and the store is yet to.
    pub owes_timers: bool,
}

impl History {
    pub fn new() -> History {
        History { states: vec![Model::new()], shown_id: 0, drafts: 0, owes_timers: false }
    }

    pub fn model(&self) -> &Model {
        self.states.last().unwrap()
    }

    pub fn step<T>(&mut self, change: impl FnOnce(&mut Model) -> T) -> T {
        let mut model = self.model().clone();
        model.step += 1;
        let result = change(&mut model);
        self.states.push(model);
        result
    }

    /// A step that may leave something for the timers, which is a step of its own.
    pub fn change<T>(&mut self, change: impl FnOnce(&mut Model) -> T) -> T {
        let result = self.step(change);
        if self.model().is_overdue() {
            self.step(Model::run_timers);
            self.owes_timers = true;
        }
        result
    }

    /// For a call that says that it surely did not happen.
    pub fn undo(&mut self, step: usize) {
        self.states.retain(|model| model.step < step);
        self.step(|model| model.notes.has_unknown_refusals = true);
    }

    pub fn confirm(&mut self, step: usize) {
        self.states.retain(|model| model.step >= step);
    }

    pub fn confirm_all(&mut self) {
        self.confirm(self.model().step);
    }

    /// Goes on from the state that an open at `now` has turned into `found`. There must be one.
    pub fn resume(&mut self, found: &Picture, now: Duration) -> Outcome {
        let opened = |model: &Model| {
            let mut model = model.clone();
            model.open(now);
            model
        };
        let mut fitting =
            self.states.iter().rev().map(opened).filter(|model| found.difference(model).is_none());
        let Some(mut model) = fitting.next() else {
            let differences = self.states.iter().map(|model| (model.step, found.difference(&opened(model))));
            let lines =
                differences.map(|(step, difference)| format!("step {step}: {}\n", difference.unwrap()));
            panic!("no prefix of the calls gives this store\n{}", String::from_iter(lines));
        };
        // Only its story tells whether a crash has found a message locked.
        if !found.stories.is_whole() && fitting.any(|other| other.suspicions() != model.suspicions()) {
            return Err(Struck::Undecidable);
        }
        model.notes = Notes::exactly(&found.notes);
        (self.states, self.owes_timers) = (vec![model], false);
        Ok(())
    }
}

/// A reply of any type, as numbers.
pub trait Reply {
    fn poll(&mut self) -> Poll<Result<Vec<u64>>>;
    fn wait(self: Box<Self>) -> Result<Vec<u64>>;
}

pub type AsNumbers<T> = (Pending<T>, fn(T) -> Vec<u64>);

impl<T> Reply for AsNumbers<T> {
    fn poll(&mut self) -> Poll<Result<Vec<u64>>> {
        Pin::new(&mut self.0).poll(&mut Context::from_waker(Waker::noop())).map_ok(self.1)
    }

    fn wait(self: Box<Self>) -> Result<Vec<u64>> {
        self.0.wait().map(self.1)
    }
}
