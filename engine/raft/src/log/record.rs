//! A record of the log: a byte for its kind, and then fields in postcard's encoding.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// An entry's index, and the entry.
pub(super) const ENTRY: u8 = 1;
/// The index from which the entries are cut off.
pub(super) const CUT: u8 = 2;
/// All of the [`Marks`](super::index::Marks).
pub(super) const MARKS: u8 = 3;
/// It comes first in the log's root, and covers every record.
const VERSION: u8 = 1;

/// The log's root, for a record of [`MARKS`].
pub(super) fn root(marks: &[u8]) -> Vec<u8> {
    [&[VERSION], marks].concat()
}

/// The record that a root holds. A log that was never purged has none.
pub(super) fn in_root(root: &[u8]) -> io::Result<Option<&[u8]>> {
    match root {
        [] => Ok(None),
        [VERSION, marks @ ..] => Ok(Some(marks)),
        [0, ..] => Err(unknown_kind()),
        _ => Err(io::Error::other("a later release wrote the raft log; upgrade")),
    }
}

fn invalid(problem: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("a record of the raft log makes no sense: {problem}"))
}

pub(super) fn unknown_kind() -> io::Error {
    invalid("a later release wrote it, or it is of another kind of log")
}

/// Appends the record.
pub(super) fn encode(mut out: Vec<u8>, kind: u8, fields: &impl Serialize) -> io::Result<Vec<u8>> {
    out.push(kind);
    postcard::serialize_with_flavor(fields, out).map_err(io::Error::other)
}

/// All of its fields. Bytes beyond them would be a later release's, or of another kind of log.
pub(super) fn decode<T: DeserializeOwned>(record: &[u8]) -> io::Result<T> {
    match postcard::take_from_bytes(record.get(1..).unwrap_or_default()).map_err(invalid)? {
        (fields, []) => Ok(fields),
        _ => Err(unknown_kind()),
    }
}

/// The first field of an [`ENTRY`].
pub(super) fn entry_index(record: &[u8]) -> io::Result<u64> {
    postcard::from_bytes(record.get(1..).unwrap_or_default()).map_err(invalid)
}
