//! Files that wait to become segments: recycled ones, and new ones made ahead of need.
//!
//! A durable write into blocks that were written before needs no commit of the filesystem's journal,
//! and takes half the time. Spares are in no manifest: any segment file that is not listed is one.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use super::pool::{Chore, Pool, Spare};
use crate::disk::{Access, BLOCK_BYTES, Buffer, Directory, FileName};
use crate::error::contain_panic;
use crate::format::Salt;
use crate::format::manifest::{Manifest, SEGMENT_KIND, segment_file};
use crate::sync::unpoisoned;
use crate::{Error, Options, Result};

/// Short enough that a commit which queues behind one hardly notices.
const FILL_BYTES: u32 = 256 << 10;
/// How long a failure to make a file stands as the answer, before another try is made.
const FAILURE_LIFE: Duration = Duration::from_millis(100);

/// Removing a segment can stall commits for many milliseconds, where the filesystem discards its
/// blocks. So surplus files go once the log has been quiet for a moment, or else after a while.
const QUIET: Duration = Duration::from_millis(100);
const SURPLUS_LIFE: Duration = Duration::from_secs(10);

/// Whether the log has space for an append.
#[derive(Clone, Debug)]
pub enum Room {
    /// The space is set aside, so the write cannot meet a full disk.
    Enough,
    /// A file is being made. Ask again in a moment.
    Soon,
    /// No file could be made, for this reason.
    None(Error),
}

pub(crate) struct Spares {
    directory: Directory,
    background: bool,
    pool: Mutex<Pool>,
    changed: Condvar,
    /// The pool's size, for those who must not take its lock.
    bytes: AtomicU64,
    closing: AtomicBool,
    /// Somebody waits for a file, so filling one can wait.
    hurry: AtomicBool,
    /// Zero-filling would halve the bandwidth of a bulk load, which gains little from it.
    commits_are_small: AtomicBool,
    /// Whether there has been a commit since the thread last cleared this.
    wrote: AtomicBool,
}

/// An empty pool, and the segment files that the manifest does not list.
fn survey(directory: &Directory, manifest: &Manifest, options: &Options) -> Result<(Pool, Vec<FileName>)> {
    let mut names = directory.list(SEGMENT_KIND)?;
    let newest_bytes = manifest.segments.last().map_or(0, |segment| segment.capacity);
    let pool = Pool::new(names.iter().map(|name| name.number).collect(), newest_bytes, options);
    let listed: HashSet<u32> = manifest.segments.iter().map(|segment| segment.file).collect();
    names.retain(|name| !listed.contains(&name.number));
    Ok((pool, names))
}

impl Spares {
    /// Takes over the segment files that the manifest does not list.
    pub(crate) fn adopt(directory: &Directory, manifest: &Manifest, options: &Options) -> Result<Spares> {
        let (mut pool, unlisted) = survey(directory, manifest, options)?;
        for name in unlisted {
            let file = directory.open(name, Access::Durable)?;
            // Its maker may have been killed before it flushed the length.
            file.sync()?;
            let usable = options.segment_bytes_min()..=options.segment_bytes_max;
            match u32::try_from(file.size()?) {
                Ok(capacity) if usable.contains(&capacity) && capacity % BLOCK_BYTES as u32 == 0 => {
                    pool.add(Spare { file: name.number, capacity, written: true });
                }
                _ => directory.remove(name)?,
            }
        }
        Ok(Spares::new(directory, pool, options))
    }

    /// Only measures those files, for a log that is read-only.
    pub(crate) fn count(directory: &Directory, manifest: &Manifest, options: &Options) -> Result<Spares> {
        let (mut pool, unlisted) = survey(directory, manifest, options)?;
        let sizes =
            unlisted.into_iter().filter_map(|name| directory.open(name, Access::Read).ok()?.size().ok());
        pool.bytes = sizes.sum();
        let spares = Spares::new(directory, pool, options);
        spares.close();
        Ok(spares)
    }

    fn new(directory: &Directory, pool: Pool, options: &Options) -> Spares {
        Spares {
            directory: directory.clone(),
            background: options.background,
            bytes: AtomicU64::new(pool.bytes),
            pool: Mutex::new(pool),
            changed: Condvar::new(),
            closing: AtomicBool::new(false),
            hurry: AtomicBool::new(false),
            commits_are_small: AtomicBool::new(true),
            wrote: AtomicBool::new(false),
        }
    }

    fn with_pool<T>(&self, work: impl FnOnce(&mut Pool) -> T) -> T {
        let mut pool = unpoisoned(self.pool.lock());
        let result = work(&mut pool);
        self.bytes.store(pool.bytes, Relaxed);
        result
    }

    /// Changes the pool, and has the thread look at what that leaves to do.
    fn change<T>(&self, work: impl FnOnce(&mut Pool) -> T) -> T {
        let result = self.with_pool(work);
        self.changed.notify_one();
        result
    }

    /// The file for a segment of at least `bytes`, or else the size to make one. Does no I/O.
    pub(crate) fn take(&self, bytes: u32, full_bytes: u32, log_bytes: u64) -> Result<Spare, u32> {
        self.change(|pool| {
            pool.adapt(full_bytes, log_bytes);
            pool.take(bytes)
        })
    }

    pub(crate) fn new_salt(&self) -> Salt {
        Salt(self.directory.salt())
    }

    /// The file for a new log's first segment.
    pub(crate) fn first(&self) -> Result<Spare> {
        self.with_pool(|pool| pool.take(0)).or_else(|capacity| self.fill(self.make(capacity)?))
    }

    /// Keeps a file that the manifest no longer lists, or removes it.
    pub(crate) fn recycle(&self, spare: Spare) -> Result<()> {
        let kept = self.change(|pool| pool.wants(&spare).then(|| pool.add(spare)).is_some());
        if kept { Ok(()) } else { self.remove(spare) }
    }

    /// Whether `leave` bytes of spares remain, after a segment of at least `bytes` if one is needed.
    pub(crate) fn room(&self, bytes: Option<u32>, leave: u64) -> Room {
        let room = self.with_pool(|pool| {
            if pool.can_give(bytes, leave) {
                return Room::Enough;
            }
            match &pool.failure {
                Some((error, at)) if self.background && at.elapsed() < FAILURE_LIFE => {
                    Room::None(error.clone())
                }
                _ => {
                    pool.ask_for(bytes);
                    Room::Soon
                }
            }
        });
        match room {
            Room::Soon if self.background => {
                self.hurry.store(true, Relaxed);
                self.changed.notify_one();
                Room::Soon
            }
            Room::Soon => {
                let failure = self.replenish().err();
                let enough = self.with_pool(|pool| pool.can_give(bytes, leave));
                if enough { Room::Enough } else { failure.map_or(Room::Soon, Room::None) }
            }
            other => other,
        }
    }

    /// The owner may have freed space, so a failure is tried again.
    pub(crate) fn set_reserve(&self, bytes: u64) {
        self.change(|pool| (pool.reserve_bytes, pool.failure) = (bytes, None));
    }

    /// Removes a file, if `leave` bytes remain without it.
    pub(crate) fn surrender(&self, leave: u64) -> bool {
        let least = self.with_pool(|pool| {
            // The thread must not take the space straight back.
            let full = std::io::Error::from(std::io::ErrorKind::StorageFull);
            let error = Error::Io {
                action: "keep a reserve in",
                path: self.directory.path().to_owned(),
                cause: full.into(),
            };
            pool.failure = Some((error, Instant::now()));
            pool.take_least(leave).or_else(|| pool.promised.take().and_then(|_| pool.take_least(leave)))
        });
        // Some filesystems give the blocks back only once the removal is durable.
        least.is_some_and(|spare| self.remove(spare).and_then(|()| self.directory.sync()).is_ok())
    }

    pub(crate) fn files(&self) -> usize {
        self.with_pool(|pool| pool.files())
    }

    pub(crate) fn is_starved(&self) -> bool {
        self.with_pool(|pool| {
            pool.is_short() && pool.failure.as_ref().is_some_and(|(error, _)| error.is_disk_full())
        })
    }

    fn remove(&self, spare: Spare) -> Result<()> {
        self.directory.remove(segment_file(spare.file))
    }

    /// Makes a file, durable in name and length.
    pub(crate) fn make(&self, capacity: u32) -> Result<Spare> {
        let spare = Spare { file: self.with_pool(Pool::unused_file), capacity, written: false };
        let made = self.directory.open(segment_file(spare.file), Access::Create).and_then(|file| {
            file.allocate(capacity.into())?;
            file.sync()?;
            self.directory.sync()
        });
        made.map(|()| spare).inspect_err(|_| drop(self.remove(spare)))
    }

    /// Writes zeros over a file, unless that stops being worth it.
    fn fill(&self, spare: Spare) -> Result<Spare> {
        let file = self.directory.open(segment_file(spare.file), Access::Write)?;
        let zeros = Buffer::new(FILL_BYTES as usize);
        for offset in (0..spare.capacity).step_by(FILL_BYTES as usize) {
            if !self.may_fill() {
                return Ok(spare);
            }
            file.write_at(&zeros[..FILL_BYTES.min(spare.capacity - offset) as usize], offset.into())?;
        }
        file.sync().map(|()| Spare { written: true, ..spare })
    }

    fn may_fill(&self) -> bool {
        self.commits_are_small.load(Relaxed) && !self.hurry.load(Relaxed) && !self.closing.load(Relaxed)
    }

    fn next_chore(&self, pool: &mut Pool, may_remove: bool) -> Option<Chore> {
        self.hurry.store(false, Relaxed);
        let chore =
            if self.closing.load(Relaxed) { None } else { pool.next_chore(self.may_fill(), may_remove) };
        self.bytes.store(pool.bytes, Relaxed);
        chore
    }

    fn perform(&self, chore: Chore) -> Result<()> {
        match chore {
            Chore::Make(capacity) => self.make_or_smaller(capacity),
            Chore::Remove(spare) => contain_panic(self.directory.path(), || self.remove(spare)),
            Chore::Fill(spare) => {
                let filled = contain_panic(self.directory.path(), || self.fill(spare));
                // One that cannot be filled is still of use, and is not tried again.
                let spare = filled.clone().unwrap_or(Spare { written: true, ..spare });
                self.with_pool(|pool| pool.put_back(spare));
                filled.map(drop)
            }
        }
    }

    /// What is left of a nearly full disk goes into smaller files.
    fn make_or_smaller(&self, mut capacity: u32) -> Result<()> {
        loop {
            let made = contain_panic(self.directory.path(), || self.make(capacity));
            let outcome = self.with_pool(|pool| match made {
                Ok(spare) => {
                    pool.add_made(spare);
                    Some(Ok(()))
                }
                Err(error) if error.is_disk_full() && capacity > pool.segment_bytes_min.max(pool.request) => {
                    capacity = pool.half_of(capacity).max(pool.request.next_multiple_of(BLOCK_BYTES as u32));
                    None
                }
                Err(error) => {
                    (pool.failure, pool.request) = (Some((error.clone(), Instant::now())), 0);
                    Some(Err(error))
                }
            });
            if let Some(outcome) = outcome {
                return outcome;
            }
        }
    }

    /// Does the chores that there are, on the calling thread.
    pub(crate) fn replenish(&self) -> Result<()> {
        self.with_pool(|pool| pool.failure = None);
        std::iter::from_fn(|| self.with_pool(|pool| self.next_chore(pool, true)))
            .try_for_each(|chore| self.perform(chore))
    }

    /// The body of the thread that does the chores.
    pub(crate) fn keep_replenished(&self) {
        let (mut surplus_since, mut quiet) = (None, false);
        let mut pool = unpoisoned(self.pool.lock());
        while !self.closing.load(Relaxed) {
            surplus_since = pool.surplus().map(|_| surplus_since.unwrap_or_else(Instant::now));
            quiet &= !self.wrote.load(Relaxed);
            let overdue = surplus_since.is_some_and(|since| since.elapsed() > SURPLUS_LIFE);
            let Some(chore) = self.next_chore(&mut pool, quiet || overdue) else {
                if surplus_since.is_none() {
                    pool = unpoisoned(self.changed.wait(pool));
                    continue;
                }
                self.wrote.store(false, Relaxed);
                let (woken, wait) = unpoisoned(self.changed.wait_timeout(pool, QUIET));
                (pool, quiet) = (woken, wait.timed_out());
                continue;
            };
            drop(pool);
            if let Err(error) = self.perform(chore) {
                tracing::warn!(%error, "a spare segment could not be prepared");
            }
            pool = unpoisoned(self.pool.lock());
        }
    }

    /// Removes the files that are not wanted, on the calling thread.
    pub(crate) fn shed_surplus(&self) -> Result<()> {
        self.with_pool(|pool| pool.promised = None);
        std::iter::from_fn(|| self.with_pool(Pool::take_surplus)).try_for_each(|spare| self.remove(spare))
    }

    pub(crate) fn note_commit(&self, small: bool) {
        self.wrote.store(true, Relaxed);
        self.commits_are_small.store(small, Relaxed);
    }

    #[inline]
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub(crate) fn close(&self) {
        self.change(|_| self.closing.store(true, Relaxed));
    }
}
