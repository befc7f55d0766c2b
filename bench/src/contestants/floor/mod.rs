//! The floor: the least that a durable log can do. It copies, checksums, and makes one O_DIRECT and
//! O_DSYNC write for each group into a file written beforehand. It has no index and no recovery.

mod group_commit;
mod turns;

use anyhow::Result;

use self::group_commit::GroupCommit;
use super::{Batch, Client, Contestant, Log, Role, Store};

pub const CONTESTANT: Contestant = Contestant {
    name: "floor",
    role: Role::Floor,
    open_store: Some(|folder, workload| Ok(Box::new(GroupCommit::create(folder, workload)?))),
    open_log: Some(|folder, workload| Ok(Box::new(GroupCommit::create(folder, workload)?))),
};

impl Log for GroupCommit {
    fn append(&self, _client: usize, record: &[u8]) -> Result<()> {
        self.commit(&[record])
    }
}

impl Store for GroupCommit {
    fn client(&self, _number: usize) -> Result<Box<dyn Client + '_>> {
        Ok(Box::new(FloorClient { log: self, last_sent: Batch::default(), received: 0 }))
    }
}

/// Receives its own last batch from memory, so the floor cannot hold a backlog.
struct FloorClient<'a> {
    log: &'a GroupCommit,
    last_sent: Batch,
    received: u64,
}

impl Client for FloorClient<'_> {
    fn send(&mut self, batch: &Batch) -> Result<()> {
        self.last_sent = batch.clone();
        self.log.commit(batch)
    }

    fn receive(&mut self, count: usize, read: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.last_sent.iter().take(count).for_each(|body| read(body));
        self.received += count as u64;
        Ok(())
    }

    fn complete(&mut self) -> Result<()> {
        self.log.commit(&[self.received.to_le_bytes()])
    }
}
