//! What a trace asks, and what it answers.

use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime};

use super::cause::{Cause, Refusal};
use super::entry::MessageState;
use super::error::Error;
use super::note::{self, Tag};
use super::remark::DeadLetterReason;
use super::time::{self, Millis, NEVER};

const LIMIT_DEFAULT: usize = 100;
const LIMIT_MAX: usize = 10_000;

/// What [`Store::trace`](crate::Store::trace) looks for. A `u64` stands for the message with that id.
///
/// ```
/// use std::time::{Duration, SystemTime};
///
/// let recent = restante::Find::message_id("order-99").since(SystemTime::now() - Duration::from_secs(3600));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Find {
    pub(crate) sought: Sought,
    pub(crate) times: RangeInclusive<Millis>,
    pub(crate) limit: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Sought {
    Id(u64),
    Tag(Tag, String),
    Queue(String),
}

impl Find {
    fn new(sought: Sought) -> Find {
        Find { sought, times: 0..=NEVER, limit: LIMIT_DEFAULT }
    }

    fn tag(tag: Tag, text: &str) -> Find {
        Find::new(Sought::Tag(tag, note::clipped(text).to_owned()))
    }

    /// The message with that id. No time range or limit applies to it.
    pub fn id(id: u64) -> Find {
        Find::new(Sought::Id(id))
    }

    /// The messages that were sent with that message id.
    pub fn message_id(message_id: &str) -> Find {
        Find::tag(Tag::MessageId, message_id)
    }

    /// The messages that were sent with that correlation id. Only its first 255 bytes count.
    pub fn correlation_id(correlation_id: &str) -> Find {
        Find::tag(Tag::CorrelationId, correlation_id)
    }

    /// The messages that were sent with that label. Only its first 255 bytes count.
    pub fn label(label: &str) -> Find {
        Find::tag(Tag::Label, label)
    }

    /// The story of the queue with that name, and of any that had the name before.
    pub fn queue(name: &str) -> Find {
        Find::new(Sought::Queue(name.to_owned()))
    }

    /// Only messages that were sent at this time or later, or a queue's events from then on.
    pub fn since(mut self, time: SystemTime) -> Find {
        self.times = time::millis_at(time)..=*self.times.end();
        self
    }

    /// Only messages that were sent by this time, or a queue's events up to then.
    pub fn until(mut self, time: SystemTime) -> Find {
        self.times = *self.times.start()..=time::millis_at(time);
        self
    }

    /// The most messages, or events of a queue: the latest 100 by default, and from 1 to 10,000.
    pub fn limit(mut self, limit: usize) -> Find {
        self.limit = limit.clamp(1, LIMIT_MAX);
        self
    }
}

impl From<u64> for Find {
    fn from(id: u64) -> Find {
        Find::id(id)
    }
}

/// What the history says. Printing it gives the stories in words, in the system's time zone.
///
/// ```
/// # use restante::*;
/// # let folder = tempfile::tempdir()?;
/// # let store = Store::open(folder.path())?;
/// # let orders = store.create_queue("orders", QueueOptions::new()).wait()?;
/// let sent = orders.send(Message::new("tea")).wait()?;
/// let trace = store.trace(sent.id).wait()?;
/// assert_eq!(trace.stories[0].events[0].cause, Cause::Sent);
/// println!("{trace}");
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trace {
    /// Oldest first. A search by id or for a queue always gives one.
    pub stories: Vec<Story>,
    /// Whether the limit has left out earlier ones.
    pub more: bool,
    /// The moment that it is of.
    pub as_of: SystemTime,
    /// How far back the history reaches, or `None` if it has all since the store was made.
    pub history_since: Option<SystemTime>,
    /// How many sends to any queue stored nothing and were only counted, since they came in a flood:
    /// in or about the time range, or since the send of a message that is sought by id and has a message id.
    /// What is sought, or a duplicate of it, may be among them.
    pub unlisted_sends: u64,
    /// Parts of the history that could not be read. Their events are missing.
    pub damage: Vec<Error>,
}

/// What happened to one message, one send that stored nothing, or one queue.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Story {
    /// What it is about.
    pub subject: Subject,
    /// The message's label.
    pub label: Option<String>,
    /// Its message id.
    pub message_id: Option<String>,
    /// Its correlation id.
    pub correlation_id: Option<String>,
    /// Where it is now. This comes from the queues, so it is known beyond the history's reach.
    pub held: Vec<Whereabouts>,
    /// Oldest first.
    pub events: Vec<TraceEvent>,
    /// How many events are left out after a message's send. The latest 1,000 are kept, with up to 100 duplicates.
    pub omitted_events: u64,
}

/// What a [`Story`] is about.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subject {
    /// The message with this id. If the story does not begin with its send, the history has ended.
    Message(u64),
    /// An id of which the store has never recorded a message, as the history proves: it has yet to be
    /// given, or a crash took its send before that reached the disk.
    UnusedId(u64),
    /// A message that was refused, and so has no id.
    Refused,
    /// The queue with this name.
    Queue(String),
}

/// A place where a message is held.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Whereabouts {
    /// The queue.
    pub queue: String,
    /// Its state there.
    pub state: MessageState,
    /// The receiver that holds its lock.
    pub locked_by: Option<String>,
    /// When it becomes ready, if it is scheduled for a time that comes.
    pub due_at: Option<SystemTime>,
}

/// One thing that happened. In a queue's story, like events within a minute are one, with their count.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TraceEvent {
    /// When. For several, the first of them.
    pub time: SystemTime,
    /// What.
    pub cause: Cause,
    /// In which queue.
    pub queue: String,
    /// The receiver, or the name that was given to [`Store::acting_as`](crate::Store::acting_as).
    pub by: Option<String>,
    /// To how many messages.
    pub count: u64,
    /// The message's state afterwards, or `None` if no queue holds it.
    pub state: Option<MessageState>,
    /// The queue that it moved or was copied to, or that was passed over.
    pub moved_to: Option<String>,
    /// For a delivery: which one it is, from 1.
    pub delivery: Option<u32>,
    /// For a send, or a settlement that changed it: the priority.
    pub priority: Option<u32>,
    /// For a send, a redrive or an expiry: the time to live.
    pub ttl: Option<Duration>,
    /// If it is scheduled afterwards: for when.
    pub due_at: Option<SystemTime>,
    /// For a send: whether it was express.
    pub express: bool,
    /// For a send: whether it was in a transaction.
    pub transactional: bool,
    /// If it was dead-lettered, or discarded on its way to another machine: why.
    pub reason: Option<DeadLetterReason>,
    /// If it was refused: why.
    pub refusal: Option<Refusal>,
    /// A dead letter's description, a settlement's note, the queue on another machine that it was sent to,
    /// or what was changed about a queue.
    pub detail: Option<String>,
}

impl TraceEvent {
    pub(crate) fn new(time: SystemTime, cause: Cause) -> TraceEvent {
        TraceEvent {
            time,
            cause,
            queue: String::new(),
            by: None,
            count: 1,
            state: None,
            moved_to: None,
            delivery: None,
            priority: None,
            ttl: None,
            due_at: None,
            express: false,
            transactional: false,
            reason: None,
            refusal: None,
            detail: None,
        }
    }
}

impl Story {
    /// With a part of the history unread, nothing follows from the absence of events: neither that an
    /// id was never used, nor that a purge found the message in its queue.
    pub(crate) fn doubt(&mut self, next_id: u64) {
        match self.subject {
            Subject::UnusedId(id) if id < next_id => self.subject = Subject::Message(id),
            Subject::Message(_) => {
                self.events.retain(|event| !matches!(event.cause, Cause::Purged | Cause::QueueDeleted))
            }
            _ => {}
        }
    }

    pub(crate) fn new(subject: Subject) -> Story {
        let (held, events) = Default::default();
        Story {
            subject,
            label: None,
            message_id: None,
            correlation_id: None,
            held,
            events,
            omitted_events: 0,
        }
    }
}
