//! The result of an operation, for threads and tasks alike.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::Result;

/// An operation that is under way. A task awaits it, on any runtime; a thread calls [`Pending::wait`].
///
/// It began with the call that returned this, and a node's operations keep the order of their calls.
/// Dropping it undoes no write. Dropping a receive is safe: its messages go back, uncounted.
#[must_use = "nothing is confirmed until this is waited for"]
pub struct Pending<T>(Pin<Box<dyn Future<Output = Result<T>> + Send>>);

impl<T> Pending<T> {
    pub(super) fn new(outcome: impl Future<Output = Result<T>> + Send + 'static) -> Pending<T> {
        Pending(Box::pin(outcome))
    }

    /// Blocks until the operation is confirmed or has failed. In an async task, await it instead.
    pub fn wait(self) -> Result<T> {
        pollster::block_on(self)
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        self.0.as_mut().poll(context)
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Pending").finish_non_exhaustive()
    }
}
