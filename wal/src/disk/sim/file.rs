//! An open file of the simulated disk, and what each fault does to a read, a write or a flush.

use std::io;
use std::sync::Arc;

use fastrand::Rng;

use super::SimulatedDisk;
use super::drive::Drive;
use super::fault::{Fault, Io};
use super::medium::{Contents, SECTOR_BYTES};
use crate::disk::{Access, BLOCK_BYTES, File};

pub(super) struct SimulatedFile {
    pub(super) disk: SimulatedDisk,
    pub(super) file: u64,
    pub(super) access: Access,
    pub(super) _share: Arc<()>,
}

fn assert_aligned(bytes: &[u8], offset: u64) {
    let numbers = [bytes.as_ptr().addr(), bytes.len(), offset as usize];
    assert!(numbers.iter().all(|number| number % BLOCK_BYTES == 0), "unaligned I/O: {numbers:?}");
}

/// Most of a file may be unused, so it aims at a sector that is not zeros.
fn garble(buffer: &mut [u8], contents: &Contents, chance: &mut Rng) {
    let used = buffer.chunks(SECTOR_BYTES).enumerate().filter(|(_, sector)| *sector != [0; SECTOR_BYTES]);
    let start = chance.choice(Vec::from_iter(used.map(|(index, _)| index * SECTOR_BYTES))).unwrap_or(0);
    let Some(sector) = buffer.get_mut(start..start + SECTOR_BYTES) else { return };
    match chance.u8(..4) {
        0 => sector[chance.usize(..SECTOR_BYTES) >> chance.u8(..4)] ^= 1 << chance.u8(..8),
        1 => sector.fill(0),
        2 => buffer.fill(0),
        _ => _ = contents.read(buffer, chance.usize(..=contents.bytes.len() / BLOCK_BYTES) * BLOCK_BYTES),
    }
}

impl SimulatedFile {
    /// Has the bytes land in another file, or near their own place, or anywhere in their own file.
    fn misdirect(&self, drive: &mut Drive, bytes: &[u8], offset: usize) -> io::Result<()> {
        let mut chance = drive.chance.fork();
        let other = chance.choice(drive.medium.names.values()).copied().filter(|_| chance.bool());
        let victim = other.unwrap_or(self.file);
        let block = if victim == self.file && chance.bool() {
            (offset / BLOCK_BYTES).saturating_add_signed(chance.choice([-3, -2, -1, -1, 1, 2]).unwrap_or(1))
        } else {
            chance.usize(..=drive.contents(victim)?.bytes.len() / BLOCK_BYTES) >> chance.u8(..3)
        };
        let mut before = vec![0; bytes.len()];
        drive.contents(self.file)?.read(&mut before, offset);
        self.write_whole(drive, bytes, offset)?;
        drive.contents_mut(self.file)?.harm(&before, offset);
        drive.contents_mut(victim)?.harm(bytes, block * BLOCK_BYTES);
        Ok(())
    }

    fn write_whole(&self, drive: &mut Drive, bytes: &[u8], offset: usize) -> io::Result<()> {
        let contents = drive.contents_mut(self.file)?;
        match self.access {
            Access::Durable => contents.write_durably(bytes, offset),
            _ => contents.write_cached(bytes, offset, |_| true),
        }
        Ok(())
    }
}

impl File for SimulatedFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.operate(Io::Look)?.contents(self.file)?.bytes.len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        assert_aligned(buffer, offset);
        let (mut drive, wanted) = (self.disk.alive()?, offset as usize..offset as usize + buffer.len());
        let fault = drive.begin(Io::Read);
        drive.end(fault.filter(|fault| *fault != Fault::WrongRead))?;
        if drive.crashes_at_harm && drive.contents(self.file)?.is_harmed_in(wanted.clone()) {
            return Err(drive.strike(Fault::PowerCut));
        }
        let garbling = fault.map(|_| drive.chance.fork());
        let contents = drive.contents(self.file)?;
        if contents.spoiled.iter().any(|spoiled| wanted.contains(spoiled)) {
            return Err(io::Error::from_raw_os_error(libc::EIO));
        }
        let filled = contents.read(buffer, wanted.start);
        garbling.into_iter().for_each(|mut chance| garble(&mut buffer[..filled], contents, &mut chance));
        Ok(filled)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        assert_aligned(bytes, offset);
        assert_ne!(self.access, Access::Read, "a write to a file that is open for reading");
        let (mut drive, offset) = (self.disk.alive()?, offset as usize);
        drive.check_space(self.file, offset + bytes.len())?;
        let fault = drive.begin(Io::Write);
        drive.tally.iter().for_each(|tally| tally.trace([drive.operations, self.file, offset as u64], bytes));
        let fault = match fault {
            None => return self.write_whole(&mut drive, bytes, offset),
            Some(Fault::MisdirectedWrite) => return self.misdirect(&mut drive, bytes, offset),
            Some(fault) => fault,
        };
        let mut chance = drive.chance.fork();
        let (is_whole, first_lost) = (chance.bool(), chance.usize(..(bytes.len() / SECTOR_BYTES).max(1)));
        drive.contents_mut(self.file)?.write_cached(bytes, offset, |sector| match fault {
            Fault::PowerCut => true,
            Fault::ShortWrite => sector < first_lost,
            _ => is_whole || chance.bool(),
        });
        Err(drive.strike(fault))
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        let mut drive = self.disk.operate(Io::Reshape)?;
        drive.check_space(self.file, size as usize)?;
        drive.contents_mut(self.file)?.extend_to(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut drive = self.disk.alive()?;
        let (fault, mut chance) = (drive.begin(Io::Sync), drive.chance.fork());
        if !drive.contents(self.file)?.is_durable() {
            match fault {
                None => drive.contents_mut(self.file)?.sync(),
                Some(fault) if fault.is_crash() => {}
                Some(_) => _ = drive.contents_mut(self.file)?.lose_cached(&mut || chance.bool()),
            }
        }
        drive.end(fault)
    }
}
