//! Files and buffers for I/O that bypasses the page cache.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use memmap2::{Advice, MmapMut};

pub const BLOCK_BYTES: usize = 4096;

/// Creates a file that is read and written with O_DIRECT and `more_flags`.
pub fn create(path: &Path, more_flags: i32) -> Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create_new(true).custom_flags(libc::O_DIRECT | more_flags);
    options.open(path).with_context(|| format!("cannot create {} with O_DIRECT", path.display()))
}

/// A page-aligned buffer of random bytes, since some drives take a shortcut for zeros.
pub fn random_buffer(bytes: usize) -> Result<MmapMut> {
    let mut buffer = MmapMut::map_anon(bytes)?;
    // Huge pages make a large write a few long runs of memory. A kernel without them is only slower.
    let _ = buffer.advise(Advice::HugePage);
    fastrand::fill(&mut buffer);
    Ok(buffer)
}
