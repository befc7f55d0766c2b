//! A disk whose reads or writes can be held up, to catch a call at a known stage.

use std::io;
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex};

use restante_wal::disk::{Access, Disk, File, IoPath, SimulatedDisk};

#[derive(Debug, Default)]
pub struct Gate {
    shut: Mutex<bool>,
    opened: Condvar,
}

/// Opens the gate when it is dropped, so that a failed test can still close its store.
pub struct Stall(Arc<Gate>);

impl Gate {
    pub fn stall(self: &Arc<Gate>) -> Stall {
        *self.shut.lock().unwrap() = true;
        Stall(Arc::clone(self))
    }

    fn pass(&self) {
        drop(self.opened.wait_while(self.shut.lock().unwrap(), |shut| *shut).unwrap());
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        *self.0.shut.lock().unwrap() = false;
        self.0.opened.notify_all();
    }
}

#[derive(Clone, Debug, Default)]
pub struct Gates {
    pub reads: Arc<Gate>,
    pub writes: Arc<Gate>,
}

#[derive(Debug)]
pub struct Gated<T>(pub T, pub Gates);

impl Disk for Gated<SimulatedDisk> {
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
        Ok(Box::new(Gated(self.0.open(name, access)?, self.1.clone())))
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

impl File for Gated<Box<dyn File>> {
    fn size(&self) -> io::Result<u64> {
        self.0.size()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.1.reads.pass();
        self.0.read_at(buffer, offset)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.1.writes.pass();
        self.0.write_at(bytes, offset)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.0.allocate(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }
}
