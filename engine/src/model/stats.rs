//! Figures about queues, receivers and space.

use std::time::Duration;

use super::queue::QueueKind;

/// Figures about one queue. At every moment `entered` = `held.total()` + `left.total()`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueueStats {
    /// The queue.
    pub name: String,
    /// What it is for. A dead-letter queue or journal counts as an ordinary queue.
    pub kind: QueueKind,
    /// How many messages have ever entered it.
    pub entered: u64,
    /// What it holds now.
    pub held: Held,
    /// What has left it.
    pub left: Left,
    /// The size of what it holds: bodies and metadata.
    pub bytes: u64,
    /// How many ready messages have each priority, highest first, for up to 1,024 priorities. It is
    /// empty in a queue that does not go by priority.
    pub ready_by_priority: Vec<(u32, u64)>,
    /// How long ago the oldest message that it holds was sent.
    pub oldest_age: Option<Duration>,
    /// How many messages it has refused. They never entered it.
    pub refused: u64,
    /// How many messages it has taken for duplicates. They never entered it.
    pub duplicates: u64,
    /// How many deliveries from it have failed.
    pub failed_deliveries: u64,
    /// How many sessions have messages in it.
    pub sessions: u64,
    /// Whether sends are paused.
    pub sends_paused: bool,
    /// How much longer they are: zero if they are not, and `Duration::MAX` until they are resumed.
    pub sends_paused_for: Duration,
    /// Whether deliveries are paused.
    pub deliveries_paused: bool,
    /// How much longer they are: zero if they are not, and `Duration::MAX` until they are resumed.
    pub deliveries_paused_for: Duration,
}

/// Writes a struct of counts, with their sum and their names.
macro_rules! counts {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $field:ident),* $(,)? }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$doc])* pub $field: u64,)*
        }

        impl $name {
            #[allow(dead_code, reason = "only some counts are part of the state")]
            pub(crate) const ZERO: $name = $name { $($field: 0),* };

            /// All of them together.
            pub fn total(&self) -> u64 {
                self.counts().map(|(_, count)| count).sum()
            }

            /// Each count with the name of its field, for tables and metrics.
            pub fn counts(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
                [$((stringify!($field), self.$field)),*].into_iter()
            }
        }
    };
}

counts! {
    /// The messages that a queue holds, by state.
    Held {
        /// Waiting for a receiver.
        ready,
        /// Held by a receiver.
        locked,
        /// Waiting for their time.
        scheduled,
        /// Waiting for the last word on them between two machines.
        awaiting,
        /// Delivered only by id.
        deferred,
        /// Set aside because their stored bytes are bad.
        damaged,
    }
}

counts! {
    /// The messages that have left a queue, by reason.
    Left {
        /// Completed, or received and deleted.
        completed,
        /// Moved to a dead-letter queue.
        dead_lettered,
        /// Moved out of this dead-letter queue.
        redriven,
        /// Passed on by this topic, or forwarded.
        forwarded,
        /// Taken over by another machine.
        transferred,
        /// Discarded because no subscription took them, or another machine refused them.
        undeliverable,
        /// Removed by id.
        removed,
        /// Purged.
        purged,
        /// Expired and discarded. Those that are dead-lettered count as that.
        expired,
        /// Discarded to make room under the quota.
        evicted,
        /// Discarded by the retention of this journal or dead-letter queue.
        trimmed,
        /// Express messages that were discarded when the store was opened.
        express_discarded,
    }
}

counts! {
    /// The space that a store takes, in bytes.
    DiskStats {
        /// The log's segments, with their id tables.
        log,
        /// Compacted messages of queues.
        queue_packs,
        /// Compacted messages of journals.
        journal_packs,
        /// Compacted dead letters.
        dead_letter_packs,
        /// Checkpoints.
        checkpoints,
        /// What traces are answered from.
        history,
        /// Files that are kept ready, so that the store can be drained on a full disk.
        reserve,
    }
}

/// An open receiver.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReceiverStats {
    /// Its name.
    pub name: String,
    /// How many locks it holds in the queue.
    pub locks: u64,
    /// Whether one of its receives is waiting.
    pub waiting: bool,
}
