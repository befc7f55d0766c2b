//! Waiting until the log is durable, on a thread or in a task.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::Group;
use crate::sync::Ordering;
use crate::{Position, Result};

/// The moment when the log is durable up to a position. Wait for it, or await it on any runtime.
///
/// Dropping it changes nothing: what was appended is written within a few milliseconds anyway.
#[must_use = "nothing is confirmed until this is waited for"]
pub struct Commit {
    group: Arc<Group>,
    position: Position,
    /// Whether a task has been told to come back, and has not yet.
    polled: bool,
}

impl Commit {
    #[inline]
    pub(crate) fn new(group: Arc<Group>, position: Position) -> Commit {
        Commit { group, position, polled: false }
    }

    /// Blocks until then. The calling thread may do the write itself.
    #[inline]
    pub fn wait(&self) -> Result<()> {
        self.group.wait(self.position)
    }

    /// Whether the moment has come.
    #[inline]
    pub fn is_durable(&self) -> bool {
        self.group.durable() >= self.position
    }

    #[inline]
    fn end_poll(&mut self) {
        if std::mem::take(&mut self.polled) {
            self.group.polls_ended.fetch_add(1, Ordering::Relaxed);
        }
    }
}

impl Future for Commit {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let outcome = self.group.poll(self.position, context.waker(), !self.polled);
        match outcome {
            Poll::Pending => self.polled = true,
            Poll::Ready(_) => self.end_poll(),
        }
        outcome
    }
}

impl Drop for Commit {
    #[inline]
    fn drop(&mut self) {
        self.end_poll();
    }
}

impl fmt::Debug for Commit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Commit").field("position", &self.position).finish_non_exhaustive()
    }
}
