//! Calls that take many turns. The timer thread gives each a slice in turn, and other calls go on meanwhile.

use std::sync::Arc;

use super::reply::{Promise, Reply};
use super::turn::Turn;
use crate::model::error::{Error, Result};
use crate::model::queue::QueueId;

pub(super) struct Job {
    /// The queue that it changes as it goes, if it does.
    changes: Option<QueueId>,
    work: Box<dyn Work>,
}

trait Work: Send {
    /// Gives the work back unless it has ended.
    fn advance(self: Box<Self>, turn: &mut Turn<'_>, room: Result<()>) -> Option<Box<dyn Work>>;

    fn fail(self: Box<Self>, error: Error);
}

impl<T, F> Work for (F, Promise<T>)
where
    T: Send + 'static,
    F: FnMut(&mut Turn<'_>, Result<()>) -> Option<Reply<T>> + Send + 'static,
{
    fn advance(mut self: Box<Self>, turn: &mut Turn<'_>, room: Result<()>) -> Option<Box<dyn Work>> {
        let Some(reply) = (self.0)(turn, room) else { return Some(self) };
        let (slice, promise) = *self;
        turn.keep(promise, reply);
        turn.later(move |_| drop(slice));
        None
    }

    fn fail(self: Box<Self>, error: Error) {
        self.1.keep(Reply::at_once(Err(error)));
    }
}

impl Job {
    /// Never under the lock.
    pub(super) fn fail(self, error: &Error) {
        let unconfirmed = |_| Error::Unconfirmed { cause: Arc::new(error.clone()) };
        self.work.fail(self.changes.map_or_else(|| error.clone(), unconfirmed));
    }
}

impl Turn<'_> {
    /// Has `slice` called until it gives a reply. It is told if there is no room for events.
    pub(crate) fn start_job<T: Send + 'static>(
        &mut self,
        changes: Option<QueueId>,
        slice: impl FnMut(&mut Turn<'_>, Result<()>) -> Option<Reply<T>> + Send + 'static,
    ) -> Reply<T> {
        let (promise, reply) = Reply::later();
        self.core.jobs.push_back(Job { changes, work: Box::new((slice, promise)) });
        self.ring_timer();
        reply
    }

    /// Makes a call once the timers have caught up with its queue.
    pub(super) fn after_timers<T: Send + 'static>(
        &mut self,
        mut attempt: impl FnMut(&mut Turn<'_>) -> Option<Reply<T>> + Send + 'static,
    ) -> Reply<T> {
        self.start_job(None, move |turn, room| match room {
            Ok(()) => attempt(turn),
            Err(no_room) => Some(Reply::at_once(Err(no_room))),
        })
    }

    pub(super) fn has_job_in(&self, queue: QueueId) -> bool {
        self.core.jobs.iter().filter_map(|job| job.changes).any(|changed| changed.family() == queue.family())
    }

    pub(super) fn advance_job(&mut self, room: Result<()>) {
        if let Some(Job { changes, work }) = self.core.jobs.pop_front()
            && let Some(work) = work.advance(self, room)
        {
            self.core.jobs.push_back(Job { changes, work });
        }
    }
}
