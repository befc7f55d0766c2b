//! A [`Disk`] as the rest of the code uses it: numbered files, errors that name them, few descriptors.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use super::{Access, BLOCK_BYTES, Buffer, Disk, File, IoPath};
use crate::sync::unpoisoned;
use crate::{Error, Result};

/// How many files stay open for reading. The host needs its descriptors for its clients.
pub(super) const OPEN_FILES_MAX: usize = 16;

/// The name of a file, such as `00000012.segment`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FileName {
    /// The extension.
    pub kind: &'static str,
    /// The stem.
    pub number: u32,
}

impl FileName {
    fn parse(text: &str, kind: &'static str) -> Option<FileName> {
        let name = FileName { kind, number: text.split_once('.')?.0.parse().ok()? };
        (name.to_string() == text).then_some(name)
    }
}

impl fmt::Display for FileName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:08}.{}", self.number, self.kind)
    }
}

/// The files that are open for reading. The least recently used comes first.
type Readers = VecDeque<(FileName, Arc<OpenFile>)>;

/// The directory that holds a log. Clones share their open files.
#[derive(Clone)]
pub struct Directory {
    pub(super) disk: Arc<dyn Disk>,
    readers: Arc<Mutex<Readers>>,
}

impl Directory {
    /// Wraps a disk.
    pub fn new(disk: Arc<dyn Disk>) -> Directory {
        Directory { disk, readers: Arc::default() }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        self.disk.path()
    }

    /// Where a file in it is.
    pub fn path_of(&self, name: FileName) -> PathBuf {
        self.path().join(name.to_string())
    }

    /// Which fast paths are in use.
    pub fn io_path(&self) -> IoPath {
        self.disk.io_path()
    }

    /// A random number to mix into checksums, so that no bytes from elsewhere pass them.
    pub fn salt(&self) -> u64 {
        // Each half of a UUID has a few fixed bits, in different places.
        let bits = self.disk.random();
        (bits >> 64) as u64 ^ bits as u64
    }

    pub(crate) fn new_uuid(&self) -> [u8; 16] {
        self.disk.random().to_be_bytes()
    }

    /// The files of one kind, in order. A directory that does not exist has none.
    pub fn list(&self, kind: &'static str) -> Result<Vec<FileName>> {
        let names = match self.disk.list() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            other => other.map_err(failed("list", self.path()))?,
        };
        let mut names: Vec<_> = names.iter().filter_map(|name| FileName::parse(name, kind)).collect();
        names.sort_unstable();
        Ok(names)
    }

    /// Opens a file.
    pub fn open(&self, name: FileName, access: Access) -> Result<OpenFile> {
        let path = self.path_of(name);
        match self.disk.open(&name.to_string(), access) {
            Ok(file) => Ok(OpenFile { file, path }),
            Err(error) if error.kind() == io::ErrorKind::NotFound && access != Access::Create => {
                Err(Error::Missing { path })
            }
            Err(error) => Err(failed("open", &path)(error)),
        }
    }

    /// A file to read, from the few that are kept open.
    pub(super) fn reader(&self, name: FileName) -> Result<Arc<OpenFile>> {
        let mut readers = unpoisoned(self.readers.lock());
        let kept =
            readers.iter().rposition(|(open, _)| *open == name).and_then(|index| readers.remove(index));
        let file = match kept {
            Some((_, file)) => file,
            None => Arc::new(self.open(name, Access::Read)?),
        };
        if readers.len() == OPEN_FILES_MAX {
            readers.pop_front();
        }
        readers.push_back((name, Arc::clone(&file)));
        Ok(file)
    }

    /// Removes a file, if it is there.
    pub fn remove(&self, name: FileName) -> Result<()> {
        let removed = self.disk.remove(&name.to_string());
        // The space comes back only when the last descriptor closes, which can take a while.
        let mut readers = unpoisoned(self.readers.lock());
        let kept = readers.iter().position(|(open, _)| *open == name).and_then(|index| readers.remove(index));
        drop(readers);
        drop(kept);
        match removed {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            other => other.map_err(failed("remove", &self.path_of(name))),
        }
    }

    /// Makes the creations and removals so far durable.
    pub fn sync(&self) -> Result<()> {
        self.disk.sync().map_err(failed("flush", self.path()))
    }

    /// The error for bad bytes in a file.
    pub fn damaged(&self, name: FileName, offset: u64, problem: &'static str) -> Error {
        Error::Damaged { path: self.path_of(name), offset, problem, is_unreadable: false }
    }

    pub(crate) fn make(&self) -> Result<()> {
        self.disk.make().map_err(failed("create", self.path()))
    }

    /// Takes the directory for one writer until the guard is dropped.
    pub fn lock(&self) -> Result<Box<dyn Send + Sync>> {
        let guard = self.disk.lock().map_err(failed("lock", self.path()))?;
        guard.ok_or_else(|| Error::InUse { path: self.path().to_owned() })
    }

    pub(crate) fn close_readers(&self) {
        unpoisoned(self.readers.lock()).clear();
    }
}

impl fmt::Debug for Directory {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.disk.fmt(formatter)
    }
}

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { action, path: path.to_owned(), cause: Arc::new(cause) }
}

/// An open [`File`] whose errors name it.
pub struct OpenFile {
    pub(super) file: Box<dyn File>,
    pub(super) path: PathBuf,
}

impl OpenFile {
    /// See [`File::size`].
    pub fn size(&self) -> Result<u64> {
        self.file.size().map_err(failed("measure", &self.path))
    }

    /// Fills the buffer. A file that ends before that is damaged.
    pub fn read_exactly(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        let filled = self.file.read_at(buffer, offset).map_err(|cause| self.unreadable(offset, cause))?;
        if filled < buffer.len() { Err(self.shortened(offset + filled as u64)) } else { Ok(()) }
    }

    /// Fills the buffer, with zeros for what the file lacks or the drive cannot read. Gives the first such place.
    pub fn read_past_damage(&self, buffer: &mut [u8], offset: u64) -> Result<Option<Error>> {
        match self.read_exactly(buffer, offset) {
            Err(Error::Damaged { .. }) => {}
            other => return other.map(|()| None),
        }
        let (size, mut first) = (self.size()?, None);
        buffer.fill(0);
        for (offset, block) in (offset..size).step_by(BLOCK_BYTES).zip(buffer.chunks_mut(BLOCK_BYTES)) {
            if let Err(cause) = self.file.read_at(block, offset) {
                block.fill(0);
                match self.unreadable(offset, cause) {
                    damage @ Error::Damaged { .. } => first.get_or_insert(damage),
                    other => return Err(other),
                };
            }
        }
        Ok(first.or_else(|| (size < offset + buffer.len() as u64).then(|| self.shortened(size))))
    }

    /// The whole file, without a last block that is incomplete.
    pub(crate) fn read_all(&self) -> Result<Buffer> {
        let mut buffer = Buffer::new(self.size()? as usize / BLOCK_BYTES * BLOCK_BYTES);
        self.file.read_at(&mut buffer, 0).map_err(|cause| self.unreadable(0, cause))?;
        Ok(buffer)
    }

    /// See [`File::write_at`].
    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.file.write_at(bytes, offset).map_err(failed("write", &self.path))
    }

    /// See [`File::allocate`].
    pub fn allocate(&self, size: u64) -> Result<()> {
        self.file.allocate(size).map_err(failed("extend", &self.path))
    }

    /// See [`File::sync`].
    pub fn sync(&self) -> Result<()> {
        self.file.sync().map_err(failed("flush", &self.path))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// A bad sector, or a block that fails the filesystem's own checksum, is damage like any other.
    pub(super) fn unreadable(&self, offset: u64, cause: io::Error) -> Error {
        match cause.raw_os_error() {
            Some(libc::EIO | libc::EBADMSG) => self.lacking(offset, "the drive cannot read it"),
            _ => failed("read", &self.path)(cause),
        }
    }

    pub(crate) fn shortened(&self, size: u64) -> Error {
        self.lacking(size, "the file ends too early")
    }

    fn lacking(&self, offset: u64, problem: &'static str) -> Error {
        Error::Damaged { path: self.path.clone(), offset, problem, is_unreadable: true }
    }

    /// The error for bad bytes in this file.
    pub fn damaged(&self, offset: u64, problem: &'static str) -> Error {
        Error::Damaged { path: self.path.clone(), offset, problem, is_unreadable: false }
    }
}
