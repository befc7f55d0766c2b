//! Files that wait to become segments: recycled ones, and new ones made ahead of need.
//!
//! A durable write into blocks that were written before needs no commit of the filesystem's journal,
//! and takes half the time. Spares are in no manifest: any segment file that is not listed is one.

use std::collections::{HashSet, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::disk::{Access, BLOCK_BYTES, Buffer, Directory};
use crate::format::manifest::{Manifest, SEGMENT_KIND, segment_file};
use crate::sync::unpoisoned;
use crate::{Options, Result};

/// Short enough that a commit which queues behind one hardly notices.
const FILL_BYTES: u32 = 256 << 10;
/// Segments double in size when one fills faster than this, and halve when one takes longer than that.
const BRISK: Duration = Duration::from_secs(10);
const SLUGGISH: Duration = Duration::from_secs(600);
const RETRY: Duration = Duration::from_millis(200);
/// Owners release segments in bursts, so a few more than the next one are worth keeping.
const RECYCLED_MAX: u64 = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Spare {
    pub(crate) file: u32,
    pub(crate) capacity: u32,
}

struct Pool {
    /// Recycled files come first, since their blocks are written.
    ready: VecDeque<Spare>,
    ready_bytes: u64,
    next_file: u32,
    /// The files that were there at the open. A stray one can make `next_file` wrap around to them.
    found_files: HashSet<u32>,
    /// The size of the files that are made now.
    segment_bytes: u32,
    last_taken: Instant,
}

impl Pool {
    fn wanted_bytes(&self) -> u64 {
        self.segment_bytes.into()
    }

    fn unused_file(&mut self) -> u32 {
        loop {
            let file = self.next_file;
            self.next_file = file.wrapping_add(1);
            if !self.found_files.contains(&file) {
                return file;
            }
        }
    }

    fn remove(&mut self, index: usize) -> Option<Spare> {
        self.ready.remove(index).inspect(|spare| self.ready_bytes -= u64::from(spare.capacity))
    }

    fn add(&mut self, spare: Spare, index: usize) {
        self.ready_bytes += u64::from(spare.capacity);
        self.ready.insert(index, spare);
    }
}

pub(crate) struct Spares {
    directory: Directory,
    options: Options,
    pool: Mutex<Pool>,
    changed: Condvar,
    closing: AtomicBool,
    /// Zero-filling would halve the bandwidth of a bulk load, which gains little from it.
    commits_are_small: AtomicBool,
}

impl Spares {
    /// Takes over the segment files that the manifest does not list.
    pub(crate) fn adopt(directory: &Directory, manifest: &Manifest, options: &Options) -> Result<Spares> {
        let names = directory.list(SEGMENT_KIND)?;
        let newest_bytes = manifest.segments.last().map_or(0, |segment| segment.capacity);
        let mut pool = Pool {
            ready: VecDeque::new(),
            ready_bytes: 0,
            next_file: names.last().map_or(1, |name| name.number.wrapping_add(1)),
            found_files: names.iter().map(|name| name.number).collect(),
            segment_bytes: newest_bytes.clamp(options.segment_bytes_min(), options.segment_bytes_max),
            last_taken: Instant::now(),
        };
        let listed: HashSet<u32> = manifest.segments.iter().map(|segment| segment.file).collect();
        for name in names.into_iter().filter(|name| !listed.contains(&name.number)) {
            let file = directory.open(name, Access::Durable)?;
            // Its maker may have been killed before it flushed the length.
            file.sync()?;
            let usable = options.segment_bytes_min()..=options.segment_bytes_max;
            match u32::try_from(file.size()?) {
                Ok(capacity) if usable.contains(&capacity) && capacity % BLOCK_BYTES as u32 == 0 => {
                    pool.add(Spare { file: name.number, capacity }, 0);
                }
                _ => directory.remove(name)?,
            }
        }
        Ok(Spares {
            directory: directory.clone(),
            options: options.clone(),
            pool: Mutex::new(pool),
            changed: Condvar::new(),
            closing: AtomicBool::new(false),
            commits_are_small: AtomicBool::new(true),
        })
    }

    /// The file for a segment of at least `bytes`, or else the size to make one. Does no I/O.
    pub(crate) fn take(&self, bytes: u32) -> Result<Spare, u32> {
        let mut pool = self.pool();
        let lasted = std::mem::replace(&mut pool.last_taken, Instant::now()).elapsed();
        if lasted < BRISK {
            pool.segment_bytes = (pool.segment_bytes * 2).min(self.options.segment_bytes_max);
        } else if lasted > SLUGGISH {
            let half = (pool.segment_bytes / 2).next_multiple_of(BLOCK_BYTES as u32);
            pool.segment_bytes = half.max(self.options.segment_bytes_min());
        }
        self.changed.notify_one();
        let fitting = pool.ready.iter().position(|spare| spare.capacity >= bytes);
        fitting.and_then(|index| pool.remove(index)).ok_or(pool.segment_bytes.max(bytes))
    }

    /// The file for a new log's first segment.
    pub(crate) fn first(&self) -> Result<Spare> {
        let adopted = self.pool().remove(0);
        adopted.map_or_else(|| self.make(self.options.segment_bytes_min(), true), Ok)
    }

    /// Keeps a file that the manifest no longer lists, or removes it.
    pub(crate) fn recycle(&self, spare: Spare) -> Result<()> {
        let mut pool = self.pool();
        let limit = pool.wanted_bytes() + RECYCLED_MAX * u64::from(pool.segment_bytes);
        if spare.capacity == pool.segment_bytes && pool.ready_bytes < limit {
            pool.add(spare, 0);
            return Ok(());
        }
        drop(pool);
        self.directory.remove(segment_file(spare.file))
    }

    /// Makes a file, durable in name and length.
    pub(crate) fn make(&self, capacity: u32, fill: bool) -> Result<Spare> {
        let spare = Spare { file: self.pool().unused_file(), capacity };
        self.write_file(spare, fill)
            .inspect_err(|_| drop(self.directory.remove(segment_file(spare.file))))?;
        Ok(spare)
    }

    fn write_file(&self, spare: Spare, fill: bool) -> Result<()> {
        let file = self.directory.open(segment_file(spare.file), Access::Create)?;
        file.allocate(spare.capacity.into())?;
        let zeros = Buffer::new(FILL_BYTES as usize);
        for offset in (0..spare.capacity).step_by(FILL_BYTES as usize) {
            if !fill || !self.commits_are_small.load(Relaxed) || self.closing.load(Relaxed) {
                break;
            }
            file.write_at(&zeros[..FILL_BYTES.min(spare.capacity - offset) as usize], offset.into())?;
        }
        file.sync()?;
        self.directory.sync()
    }

    /// Makes files until the pool holds what it should.
    pub(crate) fn replenish(&self) -> Result<()> {
        loop {
            let pool = self.pool();
            if pool.ready_bytes >= pool.wanted_bytes() || self.closing.load(Relaxed) {
                return Ok(());
            }
            let capacity = pool.segment_bytes;
            drop(pool);
            let spare = self.make(capacity, true)?;
            let mut pool = self.pool();
            let last = pool.ready.len();
            pool.add(spare, last);
        }
    }

    /// The body of the thread that keeps the pool full.
    pub(crate) fn keep_replenished(&self) {
        loop {
            let failed =
                self.replenish().inspect_err(|error| tracing::warn!(%error, "no spare segment")).is_err();
            let pool = self.pool();
            if self.closing.load(Relaxed) {
                return;
            } else if failed {
                drop(self.changed.wait_timeout(pool, RETRY));
            } else if pool.ready_bytes >= pool.wanted_bytes() {
                drop(self.changed.wait(pool));
            }
        }
    }

    pub(crate) fn set_commits_are_small(&self, small: bool) {
        self.commits_are_small.store(small, Relaxed);
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.pool().ready_bytes
    }

    pub(crate) fn close(&self) {
        let _pool = self.pool();
        self.closing.store(true, Relaxed);
        self.changed.notify_one();
    }

    fn pool(&self) -> MutexGuard<'_, Pool> {
        unpoisoned(self.pool.lock())
    }
}
