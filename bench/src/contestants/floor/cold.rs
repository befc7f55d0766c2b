//! The floor of a cold drain: large reads in order, a checksum of what they bring, and a commit for each
//! completion. Each client's bodies lie back to back in a file. Sends only prepare that, and are not durable.

use std::fs::{self, File};
use std::hint::black_box;
use std::io::{Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use memmap2::MmapMut;

use crate::contestants::{Batch, Client, Open, Store, Workload};
use crate::direct_io::{self, BLOCK_BYTES};

/// So many bodies of any one size fill whole blocks.
const BODIES_IN_A_READ: usize = BLOCK_BYTES;

pub struct Cold {
    folder: PathBuf,
    body_bytes: usize,
    /// Each of its completions stands for a small commit.
    logs: Box<dyn Store>,
    commits_locks: bool,
}

impl Cold {
    pub fn open(
        folder: &Path,
        workload: Workload,
        open_logs: Open<dyn Store>,
        commits_locks: bool,
    ) -> Result<Cold> {
        let path = folder.join("logs");
        if path.exists() {
            fs::remove_dir_all(&path)?;
        }
        fs::create_dir(&path)?;
        let logs = open_logs(&path, workload)?;
        Ok(Cold { folder: folder.to_owned(), body_bytes: workload.body_bytes, logs, commits_locks })
    }
}

impl Store for Cold {
    fn client(&self, number: usize) -> Result<Box<dyn Client + '_>> {
        let path = self.folder.join(format!("bodies-{number}"));
        Ok(Box::new(ColdClient {
            body_bytes: self.body_bytes,
            commits_locks: self.commits_locks,
            logs: self.logs.client(number)?,
            writer: File::options().create(true).append(true).open(&path)?,
            reader: direct_io::open(File::options().read(true), &path, 0)?,
            buffer: direct_io::random_buffer(BODIES_IN_A_READ * self.body_bytes)?,
            unread: 0..0,
        }))
    }
}

struct ColdClient<'a> {
    body_bytes: usize,
    commits_locks: bool,
    logs: Box<dyn Client + 'a>,
    writer: File,
    reader: File,
    buffer: MmapMut,
    unread: Range<usize>,
}

impl Client for ColdClient<'_> {
    fn send(&mut self, batch: &Batch) -> Result<()> {
        Ok(self.writer.write_all(&batch.concat())?)
    }

    fn receive(&mut self, count: usize, read: &mut dyn FnMut(&[u8])) -> Result<()> {
        let body_bytes = self.body_bytes;
        for _ in 0..count {
            if self.unread.is_empty() {
                self.unread = 0..self.reader.read(&mut self.buffer)?;
                black_box(crc32c::crc32c(&self.buffer[self.unread.clone()]));
            }
            ensure!(self.unread.len() >= body_bytes, "the floor's backlog has ended");
            read(&self.buffer[self.unread.start..][..body_bytes]);
            self.unread.start += body_bytes;
        }
        if self.commits_locks { self.logs.complete() } else { Ok(()) }
    }

    fn complete(&mut self) -> Result<()> {
        self.logs.complete()
    }
}
