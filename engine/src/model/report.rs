//! What a check, a backup, a salvage or a dump of a store's files has found.

use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::time::SystemTime;

use bytes::Bytes;

use super::error::Error;

/// The outcome of a check, a backup or a salvage.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "it may tell of damage"]
pub struct Report {
    /// How many messages are whole. One that is in several queues counts in each.
    pub messages: u64,
    /// Their size, with their properties.
    pub bytes: u64,
    /// It covers all that was confirmed before this moment.
    pub as_of: SystemTime,
    /// Each place where stored bytes are bad or missing. Not all damage costs anything.
    pub damage: Vec<Error>,
    /// What the damage costs: what a salvage has left out, or would.
    pub losses: Vec<Loss>,
    /// How many messages a salvage has put into the store's own dead-letter queue, or would, since
    /// it cannot tell where they belong.
    pub dead_lettered: u64,
    /// The queues and topics that a salvage has made up, or would, for those whose definitions are lost.
    pub stand_ins: Vec<String>,
    /// The size of a last write that is left out. A crash has torn it, unless it was damaged just before one.
    pub cut_bytes: u64,
}

impl Report {
    /// Whether no damage was found.
    pub fn is_sound(&self) -> bool {
        self.damage.is_empty()
    }
}

/// Something that damage has destroyed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    /// The stored bytes of messages.
    #[non_exhaustive]
    Messages {
        /// The queue that held them.
        queue: String,
        /// Their ids.
        ids: RangeInclusive<u64>,
    },
    /// A stretch of the log. What was settled in it is back, and queues and keys lack its changes. Of
    /// its sends, those that can still be read are in the store's own dead letters, under new ids.
    #[non_exhaustive]
    Changes {
        /// The time of the last change before it, if one is known.
        after: Option<SystemTime>,
        /// The time of the first change after it, if there is one.
        before: Option<SystemTime>,
        /// Any sends in it had ids from this range.
        ids: Range<u64>,
    },
    /// A part of the history, so traces of earlier messages may lack events.
    #[non_exhaustive]
    History {
        /// The history is whole from this moment on.
        until: SystemTime,
    },
}

/// One message or event of the log. Its words are for people, and may change between releases.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LogEntry {
    /// The file that has its record.
    pub file: PathBuf,
    /// Where in the file that begins.
    pub offset: u64,
    /// When it was written. A message whose events are lost has no time.
    pub time: Option<SystemTime>,
    /// `message`, `store`, `move`, `clear`, `define`, `set`, `epoch` or `note`.
    pub kind: &'static str,
    /// What it says.
    pub text: String,
    /// A message's body.
    pub body: Option<Bytes>,
}
