//! How a log is opened.

use std::path::Path;
use std::sync::Arc;

use crate::disk::{BLOCK_BYTES, Directory, Disk, SystemDisk};
use crate::{Recovery, Result};

const SEGMENT_BYTES_FLOOR: u32 = 4 * BLOCK_BYTES as u32;
const SEGMENT_BYTES_CEILING: u32 = 1 << 30;

/// Settings for opening a log. None of them is stored, so they may differ from one open to the next.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) create: bool,
    pub(crate) read_only: bool,
    pub(crate) segment_bytes_max: u32,
    pub(crate) background: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options { create: true, read_only: false, segment_bytes_max: 64 << 20, background: true }
    }
}

impl Options {
    /// The defaults.
    pub fn new() -> Options {
        Options::default()
    }

    /// Whether to make the log, and its directory, if there is none. On by default.
    pub fn create(mut self, create: bool) -> Options {
        self.create = create;
        self
    }

    /// Whether to look at the log as it is now, without locking or changing it. Off by default.
    ///
    /// The log then takes no appends. If its owner releases a segment meanwhile, reading that fails,
    /// and [`Log::is_outdated`](crate::Log::is_outdated) tells that from damage.
    pub fn read_only(mut self, read_only: bool) -> Options {
        self.read_only = read_only;
        self
    }

    /// The size that segments grow to under heavy traffic: 64 MiB by default, kept within 16 KiB and 1 GiB.
    pub fn segment_bytes(mut self, bytes: u32) -> Options {
        self.segment_bytes_max =
            bytes.clamp(SEGMENT_BYTES_FLOOR, SEGMENT_BYTES_CEILING).next_multiple_of(BLOCK_BYTES as u32);
        self
    }

    /// Whether the log runs its two threads. On by default.
    ///
    /// Without them a run is repeatable, which simulations need. Records are then written only by
    /// [`Commit::wait`](crate::Commit::wait), and the rest is done by [`Log::maintain`](crate::Log::maintain).
    #[doc(hidden)]
    pub fn background(mut self, background: bool) -> Options {
        self.background = background;
        self
    }

    /// Locks the directory and starts to open the log in it.
    pub fn recover(&self, path: impl AsRef<Path>) -> Result<Recovery> {
        self.recover_on(Arc::new(SystemDisk::new(path.as_ref())))
    }

    /// Like [`Options::recover`], on any [`Disk`].
    #[doc(hidden)]
    pub fn recover_on(&self, disk: Arc<dyn Disk>) -> Result<Recovery> {
        Recovery::begin(Directory::new(disk), self.clone())
    }

    pub(crate) fn segment_bytes_min(&self) -> u32 {
        self.segment_bytes_max.min(1 << 20)
    }
}
