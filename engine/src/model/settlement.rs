//! What a receiver does with a locked message.

use std::time::Duration;

use super::error::{Error, Result};
use super::limits::{self, DESCRIPTION_BYTES_MAX, NAME_BYTES_MAX, NOTE_BYTES_MAX};
use super::time::{self, Millis};

/// How a delivery ends. Those that keep the message can also change its priority, delay it and leave a note.
///
/// ```
/// use std::time::Duration;
///
/// let later = restante::Settlement::abandon().delay(Duration::from_secs(30)).note("the database is down");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Settlement {
    pub(crate) verb: Verb,
    pub(crate) details: Option<Box<Details>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Complete,
    Abandon,
    Release,
    DeadLetter,
    Defer,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Details {
    pub(crate) priority: Option<u32>,
    pub(crate) delay: Option<Millis>,
    pub(crate) note: Option<String>,
    pub(crate) reason: String,
    pub(crate) description: String,
}

impl Settlement {
    /// The message is done with, and leaves its queue.
    pub const fn complete() -> Settlement {
        Settlement { verb: Verb::Complete, details: None }
    }

    /// The delivery failed. The message goes back to its place, or is dead-lettered if that was its last.
    pub const fn abandon() -> Settlement {
        Settlement { verb: Verb::Abandon, details: None }
    }

    /// The message goes back to its place, and the delivery does not count.
    pub const fn release() -> Settlement {
        Settlement { verb: Verb::Release, details: None }
    }

    /// The message stays in its queue, and is delivered only by id. The delivery does not count.
    pub const fn defer() -> Settlement {
        Settlement { verb: Verb::Defer, details: None }
    }

    /// The message moves to the dead-letter queue, with a reason of up to 255 bytes and a description
    /// of up to 4 KiB.
    pub fn dead_letter(reason: impl Into<String>, description: impl Into<String>) -> Settlement {
        let details =
            Details { reason: reason.into(), description: description.into(), ..Details::default() };
        Settlement { verb: Verb::DeadLetter, details: Some(Box::new(details)) }
    }

    /// Gives the message another priority.
    pub fn priority(mut self, priority: u32) -> Settlement {
        self.details.get_or_insert_default().priority = Some(priority);
        self
    }

    /// Keeps the message from receivers for this long, in place of the queue's back-off. It then
    /// arrives anew. With [`Settlement::defer`] the deferral ends after this time.
    pub fn delay(mut self, delay: Duration) -> Settlement {
        self.details.get_or_insert_default().delay = Some(time::millis(delay));
        self
    }

    /// Leaves a note of up to 256 bytes with the message, in place of any earlier one.
    pub fn note(mut self, note: impl Into<String>) -> Settlement {
        self.details.get_or_insert_default().note = Some(note.into());
        self
    }

    #[inline]
    pub(crate) fn text_bytes(&self) -> usize {
        let bytes = |details: &Details| {
            details.note.as_ref().map_or(0, String::len) + details.reason.len() + details.description.len()
        };
        self.details.as_deref().map_or(0, bytes)
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        let Some(details) = &self.details else { return Ok(()) };
        match self.verb {
            Verb::Complete => {
                return Err(Error::Invalid {
                    problem: "a completed message takes no priority, delay or note",
                });
            }
            Verb::DeadLetter if details.delay.is_some() => {
                return Err(Error::Invalid { problem: "a dead letter takes no delay" });
            }
            _ => {}
        }
        limits::check("bytes in a note", details.note.as_ref().map_or(0, String::len), NOTE_BYTES_MAX)?;
        limits::check("bytes in a reason", details.reason.len(), NAME_BYTES_MAX)?;
        limits::check("bytes in a description", details.description.len(), DESCRIPTION_BYTES_MAX)
    }
}
