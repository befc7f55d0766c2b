//! The bare drive's sequential bandwidth, as the time that it needs for a backlog's bodies.

use std::io::{Read, Seek, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::fs::{FallocateFlags, fallocate};

use crate::direct_io;

/// The kernel splits a call of this size into requests that are in flight together.
const CHUNK_BYTES: usize = 16 << 20;

pub struct DriveTimes {
    pub write: Duration,
    pub read: Duration,
}

/// Writes a new file with O_DIRECT and one flush at the end, and reads it back.
pub fn time(folder: &Path, bytes: usize) -> Result<DriveTimes> {
    let chunks = bytes.div_ceil(CHUNK_BYTES);
    let share_asked_for = bytes as f64 / (chunks * CHUNK_BYTES) as f64;
    let mut buffer = direct_io::random_buffer(CHUNK_BYTES)?;
    let mut file = direct_io::create(&folder.join("sequential"), 0)?;
    // Writes that extend a file are slower, but a filesystem that cannot reserve space can still be timed.
    let _ = fallocate(&file, FallocateFlags::empty(), 0, (chunks * CHUNK_BYTES) as u64);

    let start = Instant::now();
    (0..chunks).try_for_each(|_| file.write_all(&buffer))?;
    file.sync_data()?;
    let write = start.elapsed().mul_f64(share_asked_for);

    file.rewind()?;
    let start = Instant::now();
    (0..chunks).try_for_each(|_| file.read_exact(&mut buffer))?;
    Ok(DriveTimes { write, read: start.elapsed().mul_f64(share_asked_for) })
}
