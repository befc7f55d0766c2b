//! The log's errors in the engine's terms, so that users meet one error type.

use std::io::ErrorKind;
use std::sync::Arc;

use restante_wal::Error as LogError;
use restante_wal::disk::{Directory, FileName};

use super::blobs::FileKind;
use crate::model::error::Error;

impl From<LogError> for Error {
    fn from(error: LogError) -> Error {
        let convert = |cause: Arc<LogError>| Arc::new(Error::from(LogError::clone(&cause)));
        match error {
            LogError::Io { action, path, cause, .. } => Error::Io { action, path, cause },
            LogError::Damaged { path, offset, problem, .. } => Error::Damaged { path, offset, problem },
            LogError::Missing { path, .. } => Error::Missing { path },
            LogError::NotFound { path, .. } => Error::StoreNotFound { path },
            LogError::InUse { path, .. } => Error::InUse { path },
            LogError::NewerFormat { path, found, supported, .. } => {
                Error::NewerFormat { path, found, supported }
            }
            LogError::Unconfirmed { cause, .. } => Error::Unconfirmed { cause: convert(cause) },
            LogError::Stopped { cause, .. } => Error::Stopped { cause: convert(cause) },
            LogError::Outdated => Error::Outdated,
            LogError::Closed => Error::Closed,
            other => Error::Internal { problem: other.to_string() },
        }
    }
}

impl Error {
    pub(super) fn body_in_no_file(id: u64) -> Error {
        Error::Internal { problem: format!("the body of message {id} is in no file") }
    }

    pub(super) fn is_disk_full(&self) -> bool {
        matches!(self, Error::Io { cause, .. } if matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
    }

    /// Whether stored bytes are bad or gone, so that trying again will not help.
    pub(crate) fn is_damage(&self) -> bool {
        matches!(self, Error::Damaged { .. } | Error::Missing { .. } | Error::MessageDamaged { .. })
    }

    pub(super) fn is_damage_in(&self, directory: &Directory, file: FileName) -> bool {
        matches!(self, Error::Damaged { path, .. } | Error::Missing { path } if *path == directory.path_of(file))
    }

    /// Whether a body was read and is wrong. One that cannot be read or found may come back.
    pub(super) fn is_bad_body(&self) -> bool {
        let Error::Damaged { path, problem, .. } = self else { return false };
        problem.ends_with("its checksum") && path.extension() != Some(FileKind::Ids.extension().as_ref())
    }
}
