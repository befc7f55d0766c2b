//! What can go wrong with a call to a replicated store.

use std::io;
use std::sync::Arc;

use openraft::errors::{ClientWriteError, ForwardToLeader, LinearizableReadError, RaftError};

use crate::{Node, TypeConfig};

/// The result of an operation on a replicated store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. It surely did not happen, unless [`Error::may_have_happened`] says otherwise.
///
/// Of a call that is made again, `NotLeader`, `Busy` and `Stopped` speak only of this attempt.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// This node does not lead, or is cut off from most of the others.
    #[error("this node does not lead; {}", match leader {
        Some(Node { id, address }) => format!("call node {id} at {address}"),
        None => "try again, here or at another, once one has been elected".to_owned(),
    })]
    #[non_exhaustive]
    NotLeader {
        /// The one that does, as far as it knows.
        leader: Option<Node>,
    },
    /// The call was on its way to the others when this node lost the lead, lost touch with them, or stopped.
    #[error("the call may or may not have taken effect; make it again at the leader, with the same call id")]
    Unconfirmed,
    /// More calls wait for the group than it can be expected to take soon. Only those that store something get this.
    #[error("256 MiB of calls are waiting already; try again when some have been answered")]
    Busy,
    /// It is over [`Options::max_call_bytes`](crate::Options::max_call_bytes).
    #[error("the call takes {bytes} bytes, and the limit is {limit}; split it")]
    #[non_exhaustive]
    TooLarge {
        /// Its size.
        bytes: usize,
        /// The limit.
        limit: usize,
    },
    /// A receive had [`Receive::delete`](restante::Receive::delete).
    #[error("a replicated store cannot delete as it receives; complete the delivery, and then work on it")]
    DeleteNotOffered,
    /// The group changes its nodes one at a time.
    #[error("another change of the group's nodes is under way; try again when that has ended")]
    MembershipChanging,
    /// The group cannot have those nodes.
    #[error("{problem}")]
    #[non_exhaustive]
    BadMembership {
        /// What stands in the way.
        problem: &'static str,
    },
    /// This node has been closed, or has failed.
    #[error("this node has stopped; call another ({cause})")]
    #[non_exhaustive]
    Stopped {
        /// Which of the two, and why.
        cause: Arc<dyn std::error::Error + Send + Sync>,
    },
    /// The store refused it, or cannot be opened, as with a local one.
    #[error(transparent)]
    Store(#[from] restante::Error),
    /// A failure that has no variant of its own, such as settings that openraft refuses.
    #[error(transparent)]
    #[non_exhaustive]
    Other {
        /// What failed.
        cause: Arc<dyn std::error::Error + Send + Sync>,
    },
}

impl Error {
    /// Whether the operation, or a part of it, may have taken effect all the same.
    pub fn may_have_happened(&self) -> bool {
        matches!(self, Error::Unconfirmed) || matches!(self, Error::Store(error) if error.may_have_happened())
    }

    pub(crate) fn other(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
        Error::Other { cause: Arc::new(cause) }
    }

    pub(crate) fn stopped(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
        Error::Stopped { cause: Arc::new(cause) }
    }

    pub(crate) fn closed() -> Error {
        Error::stopped(restante::Error::Closed)
    }

    /// openraft's traits have the store and the log wrap their errors.
    pub(crate) fn of_io(error: io::Error) -> Error {
        let of_log = |error: io::Error| error.downcast::<restante_wal::Error>().map(restante::Error::from);
        error.downcast::<restante::Error>().or_else(of_log).map_or_else(Error::other, Error::Store)
    }

    pub(crate) fn of_read(error: RaftError<TypeConfig, LinearizableReadError<TypeConfig>>) -> Error {
        match error {
            RaftError::APIError(LinearizableReadError::ForwardToLeader(pointer)) => {
                Error::not_leader(pointer)
            }
            RaftError::APIError(_) => Error::NotLeader { leader: None },
            RaftError::Fatal(fatal) => Error::stopped(fatal),
        }
    }

    pub(crate) fn not_leader(pointer: ForwardToLeader<TypeConfig>) -> Error {
        Error::NotLeader { leader: Node::leading(pointer) }
    }

    pub(crate) fn of_write(error: ClientWriteError<TypeConfig>) -> Error {
        match error {
            ClientWriteError::ForwardToLeader(pointer) => Error::not_leader(pointer),
            // Another node may have the entry, and yet commit it.
            ClientWriteError::LogEntryDiscarded(_) => Error::Unconfirmed,
            other => Error::other(other),
        }
    }
}
