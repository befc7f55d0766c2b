//! A message as its sender makes it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::entry::Flags;
use super::properties::Properties;
use super::time::{self, Lease, Millis};

pub(crate) const PRIORITY_DEFAULT: u32 = 3;

/// A message to send: a body, and whatever else the builder methods add.
///
/// ```
/// let message = restante::Message::new("hello").priority(7).label("greeting").property("attempt", 1);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Message {
    pub(crate) body: Bytes,
    pub(crate) terms: Terms,
    pub(crate) metadata: Option<Box<Metadata>>,
}

/// What the engine acts on. It is kept in the queue's entry, so that no decision needs a disk read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Terms {
    pub(crate) priority: u32,
    pub(crate) flags: Flags,
    pub(crate) lease: Lease,
    /// Zero leaves it to the queue.
    pub(crate) ttl: Millis,
    pub(crate) due: Due,
    /// For another machine: the time to reach the queue. Zero leaves it to the outgoing queue.
    pub(crate) reach: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Due {
    Now,
    After(Millis),
    At(Millis),
}

/// What is stored with the body.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Metadata {
    pub(crate) label: Option<String>,
    pub(crate) message_id: Option<String>,
    pub(crate) correlation_id: Option<String>,
    pub(crate) reply_to: Option<String>,
    pub(crate) content_type: Option<String>,
    pub(crate) session_id: Option<String>,
    pub(crate) header: Option<Bytes>,
    pub(crate) properties: Properties,
}

impl Message {
    /// A recoverable message of priority 3.
    #[inline]
    pub fn new(body: impl Into<Bytes>) -> Message {
        let terms = Terms {
            priority: PRIORITY_DEFAULT,
            flags: Flags::NONE,
            lease: Lease::UNSET,
            ttl: 0,
            due: Due::Now,
            reach: 0,
        };
        Message { body: body.into(), terms, metadata: None }
    }

    /// Higher priorities are delivered first.
    pub fn priority(mut self, priority: u32) -> Message {
        self.terms.priority = priority;
        self
    }

    /// The send does not wait for the disk, and the message is discarded when the store is next opened.
    pub fn express(self) -> Message {
        self.flag(Flags::EXPRESS)
    }

    /// Keeps the message in the store's `$journal` once a receiver has removed it, or another machine has
    /// accepted it.
    pub fn journal(self) -> Message {
        self.flag(Flags::SOURCE_JOURNAL)
    }

    /// How long the message may wait to be received, from the send or from its due time. The shorter
    /// of this and the queue's time counts. After that it is dead-lettered, and never delivered.
    pub fn ttl(mut self, ttl: Duration) -> Message {
        self.terms.ttl = time::ttl(Some(ttl));
        self
    }

    /// For a queue on another machine: how long the message may take to get there, in place of the
    /// outgoing queue's time to live, which is 4 days by default. Its own time to live bounds that.
    pub fn time_to_reach(mut self, time: Duration) -> Message {
        self.terms.reach = time::millis(time).max(1);
        self
    }

    /// If it expires, or another machine refuses it, it is discarded and counted, and not dead-lettered.
    pub fn discardable(self) -> Message {
        self.flag(Flags::DISCARDABLE)
    }

    /// Keeps it from receivers for this long after the send.
    pub fn delay(mut self, delay: Duration) -> Message {
        self.terms.due = if delay.is_zero() { Due::Now } else { Due::After(time::millis(delay)) };
        self
    }

    /// Keeps it from receivers until this time. A time that has passed means at once.
    pub fn at(mut self, due: SystemTime) -> Message {
        self.terms.due =
            Due::At(time::millis(due.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()));
        self
    }

    /// Says that the broker has checked who sent it, for queues that require that.
    pub fn authenticated(self) -> Message {
        self.flag(Flags::AUTHENTICATED)
    }

    /// Says that it came encrypted, for queues that require that. The store encrypts nothing.
    pub fn encrypted(self) -> Message {
        self.flag(Flags::ENCRYPTED)
    }

    /// How long a lock on this message lasts, in place of the queue's time. `Duration::MAX` is no limit.
    pub fn lock(mut self, duration: Duration) -> Message {
        self.terms.lease = Lease::new(duration);
        self
    }

    /// A short description.
    pub fn label(self, label: impl Into<String>) -> Message {
        self.with(|metadata| metadata.label = Some(label.into()))
    }

    /// The sender's own name for the message, of up to 255 bytes. Duplicate detection goes by it.
    pub fn message_id(self, message_id: impl Into<String>) -> Message {
        self.with(|metadata| metadata.message_id = Some(message_id.into()))
    }

    /// What the message answers or belongs to.
    pub fn correlation_id(self, correlation_id: impl Into<String>) -> Message {
        self.with(|metadata| metadata.correlation_id = Some(correlation_id.into()))
    }

    /// Where an answer should go.
    pub fn reply_to(self, reply_to: impl Into<String>) -> Message {
        self.with(|metadata| metadata.reply_to = Some(reply_to.into()))
    }

    /// The media type of the body.
    pub fn content_type(self, content_type: impl Into<String>) -> Message {
        self.with(|metadata| metadata.content_type = Some(content_type.into()))
    }

    /// The session that the message belongs to, of up to 255 bytes.
    pub fn session_id(self, session_id: impl Into<String>) -> Message {
        self.with(|metadata| metadata.session_id = Some(session_id.into()))
    }

    /// Bytes for the broker's own use, which the store never looks at.
    pub fn header(self, header: impl Into<Bytes>) -> Message {
        self.with(|metadata| metadata.header = Some(header.into()))
    }

    /// Adds a property, or replaces the one of that name.
    pub fn property(self, name: impl AsRef<str>, value: impl Into<Value>) -> Message {
        self.with(|metadata| metadata.properties.set(name.as_ref(), value.into()))
    }

    fn flag(mut self, flag: Flags) -> Message {
        self.terms.flags.set(flag, true);
        self
    }

    fn with(mut self, change: impl FnOnce(&mut Metadata)) -> Message {
        change(self.metadata.get_or_insert_default());
        self
    }
}

/// The value of a property.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// Text.
    Text(String),
    /// A whole number.
    Integer(i64),
    /// A floating-point number.
    Float(f64),
    /// True or false.
    Boolean(bool),
    /// Any bytes.
    Bytes(Bytes),
    /// A moment, to the nanosecond.
    Time(SystemTime),
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),* $(,)?) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Value {
                Value::$variant(value.into())
            }
        }
    )*};
}

value_from!(
    &str => Text, String => Text, i32 => Integer, u32 => Integer, i64 => Integer, f64 => Float,
    bool => Boolean, Bytes => Bytes, Vec<u8> => Bytes, SystemTime => Time,
);

/// The answer to a send.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sent {
    /// The message's id. Ids rise in commit order across the store, and are never used twice.
    pub id: u64,
    /// Whether the queue had accepted its message id within the duplicate window. Nothing was stored
    /// then, and `id` is that of the first.
    pub duplicate: bool,
    pub(crate) skipped: Option<Arc<Vec<String>>>,
}

impl Sent {
    /// The subscriptions, or the queues of a fanout, that were full and did not get the message.
    pub fn skipped(&self) -> &[String] {
        self.skipped.as_ref().map_or(&[], |skipped| skipped)
    }
}
