//! What is kept of a send that stored nothing.

use std::sync::Arc;

use super::cause::Refusal;
use super::error::Error;
use super::limits::NAME_BYTES_MAX;
use super::message::Metadata;
use super::queue::QueueId;
use super::time::Millis;

/// A note that only counts has the time of its first send, and stands for those of about this long after.
pub(crate) const NOTE_PERIOD: Millis = 1000;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Note {
    pub(crate) queue: QueueId,
    /// The queue may be gone.
    pub(crate) name: Arc<str>,
    /// It may be written later than that.
    pub(crate) at: Millis,
    pub(crate) outcome: Outcome,
    pub(crate) count: u64,
    /// `None` where there were too many to list, and they are only counted.
    pub(crate) tags: Option<Tags<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Outcome {
    Refused(Refusal),
    /// With the first message's id, or zero if they are not listed.
    Duplicate(u64),
}

impl Outcome {
    /// What it has in common with others of its kind.
    pub(crate) fn unlisted(self) -> Outcome {
        if let Outcome::Duplicate(_) = self { Outcome::Duplicate(0) } else { self }
    }
}

/// The texts by which the history finds a message: its label, message id and correlation id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Tags<T>(pub(crate) [Option<T>; 3]);

impl<T> Default for Tags<T> {
    fn default() -> Tags<T> {
        Tags([None, None, None])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tag {
    Label,
    MessageId,
    CorrelationId,
}

/// As much of a text as the history keeps.
pub(crate) fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(NAME_BYTES_MAX)]
}

impl<'a> Tags<&'a str> {
    pub(crate) fn of(metadata: &'a Metadata) -> Tags<&'a str> {
        let texts = [&metadata.label, &metadata.message_id, &metadata.correlation_id];
        Tags(texts.map(|text| text.as_deref().map(clipped)))
    }

    pub(crate) fn to_owned(self) -> Tags<String> {
        Tags(self.0.map(|text| text.map(str::to_owned)))
    }

    pub(crate) fn bytes(self) -> usize {
        self.0.into_iter().flatten().map(str::len).sum()
    }
}

impl Tags<String> {
    pub(crate) fn borrowed(&self) -> Tags<&str> {
        Tags(self.0.each_ref().map(Option::as_deref))
    }
}

impl Refusal {
    pub(crate) fn of(error: &Error) -> Refusal {
        match error {
            Error::QueueNotFound { .. } => Refusal::QueueNotFound,
            Error::QueueFull { .. } => Refusal::QueueFull,
            Error::Paused { .. } => Refusal::Paused,
            Error::Mismatch { .. } => Refusal::Mismatch,
            Error::Unmatched { .. } => Refusal::Unmatched,
            Error::NotAllowed { .. } => Refusal::NotAllowed,
            Error::LimitExceeded { .. } => Refusal::LimitExceeded,
            Error::StoreFull { .. } => Refusal::StoreFull,
            Error::LockLost { .. }
            | Error::SessionLost { .. }
            | Error::KeyChanged { .. }
            | Error::Invalid { .. } => Refusal::Aborted,
            _ => Refusal::Failure,
        }
    }
}
