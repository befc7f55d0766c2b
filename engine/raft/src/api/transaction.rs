//! A transaction of a replicated store. Until its commit the group knows only of its locks.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use restante::driven::{Command, Operations};
use restante::{Message, Receive, Sent, Settlement, Token};

use super::queue::all_sent;
use crate::{Delivery, Error, Pending, Queue, Receiver, Store};

/// Operations on any queues of one group, which [`Transaction::commit`] carries out all or none. Each
/// method does what that of its name in [`restante::Transaction`] does. Dropping it aborts it.
#[derive(Debug)]
#[must_use = "a transaction does nothing until it is committed"]
pub struct Transaction {
    store: Store,
    operations: Operations,
    settled: HashSet<Token>,
    received: Arc<Received>,
}

/// Unless a commit takes them, they fail when the transaction and its receives have been dropped.
#[derive(Debug)]
struct Received {
    store: Store,
    /// Each with its receiver, which must not be dropped meanwhile.
    tokens: Mutex<Vec<(Token, Receiver)>>,
}

impl Received {
    fn tokens(&self) -> MutexGuard<'_, Vec<(Token, Receiver)>> {
        self.tokens.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn end(&self, how: fn(Vec<Token>) -> Command) -> Pending<()> {
        let held = std::mem::take(&mut *self.tokens());
        if held.is_empty() {
            return Pending::new(async { Ok(()) });
        }
        self.store.run(how(held.iter().map(|(token, _)| *token).collect()))
    }
}

impl Drop for Received {
    fn drop(&mut self) {
        drop(self.end(Command::abort));
    }
}

impl Transaction {
    pub(super) fn new(store: &Store) -> Transaction {
        let received = Arc::new(Received { store: store.for_other_calls(), tokens: Mutex::default() });
        Transaction { store: store.clone(), operations: Operations::new(), settled: HashSet::new(), received }
    }

    /// Sends a message to the queue of that name in this group.
    pub fn send(&mut self, queue: &Queue, message: Message) {
        self.operations.send(queue.name(), message);
    }

    /// Receives a message, which the commit completes unless the transaction settles it otherwise.
    pub fn receive(&mut self, receiver: &Receiver, receive: impl Into<Receive>) -> Pending<Option<Delivery>> {
        let deliveries = self.receive_batch(receiver, 1, receive);
        Pending::new(async { Ok(deliveries.await?.pop()) })
    }

    /// The same for up to `max_messages`.
    pub fn receive_batch(
        &mut self,
        receiver: &Receiver,
        max_messages: usize,
        receive: impl Into<Receive>,
    ) -> Pending<Vec<Delivery>> {
        let (received, receiver) = (Arc::clone(&self.received), receiver.clone());
        let deliveries = receiver.receive_batch(max_messages, receive);
        Pending::new(async move {
            let deliveries = deliveries.await?;
            received.tokens().extend(deliveries.iter().map(|delivery| (delivery.token(), receiver.clone())));
            Ok(deliveries)
        })
    }

    /// Completes a delivery.
    pub fn complete(&mut self, token: Token) {
        self.settle(token, Settlement::complete());
    }

    /// Ends a delivery in any way.
    pub fn settle(&mut self, token: Token, settlement: Settlement) {
        self.settled.insert(token);
        self.operations.settle(token, settlement);
    }

    /// Sets the value under a key.
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.operations.put(key, value);
    }

    /// Removes a key, if it is there.
    pub fn delete(&mut self, key: impl AsRef<[u8]>) {
        self.operations.delete(key);
    }

    /// Sets or removes a key if it has the expected value, and otherwise has the commit refused.
    pub fn compare_and_set(&mut self, key: impl AsRef<[u8]>, expected: Option<&[u8]>, value: Option<&[u8]>) {
        self.operations.compare_and_set(key, expected, value);
    }

    /// Carries it out, and gives the answer to each of its sends. If the store refuses it, it is aborted.
    /// If it fails otherwise its locks stay, so that it can be made again, with their tokens, at the leader.
    pub fn commit(self) -> Pending<Vec<Sent>> {
        let Transaction { store, mut operations, settled, received } = self;
        let held = std::mem::take(&mut *received.tokens());
        for (token, _) in held.iter().filter(|(token, _)| !settled.contains(token)) {
            operations.complete(*token);
        }
        let committed = store.call(Command::commit(operations), all_sent);
        Pending::new(async move {
            let outcome = committed.await;
            if let Err(Error::Store(refusal)) = &outcome {
                received.tokens().extend(held);
                // A store that has no room must not blame the messages, or it would dead-letter them all.
                let is_blameless = matches!(refusal, restante::Error::StoreFull { .. });
                drop(received.end(if is_blameless { Command::undo_receive } else { Command::abort }));
            }
            outcome
        })
    }

    /// Undoes it. When this is confirmed, what it had received is back and counted as a failed delivery.
    pub fn abort(self) -> Pending<()> {
        self.received.end(Command::abort)
    }
}
