//! fjall, with one keyspace. It has no range removal, so a completion writes a tombstone for each key.
//!
//! Settings: no compression; no filters, since every read finds its key; 64 KiB blocks, since reads are
//! scans. A batch is committed unsynced and then persisted with fdatasync: a synced commit holds the
//! journal's lock from write to sync, whereas this way one thread's sync can carry another's batch.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use bytes::Bytes;
use fjall::config::{BlockSizePolicy, CompressionPolicy, FilterPolicy};
use fjall::{
    CompressionType, Database, Guard, Keyspace, KeyspaceCreateOptions, OwnedWriteBatch, PersistMode,
};

use super::key_range::OrderedStore;
use super::{Contestant, Role, Store, Workload};

pub const CONTESTANT: Contestant =
    Contestant { name: "fjall", role: Role::LogStructuredPeer, open_store: Some(open), open_log: None };

struct Fjall {
    messages: Keyspace,
    database: Database,
}

fn open(folder: &Path, _workload: Workload) -> Result<Box<dyn Store>> {
    let builder = Database::builder(folder).journal_compression(CompressionType::None);
    let database = builder.manual_journal_persist(true).open()?;
    let messages = database.keyspace("messages", || {
        KeyspaceCreateOptions::default()
            .data_block_compression_policy(CompressionPolicy::disabled())
            .data_block_size_policy(BlockSizePolicy::all(64 << 10))
            .filter_policy(FilterPolicy::disabled())
    })?;
    Ok(Box::new(Fjall { messages, database }))
}

impl Fjall {
    fn scan(&self, keys: Range<u64>) -> fjall::Iter {
        self.messages.range(keys.start.to_be_bytes()..keys.end.to_be_bytes())
    }

    fn write_synced(&self, count: usize, build: impl FnOnce(&mut OwnedWriteBatch)) -> Result<()> {
        let mut batch = OwnedWriteBatch::with_capacity(self.database.clone(), count);
        build(&mut batch);
        batch.commit()?;
        Ok(self.database.persist(PersistMode::SyncData)?)
    }
}

impl OrderedStore for Fjall {
    fn first_and_last(&self, keys: Range<u64>) -> Result<Option<(u64, u64)>> {
        let key_of = |found: Guard| anyhow::Ok(u64::from_be_bytes(found.key()?.as_ref().try_into()?));
        let first = self.scan(keys.clone()).next().map(key_of).transpose()?;
        let last = self.scan(keys).next_back().map(key_of).transpose()?;
        Ok(first.zip(last))
    }

    fn insert(&self, first_key: u64, bodies: &[Bytes]) -> Result<()> {
        self.write_synced(bodies.len(), |batch| {
            for (key, body) in (first_key..).zip(bodies) {
                batch.insert(&self.messages, key.to_be_bytes(), body.as_ref());
            }
        })
    }

    fn read(&self, keys: Range<u64>, read: &mut dyn FnMut(&[u8])) -> Result<()> {
        if keys.end - keys.start == 1 {
            self.messages.get(keys.start.to_be_bytes())?.inspect(|body| read(body));
            return Ok(());
        }
        for found in self.scan(keys) {
            read(&found.value()?);
        }
        Ok(())
    }

    fn remove(&self, keys: Range<u64>) -> Result<()> {
        self.write_synced(keys.clone().count(), |batch| {
            keys.for_each(|key| batch.remove(&self.messages, key.to_be_bytes()));
        })
    }
}
