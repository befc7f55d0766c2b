//! A call on its way to the log, and its answer on the way back.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use restante::driven::{Answer, Command};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;

use crate::{Error, Result};

const WAITING_BYTES_MAX: usize = 256 << 20;
/// About what a call takes beside its command.
const CALL_BYTES: usize = 256;

/// For a receive that waits if it finds nothing.
pub(crate) struct Wait {
    pub(crate) queues: Arc<[String]>,
    pub(crate) receiver: u32,
    pub(crate) until: Instant,
}

/// What the proposer must know of a call.
#[derive(Default)]
pub(crate) enum Kind {
    #[default]
    Plain,
    /// If nobody takes its answer, its locks are given back, unless the call can be made again to get them.
    Receive { wait: Option<Wait>, is_repeatable: bool },
    /// It ends the waits of the receiver with that number.
    Close(u32),
}

pub(super) struct Call {
    pub(super) command: Bytes,
    pub(super) kind: Kind,
    pub(super) answer: oneshot::Sender<Result<Reply>>,
}

impl Call {
    pub(super) fn fail(self, error: Error) {
        let _ = self.answer.send(Err(error));
    }

    pub(super) fn reply(self, answer: Answer, desk: &Desk) {
        let gives_back = matches!(self.kind, Kind::Receive { is_repeatable: false, .. });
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
            drop(desk.submit(&Command::give_back(std::mem::take(tokens)), Kind::Plain));
        }
    }
}

/// Where calls are handed in.
#[derive(Clone)]
pub(crate) struct Desk {
    calls: mpsc::UnboundedSender<Call>,
    waiting_bytes: Arc<AtomicUsize>,
}

impl Desk {
    pub(super) fn new() -> (Desk, mpsc::UnboundedReceiver<Call>) {
        let (calls, inbox) = mpsc::unbounded_channel();
        (Desk { calls, waiting_bytes: Arc::default() }, inbox)
    }

    /// The call is on its way when this returns.
    pub(crate) fn submit(
        &self,
        command: &Command,
        kind: Kind,
    ) -> impl Future<Output = Result<Reply>> + use<> {
        let ((answer, answered), command) = (oneshot::channel(), Bytes::from(command.to_bytes()));
        let waiting_bytes = self.waiting_bytes.fetch_add(command.len() + CALL_BYTES, Ordering::Relaxed);
        let call = Call { command, kind, answer };
        let refused = match waiting_bytes < WAITING_BYTES_MAX {
            true => self.calls.send(call).err().map(|unsent| (unsent.0, Error::closed())),
            false => Some((call, Error::Busy)),
        };
        if let Some((call, error)) = refused {
            self.note_taken(&call);
            call.fail(error);
        }
        async { answered.await.unwrap_or(Err(Error::Unconfirmed)) }
    }

    pub(super) fn note_taken(&self, call: &Call) {
        self.waiting_bytes.fetch_sub(call.command.len() + CALL_BYTES, Ordering::Relaxed);
    }
}
