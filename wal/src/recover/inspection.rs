//! Looking at a log without locking or changing it, and without stopping at damage.

use std::ops::Range;
use std::sync::Arc;

use super::scan::End;
use super::{freeze, sift};
use crate::disk::{Directory, Disk};
use crate::format::manifest::Manifest;
use crate::segments::{ManifestFiles, SegmentInfo};
use crate::{Error, Log, Options, Position, Result};

/// What a [scan](Inspection::scan) comes upon.
#[derive(Debug)]
pub enum Finding<'a> {
    /// A record that passes its checksum. Others of the same append may not have.
    Record(Position, &'a [u8]),
    /// Bytes that were confirmed, and are no longer as they were written.
    Damage {
        /// The file and the offset.
        error: Error,
        /// Where records may be lost. Damage to a frame's header alone costs none.
        lost: Range<Position>,
    },
}

/// A log as its files are now, for tools that check, print or rescue it.
///
/// If its owner releases a segment meanwhile, that looks like damage: see [`Inspection::is_outdated`].
#[derive(Debug)]
pub struct Inspection {
    directory: Directory,
    manifest: Manifest,
    /// The segment that was scanned last, and the checksum of its last frame, if that is known.
    link: Option<(u32, u32)>,
    /// Once the newest segment has been scanned.
    pub(super) end: Option<End>,
}

impl Inspection {
    /// Reads the manifest, of which one copy must be whole.
    pub fn begin(disk: Arc<dyn Disk>) -> Result<Inspection> {
        Inspection::begin_in(Directory::new(disk))
    }

    /// The same in the [directory](Log::directory) of a log that is open.
    pub fn begin_in(directory: Directory) -> Result<Inspection> {
        let manifest = ManifestFiles::read(&directory, false)?.manifest;
        let manifest = manifest.ok_or_else(|| Error::NotFound { path: directory.path().to_owned() })?;
        Ok(Inspection::new(directory, manifest))
    }

    pub(super) fn new(directory: Directory, manifest: Manifest) -> Inspection {
        Inspection { directory, manifest, link: None, end: None }
    }

    /// The directory, for the owner's own files.
    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    /// See [`Recovery::root`](crate::Recovery::root).
    pub fn root(&self) -> &[u8] {
        &self.manifest.root
    }

    /// The segments, oldest first.
    pub fn segments(&self) -> Vec<SegmentInfo> {
        self.manifest.segments.iter().map(SegmentInfo::from).collect()
    }

    /// Whether the owner has changed the manifest since this began. It reads the disk.
    pub fn is_outdated(&self) -> bool {
        ManifestFiles::has_newer_than(&self.directory, &self.manifest)
    }

    /// What is wrong with a copy of the manifest, if anything.
    pub fn check_manifest(&self) -> Result<Option<Error>> {
        ManifestFiles::check_copies(&self.directory)
    }

    /// Shows `visit` what the segment of `from` holds from there on, in order. An unconfirmed write
    /// at the end of the log is passed over, as an open would cut it. If the segment before it was
    /// scanned last, its first frame must follow that one's last.
    ///
    /// `from` is the start of a segment, or a position up to which the log was once durable.
    pub fn scan<E: From<Error>>(
        &mut self,
        from: Position,
        mut visit: impl FnMut(Finding<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let segment = *self.manifest.segment(from.segment()).ok_or(Error::OutOfRange { position: from })?;
        let link = self.link.take().filter(|(number, _)| number + 1 == segment.number);
        let mut previous = link.map(|(_, checksum)| checksum);
        let end = sift::segment(&self.directory, (&self.manifest, segment), from, &mut previous, &mut visit)?;
        self.link = previous.map(|checksum| (segment.number, checksum));
        if self.manifest.segments.last() == Some(&segment) {
            self.end = Some(end);
        }
        Ok(())
    }

    /// A read-only log that ends where the scan of the newest segment did, for reading by position.
    pub fn log(&self) -> Result<Log> {
        let end = self.end.unwrap_or(End { position: self.manifest.recorded_end(), ..End::default() });
        freeze(self.directory.clone(), self.manifest.clone(), end, &Options::new().read_only(true))
    }
}
