//! okaywal, as a log alone. A commit syncs, and one sync serves every entry written before it.
//!
//! Settings: 4 MiB files, zero-filled, and recycled just before they would have to grow; checkpoints that
//! do nothing; a 64 KiB write buffer, which holds a whole group.

use std::path::Path;

use anyhow::Result;
use okaywal::{Configuration, LogVoid, WriteAheadLog};

use super::{Contestant, Log, Role, Workload};

pub const CONTESTANT: Contestant =
    Contestant { name: "okaywal", role: Role::LogStructuredPeer, open_store: None, open_log: Some(open) };

const FILE_BYTES: u32 = 4 << 20;
const BUFFER_BYTES: u32 = 64 << 10;

fn open(folder: &Path, _workload: Workload) -> Result<Box<dyn Log>> {
    let configuration = Configuration::default_for(folder)
        .preallocate_bytes(FILE_BYTES)
        .checkpoint_after_bytes((FILE_BYTES - BUFFER_BYTES).into())
        .buffer_bytes(BUFFER_BYTES as usize);
    Ok(Box::new(configuration.open(LogVoid)?))
}

impl Log for WriteAheadLog {
    fn append(&self, _client: usize, record: &[u8]) -> Result<()> {
        let mut entry = self.begin_entry()?;
        entry.write_chunk(record)?;
        entry.commit()?;
        Ok(())
    }
}
