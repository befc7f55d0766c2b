//! SQLite, with one table keyed by its row id, and prepared statements.
//!
//! Settings: WAL with `synchronous=FULL`; exclusive locking, which saves the file locks of each transaction;
//! pages as large as a batch can fill, from 4 to 64 KiB. Clients share one connection behind a mutex: SQLite
//! admits one writer at a time, and makes other connections poll with sleeps.
//!
//! The bundled build syncs with fsync, unless `LIBSQLITE3_FLAGS=-DHAVE_FDATASYNC` is set when it is compiled.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use bytes::Bytes;
use parking_lot::Mutex;
use rusqlite::Connection;

use super::key_range::OrderedStore;
use super::{Contestant, Role, Store, Workload};

pub const CONTESTANT: Contestant =
    Contestant { name: "sqlite", role: Role::BTreePeer, open_store: Some(open), open_log: None };

struct Sqlite(Mutex<Connection>);

fn open(folder: &Path, workload: Workload) -> Result<Box<dyn Store>> {
    // A commit rewrites a few pages beside those that it fills, so they must be small next to a batch.
    let page_bytes = (workload.batch_size * workload.body_bytes / 16).next_power_of_two();
    let connection = Connection::open(folder.join("queue.sqlite"))?;
    connection.pragma_update(None, "page_size", page_bytes.clamp(4 << 10, 64 << 10) as i64)?;
    connection.execute_batch(
        "PRAGMA locking_mode = EXCLUSIVE;
         PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         CREATE TABLE IF NOT EXISTS messages (key INTEGER PRIMARY KEY, body BLOB NOT NULL);",
    )?;
    Ok(Box::new(Sqlite(Mutex::new(connection))))
}

fn bounds(keys: Range<u64>) -> [i64; 2] {
    [keys.start.cast_signed(), keys.end.cast_signed()]
}

impl OrderedStore for Sqlite {
    fn first_and_last(&self, keys: Range<u64>) -> Result<Option<(u64, u64)>> {
        // Asked for together, the minimum and the maximum would take a scan.
        let query = "SELECT (SELECT min(key) FROM messages WHERE key >= ?1 AND key < ?2),
                            (SELECT max(key) FROM messages WHERE key >= ?1 AND key < ?2)";
        let (first, last): (Option<i64>, Option<i64>) =
            self.0.lock().query_row(query, bounds(keys), |row| row.try_into())?;
        Ok(first.map(i64::cast_unsigned).zip(last.map(i64::cast_unsigned)))
    }

    fn insert(&self, first_key: u64, bodies: &[Bytes]) -> Result<()> {
        let connection = self.0.lock();
        connection.prepare_cached("BEGIN")?.execute([])?;
        let mut insert = connection.prepare_cached("INSERT INTO messages VALUES (?1, ?2)")?;
        for (key, body) in (first_key.cast_signed()..).zip(bodies) {
            insert.execute((key, body.as_ref()))?;
        }
        connection.prepare_cached("COMMIT")?.execute([])?;
        Ok(())
    }

    fn read(&self, keys: Range<u64>, read: &mut dyn FnMut(&[u8])) -> Result<()> {
        let connection = self.0.lock();
        let mut select =
            connection.prepare_cached("SELECT body FROM messages WHERE key >= ?1 AND key < ?2")?;
        let mut rows = select.query(bounds(keys))?;
        while let Some(row) = rows.next()? {
            read(row.get_ref(0)?.as_blob()?);
        }
        Ok(())
    }

    fn remove(&self, keys: Range<u64>) -> Result<()> {
        let connection = self.0.lock();
        connection
            .prepare_cached("DELETE FROM messages WHERE key >= ?1 AND key < ?2")?
            .execute(bounds(keys))?;
        Ok(())
    }
}
