//! A message as the store shows it.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::entry::{Entry, Flags, MessageState, Place, SCHEDULED_FOR_EVER};
use super::message::{Due, Message, Metadata, Terms, Value};
use super::queue::{QueueRef, Role};
use super::remark::{DeadLetterReason, Remark};
use super::tally::Tally;
use super::time::{self, Lease};
use super::token::Token;

/// A message with all that its queue knows about it, as of a peek, a browse or a delivery.
///
/// ```
/// # use restante::*;
/// # let folder = tempfile::tempdir()?;
/// # let store = Store::open(folder.path())?;
/// # let orders = store.create_queue("orders", QueueOptions::new()).wait()?;
/// let sent = orders.send(Message::new("tea").property("cups", 2)).wait()?;
/// let message = orders.peek_id(sent.id).wait()?;
/// assert_eq!((message.state(), message.property("cups")), (MessageState::Ready, Some(&Value::Integer(2))));
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct StoredMessage {
    pub(crate) queue: QueueRef,
    pub(crate) place: Place,
    pub(crate) entry: Entry,
    /// In a browse: who holds its lock. The entry's deadline then counts from the browse.
    pub(crate) holder: Option<Arc<str>>,
    /// Empty until the driver has fetched it, and cut down to the body on its way to the caller.
    pub(crate) record: Bytes,
    pub(crate) metadata: Option<Box<Metadata>>,
}

/// How a message came to be in a dead-letter queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeadLetter<'a> {
    /// Why.
    pub reason: &'a DeadLetterReason,
    /// More about why.
    pub description: &'a str,
    /// When.
    pub time: SystemTime,
    /// The queue that it came from.
    pub queue: &'a str,
}

/// How a message came to be in a journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct JournalEntry<'a> {
    /// The receiver that removed it.
    pub receiver: &'a str,
    /// When.
    pub time: SystemTime,
    /// The queue that it was removed from.
    pub queue: &'a str,
}

macro_rules! metadata_texts {
    ($($field:ident),*) => {$(
        #[doc = concat!("What [`Message::", stringify!($field), "`] set.")]
        pub fn $field(&self) -> Option<&str> {
            self.metadata.as_ref()?.$field.as_deref()
        }
    )*};
}

impl StoredMessage {
    #[inline]
    pub(crate) fn new(queue: &QueueRef, place: Place, entry: Entry) -> StoredMessage {
        StoredMessage {
            queue: queue.clone(),
            place,
            entry,
            holder: None,
            record: Bytes::new(),
            metadata: None,
        }
    }

    /// The token of a message that is locked.
    #[inline]
    pub(crate) fn lock_token(&self, epoch: u64) -> Token {
        Token { queue: self.queue.id, serial: self.entry.rank, epoch, id: self.entry.id }
    }

    /// The id that its send was given. It keeps that wherever it moves.
    #[inline]
    pub fn id(&self) -> u64 {
        self.entry.id
    }

    /// The body.
    #[inline]
    pub fn body(&self) -> &Bytes {
        &self.record
    }

    /// The name of the queue that it is in.
    pub fn queue(&self) -> &str {
        &self.queue.name
    }

    /// Its state in that queue.
    pub fn state(&self) -> MessageState {
        MessageState::of(self.place, self.entry.rank)
    }

    /// Its priority.
    pub fn priority(&self) -> u32 {
        self.entry.priority
    }

    /// Whether it was sent as express.
    pub fn is_express(&self) -> bool {
        self.entry.flags.has(Flags::EXPRESS)
    }

    /// Whether it was sent with [`Message::journal`].
    pub fn wants_journal(&self) -> bool {
        self.entry.flags.has(Flags::SOURCE_JOURNAL)
    }

    /// Whether a topic or a fanout made it as a copy, so that other queues may have its id too.
    pub fn is_copy(&self) -> bool {
        self.entry.flags.has(Flags::SHARED)
    }

    /// Whether it was sent in a transaction.
    pub fn is_transactional(&self) -> bool {
        self.entry.flags.has(Flags::TRANSACTIONAL)
    }

    /// Whether it was sent with [`Message::discardable`].
    pub fn is_discardable(&self) -> bool {
        self.entry.flags.has(Flags::DISCARDABLE)
    }

    /// Whether it was sent with [`Message::authenticated`].
    pub fn is_authenticated(&self) -> bool {
        self.entry.flags.has(Flags::AUTHENTICATED)
    }

    /// Whether it was sent with [`Message::encrypted`].
    pub fn is_encrypted(&self) -> bool {
        self.entry.flags.has(Flags::ENCRYPTED)
    }

    /// What [`Message::ttl`] set.
    pub fn ttl(&self) -> Option<Duration> {
        (self.entry.own_ttl != 0).then(|| time::duration(self.entry.own_ttl))
    }

    /// When it expires, if it does.
    pub fn expires_at(&self) -> Option<SystemTime> {
        (self.entry.life != 0).then(|| time::system_time(self.entry.expires_at()))
    }

    /// What [`Message::lock`] set.
    pub fn lock(&self) -> Option<Duration> {
        Some(self.entry.own_lease)
            .filter(|lease| *lease != Lease::UNSET)
            .map(|lease| time::duration(lease.millis()))
    }

    /// When it was sent.
    pub fn sent_at(&self) -> SystemTime {
        time::system_time(self.entry.sent_at)
    }

    /// When it becomes ready, if it is scheduled for a time that comes.
    pub fn due_at(&self) -> Option<SystemTime> {
        let rank = self.entry.rank;
        (self.state() == MessageState::Scheduled && rank < SCHEDULED_FOR_EVER)
            .then(|| time::system_time(rank))
    }

    /// How many of its deliveries have failed.
    pub fn failed_deliveries(&self) -> u32 {
        self.entry.failures
    }

    /// The name of the receiver that holds it, if a peek or a browse found it locked.
    pub fn locked_by(&self) -> Option<&str> {
        self.holder.as_deref()
    }

    /// How much longer that lock was to last. `Duration::MAX` is no limit.
    pub fn lock_left(&self) -> Option<Duration> {
        self.holder.as_ref().map(|_| time::duration(self.entry.deadline))
    }

    /// How often it has been delivered, released, dead-lettered and so on. A present lock counts as a delivery.
    pub fn tally(&self) -> Tally {
        self.entry.tally.and(Tally { deliveries: (self.place == Place::Locked).into(), ..Tally::default() })
    }

    /// The queue on another machine that it was sent to, if it was.
    pub fn destination(&self) -> Option<&str> {
        self.entry.remark.as_ref()?.destination.as_deref()
    }

    /// The note of the last settlement that left one.
    pub fn note(&self) -> Option<&str> {
        self.entry.remark.as_ref()?.note.as_deref()
    }

    /// Why and when it was dead-lettered, if it is a dead letter.
    pub fn dead_lettered(&self) -> Option<DeadLetter<'_>> {
        let (remark, time, queue) = self.arrival()?;
        Some(DeadLetter { reason: remark.reason.as_ref()?, description: &remark.description, time, queue })
    }

    /// Who removed it and when, if it is in a journal.
    pub fn journaled(&self) -> Option<JournalEntry<'_>> {
        let (remark, time, queue) = self.arrival()?;
        Some(JournalEntry { receiver: remark.receiver.as_deref()?, time, queue })
    }

    fn arrival(&self) -> Option<(&Remark, SystemTime, &str)> {
        let remark = self.entry.remark.as_deref()?;
        let origin = remark.origin.as_deref().unwrap_or_else(|| Role::parse(self.queue()).0);
        Some((remark, time::system_time(self.entry.arrived_at), origin))
    }

    metadata_texts!(label, message_id, correlation_id, reply_to, content_type, session_id);

    /// What [`Message::header`] set.
    pub fn header(&self) -> Option<&Bytes> {
        self.metadata.as_ref()?.header.as_ref()
    }

    /// The property with that name.
    pub fn property(&self, name: &str) -> Option<&Value> {
        self.metadata.as_ref()?.properties.get(name)
    }

    /// Its properties, in order of names.
    pub fn properties(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.metadata.iter().flat_map(|metadata| metadata.properties.iter())
    }

    /// A message to send that has the same body, priority and all else that its sender set, but no delay.
    pub fn to_message(&self) -> Message {
        let entry = &self.entry;
        let terms = Terms {
            priority: entry.priority,
            flags: entry.flags.only(Flags::OF_SENDER),
            lease: entry.own_lease,
            ttl: entry.own_ttl,
            due: Due::Now,
            reach: 0,
        };
        Message { body: self.body().clone(), terms, metadata: self.metadata.clone() }
    }
}

impl fmt::Debug for StoredMessage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("StoredMessage");
        fields.field("id", &self.id()).field("queue", &self.queue()).field("state", &self.state());
        fields
            .field("priority", &self.priority())
            .field("body_bytes", &self.body().len())
            .finish_non_exhaustive()
    }
}
