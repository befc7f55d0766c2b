//! The log's files: the manifest that lists the segments, and the spare files that become segments.

mod copies;
mod pool;
mod spares;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use self::copies::Copies;
pub(crate) use self::copies::{MANIFEST_KIND, ManifestFiles};
pub(crate) use self::pool::Spare;
pub use self::spares::Room;
pub(crate) use self::spares::Spares;
use crate::disk::{Directory, FileName};
use crate::format::manifest::{Manifest, Segment};
use crate::sync::unpoisoned;
use crate::{Error, Result};

/// One segment of a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SegmentInfo {
    /// Its number, as in [`Position::segment`](crate::Position::segment).
    pub number: u32,
    /// The file that holds it.
    #[doc(hidden)]
    pub file: FileName,
    /// The size of that file.
    pub bytes: u64,
}

impl From<&Segment> for SegmentInfo {
    fn from(segment: &Segment) -> SegmentInfo {
        SegmentInfo { number: segment.number, file: segment.file_name(), bytes: segment.capacity.into() }
    }
}

/// The manifest of an open log.
pub(crate) struct Listing {
    /// Held through an update's I/O.
    copies: Mutex<Option<Copies>>,
    /// Held only to swap the pointer, so readers never wait for the disk.
    current: Mutex<Arc<Manifest>>,
    /// The size of the listed files.
    bytes: AtomicU64,
    /// After a failed write nobody knows which manifest the disk holds.
    failure: OnceLock<Arc<Error>>,
}

impl Listing {
    pub(crate) fn open(directory: &Directory, found: &ManifestFiles, manifest: Manifest) -> Result<Listing> {
        Ok(Listing { copies: Mutex::new(Some(Copies::open(directory, found)?)), ..Listing::frozen(manifest) })
    }

    /// One that takes no updates.
    pub(crate) fn frozen(manifest: Manifest) -> Listing {
        Listing {
            copies: Mutex::new(None),
            bytes: AtomicU64::new(manifest.segment_bytes()),
            current: Mutex::new(Arc::new(manifest)),
            failure: OnceLock::new(),
        }
    }

    pub(crate) fn current(&self) -> Arc<Manifest> {
        unpoisoned(self.current.lock()).clone()
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    #[inline]
    pub(crate) fn failure(&self) -> Option<&Arc<Error>> {
        self.failure.get()
    }

    /// Changes the manifest, durably.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut Manifest) -> T) -> Result<T> {
        let mut copies = unpoisoned(self.copies.lock());
        let copies = copies.as_mut().ok_or(Error::Closed)?;
        if let Some(failure) = self.failure() {
            return Err(Error::Stopped { cause: Arc::clone(failure) });
        }
        let mut manifest = Manifest::clone(&self.current());
        manifest.generation += 1;
        let result = change(&mut manifest);
        let bytes = manifest.encode();
        copies.make_room(bytes.len())?;
        if let Err(error) = copies.write(&bytes) {
            return Err(Error::Unconfirmed {
                cause: Arc::clone(self.failure.get_or_init(|| Arc::new(error))),
            });
        }
        self.bytes.store(manifest.segment_bytes(), Relaxed);
        *unpoisoned(self.current.lock()) = Arc::new(manifest);
        Ok(result)
    }

    pub(crate) fn close(&self) {
        unpoisoned(self.copies.lock()).take();
    }
}
