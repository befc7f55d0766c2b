//! What other Unix systems use in place of `linux.rs`: plain calls from `std::fs` alone.

use std::fs::File;
use std::io;

use memmap2::MmapMut;

use super::Read;

pub(super) const OPEN_DIRECT: i32 = 0;
/// O_DSYNC does not flush the drive's cache on every system; `File::sync_data` does.
pub(super) const OPEN_DURABLE: i32 = 0;

pub(super) fn advise(_: &MmapMut) {}

pub(super) fn leave_direct(_: &File) -> io::Result<()> {
    Ok(())
}

pub(super) fn timer_until_step() -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(super) fn expire(_: &File) -> io::Result<()> {
    Ok(())
}

pub(super) fn allocate(_: &File, _: u64) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(super) fn forget_cached(_: &File) {}

pub(super) enum Ring {}

impl Ring {
    pub(super) fn new() -> io::Result<Ring> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(super) fn read(self, _: &mut [Read<'_>]) -> io::Result<Ring> {
        match self {}
    }
}
