//! The result of an operation, for threads and tasks alike.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use crate::driver::handout::Handout;
use crate::driver::receivers::Seat;
use crate::driver::reply::{Reply, Waiting};
use crate::{Error, Result};

/// An operation that is under way. A thread calls [`Pending::wait`]; a task awaits it, on any runtime.
///
/// The operation began with the call that returned this, and operations keep the order of their
/// calls, so one thread can have thousands in flight. Dropping it does not undo a write, which still
/// reaches the disk within milliseconds; only a send that was waiting behind 64 MiB of others is given up. Dropping
/// a receive is safe: messages that were not handed over go back, and do not count as delivered.
///
/// ```
/// # use restante::*;
/// # let folder = tempfile::tempdir()?;
/// # let store = Store::open(folder.path())?;
/// # let orders = store.create_queue("orders", QueueOptions::new()).wait()?;
/// let (first, second) = (orders.send(Message::new("tea")), orders.send(Message::new("milk")));
/// assert!(first.wait()?.id < second.wait()?.id); // As a rule, one flush has confirmed both.
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[must_use = "nothing is confirmed until this is waited for"]
pub struct Pending<T>(Stage<T>);

enum Stage<T> {
    Plain(Reply<T>),
    /// With what hands the messages over, which happens only when the caller is there to take them.
    /// A receive that has to wait keeps its receiver open meanwhile.
    Messages(Reply<Handout>, fn(Handout) -> Result<T>, Option<Arc<Seat>>),
    /// For the few operations whose answer is worked out from another, outside the lock.
    Mapped(Advance<T>),
}

type Advance<T> = Box<dyn FnMut(Waiting<'_>) -> Poll<Result<T>> + Send + Sync>;

impl<T> Pending<T> {
    #[inline]
    pub(super) fn new(reply: Reply<T>) -> Pending<T> {
        Pending(Stage::Plain(reply))
    }

    pub(super) fn refused(error: Error) -> Pending<T> {
        Pending::new(Reply::at_once(Err(error)))
    }

    #[inline]
    pub(super) fn messages(reply: Reply<Handout>, hand_over: fn(Handout) -> Result<T>) -> Pending<T> {
        Pending(Stage::Messages(reply, hand_over, None))
    }

    #[inline]
    pub(super) fn received(
        seat: &Arc<Seat>,
        reply: Reply<Handout>,
        hand_over: fn(Handout) -> Result<T>,
    ) -> Pending<T> {
        let seat = matches!(reply, Reply::Later(_)).then(|| Arc::clone(seat));
        Pending(Stage::Messages(reply, hand_over, seat))
    }

    pub(super) fn mapped<S: Send + Sync + 'static>(
        mut reply: Reply<S>,
        mut map: impl FnMut(S) -> Result<T> + Send + Sync + 'static,
    ) -> Pending<T> {
        Pending(Stage::Mapped(Box::new(move |waiting| {
            reply.advance(waiting).map(|result| result.and_then(&mut map))
        })))
    }

    /// Whether it has taken effect, and waits only for the disk.
    pub(super) fn has_taken_effect(&self) -> bool {
        matches!(self.0, Stage::Plain(Reply::Known(Ok(_), _)))
    }

    /// Blocks until the operation is confirmed or has failed. In an async task, await it instead.
    #[inline]
    pub fn wait(mut self) -> Result<T> {
        match self.advance(Waiting::Thread) {
            Poll::Ready(result) => result,
            Poll::Pending => unreachable!("a thread waits to the end"),
        }
    }

    #[inline]
    fn advance(&mut self, waiting: Waiting<'_>) -> Poll<Result<T>> {
        match &mut self.0 {
            Stage::Plain(reply) => reply.advance(waiting),
            Stage::Messages(reply, hand_over, seat) => reply.advance(waiting).map(|handout| {
                *seat = None;
                handout.and_then(*hand_over)
            }),
            Stage::Mapped(advance) => advance(waiting),
        }
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        self.get_mut().advance(Waiting::Task(context.waker()))
    }
}

/// Nothing in it is ever pinned.
impl<T> Unpin for Pending<T> {}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Pending").finish_non_exhaustive()
    }
}
