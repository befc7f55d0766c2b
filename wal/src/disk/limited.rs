//! A quota on a disk, so that a size limit is met and handled exactly as a full disk is.

use std::collections::HashMap;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{fmt, io};

use super::{Access, Disk, File, IoPath, Read};
use crate::sync::unpoisoned;

struct Account {
    sizes: HashMap<String, u64>,
    used_bytes: u64,
    limit_bytes: u64,
}

impl Account {
    /// It stays charged if the growth then fails, since a part of it may have happened.
    fn charge(&mut self, name: &str, size: u64) -> io::Result<()> {
        let growth = size.saturating_sub(self.sizes.get(name).copied().unwrap_or(0));
        if growth > self.limit_bytes - self.used_bytes {
            return Err(io::Error::new(io::ErrorKind::QuotaExceeded, "the size limit is reached"));
        } else if growth > 0 {
            self.sizes.insert(name.to_owned(), size);
            self.used_bytes += growth;
        }
        Ok(())
    }

    fn refund(&mut self, name: &str) {
        self.used_bytes -= self.sizes.remove(name).unwrap_or(0);
    }
}

/// A [`Disk`] whose numbered files cannot be allocated more than a limit together.
///
/// A directory that is over the limit when it is locked is not bound, since shrinking takes room to work in.
pub struct LimitedDisk {
    disk: Arc<dyn Disk>,
    limit_bytes: u64,
    account: Arc<Mutex<Account>>,
}

impl LimitedDisk {
    /// Wraps a disk.
    pub fn new(disk: Arc<dyn Disk>, limit_bytes: u64) -> LimitedDisk {
        let account = Account { sizes: HashMap::new(), used_bytes: 0, limit_bytes };
        LimitedDisk { disk, limit_bytes, account: Arc::new(Mutex::new(account)) }
    }

    fn take_stock(&self) -> io::Result<()> {
        let is_numbered = |name: &String| {
            name.split_once('.').is_some_and(|(stem, _)| stem.len() >= 8 && stem.parse::<u32>().is_ok())
        };
        let mut sizes = HashMap::new();
        for name in self.disk.list()?.into_iter().filter(is_numbered) {
            // It may be somebody else's. One of ours that cannot be read fails whoever needs it.
            let size = self.disk.open(&name, Access::Read).and_then(|file| file.size());
            sizes.insert(name, size.unwrap_or(0));
        }
        let used_bytes = sizes.values().sum();
        let limit_bytes = if used_bytes > self.limit_bytes { u64::MAX } else { self.limit_bytes };
        *unpoisoned(self.account.lock()) = Account { sizes, used_bytes, limit_bytes };
        Ok(())
    }
}

impl fmt::Debug for LimitedDisk {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.disk.fmt(formatter)
    }
}

impl Disk for LimitedDisk {
    fn path(&self) -> &Path {
        self.disk.path()
    }

    fn make(&self) -> io::Result<()> {
        self.disk.make()
    }

    fn lock(&self) -> io::Result<Option<Box<dyn Send + Sync>>> {
        self.disk.lock()?.map(|guard| self.take_stock().map(|()| guard)).transpose()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.disk.list()
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        let file = self.disk.open(name, access)?;
        if access == Access::Create {
            unpoisoned(self.account.lock()).refund(name);
        }
        Ok(Box::new(LimitedFile { file, name: name.to_owned(), account: Arc::clone(&self.account) }))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.disk.remove(name).inspect(|()| unpoisoned(self.account.lock()).refund(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.disk.sync()
    }

    fn read_many(&self, reads: &mut [Read<'_>]) {
        self.disk.read_many(reads);
    }

    fn io_path(&self) -> IoPath {
        self.disk.io_path()
    }

    fn random(&self) -> u128 {
        self.disk.random()
    }
}

struct LimitedFile {
    file: Box<dyn File>,
    name: String,
    account: Arc<Mutex<Account>>,
}

impl File for LimitedFile {
    fn size(&self) -> io::Result<u64> {
        self.file.size()
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file.read_at(buffer, offset)
    }

    /// Every file is allocated before it is written, so a write costs nothing more.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.file.write_at(bytes, offset)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        unpoisoned(self.account.lock()).charge(&self.name, size)?;
        self.file.allocate(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync()
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.file.descriptor()
    }
}
