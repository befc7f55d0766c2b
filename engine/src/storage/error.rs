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
            LogError::Damaged { path, offset, problem, is_unreadable, .. } => {
                Error::Damaged { path, offset, problem, is_unreadable }
            }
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

    /// If a body was read and is wrong, the report that it is given up. One that cannot be read or found may come back.
    pub(super) fn as_given_up(&self) -> Option<Error> {
        let Error::Damaged { path, offset, is_unreadable: false, .. } = self else { return None };
        let problem = "compaction gives up the body that is here; have its message sent again, and remove it";
        (path.extension() != Some(FileKind::Ids.extension().as_ref())).then(|| Error::Damaged {
            path: path.clone(),
            offset: *offset,
            problem,
            is_unreadable: false,
        })
    }
}
