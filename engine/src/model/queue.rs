//! How queues are told apart. A named queue, its two dead-letter queues and its journal are one family.

use std::sync::Arc;

use super::error::{Error, Result};
use super::named::named;
use super::options::{QueueOptions, Retention, TransferOptions};
use super::remark::Remark;
use super::time::{self, Millis};
use super::{limits, note};

/// Which member of its family a queue is. The number is stored, as a part of the queue's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Main = 0,
    DeadLetters = 1,
    /// In the store's own family, the transactional dead letters.
    TransferDeadLetters = 2,
    Journal = 3,
}

impl Role {
    pub(crate) const ALL: [Role; 4] =
        [Role::Main, Role::DeadLetters, Role::TransferDeadLetters, Role::Journal];

    fn word(self, of_store: bool) -> &'static str {
        match self {
            Role::Main => "",
            Role::DeadLetters => "$deadletter",
            Role::TransferDeadLetters if of_store => "$transactional-deadletter",
            Role::TransferDeadLetters => "$transfer-deadletter",
            Role::Journal => "$journal",
        }
    }

    /// The name of this member of the family with that name. The store's own family has an empty one.
    pub(crate) fn name_in(self, family: &Arc<str>) -> Arc<str> {
        match self {
            Role::Main => Arc::clone(family),
            _ if family.is_empty() => self.word(true).into(),
            _ => format!("{family}/{}", self.word(false)).into(),
        }
    }

    /// The family and the member that a name stands for.
    pub(crate) fn parse(name: &str) -> (&str, Role) {
        let (family, word) =
            name.rsplit_once('/').filter(|(family, _)| !family.is_empty()).unwrap_or(("", name));
        let role = Role::ALL[1..].iter().find(|role| role.word(family.is_empty()) == word);
        role.map_or((name, Role::Main), |&role| (family, role))
    }
}

/// A family's number, which is never used twice, and a role.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QueueId(pub(crate) u64);

impl QueueId {
    /// The store's own family, whose main queue has the broker's keys, and passes on what is sent to a list.
    pub(crate) const STORE: QueueId = QueueId(0);

    /// The store's own journal, whose values are what a driven store keeps about its commands.
    pub(crate) const DRIVEN: QueueId = QueueId(Role::Journal as u64);

    pub(crate) fn of_family(number: u64) -> QueueId {
        QueueId(number << 2)
    }

    #[inline]
    pub(crate) fn family(self) -> u64 {
        self.0 >> 2
    }

    #[inline]
    pub(crate) fn role(self) -> Role {
        Role::ALL[self.0 as usize & 3]
    }

    #[inline]
    pub(crate) fn is_main(self) -> bool {
        self.role() == Role::Main
    }

    pub(crate) fn with(self, role: Role) -> QueueId {
        QueueId(self.0 & !3 | role as u64)
    }
}

/// A queue as a caller knows it. The name outlives the queue, for the error that says it is gone.
#[derive(Clone, Debug)]
pub(crate) struct QueueRef {
    pub(crate) id: QueueId,
    pub(crate) name: Arc<str>,
}

impl QueueRef {
    /// For the note of a send to a name that no queue has.
    pub(crate) fn unknown(name: &str) -> QueueRef {
        QueueRef { id: QueueId::STORE, name: note::clipped(name).into() }
    }

    pub(crate) fn not_found(&self) -> Error {
        Error::QueueNotFound { queue: self.name.to_string() }
    }

    pub(crate) fn not_a_topic(&self) -> Error {
        self.not_allowed("it is a queue, not a topic")
    }

    pub(crate) fn not_allowed(&self, problem: &'static str) -> Error {
        Error::NotAllowed { queue: self.name.to_string(), problem }
    }

    pub(crate) fn message_not_found(&self, id: u64) -> Error {
        Error::MessageNotFound { queue: self.name.to_string(), id }
    }

    pub(crate) fn message_damaged(&self, id: u64) -> Error {
        Error::MessageDamaged { queue: self.name.to_string(), id, cause: None }
    }
}

/// All that is set about a family.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Definition {
    pub(crate) name: Arc<str>,
    pub(crate) kind: Kind,
    pub(crate) options: QueueOptions,
    /// On the wall clock. Zero when there is no pause.
    pub(crate) sends_paused_until: Millis,
    pub(crate) deliveries_paused_until: Millis,
    /// In the store's own family, unless they are the defaults.
    pub(crate) store: Option<Box<StoreOptions>>,
}

/// What a [`Definition`] has for a pause of that length.
pub(crate) fn pause_end(now: Millis, span: Millis) -> Millis {
    if span == 0 { 0 } else { time::after(now, span) }
}

impl Definition {
    /// Only the store's own family has no name, and that is a plain queue.
    pub(crate) fn suits(&self, family: QueueId) -> bool {
        match family.family() == QueueId::STORE.family() {
            true => self.name.is_empty() && self.kind == Kind::Queue,
            false => !self.name.is_empty(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Queue,
    Topic,
    /// Of this topic.
    Subscription(QueueId),
    Outgoing,
    Incoming,
}

named! {
    /// What a queue is for.
    QueueKind {
        /// An ordinary queue.
        Queue = "queue",
        /// A topic. It holds only messages that are scheduled.
        Topic = "topic",
        /// A subscription of a topic.
        Subscription = "subscription",
        /// The messages that wait for another machine.
        Outgoing = "outgoing",
        /// The receipts that another store is owed.
        Incoming = "incoming",
    }
}

impl Kind {
    pub(crate) fn shown(self) -> QueueKind {
        match self {
            Kind::Queue => QueueKind::Queue,
            Kind::Topic => QueueKind::Topic,
            Kind::Subscription(_) => QueueKind::Subscription,
            Kind::Outgoing => QueueKind::Outgoing,
            Kind::Incoming => QueueKind::Incoming,
        }
    }

    /// Whether its entries go to another store, in the order of their arrival.
    #[inline]
    pub(crate) fn is_shipped(self) -> bool {
        matches!(self, Kind::Outgoing | Kind::Incoming)
    }
}

pub(crate) const OUTGOING_PREFIX: &str = "$outgoing/";
pub(crate) const INCOMING_PREFIX: &str = "$incoming/";

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct StoreOptions {
    pub(crate) history: Option<Retention>,
    pub(crate) transfer: TransferOptions,
}

/// What the keys in a queue's values begin with. The store's own are the broker's, and have none.
pub(crate) mod prefix {
    pub(crate) const CALL: &[u8] = b"c";
    pub(crate) const MEMO: &[u8] = b"a";
    pub(crate) const RULE: &[u8] = b"r";
    pub(crate) const SESSION_STATE: &[u8] = b"s";
    pub(crate) const TRIGGER: &[u8] = b"t";
    pub(crate) const WINDOW: &[u8] = b"w";
    /// After the windows, which every letter looks up, and which are then found at once.
    pub(crate) const FINGERPRINTS: &[u8] = b"x";

    pub(crate) fn key(prefix: &[u8], name: impl AsRef<[u8]>) -> bytes::Bytes {
        [prefix, name.as_ref()].concat().into()
    }
}

/// A queue, and the name of whoever calls it.
#[derive(Clone, Debug)]
pub(crate) struct Address {
    pub(crate) queue: QueueRef,
    pub(crate) by: Option<Arc<str>>,
    pub(crate) is_topic: bool,
    /// In an outgoing queue: a remark that names the queue on the other machine.
    pub(crate) remote: Option<Arc<Remark>>,
}

impl Address {
    pub(crate) fn new(queue: QueueRef, by: Option<Arc<str>>) -> Address {
        Address { queue, by, is_topic: false, remote: None }
    }
}

pub(crate) fn check_queue_name(name: &str) -> Result<()> {
    limits::check_name(name)?;
    if Role::parse(name).1 != Role::Main {
        return Err(Error::NotAllowed {
            queue: name.to_owned(),
            problem: "the name is that of a dead-letter queue or journal, which come with their queue",
        });
    }
    Ok(())
}
