//! The floor: the least that a durable log can do. It copies, checksums, and makes one O_DIRECT and
//! O_DSYNC write for each group into a file written beforehand. It has no index and no recovery.

mod cold;
mod group_commit;
mod turns;

use std::collections::VecDeque;
use std::hint::black_box;
use std::path::Path;

use anyhow::Result;
use bytes::Bytes;

use self::cold::Cold;
use self::group_commit::GroupCommit;
use super::{Batch, Client, Contestant, FLOOR, Log, Open, Role, Store, Workload};

pub const CONTESTANT: Contestant = Contestant {
    name: FLOOR,
    role: Role::Floor,
    open_store: Some(DURABLE),
    open_log: Some(|folder, workload| Ok(Box::new(GroupCommit::create(&folder.join("log"), workload)?))),
};

pub const DURABLE: Open<dyn Store> =
    |folder, workload| Ok(Box::new(GroupCommit::create(&folder.join("log"), workload)?));
/// For a backlog that is drained after a reopening. It reads the bodies from the drive.
pub const COLD: Open<dyn Store> =
    |folder, workload| Ok(Box::new(Cold::open(folder, workload, DURABLE, false)?));
/// For replicated queues: three logs, of which two must confirm a send, a lock and a completion.
pub const REPLICATED: Open<dyn Store> =
    |folder, workload| Ok(Box::new(Replicas::create(folder, workload, true)?));
/// The same for keys, which are read without a lock.
pub const REPLICATED_KEYS: Open<dyn Store> =
    |folder, workload| Ok(Box::new(Replicas::create(folder, workload, false)?));
/// The same for a backlog that is drained after a reopening.
pub const REPLICATED_COLD: Open<dyn Store> =
    |folder, workload| Ok(Box::new(Cold::open(folder, workload, REPLICATED, true)?));
/// For express messages: a send is only the copy and the checksum. A completion is durable, as ever.
pub const VOLATILE: Open<dyn Store> =
    |folder, workload| Ok(Box::new(Volatile(GroupCommit::create(&folder.join("log"), workload)?)));

/// What is written for a lock or a completion, however many messages that has.
static MARK: [Bytes; 1] = [Bytes::from_static(&[1; 8])];

impl Log for GroupCommit {
    fn append(&self, _client: usize, record: &[u8]) -> Result<()> {
        self.commit(&[record])
    }
}

impl Store for GroupCommit {
    fn client(&self, _number: usize) -> Result<Box<dyn Client + '_>> {
        Ok(client(false, |parts| self.commit(parts)))
    }
}

struct Replicas {
    logs: [GroupCommit; 3],
    commits_locks: bool,
}

impl Replicas {
    fn create(folder: &Path, workload: Workload, commits_locks: bool) -> Result<Replicas> {
        // A log that lags holds two commits of a client.
        let workload = Workload { clients: 2 * workload.clients, ..workload };
        let log = |name| GroupCommit::create(&folder.join(name), workload);
        Ok(Replicas { logs: [log("first")?, log("second")?, log("third")?], commits_locks })
    }
}

impl Store for Replicas {
    fn client(&self, number: usize) -> Result<Box<dyn Client + '_>> {
        // Clients begin at different logs, so that those are written side by side.
        let [first, second, third] = [0, 1, 2].map(|step| &self.logs[(number + step) % 3]);
        let mut lagging = None;
        Ok(client(self.commits_locks, move |parts| {
            let groups = [first, second, third].map(|log| log.join(parts));
            first.wait_for(groups[0])?;
            second.wait_for(groups[1])?;
            lagging.replace(groups[2]).map_or(Ok(()), |group| third.wait_for(group))
        }))
    }
}

struct Volatile(GroupCommit);

impl Store for Volatile {
    fn client(&self, _number: usize) -> Result<Box<dyn Client + '_>> {
        let mut buffer = Vec::new();
        Ok(client(false, move |parts| {
            if parts == MARK {
                return self.0.commit(parts);
            }
            buffer.clear();
            parts.iter().for_each(|part| buffer.extend_from_slice(part));
            black_box(crc32c::crc32c(&buffer));
            Ok(())
        }))
    }
}

fn client<'a>(
    commits_locks: bool,
    commit: impl FnMut(&[Bytes]) -> Result<()> + Send + 'a,
) -> Box<dyn Client + 'a> {
    Box::new(FloorClient { commit, commits_locks, waiting: VecDeque::new(), taken: 0 })
}

/// Receives what it has sent itself, from memory.
struct FloorClient<C> {
    commit: C,
    commits_locks: bool,
    waiting: VecDeque<Batch>,
    /// How many of the first batch it has received.
    taken: usize,
}

impl<C: FnMut(&[Bytes]) -> Result<()> + Send> Client for FloorClient<C> {
    fn send(&mut self, batch: &Batch) -> Result<()> {
        self.waiting.push_back(batch.clone());
        (self.commit)(batch)
    }

    fn receive(&mut self, count: usize, read: &mut dyn FnMut(&[u8])) -> Result<()> {
        let Some(batch) = self.waiting.front() else { return Ok(()) };
        batch[self.taken..].iter().take(count).for_each(|body| read(body));
        self.taken += count;
        if self.taken >= batch.len() {
            self.waiting.pop_front();
            self.taken = 0;
        }
        if self.commits_locks { (self.commit)(&MARK) } else { Ok(()) }
    }

    fn complete(&mut self) -> Result<()> {
        (self.commit)(&MARK)
    }
}
