//! The limits, and the refusal for going past one.

use super::error::{Error, Result};

pub(crate) const MESSAGE_BYTES_DEFAULT: usize = 16 << 20;
pub(crate) const MESSAGE_BYTES_MAX: usize = 128 << 20;
pub(crate) const METADATA_BYTES_MAX: usize = 64 << 10;
pub(crate) const BATCH_BYTES_MAX: usize = 256 << 20;
pub(crate) const BATCH_OPERATIONS_MAX: usize = 65_536;
pub(crate) const NAME_BYTES_MAX: usize = 255;
pub(crate) const NOTE_BYTES_MAX: usize = 256;
pub(crate) const DESCRIPTION_BYTES_MAX: usize = 4096;
pub(crate) const KEY_BYTES_MAX: usize = 64 << 10;
pub(crate) const VALUE_BYTES_MAX: usize = 1 << 20;
pub(crate) const FILTER_BYTES_MAX: usize = 4096;
pub(crate) const FILTER_DEPTH_MAX: usize = 64;
pub(crate) const HOPS_MAX: u32 = 4;
/// How many entries one send or commit may make in subscriptions and the queues of a list.
pub(crate) const COPIES_MAX: usize = 4 << 20;
pub(crate) const QUEUES_MAX: usize = 1_000_000;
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
