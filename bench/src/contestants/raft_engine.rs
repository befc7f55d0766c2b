//! raft-engine, with a Raft group for each client: a send appends entries, and one `Compact` command
//! completes a whole batch. Every write is synced, and the engine groups concurrent ones.
//!
//! Settings: no compression; 16 MiB files, purged every 50 ms beyond 128 MiB so that they are recycled, and
//! prefilled unless that would slow a timed restart. A backlog is not purged while it is long, which would
//! rewrite it. It also spans many groups, since a `Compact` moves the rest of its group's index, and would
//! make the drain of a single group quadratic.

use std::cell::RefCell;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::Bytes;
use protobuf::well_known_types::BytesValue;
use raft_engine::{Command, Config, Engine, LogBatch, MessageExt, ReadableSize};

use super::key_range::{KEYS_PER_CLIENT, OrderedStore};
use super::{Contestant, Log, Pile, Role, Workload};

pub const CONTESTANT: Contestant = Contestant {
    name: "raft-engine",
    role: Role::LogStructuredPeer,
    open_store: Some(|folder, workload| Ok(Box::new(RaftEngine::open(folder, workload)?))),
    open_log: Some(|folder, workload| Ok(Box::new(RaftEngine::open(folder, workload)?))),
};

const PURGE_INTERVAL: Duration = Duration::from_millis(50);
const GROUPS_AT_FULL_PACE_MAX: usize = 1000;
const PURGED_ENTRIES_MAX: u64 = 10_000;
const BATCHES_PER_BACKLOG_GROUP: u64 = 64;
const INDEX_BYTES: usize = size_of::<u64>();

thread_local! {
    /// Kept between calls, so that a write does not pay for growing its buffers.
    static BATCH: RefCell<LogBatch> = RefCell::default();
    static ENTRIES: RefCell<Vec<BytesValue>> = RefCell::default();
}

/// Entries must be protobuf messages that know their index: here, plain bytes that start with it.
struct IndexThenBody;

impl MessageExt for IndexThenBody {
    type Entry = BytesValue;

    fn index(entry: &BytesValue) -> u64 {
        u64::from_le_bytes(*entry.value.first_chunk().expect("an entry starts with its index"))
    }
}

struct RaftEngine {
    engine: Arc<Engine>,
    keys_per_group: u64,
    /// The purging thread ends when the sender is dropped.
    purger: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl RaftEngine {
    fn open(folder: &Path, workload: Workload) -> Result<Self> {
        let engine = Arc::new(Engine::open(Config {
            dir: folder.to_str().context("raft-engine needs a path in UTF-8")?.to_owned(),
            batch_compression_threshold: ReadableSize(0),
            target_file_size: ReadableSize::mb(16),
            purge_threshold: ReadableSize::mb(128),
            enable_log_recycle: true,
            prefill_for_recycle: workload.pile != Pile::Restarted,
            ..Config::default()
        })?);
        let (stop, stopped) = mpsc::channel();
        let purged = engine.clone();
        let purger = thread::spawn(move || {
            let mut interval = PURGE_INTERVAL;
            while stopped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                let began = Instant::now();
                let groups = purged.raft_groups().len();
                if stored_keys(&purged).map(|keys| keys.end - keys.start).sum::<u64>() <= PURGED_ENTRIES_MAX {
                    purged.purge_expired_files().expect("raft-engine cannot purge");
                }
                // A purge visits every group, so with very many it comes less often.
                if groups > GROUPS_AT_FULL_PACE_MAX {
                    interval = PURGE_INTERVAL.max(20 * began.elapsed());
                }
            }
        });
        let keys_per_group = match workload.pile {
            Pile::None => KEYS_PER_CLIENT,
            _ => (BATCHES_PER_BACKLOG_GROUP * workload.batch_size as u64).next_power_of_two().max(1024),
        };
        Ok(Self { engine, keys_per_group, purger: Some((stop, purger)) })
    }

    /// Each group that `keys` reach into, with its share of them. A key is its entry's index.
    fn by_group(&self, keys: Range<u64>) -> impl Iterator<Item = (u64, Range<u64>)> {
        let size = self.keys_per_group;
        let groups = keys.start / size..keys.end.div_ceil(size);
        groups.map(move |group| (group, keys.start.max(group * size)..keys.end.min((group + 1) * size)))
    }

    fn write_synced(&self, build: impl FnOnce(&mut LogBatch) -> raft_engine::Result<()>) -> Result<()> {
        BATCH.with_borrow_mut(|batch| {
            build(batch)?;
            self.engine.write(batch, true)?;
            Ok(())
        })
    }
}

/// The keys of each group that holds any.
fn stored_keys(engine: &Engine) -> impl Iterator<Item = Range<u64>> {
    let groups = engine.raft_groups().into_iter();
    groups.filter_map(|group| Some(engine.first_index(group)?..engine.last_index(group)? + 1))
}

impl Drop for RaftEngine {
    fn drop(&mut self) {
        if let Some((stop, purger)) = self.purger.take() {
            drop(stop);
            purger.join().expect("the figure is void if files were not recycled");
        }
    }
}

impl OrderedStore for RaftEngine {
    fn first_and_last(&self, keys: Range<u64>) -> Result<Option<(u64, u64)>> {
        let stored = stored_keys(&self.engine).filter(|stored| keys.contains(&stored.start));
        let whole = stored.reduce(|one, other| one.start.min(other.start)..one.end.max(other.end));
        Ok(whole.map(|whole| (whole.start, whole.end - 1)))
    }

    fn insert(&self, first_key: u64, bodies: &[Bytes]) -> Result<()> {
        ENTRIES.with_borrow_mut(|entries| {
            entries.resize_with(bodies.len(), BytesValue::new);
            for ((entry, body), index) in entries.iter_mut().zip(bodies).zip(first_key..) {
                entry.value.clear();
                entry.value.extend_from_slice(&index.to_le_bytes());
                entry.value.extend_from_slice(body);
            }
            self.write_synced(|batch| {
                self.by_group(first_key..first_key + bodies.len() as u64).try_for_each(|(group, keys)| {
                    let share = (keys.start - first_key) as usize..(keys.end - first_key) as usize;
                    batch.add_entries::<IndexThenBody>(group, &entries[share])
                })
            })
        })
    }

    fn read(&self, keys: Range<u64>, read: &mut dyn FnMut(&[u8])) -> Result<()> {
        for (group, keys) in self.by_group(keys) {
            let mut entries = Vec::with_capacity(keys.clone().count());
            self.engine.fetch_entries_to::<IndexThenBody>(group, keys.start, keys.end, None, &mut entries)?;
            entries.iter().for_each(|entry| read(&entry.value[INDEX_BYTES..]));
        }
        Ok(())
    }

    fn remove(&self, keys: Range<u64>) -> Result<()> {
        self.write_synced(|batch| {
            for (group, keys) in self.by_group(keys) {
                batch.add_command(group, Command::Compact { index: keys.end });
            }
            Ok(())
        })
    }
}

impl Log for RaftEngine {
    /// Each record replaces its client's last, which frees the files without any further write.
    fn append(&self, client: usize, record: &[u8]) -> Result<()> {
        self.write_synced(|batch| batch.put(client as u64, b"k".to_vec(), record.to_vec()))
    }
}
