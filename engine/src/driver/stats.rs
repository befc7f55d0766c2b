//! Figures about the whole store. Only a snapshot is taken under the lock.

use super::reply::Reply;
use super::{Driver, Urgency};
use crate::model::stats::{FlushStats, Histogram, StoreStats};
use crate::model::time::{self, Millis, Now};
use crate::rules::stats;
use crate::state::Snapshot;

/// What the figures need of the state.
pub(crate) struct Stock {
    held: Snapshot,
    state_bytes: u64,
    expired_locks: u64,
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
                now: Now { wall: turn.as_of(), ..turn.now },
                history_since: turn.history_since(),
            };
            turn.reply(Ok(stock))
        })
    }

    pub(crate) fn stats(&self, stock: &Stock) -> StoreStats {
        let (disk, garbage_bytes, background_error) = self.health();
        let (io_path, flushes) = (self.log.directory().io_path(), self.log.flushes());
        let histogram = |values: restante_wal::Histogram| Histogram {
            buckets: values.buckets().collect(),
            sum: values.sum(),
        };
        let views = stats::views_by_name(&stock.held).into_iter();
        StoreStats {
            queues: views.map(|view| stats::of_queue(view, stock.now)).collect(),
            as_of: time::system_time(stock.now.wall),
            history_since: stock.history_since.map(time::system_time),
            disk,
            garbage_bytes,
            flushes: FlushStats {
                latency_micros: histogram(flushes.micros),
                group_size: histogram(flushes.appends),
                bytes: flushes.bytes,
            },
            expired_locks: stock.expired_locks,
            state_bytes: stock.state_bytes,
            direct_io: io_path.direct,
            io_uring: io_path.ring,
            cut_bytes: self.log.cut_bytes(),
            background_error,
        }
    }
}
