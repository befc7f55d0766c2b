//! What can go wrong with a call to a replicated store.

use std::sync::Arc;

use openraft::errors::{ClientWriteError, ForwardToLeader, LinearizableReadError, RaftError};

use crate::{Node, Types};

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
    /// This node has been closed, or has failed.
    #[error("this node has stopped; call another ({0})")]
    Stopped(Arc<dyn std::error::Error + Send + Sync>),
    /// The store refused it, as a local one would.
    #[error(transparent)]
    Store(#[from] restante::Error),
    /// openraft refused it, or the node cannot be opened or closed.
    #[error(transparent)]
    Raft(Arc<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Whether the operation, or a part of it, may have taken effect all the same.
    pub fn may_have_happened(&self) -> bool {
        matches!(self, Error::Unconfirmed) || matches!(self, Error::Store(error) if error.may_have_happened())
    }

    pub(crate) fn raft(error: impl std::error::Error + Send + Sync + 'static) -> Error {
        Error::Raft(Arc::new(error))
    }

    pub(crate) fn stopped(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
        Error::Stopped(Arc::new(cause))
    }

    pub(crate) fn closed() -> Error {
        Error::stopped(restante::Error::Closed)
    }

    pub(crate) fn of_read(error: RaftError<Types, LinearizableReadError<Types>>) -> Error {
        match error {
            RaftError::APIError(LinearizableReadError::ForwardToLeader(pointer)) => {
                Error::not_leader(pointer)
            }
            RaftError::APIError(_) => Error::NotLeader { leader: None },
            RaftError::Fatal(fatal) => Error::stopped(fatal),
        }
    }

    pub(crate) fn not_leader(pointer: ForwardToLeader<Types>) -> Error {
        Error::NotLeader { leader: Node::leading(pointer) }
    }

    pub(crate) fn of_write(error: ClientWriteError<Types>) -> Error {
        match error {
            ClientWriteError::ForwardToLeader(pointer) => Error::not_leader(pointer),
            // Another node may have the entry, and yet commit it.
            ClientWriteError::LogEntryDiscarded(_) => Error::Unconfirmed,
            other => Error::raft(other),
        }
    }
}
