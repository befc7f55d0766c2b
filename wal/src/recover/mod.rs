//! Opening a log: lock, check, replay, and only then write.

mod inspection;
mod scan;
mod sift;

use std::fmt;
use std::sync::Arc;

pub use self::inspection::{Finding, Inspection};
use self::scan::{End, Scan};
use crate::disk::{Access, Buffer, Directory};
use crate::format::Salt;
use crate::format::frame::{FRAME_BYTES_MAX, next_frame_offset};
use crate::format::manifest::{Manifest, Segment};
use crate::segments::{Listing, MANIFEST_KIND, ManifestFiles, SegmentInfo, Spares};
use crate::{Error, Log, Options, Position, Result};

/// A log that is locked and can be read, but takes no appends yet.
///
/// Nothing in the directory changes before [`Recovery::finish`], so a log that is found damaged
/// stays as it was found.
pub struct Recovery {
    directory: Directory,
    options: Options,
    lock: Box<dyn Send + Sync>,
    found: ManifestFiles,
    manifest: Manifest,
    end: Option<End>,
}

impl Recovery {
    pub(crate) fn begin(directory: Directory, options: Options) -> Result<Recovery> {
        let not_found = || Error::NotFound { path: directory.path().to_owned() };
        let create = options.create && !options.read_only;
        if directory.list(MANIFEST_KIND)?.is_empty() {
            if create {
                directory.make()?;
            } else if ManifestFiles::read(&directory, false)?.manifest.is_none() {
                return Err(not_found());
            }
        }
        let lock = if options.read_only { Box::new(()) } else { directory.lock()? };
        let mut found = ManifestFiles::read(&directory, !options.read_only)?;
        let manifest = match found.manifest.take() {
            Some(manifest) => manifest,
            None if create => Manifest { uuid: directory.new_uuid(), ..Manifest::default() },
            None => return Err(not_found()),
        };
        let recovery = Recovery { directory, options, lock, found, manifest, end: None };
        match recovery.check_files() {
            Err(_) if recovery.is_outdated() => Err(Error::Outdated),
            checked => checked.map(|()| recovery),
        }
    }

    /// Sees that no listed file is missing or shortened, and makes the newest one's last write durable.
    fn check_files(&self) -> Result<()> {
        let Recovery { directory, manifest, options, .. } = self;
        for segment in &manifest.segments {
            let flush = !options.read_only && !manifest.closed && manifest.segments.last() == Some(segment);
            let file =
                directory.open(segment.file_name(), if flush { Access::Durable } else { Access::Read })?;
            if flush {
                file.sync()?;
            }
            let size = file.size()?;
            if size < segment.capacity.into() {
                return Err(file.shortened(size));
            }
        }
        Ok(())
    }

    /// See [`Log::is_outdated`].
    pub fn is_outdated(&self) -> bool {
        self.options.read_only && ManifestFiles::has_newer_than(&self.directory, &self.manifest)
    }

    /// What is wrong with the copy of the manifest that [`Recovery::finish`] will mend. One that looks as if
    /// a power cut had torn it is no damage, and is only logged.
    pub fn manifest_damage(&self) -> Option<Error> {
        // The copies of a new log are made one after the other, and a reader may meet one that is being written.
        let is_due = !self.options.read_only && !self.manifest.segments.is_empty();
        is_due.then(|| self.found.damage(&self.directory, &self.manifest))?
    }

    fn scan(&self, from: Position) -> Scan<'_> {
        Scan::new(&self.directory, &self.manifest, from, self.options.read_only)
    }

    /// The directory, for the owner's own files.
    #[doc(hidden)]
    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    /// What the owner last gave to [`Log::publish`]. Empty in a new log.
    pub fn root(&self) -> &[u8] {
        &self.manifest.root
    }

    /// The segments, oldest first.
    pub fn segments(&self) -> Vec<SegmentInfo> {
        self.manifest.segments.iter().map(SegmentInfo::from).collect()
    }

    /// Calls `visit` for each record from `from` on, in order. Released segments are passed over.
    ///
    /// `from` is [`Position::ZERO`], or a position up to which the log was once durable. Whatever
    /// `visit` sees is durable, and it sees each append whole or not at all.
    pub fn replay<E: From<Error>>(
        &mut self,
        from: Position,
        mut visit: impl FnMut(Position, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.end = Some(self.scan(from).run(&mut visit)?);
        Ok(())
    }

    /// Where the log ends, once a replay or an inspection has found that out.
    pub fn end(&self) -> Option<Position> {
        self.end.map(|end| end.position)
    }

    /// In place of a replay that has met damage: for an owner that can tell whether it may go on.
    /// If `work` has scanned the newest segment and succeeds, the log goes on where that ends.
    #[doc(hidden)]
    pub fn inspect<E>(&mut self, work: impl FnOnce(&mut Inspection) -> Result<(), E>) -> Result<(), E> {
        let mut inspection = Inspection::new(self.directory.clone(), self.manifest.clone());
        work(&mut inspection).map(|()| self.end = inspection.end)
    }

    /// Has a new log take over from another: it begins with this root, and its epochs follow `epoch`.
    ///
    /// # Panics
    ///
    /// If the log has segments already.
    #[doc(hidden)]
    pub fn take_over(&mut self, root: &[u8], epoch: u64) {
        assert!(self.manifest.segments.is_empty(), "only a new log can take over from another");
        (self.manifest.root, self.manifest.epoch) = (root.to_vec(), epoch);
    }

    /// Cuts a torn tail, raises the epoch, and gives the log.
    pub fn finish(self) -> Result<Log> {
        let end = match self.end {
            Some(end) => end,
            None => self.scan(self.manifest.recorded_end()).run(&mut |_, _| Ok::<_, Error>(()))?,
        };
        if self.options.read_only {
            return freeze(self.directory, self.manifest, End { cut_bytes: 0, ..end }, &self.options);
        }
        let Recovery { directory, options, lock, found, manifest, .. } = self;
        if end.cut_bytes > 0 {
            tracing::info!(bytes = end.cut_bytes, at = %end.position, "cut a write that was never confirmed");
        }
        let listing = Listing::open(&directory, &found, manifest)?;
        // A copy that was just made must keep its name before the other is overwritten. This also
        // covers the names of spares whose maker was killed.
        directory.sync()?;
        let was_closed = listing.update(|manifest| {
            manifest.epoch += 1;
            manifest.note_durable(end.position, end.last_frame);
            std::mem::take(&mut manifest.closed)
        })?;
        if let Some(newest) = listing.current().segments.last().filter(|_| !was_closed) {
            wipe_tail(&directory, newest, end.cut_bytes as u32)?;
        }
        let spares = Spares::adopt(&directory, &listing.current(), &options)?;
        if listing.current().segments.is_empty() {
            let spare = spares.first()?;
            let first = Segment {
                number: 1,
                file: spare.file,
                salt: Salt(directory.salt()),
                capacity: spare.capacity,
                end: 0,
            };
            listing.update(|manifest| manifest.segments.push(first))?;
        }
        Log::start(directory, Arc::new(listing), Arc::new(spares), lock, end.cut_bytes, &options)
    }
}

/// Writes zeros where a torn frame may lie. Its whole records would pass for the next ones at their
/// places, if the drive were to lose the write of those.
fn wipe_tail(directory: &Directory, segment: &Segment, cut_bytes: u32) -> Result<()> {
    let start = next_frame_offset(segment.end);
    let bytes = next_frame_offset(cut_bytes).max(FRAME_BYTES_MAX).min(segment.capacity.saturating_sub(start));
    let file = directory.open(segment.file_name(), Access::Durable)?;
    let zeros = Buffer::new(bytes.min(FRAME_BYTES_MAX) as usize);
    (0..bytes).step_by(zeros.len()).try_for_each(|done| {
        file.write_at(&zeros[..zeros.len().min((bytes - done) as usize)], (start + done).into())
    })
}

/// Gives a log that ends where a scan did, and changes nothing.
fn freeze(directory: Directory, mut manifest: Manifest, end: End, options: &Options) -> Result<Log> {
    let newest = *manifest.segments.last().ok_or(Error::NotFound { path: directory.path().to_owned() })?;
    // The last frame may be in the drive's cache alone, and nothing is shown that a crash could
    // take back. A medium that refuses the flush has nothing to flush.
    let _ = directory.open(newest.file_name(), Access::Read).and_then(|file| file.sync());
    // A segment that was recycled under the scan would have looked like the end of the log.
    let current = ManifestFiles::read(&directory, false)?.manifest;
    if current.is_none_or(|current| current.segment(newest.number).is_none()) {
        return Err(Error::Outdated);
    }
    manifest.note_durable(end.position, end.last_frame);
    let spares = Arc::new(Spares::count(&directory, &manifest, options)?);
    Log::start(directory, Arc::new(Listing::frozen(manifest)), spares, Box::new(()), end.cut_bytes, options)
}

impl fmt::Debug for Recovery {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Recovery").field("directory", &self.directory).finish_non_exhaustive()
    }
}
