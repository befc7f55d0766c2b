//! Receivers of a replicated store.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use restante::driven::{Answer, CallId, Command};
use restante::{Receive, SubQueue};
use tokio::time::Instant;

use super::store::unexpected;
use crate::proposer::{Kind, Reply, Wait};
use crate::{Delivery, Error, Pending, Queue, Result, Store};

/// For ever, in a way that a time can be added to.
const WAIT_MAX: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Its deliveries share it, and when the last share goes its locks end.
pub(super) struct Seat {
    /// Under the receiver's name.
    pub(super) store: Store,
    pub(super) name: String,
    number: u32,
    state: Mutex<Watch>,
    /// It is set under the lock of `state`, so that no receive gets behind the close.
    is_closed: Arc<AtomicBool>,
}

#[derive(Default)]
struct Watch {
    /// In order of names.
    queues: Arc<Vec<String>>,
    /// Where it may hold locks.
    asked: BTreeSet<String>,
}

impl Watch {
    fn find(&self, queue: &Queue) -> Result<usize, usize> {
        self.queues.binary_search_by(|name| name.as_str().cmp(queue.name()))
    }
}

impl Seat {
    fn state(&self) -> MutexGuard<'_, Watch> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let asked = Vec::from_iter(std::mem::take(&mut self.state().asked));
        if !asked.is_empty() {
            // A node that no longer leads is refused, and the locks stay for their tokens at the new leader.
            drop(self.store.run(Command::drop_receiver(&asked, Some(self.number))));
        }
    }
}

/// Takes messages from the queues that it watches, under a name. Clones are the same receiver.
///
/// When it and all its receives and deliveries have been dropped on the leader, the locks that it
/// still holds end as failed deliveries. After a failover they last until they are settled or run out.
#[derive(Clone)]
pub struct Receiver {
    seat: Arc<Seat>,
    call: Option<CallId>,
}

impl Receiver {
    pub(super) fn new(store: &Store, name: &str) -> Receiver {
        let number = store.shared.next_receiver.fetch_add(1, Ordering::Relaxed);
        let seat = Seat {
            store: store.for_other_calls().acting_as(name),
            name: name.to_owned(),
            number,
            state: Mutex::default(),
            is_closed: Arc::default(),
        };
        Receiver { seat: Arc::new(seat), call: store.call }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.seat.name
    }

    /// See [`Store::once`]. A repeat of a receive gets the same messages, as far as their locks last, so
    /// dropping such a receive does not give them back.
    #[must_use]
    pub fn once(&self, call: CallId) -> Receiver {
        Receiver { seat: Arc::clone(&self.seat), call: Some(call) }
    }

    /// Adds a queue to those that later receives take from.
    pub fn watch(&self, queue: &Queue) {
        let mut state = self.seat.state();
        if let Err(place) = state.find(queue) {
            Arc::make_mut(&mut state.queues).insert(place, queue.name().to_owned());
        }
    }

    /// Has later receives take no more from a queue. Its locks there last.
    pub fn unwatch(&self, queue: &Queue) {
        let mut state = self.seat.state();
        if let Ok(place) = state.find(queue) {
            Arc::make_mut(&mut state.queues).remove(place);
        }
    }

    /// Takes the next message, or gives `None` if there was none in time. A wait ends with
    /// [`Error::NotLeader`] if the node loses the lead.
    pub fn receive(&self, receive: impl Into<Receive>) -> Pending<Option<Delivery>> {
        let deliveries = self.receive_batch(1, receive);
        Pending::new(async { Ok(deliveries.await?.pop()) })
    }

    /// Takes up to `max_messages`. It waits only while there is none at all.
    pub fn receive_batch(&self, max_messages: usize, receive: impl Into<Receive>) -> Pending<Vec<Delivery>> {
        let (queues, receiver, receive) =
            (Arc::clone(&self.seat.state().queues), self.seat.number, receive.into());
        let wait = (!receive.waits_for().is_zero() && max_messages > 0).then(|| Wait {
            queues: Arc::clone(&queues),
            receiver,
            is_closed: Arc::clone(&self.seat.is_closed),
            until: Instant::now() + receive.waits_for().min(WAIT_MAX),
        });
        self.take((Command::receive(&queues, receiver, max_messages, receive), receive), &queues, wait)
    }

    /// Takes the message with that id, even if it is scheduled or deferred. It does not wait.
    pub fn receive_id(&self, queue: &Queue, id: u64, receive: Receive) -> Pending<Delivery> {
        let command = Command::receive_id(queue.name(), self.seat.number, id, receive);
        // A forced receive takes a dead letter back to its queue.
        let queues = [
            Some(queue.name()),
            SubQueue::parse(queue.name()).map(|(main, _)| main).filter(|main| !main.is_empty()),
        ];
        let queues = Vec::from_iter(queues.into_iter().flatten().map(str::to_owned));
        let deliveries = self.take((command, receive), &queues, None);
        Pending::new(async { deliveries.await?.pop().ok_or(Error::Unconfirmed) })
    }

    fn take(
        &self,
        (command, receive): (Command, Receive),
        queues: &[String],
        wait: Option<Wait>,
    ) -> Pending<Vec<Delivery>> {
        let (seat, mut state) = (Arc::clone(&self.seat), self.seat.state());
        if seat.is_closed.load(Ordering::Relaxed) {
            return Pending::new(async { Err(restante::Error::ReceiverClosed.into()) });
        } else if receive.deletes() {
            // Dropping the receive while the removal was on its way would lose the message.
            return Pending::new(async { Err(Error::DeleteNotOffered) });
        }
        for queue in queues {
            if !state.asked.contains(queue) {
                state.asked.insert(queue.clone());
            }
        }
        let command = self.call.into_iter().fold(command, Command::once);
        let reply = seat.store.submit(command, Kind::Receive { wait, id: self.call });
        Pending::new(async move { hand_over(seat, reply.await?).await })
    }

    /// Gives back the messages that it holds, without counting their deliveries, and takes no more.
    pub fn close(&self) -> Pending<()> {
        let state = self.seat.state();
        self.seat.is_closed.store(true, Ordering::Relaxed);
        let command = Command::close_receiver(&Vec::from_iter(state.asked.iter().cloned()), self.seat.number);
        let reply = self.seat.store.submit(command, Kind::Close(self.seat.number));
        Pending::new(async { reply.await.map(drop) })
    }
}

async fn hand_over(seat: Arc<Seat>, reply: Reply) -> Result<Vec<Delivery>> {
    let Answer::Locked(tokens) = &reply.answer else { return Err(unexpected(reply.take())) };
    if tokens.is_empty() {
        return Ok(Vec::new());
    } else if seat.is_closed.load(Ordering::Relaxed) {
        drop(seat.store.run(Command::undo_receive(tokens.clone())));
        reply.take();
        return Err(restante::Error::ReceiverClosed.into());
    }
    let shared = &seat.store.shared;
    let messages = shared.home.store().read(tokens).await.map_err(|error| match error {
        restante::Error::MessageDamaged { .. } => {
            // The others have the message whole, and one of them must take over.
            tracing::error!(%error, "this node's store is damaged, so it stops; replace it with a new node");
            drop(seat.store.close());
            Error::Unconfirmed
        }
        // The locks stand, and a repeat at the next leader gets them.
        restante::Error::Closed | restante::Error::Stopped { .. } => Error::Unconfirmed,
        other => other.into(),
    })?;
    reply.take();
    Ok(messages.into_iter().map(|(token, message)| Delivery::new(&seat, token, message)).collect())
}

impl fmt::Debug for Receiver {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Receiver").field(&self.name()).finish()
    }
}
