//! How a store is opened.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use restante_wal::disk::{Disk, SystemDisk};

use crate::driver::{Handle, Mode, Settings};
use crate::model::limits::{self, MESSAGE_BYTES_DEFAULT, MESSAGE_BYTES_MAX};
use crate::{Error, ManualClock, Result, Store};

const SEGMENT_BYTES_DEFAULT: u32 = 32 << 20;
/// Under a size limit, the reserve and the files that are made ahead stay a small part of it.
const SEGMENTS_PER_LIMIT: u64 = 32;

/// Settings for opening a store. None of them is stored, so they may differ from one open to the
/// next. A lowered limit binds only new sends.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// let store = restante::Options::new().cache_bytes(256 << 20).open(folder.path())?;
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(super) settings: Settings,
}

impl Default for Options {
    fn default() -> Options {
        let settings = Settings {
            create: true,
            mode: Mode::Alone,
            cache_bytes: 64 << 20,
            message_bytes_max: MESSAGE_BYTES_DEFAULT,
            state_bytes_max: 4 << 30,
            disk_bytes_max: None,
            segment_bytes_max: SEGMENT_BYTES_DEFAULT,
            background: true,
            clock: None,
            on_error: None,
        };
        Options { settings }
    }
}

impl Options {
    /// The defaults.
    pub fn new() -> Options {
        Options::default()
    }

    /// Whether to make the store, and its directory, if there is none. On by default.
    pub fn create(mut self, create: bool) -> Options {
        self.settings.create = create;
        self
    }

    /// Whether to look at the store as it is now, even while another process has it open. Off by default.
    ///
    /// Statistics, peek, browse, trace and the reading of keys work; all else gets [`Error::ReadOnly`].
    /// Nothing is locked or written, and no timer runs. It shows all that was confirmed before
    /// [`Store::as_of`], and does not follow later changes. If the owner has since freed a body that
    /// a call needs, that gets [`Error::Outdated`]: open the store again.
    pub fn read_only(mut self, read_only: bool) -> Options {
        self.settings.mode = if read_only { Mode::ReadOnly } else { Mode::Alone };
        self
    }

    /// The memory for all caches together. 64 MiB by default.
    pub fn cache_bytes(mut self, bytes: usize) -> Options {
        self.settings.cache_bytes = bytes;
        self
    }

    /// The largest message that a send takes, with its properties. 16 MiB by default, 128 MiB at most.
    pub fn max_message_bytes(mut self, bytes: usize) -> Options {
        self.settings.message_bytes_max = bytes;
        self
    }

    /// The memory that the queues may take before sends are refused. 4 GiB by default, which is
    /// about a billion messages.
    pub fn max_state_bytes(mut self, bytes: u64) -> Options {
        self.settings.state_bytes_max = bytes;
        self
    }

    /// The space that the store may take, its reserve included, before sends are refused with
    /// [`Error::StoreFull`]. By default only the disk limits it.
    pub fn max_disk_bytes(mut self, bytes: impl Into<Option<u64>>) -> Options {
        self.settings.disk_bytes_max = bytes.into();
        self
    }

    /// The size that the log's files grow to under heavy traffic: 32 MiB by default, kept within
    /// 64 KiB and 1 GiB. The reserve for a full disk is five of them.
    pub fn segment_bytes(mut self, bytes: u32) -> Options {
        self.settings.segment_bytes_max = bytes;
        self
    }

    /// Runs the store on a clock that a test drives.
    pub fn clock(mut self, clock: ManualClock) -> Options {
        self.settings.clock = Some(clock);
        self
    }

    /// Is called for each failure that no call is there to return: a checkpoint or compaction that
    /// failed and will be tried again, a damaged message that was set aside, the store stopping.
    ///
    /// It runs on one of the store's threads, so it must not wait for the store. The same failures
    /// are logged through `tracing`, and the last one is in [`StoreStats`](crate::StoreStats).
    pub fn on_error(mut self, hook: impl Fn(&Error) + Send + Sync + 'static) -> Options {
        self.settings.on_error = Some(Arc::new(hook));
        self
    }

    /// Opens the store in a directory, and recovers it if it was not closed. This call blocks.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Store> {
        self.open_on(Arc::new(SystemDisk::new(path.as_ref())))
    }

    pub(super) fn open_on(&self, disk: Arc<dyn Disk>) -> Result<Store> {
        let mut settings = self.settings.clone();
        limits::check("bytes as the size limit of a message", settings.message_bytes_max, MESSAGE_BYTES_MAX)?;
        let under_limit = settings.disk_bytes_max.map_or(u64::MAX, |limit| limit / SEGMENTS_PER_LIMIT);
        settings.segment_bytes_max =
            u64::from(settings.segment_bytes_max).min(under_limit).max(64 << 10) as u32;
        Handle::open(disk, settings).map(|handle| Store { handle, by: None })
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Settings { create, cache_bytes, message_bytes_max, disk_bytes_max, .. } = &self.settings;
        let mut fields = formatter.debug_struct("Options");
        fields.field("create", create).field("cache_bytes", cache_bytes);
        fields.field("max_message_bytes", message_bytes_max).field("max_disk_bytes", disk_bytes_max);
        fields.finish_non_exhaustive()
    }
}
