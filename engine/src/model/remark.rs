//! What is said about a message after it was sent.

use std::fmt;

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
}

impl fmt::Display for DeadLetterReason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            DeadLetterReason::MaxDeliveries => "max-deliveries",
            DeadLetterReason::Expired => "expired",
            DeadLetterReason::Rejected(reason) => reason,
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
}

impl Remark {
    pub(crate) fn bytes(&self) -> usize {
        let reason =
            if let Some(DeadLetterReason::Rejected(reason)) = &self.reason { reason.len() } else { 0 };
        let texts = [&self.note, &self.receiver, &self.origin].into_iter().flatten().map(String::len);
        size_of::<Remark>() + reason + self.description.len() + texts.sum::<usize>()
    }
}
