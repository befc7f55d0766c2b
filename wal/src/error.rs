//! What can go wrong with a log, and how a panic becomes one of those errors.

use std::any::Any;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::Position;

/// The result of an operation on a log.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Only after [`Error::Unconfirmed`] may it have taken effect.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused a call.
    #[error("cannot {action} {}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// What was tried.
        action: &'static str,
        /// On which file or directory.
        path: PathBuf,
        /// The system's answer.
        cause: Arc<io::Error>,
    },
    /// Bytes that were confirmed are no longer as they were written.
    #[error("{} is damaged at offset {offset}: {problem}", path.display())]
    #[non_exhaustive]
    Damaged {
        /// The file.
        path: PathBuf,
        /// Where in it the damage begins, as closely as checksums can tell.
        offset: u64,
        /// Which check failed.
        problem: &'static str,
        /// Whether the bytes could not be read at all, and so may come back, or were read and are wrong.
        is_unreadable: bool,
    },
    /// A file that holds confirmed data is gone.
    #[error("{} is missing; put it back, or restore the directory from a backup", path.display())]
    #[non_exhaustive]
    Missing {
        /// The file.
        path: PathBuf,
    },
    /// The directory holds no log, and the options forbid making one.
    #[error("there is no log in {}; check the path, or create one", path.display())]
    #[non_exhaustive]
    NotFound {
        /// The directory.
        path: PathBuf,
    },
    /// Another handle, in this process or another, has the log open.
    #[error("{} is in use; close the program or handle that has it open", path.display())]
    #[non_exhaustive]
    InUse {
        /// The directory.
        path: PathBuf,
    },
    /// A later release wrote the log.
    #[error("{} has format version {found}, and this release reads up to {supported}; upgrade", path.display())]
    #[non_exhaustive]
    NewerFormat {
        /// The manifest.
        path: PathBuf,
        /// Its version.
        found: u32,
        /// The latest that this release knows.
        supported: u32,
    },
    /// More was appended at once than [`BATCH_BYTES_MAX`](crate::BATCH_BYTES_MAX).
    #[error("a batch of {bytes} bytes is over the limit of {}; split it", crate::BATCH_BYTES_MAX)]
    #[non_exhaustive]
    TooLarge {
        /// The size of the batch.
        bytes: usize,
    },
    /// The position was released, or is not durable yet.
    #[error("position {position} is not in the log: it was released, or is not durable yet")]
    #[non_exhaustive]
    OutOfRange {
        /// The position asked for.
        position: Position,
    },
    /// A write or flush failed while the records were on their way. They may or may not be in the log.
    #[error("the write may or may not have reached the disk; reopen to find out ({cause})")]
    #[non_exhaustive]
    Unconfirmed {
        /// What failed.
        cause: Arc<Error>,
    },
    /// An earlier write or flush failed, so the log takes no more until it is reopened.
    #[error("writing has stopped; mend the cause and reopen ({cause})")]
    #[non_exhaustive]
    Stopped {
        /// What failed.
        cause: Arc<Error>,
    },
    /// The log is read-only, and its owner has released a segment while it was being read.
    #[error("the log has moved on while it was being read; open it again")]
    Outdated,
    /// The log was closed, or is read-only.
    #[error("the log is closed, or was opened read-only")]
    Closed,
}

impl Error {
    /// Whether the cause is a full disk or an exhausted disk quota.
    pub fn is_disk_full(&self) -> bool {
        match self {
            Error::Io { cause, .. } => {
                matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
            }
            _ => false,
        }
    }

    /// Whether the cause is a disk quota, or the limit of a `LimitedDisk`.
    #[doc(hidden)]
    pub fn is_over_quota(&self) -> bool {
        matches!(self, Error::Io { cause, .. } if cause.kind() == io::ErrorKind::QuotaExceeded)
    }
}

/// What a panic that was caught says.
pub fn panic_text(panic: &(dyn Any + Send)) -> &str {
    panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(panic.downcast_ref().copied())
        .unwrap_or("no message")
}

/// Turns a panic in work that others wait for into a failure of it, or they would wait for ever.
pub(crate) fn contain_panic<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let cause = io::Error::other(format!("a panic: {}", panic_text(&*panic)));
        Err(Error::Io { action: "write to", path: path.to_owned(), cause: Arc::new(cause) })
    })
}
