//! The bytes on disk. Nothing here does I/O, and every decoder treats its input as untrusted.

pub(crate) mod frame;
pub(crate) mod manifest;
pub(crate) mod record;

/// A random number of one segment, mixed into its checksums so that no bytes from elsewhere pass them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Salt(pub(crate) u64);
