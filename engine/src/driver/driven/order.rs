//! The commands of a driven store, and their bytes: a version, and then the fields.

use std::sync::Arc;

use bytes::Bytes;

use crate::format::codec::{Codec, Input, codec_for_enum, codec_for_struct};
use crate::model::answer::CallId;
use crate::model::error::{Error, Result};
use crate::model::message::Message;
use crate::model::options::QueueOptions;
use crate::model::settlement::Settlement;
use crate::model::time::{Lease, Millis};
use crate::model::token::Token;
use crate::rules::redrive::Selection;

const VERSION: u8 = 1;

/// An order, the name that traces show with it, and what tells a repeat of it.
#[derive(Clone, Debug)]
pub(crate) struct Signed {
    pub(crate) order: Order,
    pub(crate) by: Option<Arc<str>>,
    pub(crate) call: Option<CallId>,
}

/// Each names its queue first.
#[derive(Clone, Debug)]
pub(crate) enum Order {
    Tick,
    Send(String, Vec<Message>),
    Receive(Pickup),
    Settle(Vec<Token>, Settlement),
    Renew(Vec<Token>),
    /// With whether the deliveries have failed.
    GiveBack(Vec<Token>, bool),
    /// Those of the receiver with that number, or else of all with the name. With whether they have failed.
    EndLocks(Vec<String>, Option<u32>, bool),
    Commit(Vec<Operation>),
    CreateQueue(String, Box<QueueOptions>),
    CreateTopic(String, Box<QueueOptions>),
    /// With the subscription's name and its filter's text.
    Subscribe(String, String, Option<String>, Box<QueueOptions>),
    SetOptions(String, Box<QueueOptions>),
    PauseSends(String, Millis),
    PauseDeliveries(String, Millis),
    Purge(String),
    /// With whether only if it is empty.
    Delete(String, bool),
    Remove(String, u64),
    MakeReady(String, u64),
    Redrive(String, Selection),
    /// Only asks for the answer to the order with that fingerprint.
    Recall(u32),
}

/// A receive.
#[derive(Clone, Debug)]
pub(crate) struct Pickup {
    pub(crate) queues: Vec<String>,
    pub(crate) receiver: u32,
    /// In place of what is next.
    pub(crate) id: Option<u64>,
    pub(crate) messages: u32,
    pub(crate) bytes: u64,
    pub(crate) lease: Lease,
    pub(crate) is_forced: bool,
}

/// A part of a transaction.
#[derive(Clone, Debug)]
pub(crate) enum Operation {
    Send(String, Message),
    Settle(Token, Settlement),
    /// A key, the value that it must have, and the one that it gets.
    Change(Bytes, Option<Option<Bytes>>, Option<Bytes>),
}

codec_for_struct!(Signed { order, by, call });
codec_for_struct!(Pickup { queues, receiver, id, messages, bytes, lease, is_forced });
codec_for_struct!(Selection { count, id, reason, target });
codec_for_enum!(Operation { 0 => Send(queue, message), 1 => Settle(token, how), 2 => Change(key, expected, value) });
codec_for_enum!(Order {
    0 => Tick,
    1 => Send(queue, messages),
    2 => Receive(intake),
    3 => Settle(tokens, how),
    4 => Renew(tokens),
    5 => GiveBack(tokens, have_failed),
    6 => EndLocks(queues, receiver, have_failed),
    7 => Commit(operations),
    8 => CreateQueue(name, options),
    9 => CreateTopic(name, options),
    10 => Subscribe(topic, name, filter, options),
    11 => SetOptions(queue, options),
    12 => PauseSends(queue, millis),
    13 => PauseDeliveries(queue, millis),
    14 => Purge(queue),
    15 => Delete(queue, only_if_empty),
    16 => Remove(queue, id),
    17 => MakeReady(queue, id),
    18 => Redrive(queue, selection),
    19 => Recall(fingerprint),
});

impl Order {
    /// A receive that is made again has another receiver, and a transaction perhaps another order, so those go by their kind.
    pub(crate) fn fingerprint(&self) -> u32 {
        match self {
            Order::Recall(fingerprint) => *fingerprint,
            Order::Receive(_) => 0,
            Order::Commit(_) => 1,
            Order::Send(queue, messages) => {
                let bodies = messages.iter().map(|message| &message.body[..]);
                bodies.fold(crc32c::crc32c(queue.as_bytes()), crc32c::crc32c_append)
            }
            other => crc32c::crc32c(&other.to_bytes()),
        }
    }
}

impl Signed {
    pub(crate) fn seal(&self) -> Vec<u8> {
        let mut bytes =
            Vec::with_capacity(self.messages().map(|message| message.body.len() + 16).sum::<usize>() + 96);
        bytes.push(VERSION);
        self.encode(&mut bytes);
        bytes
    }

    pub(crate) fn unseal(bytes: &[u8]) -> Result<Signed> {
        let problem = match bytes.split_first() {
            Some((&VERSION, fields)) if let Ok(signed) = Input(fields).whole() => return Ok(signed),
            Some((version, _)) if *version > VERSION => "a later release wrote the command; upgrade",
            _ => "the bytes are no command",
        };
        Err(Error::Invalid { problem })
    }

    /// The sizes of the bodies and values that it stores.
    pub(crate) fn stored_sizes(&self) -> impl Iterator<Item = usize> {
        let operations = if let Order::Commit(operations) = &self.order { &operations[..] } else { &[] };
        let value_bytes = |operation: &Operation| match operation {
            Operation::Change(key, _, Some(value)) => Some(key.len() + value.len()),
            _ => None,
        };
        self.messages().map(|message| message.body.len()).chain(operations.iter().filter_map(value_bytes))
    }

    /// Those that it sends.
    pub(crate) fn messages(&self) -> impl Iterator<Item = &Message> {
        let (batch, operations) = match &self.order {
            Order::Send(_, messages) => (&messages[..], &[][..]),
            Order::Commit(operations) => (&[][..], &operations[..]),
            _ => Default::default(),
        };
        let sent = operations.iter().filter_map(|operation| match operation {
            Operation::Send(_, message) => Some(message),
            _ => None,
        });
        batch.iter().chain(sent)
    }
}
