//! redb, with one table. It admits one writer at a time, and syncs each commit by itself.
//!
//! Settings: immediate durability, in one phase, which is one fdatasync a commit. Where a restart is timed it
//! uses quick repair, which costs a second sync and spares the restart a walk over the whole file.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use bytes::Bytes;
use redb::{Database, Durability, ReadOnlyTable, ReadableDatabase, ReadableTable, Table, TableDefinition};

use super::key_range::OrderedStore;
use super::{Contestant, Pile, Role, Store, Workload};

pub const CONTESTANT: Contestant =
    Contestant { name: "redb", role: Role::BTreePeer, open_store: Some(open), open_log: None };

const MESSAGES: TableDefinition<u64, &[u8]> = TableDefinition::new("messages");

struct Redb {
    database: Database,
    quick_repair: bool,
}

fn open(folder: &Path, workload: Workload) -> Result<Box<dyn Store>> {
    let path = folder.join("queue.redb");
    let is_new = !path.exists();
    let store = Redb { database: Database::create(path)?, quick_repair: workload.pile == Pile::Restarted };
    if is_new {
        // Readers cannot open the table before a writer has.
        store.write_synced(|_| Ok(()))?;
    }
    Ok(Box::new(store))
}

impl Redb {
    fn snapshot(&self) -> Result<ReadOnlyTable<u64, &'static [u8]>> {
        Ok(self.database.begin_read()?.open_table(MESSAGES)?)
    }

    fn write_synced(&self, change: impl FnOnce(&mut Table<u64, &[u8]>) -> redb::Result) -> Result<()> {
        let mut transaction = self.database.begin_write()?;
        transaction.set_durability(Durability::Immediate)?;
        transaction.set_quick_repair(self.quick_repair);
        change(&mut transaction.open_table(MESSAGES)?)?;
        Ok(transaction.commit()?)
    }
}

impl OrderedStore for Redb {
    fn first_and_last(&self, keys: Range<u64>) -> Result<Option<(u64, u64)>> {
        let table = self.snapshot()?;
        let first = table.range(keys.clone())?.next().transpose()?;
        let last = table.range(keys)?.next_back().transpose()?;
        Ok(first.zip(last).map(|((first, _), (last, _))| (first.value(), last.value())))
    }

    fn insert(&self, first_key: u64, bodies: &[Bytes]) -> Result<()> {
        self.write_synced(|table| {
            (first_key..).zip(bodies).try_for_each(|(key, body)| table.insert(key, body.as_ref()).map(drop))
        })
    }

    fn read(&self, keys: Range<u64>, read: &mut dyn FnMut(&[u8])) -> Result<()> {
        for found in self.snapshot()?.range(keys)? {
            read(found?.1.value());
        }
        Ok(())
    }

    fn remove(&self, keys: Range<u64>) -> Result<()> {
        self.write_synced(|table| table.retain_in(keys, |_, _| false))
    }
}
