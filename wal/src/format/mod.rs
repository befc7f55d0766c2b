//! The bytes on disk. Nothing here does I/O, and every decoder treats its input as untrusted.

pub(crate) mod frame;
pub(crate) mod manifest;
pub(crate) mod record;

/// A random number of one segment, mixed into its checksums so that no bytes from elsewhere pass them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Salt(pub(crate) u64);

impl Salt {
    pub(crate) fn random() -> Salt {
        // Each half of a UUID has a few fixed bits, in different places.
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        Salt(high ^ low)
    }
}
