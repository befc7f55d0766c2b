//! Why something happened to a message or a queue.

use super::named::named;

named! {
    /// What happened, in an event of a [`Trace`](crate::Trace).
    Cause {
        /// The message was stored.
        Sent = "sent",
        /// A send stored nothing, since its message id had been accepted within the duplicate window.
        Duplicate = "duplicate",
        /// A send stored nothing. The event's [`Refusal`] says why.
        Refused = "refused",
        /// A receiver locked it.
        Delivered = "delivered",
        /// Its lock was renewed.
        Renewed = "renewed",
        /// A receiver completed it.
        Completed = "completed",
        /// A receive-and-delete removed it.
        Taken = "taken",
        /// A receiver abandoned it.
        Abandoned = "abandoned",
        /// A receiver released it.
        Released = "released",
        /// A receiver dead-lettered it.
        Rejected = "rejected",
        /// A receiver deferred it.
        Deferred = "deferred",
        /// The transaction that had received it was not committed.
        Aborted = "aborted",
        /// Its lock ran out.
        LockExpired = "lock-expired",
        /// Its receiver was dropped.
        ReceiverDropped = "receiver-dropped",
        /// Its receiver was closed.
        ReceiverClosed = "receiver-closed",
        /// The receive was dropped before it had handed the message over.
        NotHandedOver = "not-handed-over",
        /// The store was closed while it was locked.
        StoreClosed = "store-closed",
        /// The process or the machine stopped while it was locked.
        Crash = "crash",
        /// It was scheduled or deferred, and became ready.
        Due = "due",
        /// Its time to live ran out.
        Expired = "expired",
        /// It was express, and the store was opened again.
        ExpressDiscarded = "express-discarded",
        /// It was removed by its id.
        Removed = "removed",
        /// Its stored bytes were found to be bad.
        Damaged = "damaged",
        /// A salvage could not save its stored bytes.
        Lost = "lost",
        /// A salvage could not tell where it belongs, and put it into the store's own dead letters.
        Salvaged = "salvaged",
        /// It was discarded to make room under a quota.
        Evicted = "evicted",
        /// It was discarded by the retention of a journal or a dead-letter queue.
        Trimmed = "trimmed",
        /// It was moved out of a dead-letter queue.
        Redriven = "redriven",
        /// A subscription, a queue of a fanout or a journal got a copy of it.
        Copied = "copied",
        /// It left its topic, once each subscription that takes it had its copy.
        Distributed = "distributed",
        /// A full subscription or queue of a fanout was passed over.
        Skipped = "skipped",
        /// No subscription took it.
        Unmatched = "unmatched",
        /// A subscription's filter failed on it.
        FilterFailed = "filter-failed",
        /// It moved on to the queue or topic that its queue forwards to.
        Forwarded = "forwarded",
        /// It could not be passed on. The event's [`Refusal`] says why.
        NotForwarded = "not-forwarded",
        /// The other machine accepted it.
        Accepted = "accepted",
        /// The other machine said that a receiver had taken it.
        Confirmed = "confirmed",
        /// The other machine refused or lost it. The event's [`Refusal`] says why.
        Returned = "returned",
        /// The queue was purged.
        Purged = "purged",
        /// The queue was created.
        QueueCreated = "queue-created",
        /// The queue's options were changed, or it was paused or resumed.
        QueueChanged = "queue-changed",
        /// The queue was deleted.
        QueueDeleted = "queue-deleted",
    }
}

named! {
    /// Why a send stored nothing, or a message did not get where it was to go.
    Refusal {
        /// The queue did not exist, or had been deleted.
        QueueNotFound = "queue-not-found",
        /// The queue was at its quota.
        QueueFull = "queue-full",
        /// Sends to the queue were paused.
        Paused = "paused",
        /// The message was not of the kind that the queue requires.
        Mismatch = "mismatch",
        /// The queue takes no sends.
        NotAllowed = "not-allowed",
        /// The message, its batch or the store was past a limit.
        LimitExceeded = "limit-exceeded",
        /// The disk was full, or the store at its size limit.
        StoreFull = "store-full",
        /// Its transaction was aborted, or another part of that was refused.
        Aborted = "aborted",
        /// No subscription of the topic took it.
        Unmatched = "unmatched",
        /// It had been forwarded four times already.
        TooManyHops = "too-many-hops",
        /// The other store does not go by the name that it was sent to.
        WrongMachine = "wrong-machine",
        /// Its time to reach the queue had passed when it got there.
        TooLate = "too-late",
        /// It expired in the queue on the other machine.
        Expired = "expired",
        /// It was purged, removed or evicted from the queue on the other machine.
        Purged = "purged",
        /// It was dead-lettered on the other machine.
        Rejected = "rejected",
        /// The store could not make room for it.
        Failure = "failure",
        /// The other store has had its sequence number already, so its sender was rolled back or copied.
        NumberReused = "number-reused",
    }
}

impl Refusal {
    pub(crate) fn in_words(self) -> &'static str {
        match self {
            Refusal::QueueNotFound => "the queue did not exist",
            Refusal::QueueFull => "the queue was full",
            Refusal::Paused => "sends were paused",
            Refusal::Mismatch => "it was not of the kind that the queue requires",
            Refusal::NotAllowed => "the queue takes no sends",
            Refusal::LimitExceeded => "it was past a limit",
            Refusal::StoreFull => "the store was full",
            Refusal::Aborted => "its transaction was not committed",
            Refusal::Unmatched => "no subscription took it",
            Refusal::TooManyHops => "it had been forwarded four times",
            Refusal::WrongMachine => "the store does not go by that machine's name",
            Refusal::TooLate => "its time to reach the queue had passed",
            Refusal::Expired => "it expired there",
            Refusal::Purged => "it was purged there",
            Refusal::Rejected => "it was dead-lettered there",
            Refusal::Failure => "the store could not make room for it",
            Refusal::NumberReused => {
                "its number had been used: the sender was rolled back or copied, and it may have arrived before that"
            }
        }
    }
}
