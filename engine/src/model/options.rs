//! The options that are stored: a queue's, and those for dealing with other machines.

use std::time::Duration;

use super::difference::Difference;
use super::error::{Error, Result};
use super::limits;
use super::named::named;

/// How a queue behaves. Durations count in whole milliseconds, and `Duration::MAX` is no limit.
///
/// ```
/// use std::time::Duration;
///
/// let options = restante::QueueOptions::new().max_deliveries(3).lock(Duration::from_secs(30));
/// assert_eq!(options.max_deliveries, Some(3));
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct QueueOptions {
    /// How long a lock lasts, unless the message or the receive says otherwise. 60 s by default.
    pub lock: Duration,
    /// After this many failed deliveries a message is dead-lettered. 10 by default; `None` is no limit.
    pub max_deliveries: Option<u32>,
    /// How long a message waits after its first failed delivery. Zero by default.
    pub backoff: Duration,
    /// The wait doubles with each further failure, up to this. By default it does not grow.
    pub max_backoff: Duration,
    /// Whether messages of one priority are delivered by id, even those that become due or move in
    /// later. Off by default: they go by arrival. Switching it on applies to later arrivals; only an
    /// empty queue can switch it off.
    pub order_by_id: bool,
    /// How long a message may wait to be received, unless it asks for less. No limit by default. A
    /// change applies to later sends.
    pub ttl: Option<Duration>,
    /// Whether an expired message is discarded and counted, and not dead-lettered. Off by default.
    pub discard_expired: bool,
    /// For this long after a message id was accepted, another send of it stores nothing. Off by default.
    pub duplicate_window: Option<Duration>,
    /// Whether messages must, or must not, be sent in a transaction. Either is taken by default.
    pub transactions: Transactions,
    /// Whether only messages that are marked as authenticated are taken. Off by default.
    pub require_authenticated: bool,
    /// Whether only messages that are marked as encrypted are taken. Off by default.
    pub require_encrypted: bool,
    /// Whether each message needs a session id, and is delivered only to the receiver that has accepted
    /// its session, in the order of arrival. Off by default. Only an empty queue can change it.
    pub sessions: bool,
    /// The queue or topic that each message moves on to, once it is ready. None by default.
    pub forward_to: Option<String>,
    /// In a topic: what becomes of a message that no subscription takes. By default it is refused.
    pub unmatched: Unmatched,
    /// In a topic: whether a full subscription is passed over. By default it refuses the whole send.
    pub skip_full: bool,
    /// The most messages that the queue holds, in any state. No limit by default.
    pub max_messages: Option<u64>,
    /// The most bytes that its messages take together. No limit by default.
    pub max_bytes: Option<u64>,
    /// What a send past either quota does. By default it is refused.
    pub when_full: WhenFull,
    /// Whether each message that a receiver removes is kept in the queue's journal. Off by default.
    pub journal: bool,
    /// How much the journal keeps. Everything by default.
    pub journal_retention: Retention,
    /// How much each of the two dead-letter queues keeps. Everything by default.
    pub dead_letter_retention: Retention,
}

named! {
    /// What a send past a queue's quota does.
    #[derive(Default)]
    WhenFull {
        /// It is refused with [`Error::QueueFull`].
        #[default]
        Refuse = "refuse",
        /// The oldest unlocked message of the lowest priority is discarded, and counted. That may be the new one.
        DiscardOldest = "discard-oldest",
    }
}

named! {
    /// What becomes of a message that no subscription of a topic takes.
    #[derive(Default)]
    Unmatched {
        /// The send is refused with [`Error::Unmatched`]. A scheduled message is dead-lettered when it is due.
        #[default]
        Refuse = "refuse",
        /// It enters the topic's dead-letter queue.
        DeadLetter = "dead-letter",
        /// It is discarded, and counted.
        Discard = "discard",
    }
}

/// How a store deals with other machines.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TransferOptions {
    /// The names that the store goes by, in any ASCII case. None by default.
    pub names: Vec<String>,
    /// Whether an envelope for another name is refused. On by default.
    pub check_names: bool,
    /// Whether a transactional message that fails is dead-lettered even if it is
    /// [discardable](crate::Message::discardable). Off by default.
    pub dead_letter_always: bool,
}

impl Default for TransferOptions {
    fn default() -> TransferOptions {
        TransferOptions { names: Vec::new(), check_names: true, dead_letter_always: false }
    }
}

named! {
    /// Which sends a queue takes.
    #[derive(Default)]
    Transactions {
        /// Those in a transaction, and others.
        #[default]
        Allowed = "allowed",
        /// Only those in a transaction.
        Required = "required",
        /// Only those that are in none.
        Forbidden = "forbidden",
    }
}

/// Bounds on a journal or a dead-letter queue. The earliest arrivals go first, and are counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// How long a message stays after it has arrived.
    pub max_age: Option<Duration>,
    /// The most bytes that the messages take together.
    pub max_bytes: Option<u64>,
}

impl Default for QueueOptions {
    fn default() -> QueueOptions {
        QueueOptions {
            lock: Duration::from_secs(60),
            max_deliveries: Some(10),
            backoff: Duration::ZERO,
            max_backoff: Duration::ZERO,
            order_by_id: false,
            ttl: None,
            discard_expired: false,
            duplicate_window: None,
            transactions: Transactions::Allowed,
            require_authenticated: false,
            require_encrypted: false,
            sessions: false,
            forward_to: None,
            unmatched: Unmatched::Refuse,
            skip_full: false,
            max_messages: None,
            max_bytes: None,
            when_full: WhenFull::Refuse,
            journal: false,
            journal_retention: Retention::new(),
            dead_letter_retention: Retention::new(),
        }
    }
}

/// Writes a builder method for each field, and with `compared` a list of those that differ between two values.
macro_rules! builders {
    (@value forward_to $value:ident) => { Some($value.into()) };
    (@value names $value:ident) => { $value.into_iter().map(Into::into).collect() };
    (@value $field:ident $value:ident) => { $value.into() };
    (compared $name:ident { $($field:ident: $argument:ty),* $(,)? }) => {
        builders!($name { $($field: $argument),* });

        impl $name {
            pub(crate) fn differences(&self, other: &$name) -> Vec<Difference> {
                let each = [$(Difference::of(stringify!($field), &self.$field, &other.$field)),*];
                each.into_iter().flatten().collect()
            }
        }
    };
    ($name:ident { $($field:ident: $argument:ty),* $(,)? }) => {
        impl $name {
            /// The defaults.
            pub fn new() -> $name {
                $name::default()
            }

            $(
                #[doc = concat!("Sets [`", stringify!($field), "`](Self#structfield.", stringify!($field), ").")]
                #[must_use]
                pub fn $field(mut self, $field: $argument) -> $name {
                    self.$field = builders!(@value $field $field);
                    self
                }
            )*
        }
    };
}

builders!(compared QueueOptions {
    lock: Duration,
    max_deliveries: impl Into<Option<u32>>,
    backoff: Duration,
    max_backoff: Duration,
    order_by_id: bool,
    ttl: impl Into<Option<Duration>>,
    discard_expired: bool,
    duplicate_window: impl Into<Option<Duration>>,
    transactions: Transactions,
    require_authenticated: bool,
    require_encrypted: bool,
    sessions: bool,
    forward_to: impl Into<String>,
    unmatched: Unmatched,
    skip_full: bool,
    max_messages: impl Into<Option<u64>>,
    max_bytes: impl Into<Option<u64>>,
    when_full: WhenFull,
    journal: bool,
    journal_retention: Retention,
    dead_letter_retention: Retention,
});

builders!(Retention { max_age: impl Into<Option<Duration>>, max_bytes: impl Into<Option<u64>> });

builders!(TransferOptions { names: impl IntoIterator<Item = impl Into<String>>, check_names: bool, dead_letter_always: bool });

impl QueueOptions {
    pub(crate) fn check(&self) -> Result<()> {
        let problem = if self.lock.is_zero() {
            "a queue's lock must last some time; for no limit, use Duration::MAX"
        } else if self.max_deliveries == Some(0) {
            "max deliveries must be at least 1"
        } else if self.ttl == Some(Duration::ZERO) {
            "a queue's time to live must last some time; for no limit, leave it out"
        } else if self.duplicate_window == Some(Duration::ZERO) {
            "a duplicate window must last some time; for none, leave it out"
        } else if self.sessions && self.forward_to.is_some() {
            "a queue that forwards cannot use sessions; let its target do so"
        } else {
            return self.forward_to.as_deref().map_or(Ok(()), limits::check_name);
        };
        Err(Error::Invalid { problem })
    }
}
