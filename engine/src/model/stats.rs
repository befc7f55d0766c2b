//! Figures about a store and its queues.

use std::time::{Duration, SystemTime};

use super::cause::QueueKind;
use super::error::Error;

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

/// Figures about a store.
///
/// ```
/// # use restante::*;
/// # let folder = tempfile::tempdir()?;
/// # let store = Store::open(folder.path())?;
/// # let orders = store.create_queue("orders", QueueOptions::new()).wait()?;
/// for queue in store.stats().wait()?.queues {
///     assert_eq!(queue.entered, queue.held.total() + queue.left.total());
/// }
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StoreStats {
    /// Every queue in order of names, each followed by those of its dead-letter queues and journal
    /// that have been used.
    pub queues: Vec<QueueStats>,
    /// The moment that the figures are of.
    pub as_of: SystemTime,
    /// How far back the history reaches, or `None` if it has all since the store was made.
    pub history_since: Option<SystemTime>,
    /// The space that the store takes.
    pub disk: DiskStats,
    /// The part of that which messages that have left still take, as upkeep last counted it. Compaction
    /// frees it once more than half of a file is such. Zero in a store that is read-only.
    pub garbage_bytes: u64,
    /// The durable writes since the store was opened. None in one that is read-only.
    pub flushes: FlushStats,
    /// How many locks have run out since the store was opened. Zero in one that is read-only.
    pub expired_locks: u64,
    /// The memory that the queues take, without the caches.
    pub state_bytes: u64,
    /// Whether I/O bypasses the page cache. The promises are the same if it does not.
    pub direct_io: bool,
    /// Whether scattered reads go through io_uring.
    pub io_uring: bool,
    /// The size of the torn, unconfirmed write that was cut off when the store was opened.
    pub cut_bytes: u64,
    /// What went wrong in the background last, unless that work has succeeded since.
    pub background_error: Option<Error>,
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

/// Figures about the durable writes to the log. Calls that wait at the same time share one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FlushStats {
    /// How long each took, in microseconds.
    pub latency_micros: Histogram,
    /// How many calls had their changes in each.
    pub group_size: Histogram,
    /// What they wrote together.
    pub bytes: u64,
}

/// How some values are spread.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Histogram {
    /// In rising order: an upper bound, and how many values were up to that and above the bound
    /// before. The last bound is `u64::MAX`.
    pub buckets: Vec<(u64, u64)>,
    /// All the values together.
    pub sum: u64,
}

impl Histogram {
    /// How many values there were.
    pub fn count(&self) -> u64 {
        self.buckets.iter().map(|(_, count)| count).sum()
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
