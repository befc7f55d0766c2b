//! Fanouts: lists of queues that one send reaches.

use std::sync::Arc;

use crate::driver::parcel::Parcel;
use crate::driver::send::Posted;
use crate::rules::relay::List;
use crate::{Error, Message, Pending, Queue, Result, Sent, Store};

/// Queues that a broker has chosen by its own routing. A send reaches all of them in one step, with
/// one id and one stored body. A queue that is listed twice gets it twice.
///
/// ```
/// # use restante::*;
/// # let folder = tempfile::tempdir()?;
/// # let store = Store::open(folder.path())?;
/// # let billing = store.create_queue("billing", QueueOptions::new()).wait()?;
/// # let audit = store.create_queue("audit", QueueOptions::new()).wait()?;
/// let sent = store.fanout([&billing, &audit])?.skip_full().send(Message::new("hello")).wait()?;
/// assert!(sent.skipped().is_empty());
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Fanout {
    /// The store's own, which the messages pass through.
    through: Queue,
    list: List,
}

impl Store {
    /// A list of this store's queues and topics to send to. It needs at least one.
    pub fn fanout<'a>(&self, queues: impl IntoIterator<Item = &'a Queue>) -> Result<Fanout> {
        let is_own =
            |queue: &Queue| Arc::ptr_eq(&self.handle, &queue.handle) && queue.address.remote.is_none();
        let queues: Option<Arc<[_]>> =
            queues.into_iter().map(|queue| is_own(queue).then(|| queue.address.queue.clone())).collect();
        match queues.filter(|queues| !queues.is_empty()) {
            Some(queues) => {
                Ok(Fanout { through: self.own_queue(), list: List { queues, skips_full: false } })
            }
            None => Err(Error::Invalid {
                problem: "a fanout needs at least one queue, and takes only those of its own store",
            }),
        }
    }
}

impl Fanout {
    /// Passes over a queue that is full, and names it in [`Sent::skipped`]. By default it refuses the whole send.
    #[must_use]
    pub fn skip_full(mut self) -> Fanout {
        self.list.skips_full = true;
        self
    }

    /// See [`Queue::send`].
    pub fn send(&self, message: Message) -> Pending<Sent> {
        self.send_all(&[message], Posted::one)
    }

    /// See [`Queue::send_batch`].
    pub fn send_batch(&self, messages: impl IntoIterator<Item = Message>) -> Pending<Vec<Sent>> {
        self.send_all(&Vec::from_iter(messages), Posted::all)
    }

    fn send_all<T: Send + 'static>(&self, messages: &[Message], answer: fn(Posted) -> T) -> Pending<T> {
        let Queue { handle, address } = &self.through;
        let mut parcel = Parcel::new(messages, None, handle.settings.message_bytes_max);
        parcel.prepare_dispatch(Some(self.list.clone()));
        Pending::new(handle.send(address, parcel, answer))
    }
}
