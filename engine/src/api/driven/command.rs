//! Making the commands of a driven store.

use std::time::Duration;

use bytes::Bytes;

use super::CallId;
use crate::api::store::actor;
use crate::driver::driven::order::{Operation, Order, Pickup, Signed};
use crate::model::limits::BATCH_OPERATIONS_MAX;
use crate::model::time;
use crate::{Filter, Message, QueueOptions, Receive, Redrive, Settlement, Token};

/// One change to a [`Driven`](super::Driven) store. Each does what the call of its name does in a
/// [`Store`](crate::Store), names queues by their names, and answers `Done` unless it says otherwise.
#[derive(Clone, Debug)]
#[must_use]
pub struct Command(pub(super) Signed);

impl Command {
    fn of(order: Order) -> Command {
        Command(Signed { order, by: None, call: None })
    }

    /// The command as bytes, which later releases read too.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.seal()
    }

    /// The name that traces show with it. A receive needs one, and its locks are held under that.
    pub fn acting_as(mut self, name: &str) -> Command {
        self.0.by = actor(name);
        self
    }

    /// If a command with this id has taken effect, this one has none, and gets that one's answer, or is
    /// refused if that was another kind of call, or had another queue, body or token.
    pub fn once(mut self, call: CallId) -> Command {
        self.0.call = Some(call);
        self
    }

    /// The same call, but with no effect: it gets the first answer if the call has taken effect, and is refused if not.
    /// It is for a command that [`check`](super::Driven::check) refuses, and which may be a repeat.
    pub fn only_as_repeat(mut self) -> Command {
        self.0.order = Order::Recall(self.0.order.fingerprint());
        self
    }

    /// Whether it sends a message or puts a value. Others should never be refused for want of room, since they make it.
    pub fn needs_room(&self) -> bool {
        self.0.stored_sizes().next().is_some()
    }

    /// Only lets time pass.
    pub fn tick() -> Command {
        Command::of(Order::Tick)
    }

    /// Answers `Sent`. An express message is stored like any other.
    pub fn send(queue: &str, messages: impl IntoIterator<Item = Message>) -> Command {
        Command::of(Order::Send(queue.to_owned(), messages.into_iter().collect()))
    }

    /// Answers `Locked`. `receiver` tells receivers of one name apart. It only locks: to wait, and to
    /// delete once the messages are read, is left to the caller.
    pub fn receive(queues: &[String], receiver: u32, max_messages: usize, receive: Receive) -> Command {
        Command::of(Order::Receive(intake(queues.to_vec(), receiver, max_messages, receive)))
    }

    /// The same for the message with that id.
    pub fn receive_id(queue: &str, receiver: u32, id: u64, receive: Receive) -> Command {
        Command::of(Order::Receive(Pickup {
            id: Some(id),
            ..intake(vec![queue.to_owned()], receiver, 1, receive)
        }))
    }

    /// All or none.
    pub fn settle(tokens: impl IntoIterator<Item = Token>, settlement: Settlement) -> Command {
        Command::of(Order::Settle(tokens.into_iter().collect(), settlement))
    }

    /// All or none.
    pub fn renew(tokens: impl IntoIterator<Item = Token>) -> Command {
        Command::of(Order::Renew(tokens.into_iter().collect()))
    }

    /// Ends those of the locks that last, with no delivery failed: the messages never reached their receiver.
    pub fn undo_receive(tokens: impl IntoIterator<Item = Token>) -> Command {
        Command::of(Order::GiveBack(tokens.into_iter().collect(), false))
    }

    /// Ends those of the locks that last, as failed deliveries of a transaction that was not committed.
    pub fn abort(tokens: impl IntoIterator<Item = Token>) -> Command {
        Command::of(Order::GiveBack(tokens.into_iter().collect(), true))
    }

    /// Ends the locks in these queues of the receiver that it is [acting as](Command::acting_as), with
    /// no delivery failed, and answers their `Count`.
    pub fn close_receiver(queues: &[String], receiver: u32) -> Command {
        Command::of(Order::EndLocks(queues.to_vec(), Some(receiver), false))
    }

    /// The same as failed deliveries, and with `None` for every receiver of that name.
    pub fn drop_receiver(queues: &[String], receiver: Option<u32>) -> Command {
        Command::of(Order::EndLocks(queues.to_vec(), receiver, true))
    }

    /// All or none. Answers `Sent`.
    pub fn commit(operations: Operations) -> Command {
        Command::of(Order::Commit(operations.0))
    }

    /// See [`Store::create_queue`](crate::Store::create_queue).
    pub fn create_queue(name: &str, options: QueueOptions) -> Command {
        Command::of(Order::CreateQueue(name.to_owned(), options.into()))
    }

    /// See [`Store::create_topic`](crate::Store::create_topic).
    pub fn create_topic(name: &str, options: QueueOptions) -> Command {
        Command::of(Order::CreateTopic(name.to_owned(), options.into()))
    }

    /// See [`Topic::subscribe`](crate::Topic::subscribe).
    pub fn subscribe(topic: &str, name: &str, filter: Option<Filter>, options: QueueOptions) -> Command {
        Command::of(Order::Subscribe(
            topic.to_owned(),
            name.to_owned(),
            filter.map(|filter| filter.to_string()),
            options.into(),
        ))
    }

    /// See [`Queue::set_options`](crate::Queue::set_options).
    pub fn set_options(queue: &str, options: QueueOptions) -> Command {
        Command::of(Order::SetOptions(queue.to_owned(), options.into()))
    }

    /// See [`Queue::pause_sends`](crate::Queue::pause_sends). `Duration::ZERO` ends a pause.
    pub fn pause_sends(queue: &str, duration: Duration) -> Command {
        Command::of(Order::PauseSends(queue.to_owned(), time::millis(duration)))
    }

    /// See [`Queue::pause_deliveries`](crate::Queue::pause_deliveries). `Duration::ZERO` ends a pause.
    pub fn pause_deliveries(queue: &str, duration: Duration) -> Command {
        Command::of(Order::PauseDeliveries(queue.to_owned(), time::millis(duration)))
    }

    /// Answers a `Count`.
    pub fn purge(queue: &str) -> Command {
        Command::of(Order::Purge(queue.to_owned()))
    }

    /// Answers a `Count`.
    pub fn delete(queue: &str) -> Command {
        Command::of(Order::Delete(queue.to_owned(), false))
    }

    /// Answers a `Count` of 0.
    pub fn delete_if_empty(queue: &str) -> Command {
        Command::of(Order::Delete(queue.to_owned(), true))
    }

    /// See [`Queue::remove`](crate::Queue::remove).
    pub fn remove(queue: &str, id: u64) -> Command {
        Command::of(Order::Remove(queue.to_owned(), id))
    }

    /// Answers a `Count` of 1, or of 0 if the message was ready already.
    pub fn make_ready(queue: &str, id: u64) -> Command {
        Command::of(Order::MakeReady(queue.to_owned(), id))
    }

    /// Answers a `Count`. It is one step, so it moves no more than 65,536 messages.
    pub fn redrive(queue: &str, redrive: Redrive) -> Command {
        let mut selection = redrive.0;
        selection.count = Some(selection.count.unwrap_or(u64::MAX).min(BATCH_OPERATIONS_MAX as u64));
        Command::of(Order::Redrive(queue.to_owned(), selection))
    }
}

fn intake(queues: Vec<String>, receiver: u32, max_messages: usize, receive: Receive) -> Pickup {
    let ask = receive.of_batch(max_messages);
    Pickup {
        queues,
        receiver,
        id: None,
        messages: ask.budget.messages as u32,
        bytes: ask.budget.bytes,
        lease: ask.lease,
        is_forced: ask.is_forced,
    }
}

/// The parts of a [`Command::commit`], as in a [`Transaction`](crate::Transaction).
#[derive(Clone, Debug, Default)]
pub struct Operations(Vec<Operation>);

impl Operations {
    /// None yet.
    pub fn new() -> Operations {
        Operations::default()
    }

    /// Sends a message.
    pub fn send(&mut self, queue: &str, message: Message) {
        self.0.push(Operation::Send(queue.to_owned(), message));
    }

    /// Completes a delivery.
    pub fn complete(&mut self, token: Token) {
        self.settle(token, Settlement::complete());
    }

    /// Ends a delivery in any way.
    pub fn settle(&mut self, token: Token, settlement: Settlement) {
        self.0.push(Operation::Settle(token, settlement));
    }

    /// Sets the value under a key.
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.change(key.as_ref(), None, Some(value.as_ref()));
    }

    /// Removes a key, if it is there.
    pub fn delete(&mut self, key: impl AsRef<[u8]>) {
        self.change(key.as_ref(), None, None);
    }

    /// Sets or removes a key if it has the expected value, and otherwise has the commit refused.
    pub fn compare_and_set(&mut self, key: impl AsRef<[u8]>, expected: Option<&[u8]>, value: Option<&[u8]>) {
        self.change(key.as_ref(), Some(expected), value);
    }

    fn change(&mut self, key: &[u8], expected: Option<Option<&[u8]>>, value: Option<&[u8]>) {
        let copy = |bytes: Option<&[u8]>| bytes.map(Bytes::copy_from_slice);
        self.0.push(Operation::Change(Bytes::copy_from_slice(key), expected.map(copy), copy(value)));
    }
}
