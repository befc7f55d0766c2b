//! A store's files from outside: checking, copying and rescuing them, and reading the log.

use std::cell::Cell;
use std::fmt::{self, Formatter};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use restante_wal::disk::{Disk, SystemDisk};

use crate::driver::clock::Clock;
use crate::storage::inspect::{self, Site};
use crate::{LogEntry, Report, Result};

/// The directory of a store, which need not be able to open. Nothing here changes it, and each call blocks.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let (path, backup_path) = (folder.path().join("data"), folder.path().join("monday"));
/// let store = restante::Store::open(&path)?;
/// let orders = store.create_queue("orders", restante::QueueOptions::new()).wait()?;
/// orders.send(restante::Message::new("hello")).wait()?;
///
/// let report = restante::StoreFiles::new(&path).backup(&backup_path)?;
/// assert!(report.is_sound() && report.messages == 1);
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct StoreFiles {
    disk: Arc<dyn Disk>,
    on_progress: Option<Arc<dyn Fn(u64) + Send + Sync>>,
}

impl StoreFiles {
    /// The store in a directory.
    pub fn new(path: impl AsRef<Path>) -> StoreFiles {
        StoreFiles::on(Arc::new(SystemDisk::new(path.as_ref())))
    }

    pub(super) fn on(disk: Arc<dyn Disk>) -> StoreFiles {
        StoreFiles { disk, on_progress: None }
    }

    /// Is called now and then with the number of bytes that a check or a copy has read so far.
    pub fn on_progress(mut self, hook: impl Fn(u64) + Send + Sync + 'static) -> StoreFiles {
        self.on_progress = Some(Arc::new(hook));
        self
    }

    /// Checks every checksum, replays the log, and reads every message. The store may be in use.
    ///
    /// Damage is no error: the report names each place, and what a salvage would lose.
    pub fn verify(&self) -> Result<Report> {
        self.with_site(inspect::verify)
    }

    /// Copies the store into a directory that has none. The store may be in use.
    ///
    /// The copy is the store as of one moment during the call, and opens as if the power had failed
    /// then. It is whole, or the call fails and leaves no store behind.
    pub fn backup(&self, to: impl AsRef<Path>) -> Result<Report> {
        self.backup_to(Arc::new(SystemDisk::new(to.as_ref())))
    }

    pub(super) fn backup_to(&self, to: Arc<dyn Disk>) -> Result<Report> {
        self.with_site(|site| inspect::backup(site, to))
    }

    /// Copies all that can be saved of a damaged store into a directory that has none, and lists the rest.
    ///
    /// Where it cannot tell whether a message was settled, it keeps it. The store must not be in use.
    pub fn salvage(&self, to: impl AsRef<Path>) -> Result<Report> {
        self.salvage_to(Arc::new(SystemDisk::new(to.as_ref())))
    }

    pub(super) fn salvage_to(&self, to: Arc<dyn Disk>) -> Result<Report> {
        self.with_site(|site| inspect::salvage(site, to))
    }

    /// Shows `visit` the log that the store still has, oldest first, with an error at each damaged
    /// place. The store may be in use.
    pub fn dump(&self, mut visit: impl FnMut(Result<LogEntry>) -> ControlFlow<()>) -> Result<()> {
        self.with_site(|site| inspect::dump(site, &mut visit))
    }

    fn with_site<T>(&self, work: impl FnOnce(Site<'_>) -> Result<T>) -> Result<T> {
        let read = Cell::new(0);
        let progress = |bytes| {
            read.set(read.get() + bytes);
            self.on_progress.iter().for_each(|hook| hook(read.get()));
        };
        work(Site { disk: &self.disk, wall: &|| Clock::wall(None), progress: &progress })
    }
}

impl fmt::Debug for StoreFiles {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("StoreFiles").field(&self.disk.path()).finish()
    }
}
