//! Receives, sends, settlements and changes of keys that happen together or not at all.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use crate::driver::Handle;
use crate::driver::handout::Handout;
use crate::driver::receivers::Ask;
use crate::driver::send::Posted;
use crate::driver::transaction::Draft;
use crate::model::queue::QueueId;
use crate::rules::keys::Change;
use crate::{
    Delivery, Error, Message, Pending, Queue, Receive, Receiver, Result, Sent, Session, Settlement, Store,
    Token,
};

const OTHER_STORE: Error = Error::Invalid { problem: "a transaction cannot reach into another store" };

/// Operations on any queues of one store, which [`Transaction::commit`] carries out all or none,
/// across a power cut too. It takes up to 65,536 operations and 256 MiB.
///
/// Until the commit nobody sees its sends. Whatever is wrong with an operation is reported by the
/// commit. Dropping a transaction aborts it.
///
/// ```
/// # use restante::*;
/// # let folder = tempfile::tempdir()?;
/// # let store = Store::open(folder.path())?;
/// # let orders = store.create_queue("orders", QueueOptions::new()).wait()?;
/// # let invoices = store.create_queue("invoices", QueueOptions::new()).wait()?;
/// # orders.send(Message::new("tea")).wait()?;
/// let billing = orders.receiver("billing-1");
/// let mut transaction = store.transaction();
/// if let Some(order) = transaction.receive(&billing, Receive::new()).wait()? {
///     transaction.send(&invoices, Message::new(order.body().clone()));
///     transaction.commit().wait()?;
/// }
/// # assert_eq!((orders.stats().wait()?.held.total(), invoices.stats().wait()?.held.total()), (0, 1));
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a transaction does nothing until it is committed"]
pub struct Transaction {
    handle: Arc<Handle>,
    /// `None` only once it has ended.
    draft: Option<Box<Draft>>,
}

impl Transaction {
    #[inline]
    pub(super) fn new(store: &Store) -> Transaction {
        Transaction { handle: Arc::clone(&store.handle), draft: Some(Box::new(Draft::new(store.by.clone()))) }
    }

    #[inline]
    pub(super) fn draft(&mut self) -> &mut Draft {
        self.draft.as_mut().expect("what ends a transaction consumes it")
    }

    /// Sends a message. It is recoverable even if it says express, and arrives together with the
    /// transaction's other messages, in the order of their sends.
    #[inline]
    pub fn send(&mut self, queue: &Queue, message: Message) {
        if !Arc::ptr_eq(&self.handle, &queue.handle) {
            return self.draft().require(Err(OTHER_STORE));
        }
        let message_bytes_max = self.handle.settings.message_bytes_max;
        self.draft().send(&queue.address, message, message_bytes_max);
    }

    /// Receives a message, which the commit completes unless the transaction settles it otherwise.
    /// Without a commit it goes back to its place, as a failed delivery.
    pub fn receive(&mut self, receiver: &Receiver, receive: impl Into<Receive>) -> Pending<Option<Delivery>> {
        self.receive_with(receiver, receive.into().0, Delivery::one)
    }

    /// The same for up to `max_messages`.
    pub fn receive_batch(
        &mut self,
        receiver: &Receiver,
        max_messages: usize,
        receive: impl Into<Receive>,
    ) -> Pending<Vec<Delivery>> {
        self.receive_with(receiver, receive.into().of_batch(max_messages), Delivery::all)
    }

    fn receive_with<T: 'static>(
        &mut self,
        receiver: &Receiver,
        ask: Ask,
        hand_over: fn(Handout) -> Result<T>,
    ) -> Pending<T> {
        if !Arc::ptr_eq(&self.handle, &receiver.seat.handle) {
            return Pending::refused(OTHER_STORE);
        }
        let (intake, seat) = (self.draft().intake(), Arc::clone(&receiver.seat));
        Pending::mapped(receiver.seat.receive(Ask { delete: false, ..ask }), move |mut handout| {
            let _open_until_now = &seat;
            intake.take_in(&mut handout).and_then(|()| hand_over(handout))
        })
    }

    /// Completes a delivery. If that came from outside the transaction, its token stays valid when
    /// the transaction is not committed.
    #[inline]
    pub fn complete(&mut self, token: Token) {
        self.settle(token, Settlement::complete());
    }

    /// Ends a delivery in any way. If its lock has ended by the commit, that fails with [`Error::LockLost`].
    #[inline]
    pub fn settle(&mut self, token: Token, settlement: Settlement) {
        self.draft().settle(token, settlement);
    }

    /// See [`Keys::put`](crate::Keys::put).
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.change(key.as_ref(), None, Some(value.as_ref()));
    }

    /// See [`Keys::delete`](crate::Keys::delete).
    pub fn delete(&mut self, key: impl AsRef<[u8]>) {
        self.change(key.as_ref(), None, None);
    }

    /// See [`Keys::compare_and_set`](crate::Keys::compare_and_set). It sees the transaction's earlier changes.
    pub fn compare_and_set(&mut self, key: impl AsRef<[u8]>, expected: Option<&[u8]>, value: Option<&[u8]>) {
        self.change(key.as_ref(), Some(expected), value);
    }

    /// See [`Session::set_state`]. The commit fails unless the session is still held.
    pub fn set_session_state(&mut self, session: &Session, state: Option<&[u8]>) {
        if !Arc::ptr_eq(&self.handle, &session.seat.handle) {
            return self.draft().require(Err(OTHER_STORE));
        }
        let change = Change {
            queue: session.queue,
            key: session.state_key(),
            expected: None,
            value: state.map(Bytes::copy_from_slice),
        };
        self.draft().change_in_session(&session.seat, change);
    }

    /// The bytes are copied, so that the store keeps no larger buffer of the caller's alive.
    fn change(&mut self, key: &[u8], expected: Option<Option<&[u8]>>, value: Option<&[u8]>) {
        let copy = |bytes: Option<&[u8]>| bytes.map(Bytes::copy_from_slice);
        let key = Bytes::copy_from_slice(key);
        self.draft().change(Change {
            queue: QueueId::STORE,
            key,
            expected: expected.map(copy),
            value: copy(value),
        });
    }

    /// Carries it out, and gives the answer to each of its sends, in order. If it is refused, it is
    /// aborted. Where that is for want of space, the deliveries do not count as failed.
    #[inline]
    pub fn commit(self) -> Pending<Vec<Sent>> {
        self.commit_with(Posted::all)
    }

    #[inline]
    pub(super) fn commit_with<T: Send + 'static>(mut self, answer: fn(Posted) -> T) -> Pending<T> {
        Pending::new(self.handle.commit(self.draft.take().unwrap_or_default(), answer))
    }

    /// Undoes it. When this is confirmed, what it had received is back and counted as a failed delivery.
    pub fn abort(mut self) -> Pending<()> {
        Pending::new(self.handle.abort(self.draft.take().unwrap_or_default()))
    }
}

impl Drop for Transaction {
    #[inline]
    fn drop(&mut self) {
        if let Some(draft) = self.draft.take() {
            drop(self.handle.abort(draft));
        }
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Transaction").finish_non_exhaustive()
    }
}
