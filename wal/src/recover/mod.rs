//! Opening a log: lock, check, replay, and only then write.

mod scan;

use std::fmt;
use std::sync::Arc;

use self::scan::{End, Scan};
use crate::disk::{Access, Directory};
use crate::format::Salt;
use crate::format::manifest::{Manifest, Segment};
use crate::segments::{Found, Listing, MANIFEST_KIND, SegmentInfo, Spares};
use crate::{Error, Log, Options, Position, Result};

/// A log that is locked and can be read, but takes no appends yet.
///
/// Nothing in the directory changes before [`Recovery::finish`], so a log that is found damaged
/// stays as it was found.
pub struct Recovery {
    directory: Directory,
    options: Options,
    lock: Box<dyn Send + Sync>,
    found: Found,
    manifest: Manifest,
    end: Option<End>,
}

impl Recovery {
    pub(crate) fn begin(directory: Directory, options: Options) -> Result<Recovery> {
        let not_found = || Error::NotFound { path: directory.path().to_owned() };
        if directory.list(MANIFEST_KIND)?.is_empty() {
            if options.create {
                directory.make()?;
            } else if Found::read(&directory, false)?.manifest.is_none() {
                return Err(not_found());
            }
        }
        let lock = directory.lock()?;
        let mut found = Found::read(&directory, true)?;
        let manifest = match found.manifest.take() {
            Some(manifest) => manifest,
            None if options.create => {
                Manifest { uuid: *uuid::Uuid::new_v4().as_bytes(), ..Manifest::default() }
            }
            None => return Err(not_found()),
        };
        check_files(&directory, &manifest)?;
        Ok(Recovery { directory, options, lock, found, manifest, end: None })
    }

    /// The directory, for the owner's own files.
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
        self.end = Some(Scan::new(&self.directory, &self.manifest, from).run(&mut visit)?);
        Ok(())
    }

    /// Cuts a torn tail, raises the epoch, and gives the log.
    pub fn finish(self) -> Result<Log> {
        let Recovery { directory, options, lock, found, manifest, end } = self;
        let recorded = manifest.segments.last().map_or(Position::ZERO, |newest| newest.position(newest.end));
        let end = match end {
            Some(end) => end,
            None => Scan::new(&directory, &manifest, recorded).run(&mut |_, _| Ok::<_, Error>(()))?,
        };
        if end.cut_bytes > 0 {
            tracing::info!(bytes = end.cut_bytes, at = %end.position, "cut a write that was never confirmed");
        }
        let listing = Listing::open(&directory, &found, manifest)?;
        // A copy that was just made must keep its name before the other is overwritten. This also
        // covers the names of spares whose maker was killed.
        directory.sync()?;
        listing.update(|manifest| {
            manifest.epoch += 1;
            manifest.closed = false;
            manifest.note_durable(end.position, end.last_frame);
        })?;
        let spares = Spares::adopt(&directory, &listing.current(), &options)?;
        if listing.current().segments.is_empty() {
            let spare = spares.first()?;
            let first = Segment {
                number: 1,
                file: spare.file,
                salt: Salt::random(),
                capacity: spare.capacity,
                end: 0,
            };
            listing.update(|manifest| manifest.segments.push(first))?;
        }
        Log::start(directory, Arc::new(listing), Arc::new(spares), lock, end.cut_bytes, &options)
    }
}

impl fmt::Debug for Recovery {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Recovery").field("directory", &self.directory).finish_non_exhaustive()
    }
}

/// Sees that no listed file is missing or shortened, and makes the newest one's last write durable.
fn check_files(directory: &Directory, manifest: &Manifest) -> Result<()> {
    for segment in &manifest.segments {
        let may_be_cached = !manifest.closed && manifest.segments.last() == Some(segment);
        let file = directory
            .open(segment.file_name(), if may_be_cached { Access::Durable } else { Access::Read })?;
        if may_be_cached {
            file.sync()?;
        }
        let size = file.size()?;
        if size < segment.capacity.into() {
            return Err(file.shortened(size));
        }
    }
    Ok(())
}
