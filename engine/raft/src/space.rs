//! Keeps a node's disk from filling, since an entry that is in the log can no longer be refused.
//!
//! The leader stops taking sends while there is still room, as a margin for the followers. If something else
//! takes that, the store lives on its reserve, and the log on its own, which it refills from its oldest segments.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use restante_wal::Room;
use rustix::fs::statvfs;

use crate::{LogStore, TypeConfig};

const MIN_FREE_BYTES_DEFAULT: u64 = 1 << 30;
/// By default no more than this part of a small disk stays free.
const MIN_FREE_DIVISOR: u64 = 8;
/// The log takes a call's size, and the store sets aside up to twice that.
const DISK_BYTES_PER_BYTE: u64 = 3;
/// For the receives and settlements between two trims.
const LOG_RESERVE_BYTES: u64 = 16 << 20;
/// How long a node goes without room for its entries before it stops, so that another can lead.
pub(crate) const ROOM_PATIENCE: Duration = Duration::from_secs(3);
const READING_LIFE: Duration = Duration::from_millis(1);
const ROOM_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) log_bytes: u64,
    pub(crate) min_free_bytes: Option<u64>,
}

pub(crate) struct Space {
    path: PathBuf,
    log: LogStore<TypeConfig>,
    limits: Limits,
    reading: Mutex<Option<(Instant, u64)>>,
}

impl Space {
    pub(crate) fn new(path: &Path, log: LogStore<TypeConfig>, limits: Limits) -> Space {
        log.wal().set_reserve(LOG_RESERVE_BYTES);
        Space { path: path.to_owned(), log, limits, reading: Mutex::default() }
    }

    /// How many bytes of calls there is room for, above what is to stay free.
    pub(crate) fn free_bytes(&self) -> u64 {
        let mut reading = self.reading.lock().unwrap_or_else(PoisonError::into_inner);
        reading.take_if(|(taken, _)| taken.elapsed() > READING_LIFE);
        // Where the filesystem does not tell, the reserves are left to do the job.
        reading.get_or_insert_with(|| (Instant::now(), self.measure().unwrap_or(u64::MAX))).1
    }

    fn measure(&self) -> Option<u64> {
        let disk = statvfs(&self.path).ok().filter(|disk| disk.f_blocks > 0)?;
        let [all, free] = [disk.f_blocks, disk.f_bavail].map(|blocks| blocks.saturating_mul(disk.f_frsize));
        let kept = self.limits.min_free_bytes.unwrap_or(MIN_FREE_BYTES_DEFAULT.min(all / MIN_FREE_DIVISOR));
        Some(free.saturating_sub(kept) / DISK_BYTES_PER_BYTE)
    }

    /// Waits until the log has set space aside for an entry, and a file more for its votes and marks.
    pub(crate) async fn await_log_room(&self, bytes: usize) -> restante_wal::Result<()> {
        loop {
            match self.log.wal().room(bytes, 1) {
                Room::Enough => return Ok(()),
                Room::Soon => tokio::time::sleep(ROOM_INTERVAL).await,
                Room::None(cause) => return Err(cause),
            }
        }
    }

    /// The last of the entries that the log should give up now. On a full disk it gives way by halves.
    pub(crate) fn last_to_purge(&self) -> Option<u64> {
        let (wal, mut kept_bytes) = (self.log.wal(), self.limits.log_bytes);
        if wal.is_starved() && self.free_bytes() > 0 {
            // This has it try again to make its files.
            wal.set_reserve(LOG_RESERVE_BYTES);
        } else if wal.is_starved() {
            kept_bytes = kept_bytes.min(wal.used_bytes() / 2);
        }
        self.log.last_beyond(kept_bytes)
    }
}
