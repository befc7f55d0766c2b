//! A simulated disk that shows each read and write to a test, which may fail it.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use restante::simulation::{Disk, IoPath, SimulatedDisk};
use restante_wal::disk::{Access, File};

#[derive(Clone, Copy, PartialEq)]
pub enum Io {
    Read(usize),
    Write(usize),
    Sync,
}

type Watcher = Arc<dyn Fn(&str, Io) -> io::Result<()> + Send + Sync>;

pub struct Watched(SimulatedDisk, Watcher);

impl Watched {
    /// `watcher` is given the name of the file.
    pub fn new(
        disk: &SimulatedDisk,
        watcher: impl Fn(&str, Io) -> io::Result<()> + Send + Sync + 'static,
    ) -> Watched {
        Watched(disk.clone(), Arc::new(watcher))
    }
}

impl fmt::Debug for Watched {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl Disk for Watched {
    fn path(&self) -> &Path {
        self.0.path()
    }

    fn make(&self) -> io::Result<()> {
        self.0.make()
    }

    fn lock(&self) -> io::Result<Option<Box<dyn Send + Sync>>> {
        self.0.lock()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.0.list()
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        let file = self.0.open(name, access)?;
        Ok(Box::new(WatchedFile { file, name: name.to_owned(), watcher: Arc::clone(&self.1) }))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.remove(name)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }

    fn io_path(&self) -> IoPath {
        self.0.io_path()
    }
}

struct WatchedFile {
    file: Box<dyn File>,
    name: String,
    watcher: Watcher,
}

impl File for WatchedFile {
    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        (self.watcher)(&self.name, Io::Read(buffer.len())).and_then(|()| self.file.read_at(buffer, offset))
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        (self.watcher)(&self.name, Io::Write(bytes.len())).and_then(|()| self.file.write_at(bytes, offset))
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.file.allocate(size)
    }

    fn sync(&self) -> io::Result<()> {
        (self.watcher)(&self.name, Io::Sync).and_then(|()| self.file.sync())
    }
}
