//! The bytes of the model's values. Nothing here does I/O, and every decoder treats its input as untrusted.

pub(crate) mod clue;
pub(crate) mod codec;
mod command;
mod definition;
pub(crate) mod entry;
pub(crate) mod event;
pub(crate) mod history;
pub(crate) mod message;
mod transfer;

/// The first byte of each record in the log.
pub(crate) mod kind {
    pub(crate) const BODY: u8 = 0;
    pub(crate) const BODY_WITH_METADATA: u8 = 1;
    pub(crate) const EVENTS: u8 = 2;
}
