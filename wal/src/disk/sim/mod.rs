//! The simulated twin of the disk: a volatile cache, torn sectors, lost names and injected errors.

mod medium;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fmt, io};

use fastrand::Rng;

use self::medium::{Contents, Medium, SECTOR_BYTES};
use super::{Access, BLOCK_BYTES, Disk, File, IoPath};
use crate::sync::unpoisoned;

/// What can befall one operation of a [`SimulatedDisk`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The power goes during it, and takes any part of what was not flushed.
    PowerCut,
    /// The process dies during it. The drive's cache stays as it is.
    Kill,
    /// It fails with this error. A write leaves any of its sectors, and a flush loses any.
    Error(io::ErrorKind),
}

#[derive(Clone)]
struct Drive {
    medium: Medium,
    chance: Rng,
    /// Handles from an earlier life belong to a dead process.
    life: u64,
    locked: bool,
    operations: u64,
    planned: Option<(u64, Fault)>,
    capacity_bytes: u64,
    peak_bytes: u64,
}

impl Drive {
    /// Counts an operation, and gives the fault that is planned for it.
    fn begin(&mut self) -> Option<Fault> {
        self.operations += 1;
        self.planned.take_if(|(due, _)| *due < self.operations).map(|(_, fault)| fault)
    }

    fn strike(&mut self, fault: Fault) -> io::Error {
        match fault {
            Fault::Error(kind) => return kind.into(),
            Fault::PowerCut => self.medium.cut_power(&mut self.chance),
            Fault::Kill => {}
        }
        self.life += 1;
        self.locked = false;
        dead()
    }

    fn pass(&mut self) -> io::Result<()> {
        self.begin().map_or(Ok(()), |fault| Err(self.strike(fault)))
    }

    fn contents(&mut self, file: u64) -> io::Result<&mut Contents> {
        self.medium.files.get_mut(&file).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn check_space(&mut self, file: u64, size: usize) -> io::Result<()> {
        let growth = size.saturating_sub(self.contents(file)?.bytes.len()) as u64;
        let needed_bytes = if growth > 0 { self.medium.used_bytes() + growth } else { 0 };
        if needed_bytes > self.capacity_bytes {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.peak_bytes = self.peak_bytes.max(needed_bytes);
        Ok(())
    }
}

fn dead() -> io::Error {
    io::Error::other("the simulated machine has crashed")
}

/// A directory in memory, on a drive that keeps only what it was told to flush.
///
/// One seed decides what each crash loses. It panics on I/O that O_DIRECT would refuse.
#[derive(Clone)]
pub struct SimulatedDisk {
    drive: Arc<Mutex<Drive>>,
    life: u64,
}

impl SimulatedDisk {
    /// An empty directory.
    pub fn new(seed: u64) -> SimulatedDisk {
        let drive = Drive {
            medium: Medium::default(),
            chance: Rng::with_seed(seed),
            life: 0,
            locked: false,
            operations: 0,
            planned: None,
            capacity_bytes: u64::MAX,
            peak_bytes: 0,
        };
        SimulatedDisk { drive: Arc::new(Mutex::new(drive)), life: 0 }
    }

    /// Lets `operations` more operations pass, and has `fault` befall the next.
    pub fn plan(&self, operations: u64, fault: Fault) {
        let mut drive = self.drive();
        drive.planned = Some((drive.operations + operations, fault));
    }

    /// Whether a planned fault has yet to strike.
    pub fn fault_is_planned(&self) -> bool {
        self.drive().planned.is_some()
    }

    /// How many operations there have been.
    pub fn operations(&self) -> u64 {
        self.drive().operations
    }

    /// Whether this handle's process has died.
    pub fn has_crashed(&self) -> bool {
        self.drive().life != self.life
    }

    /// Ends this handle's process with `fault`, unless it has died already, and gives a handle for the next.
    #[must_use]
    pub fn restart(&self, fault: Fault) -> SimulatedDisk {
        let mut drive = self.drive();
        if drive.life == self.life {
            drive.strike(fault);
        }
        drive.planned = None;
        SimulatedDisk { drive: Arc::clone(&self.drive), life: drive.life }
    }

    /// A separate drive in the same state, cache and all, that nobody has locked.
    #[must_use]
    pub fn duplicate(&self, seed: u64) -> SimulatedDisk {
        let drive =
            Drive { chance: Rng::with_seed(seed), locked: false, planned: None, ..self.drive().clone() };
        SimulatedDisk { life: drive.life, drive: Arc::new(Mutex::new(drive)) }
    }

    /// Refuses to let the files grow beyond this many bytes in all.
    pub fn set_capacity(&self, bytes: u64) {
        self.drive().capacity_bytes = bytes;
    }

    /// The size of all files together.
    pub fn used_bytes(&self) -> u64 {
        self.drive().medium.used_bytes()
    }

    /// The most that they have ever taken.
    pub fn peak_bytes(&self) -> u64 {
        self.drive().peak_bytes
    }

    /// The names of the files.
    pub fn names(&self) -> Vec<String> {
        self.drive().medium.names.keys().cloned().collect()
    }

    /// Reads or changes a file behind its owner's back, durably. Makes the file if there is none.
    pub fn edit<T>(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let medium = &mut self.drive().medium;
        let file = medium.names.get(name).copied().unwrap_or_else(|| medium.create(name));
        medium.sync_names();
        let contents = medium.files.entry(file).or_default();
        let result = edit(&mut contents.bytes);
        contents.sync();
        result
    }

    /// Makes a sector of a file fail every read with EIO, until it is written again or `spoiled` is false.
    pub fn spoil(&self, name: &str, offset: usize, spoiled: bool) {
        let medium = &mut self.drive().medium;
        let contents =
            medium.names.get(name).and_then(|file| medium.files.get_mut(file)).expect("the file exists");
        contents.spoiled.retain(|other| *other != offset);
        contents.spoiled.extend(spoiled.then_some(offset));
    }

    fn drive(&self) -> MutexGuard<'_, Drive> {
        unpoisoned(self.drive.lock())
    }

    fn alive(&self) -> io::Result<MutexGuard<'_, Drive>> {
        Some(self.drive()).filter(|drive| drive.life == self.life).ok_or_else(dead)
    }

    fn operate(&self) -> io::Result<MutexGuard<'_, Drive>> {
        let mut drive = self.alive()?;
        drive.pass()?;
        Ok(drive)
    }
}

impl fmt::Debug for SimulatedDisk {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("SimulatedDisk").field("life", &self.life).finish_non_exhaustive()
    }
}

impl Disk for SimulatedDisk {
    fn path(&self) -> &Path {
        Path::new("simulated")
    }

    fn make(&self) -> io::Result<()> {
        self.operate().map(drop)
    }

    fn lock(&self) -> io::Result<Option<Box<dyn Send + Sync>>> {
        let was_locked = std::mem::replace(&mut self.operate()?.locked, true);
        Ok((!was_locked).then(|| Box::new(SimulatedLock(self.clone())) as _))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.operate()?.medium.names.keys().cloned().collect())
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        let medium = &mut self.operate()?.medium;
        let file = match access {
            Access::Create => medium.create(name),
            _ => *medium.names.get(name).ok_or(io::ErrorKind::NotFound)?,
        };
        Ok(Box::new(SimulatedFile { disk: self.clone(), file, access }))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.operate()?.medium.names.remove(name).map(drop).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn sync(&self) -> io::Result<()> {
        self.operate()?.medium.sync_names();
        Ok(())
    }

    fn io_path(&self) -> IoPath {
        IoPath::default()
    }
}

struct SimulatedLock(SimulatedDisk);

impl Drop for SimulatedLock {
    fn drop(&mut self) {
        if let Ok(mut drive) = self.0.alive() {
            drive.locked = false;
        }
    }
}

struct SimulatedFile {
    disk: SimulatedDisk,
    file: u64,
    access: Access,
}

fn assert_aligned(bytes: &[u8], offset: u64) {
    let numbers = [bytes.as_ptr().addr(), bytes.len(), offset as usize];
    assert!(numbers.iter().all(|number| number % BLOCK_BYTES == 0), "unaligned I/O: {numbers:?}");
}

impl File for SimulatedFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.operate()?.contents(self.file)?.bytes.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        assert_aligned(buffer, offset);
        let mut drive = self.disk.operate()?;
        let (contents, wanted) =
            (drive.contents(self.file)?, offset as usize..offset as usize + buffer.len());
        if contents.spoiled.iter().any(|spoiled| wanted.contains(spoiled)) {
            return Err(io::Error::from_raw_os_error(libc::EIO));
        }
        let rest = contents.bytes.get(wanted.start..).unwrap_or_default();
        let filled = rest.len().min(buffer.len());
        buffer[..filled].copy_from_slice(&rest[..filled]);
        Ok(filled)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        assert_aligned(bytes, offset);
        assert_ne!(self.access, Access::Read, "a write to a file that is open for reading");
        let offset = offset as usize;
        let mut drive = self.disk.alive()?;
        drive.check_space(self.file, offset + bytes.len())?;
        let fault = drive.begin();
        if fault.is_none() && self.access == Access::Durable {
            drive.contents(self.file)?.write_durably(bytes, offset);
            return Ok(());
        }
        let partial = matches!(fault, Some(Fault::Error(_) | Fault::Kill)) && drive.chance.bool();
        for (index, sector) in bytes.chunks(SECTOR_BYTES).enumerate() {
            if !partial || drive.chance.bool() {
                drive.contents(self.file)?.write_cached(sector, offset + index * SECTOR_BYTES);
            }
        }
        fault.map_or(Ok(()), |fault| Err(drive.strike(fault)))
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        let mut drive = self.disk.operate()?;
        drive.check_space(self.file, size as usize)?;
        drive.contents(self.file)?.extend_to(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut drive = self.disk.alive()?;
        let fault = drive.begin();
        let mut chance = drive.chance.fork();
        let contents = drive.contents(self.file)?;
        match fault {
            None => contents.sync(),
            Some(Fault::Error(_)) => contents.lose_cached(&mut || chance.bool()),
            Some(_) => {}
        }
        fault.map_or(Ok(()), |fault| Err(drive.strike(fault)))
    }
}
