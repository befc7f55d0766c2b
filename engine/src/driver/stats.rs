//! Figures about the whole store. Only a snapshot is taken under the lock.

use std::time::SystemTime;

pub use restante_wal::{FlushStats, Histogram};

use super::reply::Reply;
use super::{Driver, Urgency};
use crate::model::entry::Place;
use crate::model::error::Error;
use crate::model::stats::{DiskStats, QueueStats};
use crate::model::time::{self, Millis, Now};
use crate::rules::{lifecycle, stats};
use crate::state::{Snapshot, View};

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
    /// Whether the figures lack what the store does by itself: something is due to expire, become ready or
    /// be passed on. One that is read-only does none of that, nor what the next open will: end the locks,
    /// and discard the express messages.
    pub is_behind: bool,
    /// Whether the store is read-only, and its last owner has closed it.
    pub was_closed: bool,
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

/// What the figures need of the state.
pub(crate) struct Stock {
    held: Snapshot,
    state_bytes: u64,
    expired_locks: u64,
    has_backlog: bool,
    now: Now,
    history_since: Option<Millis>,
}

impl Driver {
    pub(crate) fn take_stock(&self) -> Reply<Stock> {
        self.call(Urgency::Look, &(), |turn, ()| {
            turn.write_notes();
            let stock = Stock {
                held: turn.state().held.clone(),
                state_bytes: turn.state().memory_bytes(),
                expired_locks: if turn.driver.frozen_at.is_some() { 0 } else { turn.state().expired_locks },
                has_backlog: !turn.state().relays.backlogged.is_empty(),
                now: Now { wall: turn.as_of(), ..turn.now },
                history_since: turn.history_since(),
            };
            turn.reply(Ok(stock))
        })
    }

    pub(crate) fn stats(&self, stock: &Stock) -> StoreStats {
        let (disk, garbage_bytes, background_error) = self.health();
        let (io_path, flushes) = (self.log.directory().io_path(), self.log.flushes());
        let views = stats::views_by_name(&stock.held);
        let is_frozen = self.frozen_at.is_some();
        let awaits_open =
            |view: &View<'_>| view.contents().express > 0 || !view.place(Place::Locked).is_empty();
        let is_behind = |view: &View<'_>| view.has_overdue(stock.now) || (is_frozen && awaits_open(view));
        StoreStats {
            is_behind: stock.has_backlog || views.iter().any(is_behind),
            was_closed: is_frozen && lifecycle::was_closed(&stock.held),
            queues: views.into_iter().map(|view| stats::of_queue(view, stock.now)).collect(),
            as_of: time::system_time(stock.now.wall),
            history_since: stock.history_since.map(time::system_time),
            disk,
            garbage_bytes,
            flushes,
            expired_locks: stock.expired_locks,
            state_bytes: stock.state_bytes,
            direct_io: io_path.direct,
            io_uring: io_path.ring,
            cut_bytes: self.log.cut_bytes(),
            background_error,
        }
    }
}
