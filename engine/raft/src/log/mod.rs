//! openraft's log on `restante-wal`. Nothing is overwritten: cutting the tail appends a record that says
//! so, and a purge gives up the segments before the first entry that is left.

mod confirmer;
mod index;
mod record;

use std::fmt::{self, Debug};
use std::io;
use std::ops::RangeBounds;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use openraft::entry::RaftEntry;
use openraft::storage::{IOFlushed, LogState, RaftLogStorage};
use openraft::type_config::TypeConfigExt;
use openraft::type_config::alias::{LogIdOf, VoteOf};
use openraft::{OptionalSend, RaftLogReader, RaftTypeConfig};
use restante_wal::{Batch, Commit, Log, Options, Position, RECORD_HEADER_BYTES, Recovery};

use self::confirmer::Confirmer;
use self::index::{Index, Marks, Slot};

/// What one request to a follower carries, unless a single entry is larger.
const REQUEST_BYTES: u64 = 1 << 20;

/// A log store for any openraft application. Clones are the same log, and serve as its readers.
///
/// Appends that come while a write is under way share the next. It holds the latest 16 MiB of entries
/// in memory, and 24 bytes for each older one. Entries are stored in postcard's encoding, which does not
/// describe itself, so their types must not change, nor need `deserialize_any`.
///
/// ```
/// openraft::declare_raft_types!(pub Mine: D = String, R = ());
///
/// # let folder = tempfile::tempdir()?;
/// let log = restante_raft::LogStore::<Mine>::open(folder.path())?; // For `openraft::Raft::new`.
/// # Ok::<_, std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct LogStore<C: RaftTypeConfig> {
    shared: Arc<Shared<C>>,
    confirmer: Confirmer<C>,
}

struct Shared<C: RaftTypeConfig> {
    log: Log,
    index: Mutex<Index<C>>,
}

enum Unreadable {
    Log(restante_wal::Error),
    Record(io::Error),
}

impl From<restante_wal::Error> for Unreadable {
    fn from(error: restante_wal::Error) -> Unreadable {
        Unreadable::Log(error)
    }
}

/// A log that has been read, and is as yet unchanged.
pub(crate) struct Replayed<C: RaftTypeConfig> {
    recovery: Recovery,
    index: Index<C>,
}

impl<C: RaftTypeConfig> Replayed<C> {
    pub(crate) fn at(path: &Path) -> io::Result<Replayed<C>> {
        Replayed::of(Options::new().recover(path).map_err(io::Error::other)?)
    }

    fn of(mut recovery: Recovery) -> io::Result<Replayed<C>> {
        let mut index = Index::new();
        // The records that are left come after those that the root stands in for.
        if let Some(marks) = record::in_root(recovery.root())? {
            index.replay(Position::ZERO, marks)?;
        }
        match recovery.replay(Position::ZERO, |position, record| {
            index.replay(position, record).map_err(Unreadable::Record)
        }) {
            Ok(()) => Ok(Replayed { recovery, index }),
            Err(Unreadable::Log(error)) => Err(io::Error::other(error)),
            Err(Unreadable::Record(error)) => Err(error),
        }
    }

    pub(crate) fn open(self) -> io::Result<LogStore<C>> {
        if let Some(error) = self.recovery.manifest_damage() {
            tracing::warn!(%error, "the raft log has got round damage");
        }
        let log = self.recovery.finish().map_err(io::Error::other)?;
        let confirmer = Confirmer::start()?;
        Ok(LogStore { shared: Arc::new(Shared { log, index: Mutex::new(self.index) }), confirmer })
    }
}

impl<C: RaftTypeConfig> LogStore<C> {
    /// Opens the log in a directory, and makes it if there is none. It blocks.
    pub fn open(path: impl AsRef<Path>) -> io::Result<LogStore<C>> {
        Replayed::at(path.as_ref())?.open()
    }

    /// The same with the log's own [`Options`].
    pub fn recover(recovery: Recovery) -> io::Result<LogStore<C>> {
        Replayed::of(recovery)?.open()
    }

    /// Flushes the log, and frees its directory. It blocks. Dropping the last clone does the same.
    pub fn close(&self) -> io::Result<()> {
        self.shared.log.close().map_err(io::Error::other)
    }

    /// The last entry that a purge must take so that the rest fill no more than `bytes` of segments, beside the newest.
    pub fn last_beyond(&self, bytes: u64) -> Option<u64> {
        let (mut newer_bytes, segments) = (0, self.shared.log.segments());
        let too_old = segments.iter().rev().skip(1).find(|segment| {
            newer_bytes += segment.bytes;
            newer_bytes > bytes
        })?;
        let slots = &self.index().slots;
        let count = slots.partition_point(|slot| slot.position.segment() <= too_old.number);
        Some(slots[count.checked_sub(1)?].index)
    }

    pub(crate) fn wal(&self) -> &Log {
        &self.shared.log
    }

    fn index(&self) -> MutexGuard<'_, Index<C>> {
        self.shared.index.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self, record: &[u8]) -> io::Result<()> {
        let mut batch = Batch::new();
        batch.push(record);
        self.shared.log.append(&batch).map(drop).map_err(io::Error::other)
    }

    /// About a request's worth, which share one append and one buffer.
    fn write_some(&self, entries: &mut impl Iterator<Item = C::Entry>) -> io::Result<()> {
        let (mut batch, mut ends) = (Batch::new(), Vec::new());
        while batch.bytes() < REQUEST_BYTES as usize
            && let Some(entry) = entries.next()
        {
            batch = batch.with_written(|out| record::encode(out, record::ENTRY, &(entry.index(), &entry)))?;
            ends.push((entry.index(), batch.bytes()));
        }
        let first = self.shared.log.append(&batch).map_err(io::Error::other)?.start;
        // The cache counts what the records take, and not what growing has left spare.
        let records = Bytes::from(Vec::from(batch.into_bytes()).into_boxed_slice());
        let (mut table, durable, mut start) = (self.index(), self.shared.log.durable(), 0);
        for (index, end) in ends {
            let record = records.slice(start + RECORD_HEADER_BYTES..end);
            let slot = Slot { index, position: first.advanced(start as u32), bytes: record.len() as u32 };
            table.append(slot, record, durable);
            start = end;
        }
        Ok(())
    }

    fn commit(&self) -> Commit {
        self.shared.log.commit(self.shared.log.end())
    }

    /// Gives the record, which is on its way to the disk.
    fn change_marks(&self, change: impl FnOnce(&mut Marks<C>)) -> io::Result<Vec<u8>> {
        let mut index = self.index();
        let mut marks = index.marks.clone();
        change(&mut marks);
        let record = record::encode(Vec::new(), record::MARKS, &marks)?;
        self.write(&record)?;
        index.set_marks(marks);
        Ok(record)
    }

    /// As many as fit `bytes_max`, and at least one.
    async fn read(&self, range: impl RangeBounds<u64>, bytes_max: u64) -> io::Result<Vec<C::Entry>> {
        let mut bytes = 0;
        let fits = |(slot, _): &(Slot, _)| {
            let is_first = bytes == 0;
            bytes += u64::from(slot.bytes);
            is_first || bytes <= bytes_max
        };
        let (slots, records): (Vec<_>, Vec<_>) = self.index().find(&range).take_while(fits).unzip();
        let on_disk = Vec::from_iter(
            slots
                .iter()
                .zip(&records)
                .filter(|(_, record)| record.is_none())
                .map(|(slot, _)| (slot.position, slot.bytes)),
        );
        let decode = |record: &[u8]| record::decode::<(u64, C::Entry)>(record).map(|(_, entry)| entry);
        let mut entries = Vec::new();
        if !on_disk.is_empty() {
            let mut reader = self.shared.log.reader();
            let read = C::spawn_blocking(move || {
                let mut found = Vec::with_capacity(on_disk.len());
                reader.read_many(&on_disk, |place, record| {
                    found.push((place, record.map_err(io::Error::other).and_then(decode)))
                });
                found.sort_by_key(|(place, _)| *place);
                found.into_iter().map(|(_, entry)| entry).collect::<io::Result<Vec<_>>>()
            });
            entries = read.await??;
        }
        for record in records.iter().flatten() {
            entries.push(decode(record)?);
        }
        Ok(entries)
    }
}

impl<C: RaftTypeConfig> RaftLogReader<C> for LogStore<C> {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<C::Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + OptionalSend,
    {
        self.read((range.start_bound().cloned(), range.end_bound().cloned()), u64::MAX).await
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<C::Entry>> {
        self.read(start..end, REQUEST_BYTES).await
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<C>>> {
        Ok(self.index().marks.vote.clone())
    }
}

impl<C: RaftTypeConfig> RaftLogStorage<C> for LogStore<C> {
    type LogReader = LogStore<C>;

    async fn get_log_state(&mut self) -> io::Result<LogState<C>> {
        let (last, last_purged_log_id) = {
            let index = self.index();
            (index.slots.back().map(|slot| slot.index), index.marks.purged.clone())
        };
        let last = self.read(last.unwrap_or(u64::MAX).., u64::MAX).await?.pop();
        Ok(LogState {
            last_log_id: last.map(|entry| entry.log_id()).or(last_purged_log_id.clone()),
            last_purged_log_id,
        })
    }

    async fn get_log_reader(&mut self) -> LogStore<C> {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<C>) -> io::Result<()> {
        self.change_marks(|marks| marks.vote = Some(vote.clone()))?;
        self.commit().await.map_err(io::Error::other)
    }

    /// It rides along with the next write. An older one is right too, and only has less applied at a restart.
    async fn save_committed(&mut self, committed: Option<LogIdOf<C>>) -> io::Result<()> {
        self.change_marks(|marks| marks.committed = committed).map(drop)
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogIdOf<C>>> {
        Ok(self.index().marks.committed.clone())
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<C>) -> io::Result<()>
    where
        I: IntoIterator<Item = C::Entry> + OptionalSend,
        I::IntoIter: OptionalSend,
    {
        let mut entries = entries.into_iter().peekable();
        while entries.peek().is_some() {
            self.write_some(&mut entries)?;
        }
        self.confirmer.confirm(self.commit(), callback)
    }

    async fn truncate_after(&mut self, last: Option<LogIdOf<C>>) -> io::Result<()> {
        let from = last.map_or(0, |last| last.index() + 1);
        self.write(&record::encode(Vec::new(), record::CUT, &from)?)?;
        self.index().cut(from);
        // A snapshot may be installed next, and must never be found beside entries that it has overruled.
        self.commit().await.map_err(io::Error::other)
    }

    async fn purge(&mut self, last: LogIdOf<C>) -> io::Result<()> {
        let root = record::root(&self.change_marks(|marks| marks.purged = Some(last))?);
        let (shared, commit) = (Arc::clone(&self.shared), self.commit());
        let first_kept = self.index().slots.front().map_or(shared.log.end(), |slot| slot.position).segment();
        let release = Vec::from_iter(
            shared.log.segments().iter().map(|segment| segment.number).filter(|number| *number < first_kept),
        );
        commit.await.map_err(io::Error::other)?;
        if release.is_empty() {
            return Ok(());
        }
        C::spawn_blocking(move || shared.log.publish(&root, &release)).await?.map_err(io::Error::other)
    }
}

impl<C: RaftTypeConfig> Debug for LogStore<C> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("LogStore").field(&self.shared.log.directory().path()).finish()
    }
}
