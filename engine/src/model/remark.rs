//! What is said about a message after it was sent.

use std::fmt;
use std::sync::Arc;

use super::cause::Refusal;
use super::transfer::Debt;

/// Why a message was dead-lettered.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeadLetterReason {
    /// Its last allowed delivery failed.
    MaxDeliveries,
    /// Its time to live ran out.
    Expired,
    /// A receiver dead-lettered it, with this reason.
    Rejected(String),
    /// No subscription of its topic took it.
    Unmatched,
    /// The subscription's filter failed on it.
    FilterFailed,
    /// The queue that it was to be passed on to, or the other machine, refused it.
    Refused(Refusal),
    /// Its time to reach the queue on the other machine ran out.
    NotReached,
    /// It is transactional and went out to the other machine, which never said that it was received.
    Unconfirmed,
    /// A salvage could not tell where it belongs, or whether it was settled.
    Salvaged,
}

impl fmt::Display for DeadLetterReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            DeadLetterReason::MaxDeliveries => "max-deliveries",
            DeadLetterReason::Expired => "expired",
            DeadLetterReason::Rejected(reason) => reason,
            DeadLetterReason::Unmatched => "unmatched",
            DeadLetterReason::FilterFailed => "filter-failed",
            DeadLetterReason::Refused(refusal) => return write!(formatter, "refused-{refusal}"),
            DeadLetterReason::NotReached => "not-reached",
            DeadLetterReason::Unconfirmed => "unconfirmed",
            DeadLetterReason::Salvaged => "salvaged",
        })
    }
}

/// The texts that an entry can carry. Neighbours with the same ones store them once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Remark {
    /// From the last settlement that gave one.
    pub(crate) note: Option<String>,
    pub(crate) reason: Option<DeadLetterReason>,
    pub(crate) description: String,
    /// In a journal: the receiver that removed the message.
    pub(crate) receiver: Option<String>,
    /// In the store's own queues: where the message came from. Elsewhere that is the family's main queue.
    pub(crate) origin: Option<String>,
    pub(crate) session: Option<SessionTag>,
    /// The queue on another machine that it is for.
    pub(crate) destination: Option<String>,
    pub(crate) debt: Option<Box<Debt>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SessionTag {
    /// The id of the message that began the session, when its queue held no other of it.
    pub(crate) number: u64,
    pub(crate) name: Arc<str>,
}

impl Remark {
    pub(crate) fn bytes(&self) -> usize {
        let reason =
            if let Some(DeadLetterReason::Rejected(reason)) = &self.reason { reason.len() } else { 0 };
        let texts = [&self.note, &self.receiver, &self.origin, &self.destination]
            .into_iter()
            .flatten()
            .map(String::len);
        size_of::<Remark>() + reason + self.description.len() + texts.sum::<usize>()
    }
}
