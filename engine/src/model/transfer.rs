//! What passes between two stores: envelopes one way, and receipts the other.

use super::cause::Refusal;
use super::message::Message;
use super::queue::QueueId;
use super::time::Millis;

/// Tells the messages of one outgoing queue from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Postmark {
    pub(crate) sender: [u8; 16],
    /// The number of the outgoing queue, which is never used twice.
    pub(crate) stream: u64,
    /// Counts the arrivals in that queue.
    pub(crate) sequence: u64,
    /// The message's id at the sender.
    pub(crate) id: u64,
    /// A sender that was rolled back or copied gives the same numbers again, but at another time.
    pub(crate) sent_at: Millis,
}

/// Something for another store's [`Store::accept`](crate::Store::accept): a message, or the word
/// that a receipt has arrived. The broker may lose, repeat and reorder envelopes.
#[derive(Clone, Debug, PartialEq)]
pub struct Envelope {
    pub(crate) postmark: Postmark,
    pub(crate) machine: String,
    pub(crate) contents: Contents,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Contents {
    Letter(Box<Letter>),
    /// The receipt for the message that has this id at the destination need not be sent again.
    Thanks(u64),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Letter {
    /// The sender has an answer to every lower sequence number, or has given it up.
    pub(crate) unsettled: u64,
    pub(crate) queue: String,
    pub(crate) reach_by: Millis,
    pub(crate) expires_at: Millis,
    pub(crate) message: Message,
}

impl Envelope {
    /// The [UUID](crate::Store::uuid) of the store that sent it.
    pub fn sender(&self) -> [u8; 16] {
        self.postmark.sender
    }

    /// The machine that it is for.
    pub fn machine(&self) -> &str {
        &self.machine
    }

    /// The id that its message has in the store that sent it.
    pub fn id(&self) -> u64 {
        self.postmark.id
    }

    /// The queue that it is for, if it carries a message.
    pub fn queue(&self) -> Option<&str> {
        self.letter().map(|letter| &*letter.queue)
    }

    /// The label of its message, if that has one.
    pub fn label(&self) -> Option<&str> {
        self.letter()?.message.metadata.as_ref()?.label.as_deref()
    }

    pub(crate) fn letter(&self) -> Option<&Letter> {
        if let Contents::Letter(letter) = &self.contents { Some(letter) } else { None }
    }
}

/// What a store says of a message that came in an envelope, for the sender's
/// [`Store::acknowledge`](crate::Store::acknowledge). The broker may lose, repeat and reorder receipts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub(crate) postmark: Postmark,
    pub(crate) verdict: Verdict,
    /// For a receipt that is sent until it is thanked for: the message's id at the destination.
    pub(crate) kept_as: Option<u64>,
}

/// What a [`Receipt`] says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The message is in its queue.
    Accepted,
    /// It is to be sent again: it has overtaken one that must come first, or sends are paused.
    Later,
    /// It did not enter the queue.
    Refused(Refusal),
    /// It is transactional, and a receiver has taken it.
    Received,
    /// It is transactional, and has left its queue in another way.
    NotReceived(Refusal),
}

impl Receipt {
    /// The [UUID](crate::Store::uuid) of the store that sent the message, and that this is for.
    pub fn sender(&self) -> [u8; 16] {
        self.postmark.sender
    }

    /// The message's id in that store.
    pub fn id(&self) -> u64 {
        self.postmark.id
    }

    /// What it says.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }
}

/// A second receipt that is owed for a transactional message. Neighbours mostly have the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Debt {
    /// Where the receipt waits, and where the message does.
    pub(crate) incoming: QueueId,
    pub(crate) queue: QueueId,
    pub(crate) stream: u64,
    /// What the postmark's are ahead of the message's id here, wrapping.
    pub(crate) sequence_lead: u64,
    pub(crate) id_lead: u64,
    pub(crate) sent_at: Millis,
    /// Once the message has left without being received: how.
    pub(crate) loss: Option<Refusal>,
}

impl Debt {
    pub(crate) fn postmark(&self, sender: [u8; 16], id: u64) -> Postmark {
        Postmark {
            sender,
            stream: self.stream,
            sequence: id.wrapping_add(self.sequence_lead),
            id: id.wrapping_add(self.id_lead),
            sent_at: self.sent_at,
        }
    }
}
