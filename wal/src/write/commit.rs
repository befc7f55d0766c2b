//! Waiting until the log is durable, on a thread or in a task.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::Group;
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
}

impl Future for Commit {
    type Output = Result<()>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        let outcome = self.group.poll(self.position, context.waker());
        if std::mem::replace(&mut self.polled, outcome.is_pending()) && outcome.is_ready() {
            self.group.note_task_resumed();
        }
        outcome
    }
}

impl fmt::Debug for Commit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Commit").field("position", &self.position).finish_non_exhaustive()
    }
}
