//! RocksDB, with one column family. Every write is synced, and it groups concurrent ones.
//!
//! Settings: no compression; 64 KiB blocks, since reads are scans; recycled log files, written once
//! beforehand unless a restart is timed, so that a sync changes no metadata. One range deletion completes a
//! batch, and receives skip the costly check for such deletions, since they never ask for a deleted key.
//! That favours `drain` over `disk`: the deletions are too small to prompt a flush, so the files stay.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use bytes::Bytes;
use rocksdb::{
    BlockBasedOptions, DB, DBCompressionType, DBRawIterator, Options, ReadOptions, WriteBatch, WriteOptions,
};

use super::key_range::OrderedStore;
use super::{Contestant, Pile, Role, Store, Workload};

pub const CONTESTANT: Contestant =
    Contestant { name: "rocksdb", role: Role::LogStructuredPeer, open_store: Some(open), open_log: None };

const MEMTABLE_BYTES: usize = 64 << 20;

struct RocksDb {
    database: DB,
    synced: WriteOptions,
}

fn open(folder: &Path, workload: Workload) -> Result<Box<dyn Store>> {
    let mut table = BlockBasedOptions::default();
    table.set_block_size(64 << 10);
    let mut options = Options::default();
    options.create_if_missing(true);
    options.set_block_based_table_factory(&table);
    options.set_compression_type(DBCompressionType::None);
    options.set_write_buffer_size(MEMTABLE_BYTES);
    options.set_max_write_buffer_number(4);
    options.set_recycle_log_file_num(4);
    options.set_allow_concurrent_memtable_write(workload.batch_size > 1);
    // Spares the restart a flush. The crate has no setter for it.
    let options = options.get_options_from_string("avoid_flush_during_recovery=true")?;

    let mut synced = WriteOptions::default();
    synced.set_sync(true);
    let store = RocksDb { database: DB::open(&options, folder)?, synced };
    if workload.pile != Pile::Restarted {
        store.prefill_logs()?;
    }
    Ok(Box::new(store))
}

impl RocksDb {
    /// Fills and retires both of the log files that take turns, which a long run would do by itself.
    fn prefill_logs(&self) -> Result<()> {
        let filler = vec![1; MEMTABLE_BYTES];
        for _ in 0..2 {
            let mut batch = WriteBatch::default();
            batch.put(b"filler", &filler);
            batch.delete(b"filler");
            self.database.write_opt(batch, &self.synced)?;
            self.database.flush()?;
        }
        Ok(())
    }

    fn cursor(&self, keys: Range<u64>, mut options: ReadOptions) -> DBRawIterator<'_> {
        options.set_iterate_range(keys.start.to_be_bytes()..keys.end.to_be_bytes());
        self.database.raw_iterator_opt(options)
    }
}

fn key_at(cursor: &DBRawIterator) -> Result<Option<u64>> {
    cursor.status()?;
    Ok(cursor.key().map(TryInto::try_into).transpose()?.map(u64::from_be_bytes))
}

impl OrderedStore for RocksDb {
    fn first_and_last(&self, keys: Range<u64>) -> Result<Option<(u64, u64)>> {
        let mut cursor = self.cursor(keys, ReadOptions::default());
        cursor.seek_to_first();
        let first = key_at(&cursor)?;
        cursor.seek_to_last();
        Ok(first.zip(key_at(&cursor)?))
    }

    fn insert(&self, first_key: u64, bodies: &[Bytes]) -> Result<()> {
        let mut batch = WriteBatch::with_capacity_bytes(bodies.iter().map(|body| body.len() + 32).sum());
        (first_key..).zip(bodies).for_each(|(key, body)| batch.put(key.to_be_bytes(), body));
        Ok(self.database.write_opt(batch, &self.synced)?)
    }

    fn read(&self, keys: Range<u64>, read: &mut dyn FnMut(&[u8])) -> Result<()> {
        if keys.end - keys.start == 1 {
            self.database.get_pinned(keys.start.to_be_bytes())?.inspect(|body| read(body));
            return Ok(());
        }
        let mut options = ReadOptions::default();
        #[allow(deprecated, reason = "nothing replaces it, and it still works")]
        options.set_ignore_range_deletions(true);
        let mut cursor = self.cursor(keys, options);
        cursor.seek_to_first();
        while let Some(body) = cursor.value() {
            read(body);
            cursor.next();
        }
        Ok(cursor.status()?)
    }

    fn remove(&self, keys: Range<u64>) -> Result<()> {
        let mut batch = WriteBatch::default();
        match keys.end - keys.start {
            1 => batch.delete(keys.start.to_be_bytes()),
            _ => batch.delete_range(keys.start.to_be_bytes(), keys.end.to_be_bytes()),
        }
        Ok(self.database.write_opt(batch, &self.synced)?)
    }
}
