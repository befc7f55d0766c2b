//! The answer to a call: known and waiting for the log, or yet to come from another thread.

use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};

use restante_wal::{Commit, Log, Position};

use super::sync::{Mutex, lock};
use super::timer::Bell;
use crate::model::error::{Error, Result};

/// How the caller waits.
#[derive(Clone, Copy)]
pub(crate) enum Waiting<'a> {
    Thread,
    Task(&'a Waker),
}

pub(crate) enum Reply<T> {
    /// It is given once the log is durable through what it depends on, so no crash takes it back.
    Known(Result<T>, Option<Commit>),
    Later(Arc<Slot<T>>),
    Given,
}

impl<T> Reply<T> {
    #[inline]
    pub(crate) fn at_once(result: Result<T>) -> Reply<T> {
        Reply::Known(result, None)
    }

    #[inline]
    pub(super) fn after(result: Result<T>, log: &Log, position: Position) -> Reply<T> {
        Reply::Known(result, (log.durable() < position).then(|| log.commit(position)))
    }

    /// A reply that comes when the promise is kept.
    pub(super) fn later() -> (Promise<T>, Reply<T>) {
        let slot = Arc::new(Slot(Mutex::new((None, None))));
        (Promise(Some(Arc::clone(&slot))), Reply::Later(slot))
    }

    #[inline]
    pub(crate) fn wait(mut self) -> Result<T> {
        match self.advance(Waiting::Thread) {
            Poll::Ready(result) => result,
            Poll::Pending => unreachable!("a thread waits to the end"),
        }
    }

    /// Waits for the answer. A thread gets it in the end; a task may be told to come back.
    #[inline]
    pub(crate) fn advance(&mut self, waiting: Waiting<'_>) -> Poll<Result<T>> {
        while let Reply::Later(slot) = self {
            *self = std::task::ready!(slot.take(waiting));
        }
        let confirmed = match (&mut *self, waiting) {
            (Reply::Known(_, Some(commit)), Waiting::Thread) => commit.wait(),
            (Reply::Known(_, Some(commit)), Waiting::Task(waker)) => {
                std::task::ready!(Pin::new(commit).poll(&mut Context::from_waker(waker)))
            }
            _ => Ok(()),
        };
        Poll::Ready(match (std::mem::replace(self, Reply::Given), confirmed) {
            (Reply::Known(result, _), Ok(())) => result,
            (Reply::Known(Ok(_), _), Err(failure)) => Err(failure.into()),
            // A refusal changed nothing, but the state that it rests on was never confirmed.
            (_, Err(failure)) => Err(Error::from(failure).into_refusal()),
            (_, Ok(())) => Err(Error::Invalid { problem: "a Pending was polled after it had finished" }),
        })
    }
}

impl Error {
    /// The error for a call that had no effect on the log, where the log itself failed.
    pub(crate) fn into_refusal(self) -> Error {
        match self {
            Error::Unconfirmed { cause } => Error::Stopped { cause },
            other => other,
        }
    }
}

pub(crate) struct Slot<T>(Mutex<(Option<Reply<T>>, Option<Waker>)>);

impl<T> Slot<T> {
    fn take(&self, waiting: Waiting<'_>) -> Poll<Reply<T>> {
        let Waiting::Task(waker) = waiting else {
            let (parker, bell) = Bell::new();
            let waker = Waker::from(bell);
            loop {
                match self.take(Waiting::Task(&waker)) {
                    Poll::Pending => parker.park(),
                    ready => return ready,
                }
            }
        };
        let (reply, known) = &mut *lock(&self.0);
        if reply.is_none() && !known.as_ref().is_some_and(|known| known.will_wake(waker)) {
            *known = Some(waker.clone());
        }
        reply.take().map_or(Poll::Pending, Poll::Ready)
    }
}

/// The other end of a reply that comes later. Keeping or dropping it may wake a task or drop a
/// value that calls the store, so neither is done under the lock.
pub(super) struct Promise<T>(Option<Arc<Slot<T>>>);

impl<T> Promise<T> {
    pub(super) fn keep(mut self, reply: Reply<T>) {
        self.fill(reply);
    }

    /// Whether the caller has dropped the reply.
    pub(super) fn is_abandoned(&self) -> bool {
        self.0.as_ref().is_none_or(|slot| Arc::strong_count(slot) == 1)
    }

    /// Has one strong share left once the caller has dropped the reply.
    pub(super) fn watch(&self) -> Option<Weak<dyn Send + Sync>>
    where
        T: Send + 'static,
    {
        self.0.as_ref().map(|slot| Arc::downgrade(slot) as _)
    }

    fn fill(&mut self, reply: Reply<T>) {
        let Some(slot) = self.0.take() else { return };
        let (_, waker) = std::mem::replace(&mut *lock(&slot.0), (Some(reply), None));
        drop(slot);
        waker.into_iter().for_each(Waker::wake);
    }
}

impl<T> Drop for Promise<T> {
    /// Only a close, or a panic of the thread that had it, leaves a promise unkept.
    fn drop(&mut self) {
        if self.0.is_some() {
            let panicked = || Error::Internal { problem: "a background thread panicked".to_owned() };
            self.fill(Reply::at_once(Err(if std::thread::panicking() { panicked() } else { Error::Closed })));
        }
    }
}
