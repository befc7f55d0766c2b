//! A call on its way to the log, and its answer on the way back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use bytes::Bytes;
use restante::driven::{Answer, CallId, Command};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::{Error, Result};

const WAITING_BYTES_MAX: usize = 256 << 20;
/// About what a call takes beside its command.
const CALL_BYTES: usize = 256;

/// For a receive that waits if it finds nothing.
pub(crate) struct Wait {
    pub(crate) queues: Arc<Vec<String>>,
    pub(crate) receiver: u32,
    /// Whether the receiver is. It may be closed while the receive is in flight.
    pub(crate) is_closed: Arc<AtomicBool>,
    pub(crate) until: Instant,
}

/// What the proposer must know of a call.
pub(crate) enum Kind {
    Plain,
    /// If nobody takes its answer, its locks are given back, unless it has an id and can be made again to get them.
    Receive {
        wait: Option<Wait>,
        id: Option<CallId>,
    },
    /// It ends the waits of the receiver with that number.
    Close(u32),
}

pub(super) struct Call {
    pub(super) command: Bytes,
    pub(super) kind: Kind,
    pub(super) answer: oneshot::Sender<Result<Reply>>,
    share: Option<Share>,
}

/// What a call that stores something adds to the desk's count, until it is answered.
struct Share {
    waiting_bytes: Arc<AtomicUsize>,
    bytes: usize,
}

impl Drop for Share {
    fn drop(&mut self) {
        self.waiting_bytes.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

impl Call {
    pub(super) fn fail(self, error: Error) {
        drop(self.share);
        let _ = self.answer.send(Err(error));
    }

    pub(super) fn reply(self, answer: Answer, desk: &Desk) {
        // First, or a caller's next call could be refused on account of this one.
        drop(self.share);
        let gives_back = matches!(self.kind, Kind::Receive { id: None, .. });
        let _ = self.answer.send(Ok(Reply { answer, gives_back_to: gives_back.then(|| desk.clone()) }));
    }
}

/// An answer that gives its locks back if it is dropped before it is taken.
pub(crate) struct Reply {
    pub(crate) answer: Answer,
    gives_back_to: Option<Desk>,
}

impl Reply {
    pub(crate) fn take(mut self) -> Answer {
        std::mem::replace(&mut self.answer, Answer::Done)
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if let (Answer::Locked(tokens), Some(desk)) = (&mut self.answer, &self.gives_back_to)
            && !tokens.is_empty()
        {
            drop(desk.submit(&Command::undo_receive(std::mem::take(tokens)), Kind::Plain));
        }
    }
}

/// Where calls are handed in.
#[derive(Clone)]
pub(crate) struct Desk {
    calls: mpsc::UnboundedSender<Call>,
    waiting_bytes: Arc<AtomicUsize>,
    call_bytes_max: usize,
}

impl Desk {
    pub(super) fn new(call_bytes_max: usize) -> (Desk, mpsc::UnboundedReceiver<Call>) {
        let (calls, inbox) = mpsc::unbounded_channel();
        (Desk { calls, waiting_bytes: Arc::default(), call_bytes_max }, inbox)
    }

    /// The call is on its way when this returns.
    pub(crate) fn submit(
        &self,
        command: &Command,
        kind: Kind,
    ) -> impl Future<Output = Result<Reply>> + use<> {
        let (answer, answered) = oneshot::channel();
        let (encoded, limit) = (Bytes::from(command.to_bytes()), self.call_bytes_max);
        let (bytes, is_busy) = (encoded.len(), self.waiting_bytes() >= WAITING_BYTES_MAX);
        let share = command.needs_room().then(|| self.share(bytes + CALL_BYTES));
        let call = Call { command: encoded, kind, answer, share };
        if bytes > limit {
            call.fail(Error::TooLarge { bytes, limit });
        } else if is_busy && command.needs_room() {
            call.fail(Error::Busy);
        } else if let Err(unsent) = self.calls.send(call) {
            unsent.0.fail(Error::closed());
        }
        async { answered.await.unwrap_or(Err(Error::Unconfirmed)) }
    }

    /// The size of the calls that store something, and have no answer yet.
    pub(crate) fn waiting_bytes(&self) -> usize {
        self.waiting_bytes.load(Ordering::Relaxed)
    }

    fn share(&self, bytes: usize) -> Share {
        self.waiting_bytes.fetch_add(bytes, Ordering::Relaxed);
        Share { waiting_bytes: Arc::clone(&self.waiting_bytes), bytes }
    }
}
