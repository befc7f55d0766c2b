//! Sessions: the messages with one session id, for one receiver at a time.

use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;

use crate::driver::handout::{Extra, Handout};
use crate::driver::receivers::{Part, Seat};
use crate::model::limits::{self, NAME_BYTES_MAX};
use crate::model::queue::{QueueId, prefix};
use crate::{Pending, Queue, Receive, Receiver, Store};

/// A session that a receiver has accepted. It alone gets the session's present and future messages,
/// in the order of their arrival, through the methods of [`Receiver`].
///
/// Its lock lasts as long as the queue's or the accept's, and covers its messages. When that ends, or
/// it is dropped, they go back as failed deliveries; [`Receiver::close`] gives them back without that.
///
/// ```
/// # use restante::*;
/// # let folder = tempfile::tempdir()?;
/// # let store = Store::open(folder.path())?;
/// let carts = store.create_queue("carts", QueueOptions::new().sessions(true)).wait()?;
/// carts.send(Message::new("add tea").session_id("ada")).wait()?;
///
/// let session = carts.accept_next_session("worker-1", Receive::new()).wait()?.expect("one has a message");
/// assert_eq!(session.id(), "ada");
/// session.receive(Receive::new()).wait()?.expect("it was sent").complete().wait()?;
/// session.close().wait()?;
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Session {
    receiver: Receiver,
    pub(super) queue: QueueId,
    id: Arc<str>,
}

impl Deref for Session {
    type Target = Receiver;

    fn deref(&self) -> &Receiver {
        &self.receiver
    }
}

impl Queue {
    /// Accepts the session with that id for a receiver of that name, whether or not it has messages.
    /// It does not wait: if another has the session, it fails with [`Error::SessionLocked`](crate::Error::SessionLocked).
    pub fn accept_session(&self, receiver: &str, session_id: &str, receive: Receive) -> Pending<Session> {
        if let Err(refusal) = limits::check("bytes in a session id", session_id.len(), NAME_BYTES_MAX) {
            return Pending::refused(refusal);
        }
        let (seat, queue, id) =
            (self.acceptor(receiver), self.address.queue.id, Arc::<str>::from(session_id));
        let mut session =
            Some(Session { receiver: Receiver { seat: Arc::clone(&seat) }, queue, id: Arc::clone(&id) });
        Pending::mapped(seat.accept(id, receive.0), move |_| {
            session.take().ok_or(crate::Error::ReceiverClosed)
        })
    }

    /// Accepts the free session whose waiting message is oldest, or gives `None` if there was none in time.
    pub fn accept_next_session(
        &self,
        receiver: &str,
        receive: impl Into<Receive>,
    ) -> Pending<Option<Session>> {
        let (seat, queue) = (self.acceptor(receiver), self.address.queue.id);
        let (accepted, mut seat) = (seat.receive(receive.into().0), Some(seat));
        Pending::mapped(accepted, move |handout: Handout| {
            let id = if let Extra::Session(id) = &handout.extra { Some(Arc::clone(id)) } else { None };
            Ok(seat.take().zip(id).map(|(seat, id)| Session { receiver: Receiver { seat }, queue, id }))
        })
    }

    fn acceptor(&self, name: &str) -> Arc<Seat> {
        Seat::new(&self.handle, name, Some(self.address.queue.clone()), Part::Acceptor)
    }
}

impl Session {
    /// The session id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Makes its lock last as long from now as it did at first.
    pub fn renew(&self) -> Pending<()> {
        Pending::new(self.seat.renew_session())
    }

    /// Its state, if one was set.
    pub fn state(&self) -> Pending<Option<Bytes>> {
        Pending::new(self.seat.value(self.state_key()))
    }

    /// Sets its state, of up to 1 MiB, or removes it. The state outlives the session's messages.
    pub fn set_state(&self, state: Option<&[u8]>) -> Pending<()> {
        let mut transaction = Store { handle: Arc::clone(&self.seat.handle), by: None }.transaction();
        transaction.set_session_state(self, state);
        transaction.commit_with(drop)
    }

    pub(super) fn state_key(&self) -> Bytes {
        prefix::key(prefix::SESSION_STATE, &*self.id)
    }
}
