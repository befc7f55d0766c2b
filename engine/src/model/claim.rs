//! What duplicate detection remembers of a message.

use super::time::Millis;

/// Stands for a message id, in 96 bits whatever its length. Beside a billion others, a new id passes
/// for one of them once in 10^19 sends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Digest(pub(crate) u64, pub(crate) u32);

impl Digest {
    /// It need not withstand a forger: whoever can send can send the very id that it wants suppressed.
    pub(crate) fn of(message_id: &str) -> Digest {
        let hash = xxhash_rust::xxh3::xxh3_128(message_id.as_bytes());
        Digest((hash >> 64) as u64, hash as u32)
    }
}

/// A message id that a queue has accepted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Claim {
    pub(crate) digest: Digest,
    pub(crate) id: u64,
    /// When its window ends, on the steady clock.
    pub(crate) until: Millis,
    pub(crate) express: bool,
}
