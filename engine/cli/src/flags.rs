//! The flags that set the options of a queue, a subscription or a topic.

use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum};
use restante::{QueueOptions, Retention};

use crate::units::{self, Limit, limit};

const KEEPING: &str = "Journal and dead letters";

#[derive(Args)]
pub struct QueueFlags {
    /// How long a receiver may hold a message, or unlimited [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = units::lock, help_heading = "Delivery")]
    lock: Option<Duration>,
    /// Dead-letter a message after this many failed deliveries, or unlimited [default: 10]
    #[arg(long, value_name = "N", value_parser = limit(units::count::<u32>), help_heading = "Delivery")]
    max_deliveries: Option<Limit<u32>>,
    /// How long a message waits after its first failed delivery [default: 0s]
    #[arg(long, value_name = "DURATION", value_parser = units::duration, help_heading = "Delivery")]
    backoff: Option<Duration>,
    /// Double that wait with each further failure, up to this
    #[arg(long, value_name = "DURATION", value_parser = units::duration, help_heading = "Delivery")]
    #[arg(requires = "backoff")]
    max_backoff: Option<Duration>,
    /// Deliver messages of one priority by id, even those that arrive late
    #[arg(long, help_heading = "Delivery")]
    order_by_id: bool,
    /// Require a session id on each message, and deliver each session in order, to one receiver
    #[arg(long, help_heading = "Delivery")]
    sessions: bool,
    /// Move each message on to this queue or topic, which need not exist yet
    #[arg(long, value_name = "QUEUE", value_parser = NonEmptyStringValueParser::new(), help_heading = "Delivery")]
    #[arg(conflicts_with = "sessions")]
    forward_to: Option<String>,

    /// Discard and count expired messages, in place of dead-lettering them
    #[arg(long, help_heading = "Expiry")]
    discard_expired: bool,

    /// The most messages that the queue holds
    #[arg(long, value_name = "N", value_parser = limit(units::count::<u64>), help_heading = "Quota")]
    max_messages: Option<Limit<u64>>,
    /// The most bytes that its messages take together
    #[arg(long, value_name = "SIZE", value_parser = limit(units::size), help_heading = "Quota")]
    max_bytes: Option<Limit<u64>>,
    /// What a send past the quota does [default: refuse]
    #[arg(long, value_name = "ACTION", help_heading = "Quota")]
    when_full: Option<WhenFull>,

    /// Keep each received message in QUEUE/$journal
    #[arg(long, help_heading = KEEPING)]
    journal: bool,
    /// How long the journal keeps a message
    #[arg(long, value_name = "DURATION", value_parser = limit(units::duration), help_heading = KEEPING)]
    #[arg(requires = "journal")]
    journal_max_age: Option<Limit<Duration>>,
    /// How much the journal keeps
    #[arg(long, value_name = "SIZE", value_parser = limit(units::size), help_heading = KEEPING)]
    #[arg(requires = "journal")]
    journal_max_bytes: Option<Limit<u64>>,

    #[command(flatten)]
    common: CommonFlags,
}

#[derive(Args)]
pub struct TopicFlags {
    /// What becomes of a message that no subscription takes [default: refuse]
    #[arg(long, value_name = "ACTION", help_heading = "Subscriptions")]
    unmatched: Option<Unmatched>,
    /// Pass over a full subscription, in place of refusing the whole send
    #[arg(long, help_heading = "Subscriptions")]
    skip_full: bool,

    #[command(flatten)]
    common: CommonFlags,
}

#[derive(Args)]
struct CommonFlags {
    /// How long a message may wait to be received [default: unlimited]
    #[arg(long, value_name = "DURATION", value_parser = units::ttl, help_heading = "Expiry")]
    ttl: Option<Duration>,

    /// For this long after a message id was accepted, another send of it stores nothing
    #[arg(long, value_name = "DURATION", value_parser = units::duration_or_unlimited, help_heading = "Sends")]
    duplicate_window: Option<Duration>,
    /// Whether messages may, must or must not be sent in a transaction [default: allowed]
    #[arg(long, value_name = "RULE", help_heading = "Sends")]
    transactions: Option<Transactions>,
    /// Take only messages that are marked as authenticated
    #[arg(long, help_heading = "Sends")]
    require_authenticated: bool,
    /// Take only messages that are marked as encrypted
    #[arg(long, help_heading = "Sends")]
    require_encrypted: bool,

    /// How long a dead letter is kept
    #[arg(long, value_name = "DURATION", value_parser = limit(units::duration), help_heading = KEEPING)]
    dead_letter_max_age: Option<Limit<Duration>>,
    /// How much each dead-letter queue keeps
    #[arg(long, value_name = "SIZE", value_parser = limit(units::size), help_heading = KEEPING)]
    dead_letter_max_bytes: Option<Limit<u64>>,
}

#[derive(Clone, Copy, ValueEnum)]
enum WhenFull {
    Refuse,
    DiscardOldest,
}

#[derive(Clone, Copy, ValueEnum)]
enum Transactions {
    Allowed,
    Required,
    Forbidden,
}

#[derive(Clone, Copy, ValueEnum)]
enum Unmatched {
    Refuse,
    DeadLetter,
    Discard,
}

impl QueueFlags {
    pub fn options(&self) -> QueueOptions {
        let defaults = QueueOptions::new();
        let options = self
            .common
            .options()
            .lock(self.lock.unwrap_or(defaults.lock))
            .max_deliveries(self.max_deliveries.map_or(defaults.max_deliveries, |limit| limit.0))
            .backoff(self.backoff.unwrap_or(defaults.backoff))
            .max_backoff(self.max_backoff.unwrap_or(defaults.max_backoff))
            .order_by_id(self.order_by_id)
            .sessions(self.sessions)
            .discard_expired(self.discard_expired)
            .max_messages(self.max_messages.and_then(|limit| limit.0))
            .max_bytes(self.max_bytes.and_then(|limit| limit.0))
            .when_full(match self.when_full {
                None => defaults.when_full,
                Some(WhenFull::Refuse) => restante::WhenFull::Refuse,
                Some(WhenFull::DiscardOldest) => restante::WhenFull::DiscardOldest,
            })
            .journal(self.journal)
            .journal_retention(retention(self.journal_max_age, self.journal_max_bytes));
        self.forward_to.iter().fold(options, QueueOptions::forward_to)
    }
}

impl TopicFlags {
    pub fn options(&self) -> QueueOptions {
        self.common.options().skip_full(self.skip_full).unmatched(match self.unmatched {
            None | Some(Unmatched::Refuse) => restante::Unmatched::Refuse,
            Some(Unmatched::DeadLetter) => restante::Unmatched::DeadLetter,
            Some(Unmatched::Discard) => restante::Unmatched::Discard,
        })
    }
}

impl CommonFlags {
    fn options(&self) -> QueueOptions {
        QueueOptions::new()
            .ttl(self.ttl.filter(|ttl| *ttl != Duration::MAX))
            .duplicate_window(self.duplicate_window)
            .transactions(match self.transactions {
                None | Some(Transactions::Allowed) => restante::Transactions::Allowed,
                Some(Transactions::Required) => restante::Transactions::Required,
                Some(Transactions::Forbidden) => restante::Transactions::Forbidden,
            })
            .require_authenticated(self.require_authenticated)
            .require_encrypted(self.require_encrypted)
            .dead_letter_retention(retention(self.dead_letter_max_age, self.dead_letter_max_bytes))
    }
}

fn retention(age: Option<Limit<Duration>>, bytes: Option<Limit<u64>>) -> Retention {
    Retention::new().max_age(age.and_then(|limit| limit.0)).max_bytes(bytes.and_then(|limit| limit.0))
}
