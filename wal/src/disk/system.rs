//! The real disk: direct I/O and io_uring where the system allows them, plain calls where it does not.

use std::fs::{self, OpenOptions, TryLockError};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use super::platform::{self, Ring};
use super::{Access, BLOCK_BYTES, Buffer, Disk, File, IoPath, Read};
use crate::sync::unpoisoned;

/// A killed process keeps its lock until its last write has ended and its memory is freed.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);
/// For fewer, a ring costs more than it saves.
const RING_READS_MIN: usize = 3;
const ZEROS_BYTES: u64 = 1 << 20;

/// A directory of the operating system.
pub struct SystemDisk {
    path: PathBuf,
    /// Cleared for good when the filesystem refuses O_DIRECT.
    direct: Arc<AtomicBool>,
    /// Cleared for good when the kernel refuses io_uring.
    ring_allowed: AtomicBool,
    idle_ring: Mutex<Option<Ring>>,
}

impl SystemDisk {
    /// The directory at `path`, which need not exist yet.
    pub fn new(path: impl Into<PathBuf>) -> SystemDisk {
        SystemDisk::with_io_path(path, IoPath { direct: true, ring: true })
    }

    /// Like [`SystemDisk::new`], trying only the given fast paths.
    pub fn with_io_path(path: impl Into<PathBuf>, io_path: IoPath) -> SystemDisk {
        let path = path.into();
        SystemDisk {
            // The host may change its working directory later.
            path: std::path::absolute(&path).unwrap_or(path),
            direct: Arc::new(AtomicBool::new(io_path.direct && platform::OPEN_DIRECT != 0)),
            ring_allowed: AtomicBool::new(io_path.ring),
            idle_ring: Mutex::new(None),
        }
    }

    /// Whether a writer has the directory at this moment. It does not wait.
    pub fn is_locked(&self) -> bool {
        let probe = |directory: fs::File| {
            matches!(DirectoryLock(directory).0.try_lock_shared(), Err(TryLockError::WouldBlock))
        };
        fs::File::open(&self.path).is_ok_and(probe)
    }

    /// Runs `work` on a ring, made at first need, unless the kernel refuses one.
    fn with_ring(&self, work: impl FnOnce(Ring) -> io::Result<Ring>) {
        if !self.ring_allowed.load(Relaxed) {
            return;
        }
        let idle = unpoisoned(self.idle_ring.lock()).take();
        match idle.map_or_else(Ring::new, Ok).and_then(work) {
            Ok(ring) => *unpoisoned(self.idle_ring.lock()) = Some(ring),
            Err(error) => {
                tracing::info!(%error, "io_uring is refused; reading with plain calls");
                self.ring_allowed.store(false, Relaxed);
            }
        }
    }
}

impl fmt::Debug for SystemDisk {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("SystemDisk").field("path", &self.path).finish_non_exhaustive()
    }
}

impl Disk for SystemDisk {
    fn path(&self) -> &Path {
        &self.path
    }

    fn make(&self) -> io::Result<()> {
        fs::create_dir_all(&self.path)?;
        // Any ancestor on this filesystem may be as new as the directory, whoever made it.
        let path = fs::canonicalize(&self.path)?;
        let device = fs::metadata(&path)?.dev();
        for ancestor in path.ancestors().skip(1) {
            match fs::File::open(ancestor) {
                Ok(directory) if directory.metadata()?.dev() == device => directory.sync_all()?,
                Err(error) if error.kind() != io::ErrorKind::PermissionDenied => return Err(error),
                _ => break,
            }
        }
        Ok(())
    }

    fn lock(&self) -> io::Result<Option<Box<dyn Send + Sync>>> {
        let directory = fs::File::open(&self.path)?;
        let began = Instant::now();
        loop {
            match directory.try_lock() {
                Ok(()) => return Ok(Some(Box::new(DirectoryLock(directory)))),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if began.elapsed() > LOCK_PATIENCE => return Ok(None),
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(2)),
            }
        }
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        let create = access == Access::Create;
        let durable = access == Access::Durable;
        let open = |direct_flag| {
            OpenOptions::new()
                .read(true)
                .write(access != Access::Read)
                .create(create)
                .truncate(create)
                .custom_flags(direct_flag | if durable { platform::OPEN_DURABLE } else { 0 })
                .open(self.path.join(name))
        };
        let mut direct = self.direct.load(Relaxed);
        let file = match open(if direct { platform::OPEN_DIRECT } else { 0 }) {
            Err(error) if direct && is_refusal(&error) => {
                direct = false;
                note_direct_refused(&self.direct);
                open(0)?
            }
            other => other?,
        };
        Ok(Box::new(SystemFile {
            file,
            sync_each_write: durable && platform::OPEN_DURABLE == 0,
            opened_direct: direct,
            disk_direct: Arc::clone(&self.direct),
        }))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        fs::File::open(&self.path)?.sync_all()
    }

    fn read_many(&self, reads: &mut [Read<'_>]) {
        reads.iter_mut().for_each(|read| read.result = Ok(0));
        if reads.len() >= RING_READS_MIN {
            self.with_ring(|ring| ring.read(reads));
        }
        // A plain call settles whatever the ring left short, refused or undone.
        for read in reads {
            if !matches!(read.result, Ok(bytes) if bytes == read.buffer.len()) {
                read.perform();
            }
        }
    }

    fn io_path(&self) -> IoPath {
        self.with_ring(Ok);
        IoPath { direct: self.direct.load(Relaxed), ring: self.ring_allowed.load(Relaxed) }
    }
}

struct DirectoryLock(fs::File);

impl Drop for DirectoryLock {
    fn drop(&mut self) {
        // Closing is not enough: a child that the host has forked shares the lock until it execs.
        let _ = self.0.unlock();
    }
}

/// EINVAL is how a filesystem turns O_DIRECT down, before it transfers anything.
fn is_refusal(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EINVAL)
}

fn note_direct_refused(direct: &AtomicBool) {
    if direct.swap(false, Relaxed) {
        tracing::info!("O_DIRECT is refused; using the page cache, with the same flushes");
    }
}

struct SystemFile {
    file: fs::File,
    sync_each_write: bool,
    opened_direct: bool,
    disk_direct: Arc<AtomicBool>,
}

impl SystemFile {
    /// Some filesystems accept O_DIRECT at open and refuse it at first use.
    fn transfer<T>(&self, mut call: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        match call() {
            Err(error) if self.opened_direct && is_refusal(&error) => {
                platform::leave_direct(&self.file)?;
                note_direct_refused(&self.disk_direct);
                call()
            }
            other => other,
        }
    }
}

impl File for SystemFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.transfer(|| self.file.read_at(&mut buffer[filled..], offset + filled as u64)) {
                Ok(0) => break,
                Ok(bytes) => filled += bytes,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(error),
            }
            // Going on from an odd end of file would look like a refusal of O_DIRECT.
            if filled % BLOCK_BYTES != 0 && offset + filled as u64 >= self.size()? {
                break;
            }
        }
        Ok(filled)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.transfer(|| self.file.write_all_at(bytes, offset))?;
        if self.sync_each_write { self.file.sync_data() } else { Ok(()) }
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        match platform::allocate(&self.file, size) {
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                let zeros = Buffer::new(ZEROS_BYTES as usize);
                (self.size()?..size).step_by(ZEROS_BYTES as usize).try_for_each(|offset| {
                    self.write_at(&zeros[..ZEROS_BYTES.min(size - offset) as usize], offset)
                })
            }
            other => other,
        }
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()?;
        if !self.disk_direct.load(Relaxed) {
            platform::forget_cached(&self.file);
        }
        Ok(())
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        Some(self.file.as_fd())
    }
}
