//! What can go wrong, and what to do about it.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;

use super::named::named;
use super::token::Token;

/// The result of an operation on a store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. It surely did not happen, unless [`Error::may_have_happened`] says otherwise.
///
/// ```
/// # use restante::*;
/// # let folder = tempfile::tempdir()?;
/// # let store = Store::open(folder.path())?;
/// # let orders = store.create_queue("orders", QueueOptions::new()).wait()?;
/// orders.pause_sends(std::time::Duration::MAX).wait()?;
/// let error = orders.send(Message::new("tea")).wait().expect_err("sends are paused");
/// assert!(matches!(error, Error::Paused { .. }) && !error.may_have_happened());
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No queue has that name, or the one that a handle stood for was deleted.
    #[error("there is no queue named {queue:?}; create it first")]
    #[non_exhaustive]
    QueueNotFound {
        /// The name asked for.
        queue: String,
    },
    /// A queue of that name exists, with other options.
    #[error("queue {queue:?} exists with other options ({differences}); ask for the same, or change them")]
    #[non_exhaustive]
    QueueExists {
        /// The queue.
        queue: String,
        /// Each option that differs, with both values.
        differences: String,
    },
    /// A queue that was to be deleted only if empty is not.
    #[error(
        "queue {queue:?} is not empty: it holds {messages}, with its dead letters and journal; receive or purge them first"
    )]
    #[non_exhaustive]
    QueueNotEmpty {
        /// The queue.
        queue: String,
        /// How many messages it holds.
        messages: u64,
    },
    /// The send would take the queue past its quota.
    #[error(
        "queue {queue:?} is full: its quota is {quota} {unit}; {}, or raise the quota",
        if *.can_fit { "receive from it" } else { "send less at once" }
    )]
    #[non_exhaustive]
    QueueFull {
        /// The queue.
        queue: String,
        /// The quota that was reached.
        quota: u64,
        /// What it counts.
        unit: QuotaUnit,
        /// Whether the queue would take the send if it were empty. If not, waiting does not help.
        can_fit: bool,
    },
    /// The queue's sends or deliveries are paused.
    #[error("{what} are paused on queue {queue:?}; resume them, or wait")]
    #[non_exhaustive]
    Paused {
        /// The queue.
        queue: String,
        /// Which of the two.
        what: Traffic,
    },
    /// The message is not of the kind that the queue requires.
    #[error("queue {queue:?} takes only {}; send it that way, or change the queue's options",
        if *required == Requirement::Session { "messages with a session id".to_owned() } else { format!("{required} messages") })]
    #[non_exhaustive]
    Mismatch {
        /// The queue.
        queue: String,
        /// What the message lacks.
        required: Requirement,
    },
    /// No subscription of the topic takes the message.
    #[error(
        "no subscription of topic {topic:?} takes the message; subscribe, or have the topic keep or discard such ones"
    )]
    #[non_exhaustive]
    Unmatched {
        /// The topic.
        topic: String,
    },
    /// A filter's text makes no sense.
    #[error("the filter is wrong at character {position}: {problem}")]
    #[non_exhaustive]
    BadFilter {
        /// Where the fault is, counting from 1.
        position: usize,
        /// What it is.
        problem: &'static str,
    },
    /// Another receiver has the session.
    #[error("session {session:?} is held by {holder:?}; try again when that has closed it")]
    #[non_exhaustive]
    SessionLocked {
        /// The session's id.
        session: String,
        /// The receiver's name.
        holder: String,
    },
    /// The session's lock has ended, and its messages have gone back.
    #[error("the lock on session {session:?} has ended; accept it again, and renew it in time")]
    #[non_exhaustive]
    SessionLost {
        /// The session's id.
        session: String,
    },
    /// A trigger's filter or handler failed on a message. It is reported to
    /// [`Options::on_error`](crate::Options::on_error).
    #[error("trigger {trigger:?} failed on message {id}: {problem}")]
    #[non_exhaustive]
    TriggerFailed {
        /// The trigger's name.
        trigger: String,
        /// The message.
        id: u64,
        /// The error, or the text of the panic.
        problem: String,
    },
    /// Bytes are not those of an envelope or a receipt that this release reads.
    #[error("the bytes are no envelope or receipt: {problem}")]
    #[non_exhaustive]
    BadTransfer {
        /// What is wrong with them.
        problem: &'static str,
    },
    /// A compare-and-set found another value than it expected, so nothing was changed.
    #[error("the key \"{}\" does not have the expected value; read it, and try again", key.escape_ascii())]
    #[non_exhaustive]
    KeyChanged {
        /// The key.
        key: Bytes,
        /// Its value, if it has one.
        found: Option<Bytes>,
    },
    /// The operation does not apply to that queue.
    #[error("{queue:?}: {problem}")]
    #[non_exhaustive]
    NotAllowed {
        /// The queue.
        queue: String,
        /// What stands in the way.
        problem: &'static str,
    },
    /// The queue does not hold a message with that id.
    #[error(
        "message {id} is not in queue {queue:?}: it has left, or was never there; a trace of it says which"
    )]
    #[non_exhaustive]
    MessageNotFound {
        /// The queue.
        queue: String,
        /// The id asked for.
        id: u64,
    },
    /// A receiver holds the message's lock.
    #[error("message {id} is locked by {holder:?}; try again when its lock has ended")]
    #[non_exhaustive]
    MessageLocked {
        /// The message.
        id: u64,
        /// The receiver's name.
        holder: String,
    },
    /// The message's stored bytes failed their checksum, so it is never delivered.
    #[error("message {id} in queue {queue:?} is damaged and is not delivered; have it sent again, and remove it{}",
        cause.as_ref().map(|cause| format!(" ({cause})")).unwrap_or_default())]
    #[non_exhaustive]
    MessageDamaged {
        /// The queue.
        queue: String,
        /// The message.
        id: u64,
        /// The file and the offset, when the damage has just been found.
        cause: Option<Arc<Error>>,
    },
    /// The token's lock has ended, so nothing was settled.
    #[error("the lock on message {} has ended, and the message {}", token.id(),
        if *still_held { "is still in its queue, to be delivered again" } else { "has left its queue" })]
    #[non_exhaustive]
    LockLost {
        /// The token.
        token: Token,
        /// Whether the queue still holds the message.
        still_held: bool,
        /// The other tokens of the call whose locks have ended. Leave these out too, and call again.
        others: Vec<Token>,
    },
    /// Something is larger or more numerous than the store allows.
    #[error("{found} {what} is over the limit of {limit}")]
    #[non_exhaustive]
    LimitExceeded {
        /// What was counted, such as "bytes in a message".
        what: &'static str,
        /// How many there were.
        found: u64,
        /// How many are allowed.
        limit: u64,
    },
    /// An argument makes no sense.
    #[error("{problem}")]
    #[non_exhaustive]
    Invalid {
        /// What is wrong with it.
        problem: &'static str,
    },
    /// The disk is full, or the store has reached its size limit. What frees space still works.
    #[error("the store in {} is full: {cause}; receive or purge messages, or make room", path.display())]
    #[non_exhaustive]
    StoreFull {
        /// The store's directory.
        path: PathBuf,
        /// Which of the two.
        cause: &'static str,
    },
    /// A job of many steps stopped part of the way. The steps that it made stand.
    #[error("stopped after {done} messages: {cause}")]
    #[non_exhaustive]
    Interrupted {
        /// How many messages it had dealt with.
        done: u64,
        /// Why it stopped.
        cause: Arc<Error>,
    },
    /// The directory holds no store, and the options forbid making one.
    #[error("there is no store in {}; check the path, or create one", path.display())]
    #[non_exhaustive]
    StoreNotFound {
        /// The directory.
        path: PathBuf,
    },
    /// The directory for a backup or a salvage has files of a store already.
    #[error("{} has files of a store already; choose a new directory, or empty it if a copy to it was cut short", path.display())]
    #[non_exhaustive]
    StoreExists {
        /// The directory.
        path: PathBuf,
    },
    /// Another handle, in this process or another, has the store open.
    #[error("the store in {} is in use; close the program or handle that has it open", path.display())]
    #[non_exhaustive]
    InUse {
        /// The directory.
        path: PathBuf,
    },
    /// A driven store was opened as one that stands alone, or the other way round.
    #[error("the store in {} {}", path.display(), if *is_driven {
        "is a replica, which only its group may change; open it read-only, or salvage it into a store that stands alone"
    } else {
        "stands alone, and cannot become a replica; use a new directory"
    })]
    #[non_exhaustive]
    WrongKind {
        /// The directory.
        path: PathBuf,
        /// Whether it is a driven one.
        is_driven: bool,
    },
    /// A later release wrote the store.
    #[error("{} has format version {found}, and this release reads up to {supported}; upgrade", path.display())]
    #[non_exhaustive]
    NewerFormat {
        /// The file that says so.
        path: PathBuf,
        /// Its version.
        found: u32,
        /// The latest that this release knows.
        supported: u32,
    },
    /// Bytes that were confirmed are no longer as they were written.
    /// [`StoreFiles::verify`](crate::StoreFiles::verify) says what that costs. Restore a backup, or
    /// [salvage](crate::StoreFiles::salvage) the rest.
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
    /// A file of the store is gone.
    #[error("{} is missing; put it back, restore a backup, or if a manifest is left, salvage the store", path.display())]
    #[non_exhaustive]
    Missing {
        /// The file.
        path: PathBuf,
    },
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
    /// A write or flush failed while the operation was on its way to the disk.
    #[error("the operation may or may not have reached the disk; reopen the store to find out ({cause})")]
    #[non_exhaustive]
    Unconfirmed {
        /// What failed.
        cause: Arc<Error>,
    },
    /// An earlier failure has stopped the store until it is reopened.
    #[error("the store has stopped; mend the cause and reopen it ({cause})")]
    #[non_exhaustive]
    Stopped {
        /// What failed.
        cause: Arc<Error>,
    },
    /// A fault in restante itself. What was confirmed is safe.
    #[error("a fault in restante, which deserves a report: {problem}")]
    #[non_exhaustive]
    Internal {
        /// What happened.
        problem: String,
    },
    /// The store was opened read-only, or is the view of a driven one.
    #[error(
        "the store was opened read-only, or is a replica; make changes where it is open for writing, or through its group"
    )]
    ReadOnly,
    /// The store was opened read-only, and its owner has since freed a file that the call needs.
    #[error("the store has moved on since it was opened read-only; open it again")]
    Outdated,
    /// The receiver was closed.
    #[error("the receiver is closed; make a new one")]
    ReceiverClosed,
    /// The store was closed.
    #[error("the store is closed")]
    Closed,
}

named! {
    /// What a queue's quota counts.
    QuotaUnit {
        /// The messages that it holds.
        Messages = "messages",
        /// Their size, with their properties.
        Bytes = "bytes",
    }
}

named! {
    /// What can be paused on a queue.
    Traffic {
        /// Messages on their way in.
        Sends = "sends",
        /// Messages on their way to receivers.
        Deliveries = "deliveries",
    }
}

named! {
    /// What a queue can require of a message.
    Requirement {
        /// That it is sent in a transaction.
        Transactional = "transactional",
        /// That it is sent outside one.
        NonTransactional = "non-transactional",
        /// That it is marked as authenticated.
        Authenticated = "authenticated",
        /// That it is marked as encrypted.
        Encrypted = "encrypted",
        /// That it has a session id.
        Session = "session",
    }
}

/// What is counted for the one limit that a store comes back under by itself.
pub(crate) const STATE_BYTES: &str = "bytes of state in memory (max_state_bytes)";

impl Error {
    /// Whether the same call may succeed later: the fault lies with the store or a queue, and not with the call.
    pub(crate) fn may_pass(&self) -> bool {
        matches!(
            self,
            Error::StoreFull { .. }
                | Error::QueueFull { can_fit: true, .. }
                | Error::Paused { .. }
                | Error::LimitExceeded { what: STATE_BYTES, .. }
                | Error::Io { .. }
        )
    }

    /// The queue that refused a send.
    pub(crate) fn queue(&self) -> Option<&str> {
        match self {
            Error::QueueNotFound { queue }
            | Error::QueueFull { queue, .. }
            | Error::Paused { queue, .. }
            | Error::Mismatch { queue, .. }
            | Error::Unmatched { topic: queue }
            | Error::NotAllowed { queue, .. } => Some(queue),
            _ => None,
        }
    }

    /// For a job of many steps that had dealt with `done` messages.
    pub(crate) fn after(self, done: u64) -> Error {
        if done == 0 { self } else { Error::Interrupted { done, cause: Arc::new(self) } }
    }

    /// Whether the operation, or a part of it, may have taken effect all the same.
    pub fn may_have_happened(&self) -> bool {
        matches!(self, Error::Unconfirmed { .. } | Error::Interrupted { .. })
    }
}
