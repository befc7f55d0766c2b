//! Files and buffers for I/O that bypasses the page cache.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use memmap2::{Advice, MmapMut};

pub const BLOCK_BYTES: usize = 4096;

/// Creates a file that is read and written as [`open`] says.
pub fn create(path: &Path, more_flags: i32) -> Result<File> {
    open(File::options().read(true).write(true).create(true), path, more_flags)
}

/// Opens a file with `more_flags`, and with O_DIRECT unless that is refused.
pub fn open(options: &mut OpenOptions, path: &Path, more_flags: i32) -> Result<File> {
    match options.custom_flags(libc::O_DIRECT | more_flags).open(path) {
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => {
            options.custom_flags(more_flags).open(path)
        }
        opened => opened,
    }
    .with_context(|| format!("cannot open {}", path.display()))
}

/// A page-aligned buffer of random bytes, since some drives take a shortcut for zeros.
pub fn random_buffer(bytes: usize) -> Result<MmapMut> {
    let mut buffer = MmapMut::map_anon(bytes)?;
    // Huge pages make a large write a few long runs of memory. A kernel without them is only slower.
    let _ = buffer.advise(Advice::HugePage);
    fastrand::fill(&mut buffer);
    Ok(buffer)
}
