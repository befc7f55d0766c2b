//! The open log.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use crate::disk::{BLOCK_BYTES, Directory};
use crate::format::frame::FRAME_HEADER_BYTES;
use crate::segments::{Listing, ManifestFiles, SegmentInfo, Spare, Spares};
use crate::sync::unpoisoned;
use crate::write::{Group, Tail, Writer};
use crate::{BATCH_BYTES_MAX, Batch, Commit, Error, FlushStats, Options, Position, Reader, Result, Room};

/// What a close gives up.
struct Running {
    threads: Vec<JoinHandle<()>>,
    lock: Arc<dyn Send + Sync>,
}

/// An open log. Share it between threads by reference or in an `Arc`. Dropping it closes it.
pub struct Log {
    directory: Directory,
    listing: Arc<Listing>,
    spares: Arc<Spares>,
    pub(crate) group: Arc<Group>,
    cut_bytes: u64,
    segment_bytes_max: u32,
    read_only: bool,
    running: Mutex<Option<Running>>,
    closing: Mutex<()>,
}

impl Log {
    pub(crate) fn start(
        directory: Directory,
        listing: Arc<Listing>,
        spares: Arc<Spares>,
        lock: Box<dyn Send + Sync>,
        cut_bytes: u64,
        options: &Options,
    ) -> Result<Log> {
        let writer = || Writer::new(directory.clone(), Arc::clone(&listing), Arc::clone(&spares));
        let writer = (!options.read_only).then(writer).transpose()?;
        let group =
            Arc::new(Group::new(Tail::new(Arc::clone(&listing), Arc::clone(&spares), options), writer));
        let running = Mutex::new(Some(Running { threads: Vec::new(), lock: lock.into() }));
        let segment_bytes_max = options.segment_bytes_max;
        let log = Log {
            directory,
            listing,
            spares,
            group,
            cut_bytes,
            segment_bytes_max,
            read_only: options.read_only,
            running,
            closing: Mutex::new(()),
        };
        if options.background && !options.read_only {
            let (group, spares) = (Arc::clone(&log.group), Arc::clone(&log.spares));
            log.spawn("restante-flush", move || group.run_flusher())?;
            log.spawn("restante-spares", move || spares.keep_replenished())?;
        }
        Ok(log)
    }

    fn spawn(&self, name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
        let thread = thread::Builder::new().name(name.to_owned()).spawn(work).map_err(|cause| Error::Io {
            action: "start a thread for",
            path: self.directory.path().to_owned(),
            cause: Arc::new(cause),
        })?;
        if let Some(running) = &mut *unpoisoned(self.running.lock()) {
            running.threads.push(thread);
        }
        Ok(())
    }

    /// Keeps the directory locked for a call that changes files, even if a close overtakes it.
    fn keep_locked(&self) -> Result<Arc<dyn Send + Sync>> {
        self.check()?;
        let running = unpoisoned(self.running.lock());
        running
            .as_ref()
            .filter(|_| !self.read_only)
            .map(|running| Arc::clone(&running.lock))
            .ok_or(Error::Closed)
    }

    /// Adds the records to the log, all or none, and gives the positions from the first to the end of
    /// the last. It copies them and returns; [`Log::commit`] tells when they are durable.
    ///
    /// It never waits for the disk, so a caller that does not either should watch [`Log::unwritten_bytes`].
    #[inline]
    pub fn append(&self, batch: &Batch) -> Result<Range<Position>> {
        self.append_all(&[batch])
    }

    /// Appends several batches as if they were one.
    #[inline]
    pub fn append_all(&self, batches: &[&Batch]) -> Result<Range<Position>> {
        if let Some(failure) = self.listing.failure() {
            return Err(Error::Stopped { cause: Arc::clone(failure) });
        }
        self.group.append(batches)
    }

    /// The moment when everything before `position` is durable.
    #[inline]
    pub fn commit(&self, position: Position) -> Commit {
        Commit::new(Arc::clone(&self.group), position)
    }

    /// Where the last append ended.
    #[inline]
    pub fn end(&self) -> Position {
        self.group.end()
    }

    /// How far the log is durable.
    #[inline]
    pub fn durable(&self) -> Position {
        self.group.durable()
    }

    /// How much was appended and is not durable yet.
    #[inline]
    pub fn unwritten_bytes(&self) -> u64 {
        self.group.unwritten_bytes()
    }

    /// Figures about the writes since the log was opened.
    pub fn flushes(&self) -> FlushStats {
        self.group.flushes()
    }

    /// A reader of records by position.
    pub fn reader(&self) -> Reader {
        Reader::new(self.directory.clone(), Arc::clone(&self.listing), Arc::clone(&self.group))
    }

    /// Durably replaces the owner's root and gives up the segments with these numbers, in one step.
    ///
    /// The root is a few bytes that the next [`Recovery`](crate::Recovery) hands back, such as where a
    /// checkpoint is. Any segments but the newest can be released, in any order; their files are recycled.
    pub fn publish(&self, root: &[u8], release: &[u32]) -> Result<()> {
        let _locked = self.keep_locked()?;
        let release: std::collections::HashSet<u32> = release.iter().copied().collect();
        let released: Vec<_> = self.listing.update(|manifest| {
            manifest.root = root.to_vec();
            let sealed = ..manifest.segments.len() - 1;
            manifest.segments.extract_if(sealed, |segment| release.contains(&segment.number)).collect()
        })?;
        for segment in released {
            // The step is done. A file that cannot be removed now is a spare at the next open.
            if let Err(error) =
                self.spares.recycle(Spare { file: segment.file, capacity: segment.capacity, written: true })
            {
                tracing::warn!(%error, "a released segment stays on disk");
            }
        }
        Ok(())
    }

    /// The segments on disk, oldest first.
    pub fn segments(&self) -> Vec<SegmentInfo> {
        self.listing.current().segments.iter().map(SegmentInfo::from).collect()
    }

    /// The size of those segments together.
    pub fn used_bytes(&self) -> u64 {
        self.listing.bytes()
    }

    /// The size that segments grow to, as [`Options::segment_bytes`] set it.
    #[doc(hidden)]
    pub fn segment_bytes_max(&self) -> u64 {
        self.segment_bytes_max.into()
    }

    /// Keeps this much in spare files, beyond those that the next segments need.
    ///
    /// A write that meets a full disk stops the log. An owner that must keep going sets a reserve,
    /// asks [`Log::room`] before it appends, and spends the reserve only on what frees space.
    #[doc(hidden)]
    pub fn set_reserve(&self, bytes: u64) {
        self.spares.set_reserve(bytes);
    }

    /// Whether an append of this size fits the newest segment.
    #[inline]
    #[doc(hidden)]
    pub fn fits(&self, bytes: usize) -> bool {
        bytes as u64 <= self.group.free_bytes()
    }

    /// Whether the next append can take `bytes` of space that is set aside, and leave `leave` bytes
    /// of spare files. If not, it has more made. It never waits for the disk.
    #[inline]
    #[doc(hidden)]
    pub fn room(&self, bytes: usize, leave: u64) -> Room {
        if self.fits(bytes) && self.spares.bytes() >= leave {
            return Room::Enough;
        }
        let segment_bytes = (bytes.min(BATCH_BYTES_MAX) + FRAME_HEADER_BYTES).next_multiple_of(BLOCK_BYTES);
        self.spares.room((!self.fits(bytes)).then_some(segment_bytes as u32), leave)
    }

    /// Removes a spare file to make space for one of the owner's, unless less than `leave` bytes would
    /// remain. Says whether it did. [`Log::set_reserve`] has the log make up for it.
    #[doc(hidden)]
    pub fn surrender_spare(&self, leave: u64) -> bool {
        self.keep_locked().is_ok_and(|_locked| self.spares.surrender(leave))
    }

    /// Removes at once the spare files that the log does not need. By itself it waits for a quiet moment.
    #[doc(hidden)]
    pub fn shed_surplus(&self) -> Result<()> {
        let _locked = self.keep_locked()?;
        self.spares.shed_surplus()
    }

    /// Whether the disk is too full for the spare files that the log should have.
    #[doc(hidden)]
    pub fn is_starved(&self) -> bool {
        self.spares.is_starved()
    }

    /// How many files wait to become segments.
    #[doc(hidden)]
    pub fn spare_files(&self) -> usize {
        self.spares.files()
    }

    /// The size of the files that wait to become segments.
    #[doc(hidden)]
    pub fn spare_bytes(&self) -> u64 {
        self.spares.bytes()
    }

    /// The directory, for the owner's own files.
    #[doc(hidden)]
    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    /// The random identity that the log got when it was made.
    pub fn uuid(&self) -> [u8; 16] {
        self.listing.current().uuid
    }

    /// How many times the log has been opened, this time included.
    pub fn epoch(&self) -> u64 {
        self.listing.current().epoch
    }

    /// The size of the torn, unconfirmed write that this open cut off. Zero if none left a header behind.
    pub fn cut_bytes(&self) -> u64 {
        self.cut_bytes
    }

    /// Whether the log is read-only, and its owner has changed its files since it was opened. A file
    /// that then seems damaged or missing may only have been released. It reads the disk.
    pub fn is_outdated(&self) -> bool {
        self.read_only && ManifestFiles::has_newer_than(&self.directory, &self.listing.current())
    }

    /// Fails with [`Error::Stopped`] if a failed write has stopped the log.
    pub fn check(&self) -> Result<()> {
        let failure = self.group.failure().or_else(|| self.listing.failure().cloned());
        failure.map_or(Ok(()), |cause| Err(Error::Stopped { cause }))
    }

    /// Does at once what the log's threads do when it is idle. See [`Options::background`].
    #[doc(hidden)]
    pub fn maintain(&self) -> Result<()> {
        let _locked = self.keep_locked()?;
        self.group.mark()?;
        self.spares.replenish()
    }

    /// Makes all appends durable, stops the threads and unlocks the directory. A second call does nothing.
    pub fn close(&self) -> Result<()> {
        // Held to the end, so that a second caller too returns only when all is done.
        let _closing = unpoisoned(self.closing.lock());
        let Some(mut running) = unpoisoned(self.running.lock()).take() else { return Ok(()) };
        self.spares.close();
        let closed = self.group.close();
        for thread in running.threads.drain(..) {
            // A task that the flusher woke and dropped may have held the last handle.
            if thread.thread().id() != thread::current().id() && thread.join().is_err() {
                tracing::error!("a thread of the log panicked");
            }
        }
        if closed.is_ok()
            && let Err(error) = self.spares.shed_surplus()
        {
            tracing::warn!(%error, "a surplus file stays on disk");
        }
        self.listing.close();
        self.directory.close_readers();
        closed
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            tracing::error!(%error, "the log did not close cleanly");
        }
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Log").field("directory", &self.directory).finish_non_exhaustive()
    }
}
