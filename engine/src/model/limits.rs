//! The limits of a store. What goes past one is refused, as a rule with [`Error::LimitExceeded`].
//!
//! A later release may raise them, and never lowers one.

use super::error::{Error, Result};

/// A message with its properties, unless [`Options::max_message_bytes`](crate::Options::max_message_bytes) says otherwise.
pub const MESSAGE_BYTES_DEFAULT: usize = 16 << 20;
/// The most that [`Options::max_message_bytes`](crate::Options::max_message_bytes) takes.
pub const MESSAGE_BYTES_MAX: usize = 128 << 20;
/// A message's properties, label and other fields together.
pub const METADATA_BYTES_MAX: usize = 64 << 10;
/// One batch or transaction.
pub const BATCH_BYTES_MAX: usize = 256 << 20;
/// The messages, tokens or other operations of one batch or transaction.
pub const BATCH_OPERATIONS_MAX: usize = 65_536;
/// A name, a message id, a session id, or a dead letter's reason.
pub const NAME_BYTES_MAX: usize = 255;
/// A settlement's note.
pub const NOTE_BYTES_MAX: usize = 256;
/// A dead letter's description.
pub const DESCRIPTION_BYTES_MAX: usize = 4096;
/// A key.
pub const KEY_BYTES_MAX: usize = 64 << 10;
/// A key's value, or a session's state.
pub const VALUE_BYTES_MAX: usize = 1 << 20;
/// A filter's text.
pub const FILTER_BYTES_MAX: usize = 4096;
/// How deep a filter is nested.
pub const FILTER_DEPTH_MAX: usize = 64;
/// How often one message is forwarded.
pub const HOPS_MAX: u32 = 4;
/// The copies that one send or commit makes in subscriptions and the queues of a fanout.
pub const COPIES_MAX: usize = 4 << 20;
/// The queues, topics and subscriptions of a store.
pub const QUEUES_MAX: usize = 1_000_000;
/// No store gets this far, and sums of ids and counts below it cannot overflow.
pub(crate) const ID_MAX: u64 = 1 << 62;

const _: () = assert!(MESSAGE_BYTES_MAX <= BATCH_BYTES_MAX);

#[inline]
pub(crate) fn check(what: &'static str, found: usize, limit: usize) -> Result<()> {
    if found <= limit {
        Ok(())
    } else {
        Err(Error::LimitExceeded { what, found: found as u64, limit: limit as u64 })
    }
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    if name.is_empty() {
        return Err(Error::Invalid { problem: "a name cannot be empty" });
    }
    check("bytes in a name", name.len(), NAME_BYTES_MAX)
}
