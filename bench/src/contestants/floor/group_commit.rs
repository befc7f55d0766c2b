//! Two buffers and a file: callers copy into one buffer while the other is being written.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::OnceLock;
use std::{io, mem};

use anyhow::{Result, bail};
use memmap2::MmapMut;
use parking_lot::Mutex;
use rustix::fs::{Advice, fadvise};

use super::turns::Turns;
use crate::contestants::Workload;
use crate::direct_io::{self, BLOCK_BYTES};

/// The file is written round and round, as a log that recycles its segments would be.
const FILE_BYTES: usize = 128 << 20;
const HUGE_PAGE_BYTES: usize = 2 << 20;
const CHECKSUM_BYTES: usize = size_of::<u32>();

pub struct GroupCommit {
    file: File,
    filling: Mutex<Filling>,
    writing: Mutex<Writing>,
    turns: Turns,
    failure: OnceLock<io::Error>,
}

/// The group that callers are joining.
struct Filling {
    group: u32,
    buffer: MmapMut,
    length: usize,
}

/// What belongs to the caller whose turn it is to write.
struct Writing {
    buffer: MmapMut,
    file_offset: usize,
}

impl GroupCommit {
    pub fn create(path: &Path, workload: Workload) -> Result<Self> {
        // Each client waits for its commit, so a group holds one from each at most.
        let commit_bytes_max = workload.batch_size * workload.body_bytes + CHECKSUM_BYTES;
        let buffer_bytes = (workload.clients * commit_bytes_max).next_multiple_of(HUGE_PAGE_BYTES);
        let new_buffer = || direct_io::random_buffer(buffer_bytes);

        let file = direct_io::create(path, libc::O_DSYNC)?;
        let buffer = new_buffer()?;
        for offset in (0..FILE_BYTES).step_by(buffer_bytes) {
            file.write_all_at(&buffer, offset as u64)?;
        }
        // Without O_DIRECT the large writes have left large pages, each of which a small write would dirty whole.
        fadvise(&file, 0, None, Advice::DontNeed)?;
        Ok(Self {
            file,
            filling: Mutex::new(Filling { group: 0, buffer, length: 0 }),
            writing: Mutex::new(Writing { buffer: new_buffer()?, file_offset: 0 }),
            turns: Turns::default(),
            failure: OnceLock::new(),
        })
    }

    /// Appends the parts under one checksum, and returns when they are durable.
    pub fn commit(&self, parts: &[impl AsRef<[u8]>]) -> Result<()> {
        self.wait_for(self.join(parts))
    }

    /// Appends the parts under one checksum, and gives the number of their group.
    pub fn join(&self, parts: &[impl AsRef<[u8]>]) -> u32 {
        self.filling.lock().join(parts)
    }

    /// Returns when the group is durable.
    pub fn wait_for(&self, group: u32) -> Result<()> {
        self.turns.write_or_wait(group, || {
            if let Err(error) = self.write_group() {
                self.failure.get_or_init(|| error);
            }
        });
        match self.failure.get() {
            Some(error) => bail!("cannot write the floor's log: {error}"),
            None => Ok(()),
        }
    }

    fn write_group(&self) -> io::Result<()> {
        let mut writing = self.writing.lock();
        let length = self.filling.lock().close(&mut writing.buffer).next_multiple_of(BLOCK_BYTES);
        let offset = if writing.file_offset + length > FILE_BYTES { 0 } else { writing.file_offset };
        writing.file_offset = offset + length;
        self.file.write_all_at(&writing.buffer[..length], offset as u64)
    }
}

impl Filling {
    /// Returns the number of the group that took the parts.
    fn join(&mut self, parts: &[impl AsRef<[u8]>]) -> u32 {
        let start = self.length;
        parts.iter().for_each(|part| self.push(part.as_ref()));
        let checksum = crc32c::crc32c(&self.buffer[start..self.length]);
        self.push(&checksum.to_le_bytes());
        self.group
    }

    fn push(&mut self, bytes: &[u8]) {
        self.buffer[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += bytes.len();
    }

    /// Trades the group's buffer for `spare`, starts the next group, and returns the bytes in the old one.
    fn close(&mut self, spare: &mut MmapMut) -> usize {
        mem::swap(&mut self.buffer, spare);
        self.group += 1;
        mem::take(&mut self.length)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::{fs, thread};

    use super::*;
    use crate::contestants::Pile;

    #[test]
    fn every_confirmed_commit_is_in_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let workload = Workload { clients: 8, batch_size: 1, body_bytes: 12, pile: Pile::None };
        let log = GroupCommit::create(&folder.path().join("log"), workload).unwrap();
        let record = |client: usize, index: usize| format!("{client:06}{index:06}");
        thread::scope(|scope| {
            for client in 0..workload.clients {
                let log = &log;
                scope.spawn(move || (0..50).for_each(|index| log.commit(&[record(client, index)]).unwrap()));
            }
        });

        let file = fs::read(folder.path().join("log")).unwrap();
        let commits = file[..log.writing.lock().file_offset].chunks(workload.body_bytes + CHECKSUM_BYTES);
        let intact: HashSet<_> = commits
            .map(|commit| commit.split_at(workload.body_bytes))
            .filter(|(record, checksum)| crc32c::crc32c(record).to_le_bytes() == *checksum)
            .collect();
        assert_eq!(intact.len(), workload.clients * 50);
    }
}
