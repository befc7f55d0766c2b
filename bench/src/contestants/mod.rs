//! What a contestant must do, and the list of those in this build.

#[cfg(feature = "peers")]
mod fjall;
pub mod floor;
#[cfg(feature = "peers")]
mod key_range;
#[cfg(feature = "peers")]
mod okaywal;
#[cfg(feature = "peers")]
mod raft_engine;
#[cfg(feature = "peers")]
mod redb;
pub mod restante;
#[cfg(feature = "rocksdb")]
mod rocksdb;
#[cfg(feature = "peers")]
mod sqlite;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;

pub const OURS: &str = "restante";
pub const FLOOR: &str = "floor";

pub const ALL: &[Contestant] = &[
    restante::CONTESTANT,
    floor::CONTESTANT,
    #[cfg(feature = "peers")]
    raft_engine::CONTESTANT,
    #[cfg(feature = "peers")]
    okaywal::CONTESTANT,
    #[cfg(feature = "rocksdb")]
    rocksdb::CONTESTANT,
    #[cfg(feature = "peers")]
    fjall::CONTESTANT,
    #[cfg(feature = "peers")]
    redb::CONTESTANT,
    #[cfg(feature = "peers")]
    sqlite::CONTESTANT,
];

pub fn named(name: &str) -> Result<&'static Contestant> {
    ALL.iter().find(|contestant| contestant.name == name).with_context(|| {
        let names: Vec<_> = ALL.iter().map(|contestant| contestant.name).collect();
        format!("this build has only {}; the features `peers` and `rocksdb` add more", names.join(", "))
    })
}

/// The fastest among rates by name, apart from restante and the floor.
pub fn best_peer<'a>(rates: impl Iterator<Item = (&'a str, f64)>) -> Option<(&'a str, f64)> {
    rates.filter(|(name, _)| ![OURS, FLOOR].contains(name)).max_by(|one, other| one.1.total_cmp(&other.1))
}

/// Opens what an existing folder holds, or starts afresh if the folder is empty.
pub type Open<T> = fn(&Path, Workload) -> Result<Box<T>>;

pub struct Contestant {
    pub name: &'static str,
    pub role: Role,
    pub open_store: Option<Open<dyn Store>>,
    pub open_log: Option<Open<dyn Log>>,
}

/// What a contestant's figure means to a target.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Ours,
    Floor,
    LogStructuredPeer,
    BTreePeer,
}

/// The work ahead, so that a peer can choose its best settings for it.
#[derive(Clone, Copy)]
pub struct Workload {
    pub clients: usize,
    pub batch_size: usize,
    pub body_bytes: usize,
    #[cfg_attr(not(feature = "peers"), allow(dead_code))]
    pub pile: Pile,
}

/// Whether messages pile up before they are received.
#[derive(Clone, Copy, PartialEq)]
pub enum Pile {
    None,
    /// Only the drain is timed, so whatever speeds that may be done beforehand.
    Drained,
    /// The fill and a restart after a kill are timed too.
    Restarted,
}

/// The bodies of one send.
pub type Batch = Arc<[Bytes]>;

/// A durable queue.
pub trait Store: 'static {
    /// Connects the client of this number. Clients may share a queue or have one each.
    fn client(&self, number: usize) -> Result<Box<dyn Client + '_>>;
}

/// One thread's use of a [`Store`].
pub trait Client: Send {
    /// Sends the bodies, durably on return.
    fn send(&mut self, batch: &Batch) -> Result<()>;

    /// Locks `count` messages, whose sends were all confirmed, and shows each body to `read`.
    fn receive(&mut self, count: usize, read: &mut dyn FnMut(&[u8])) -> Result<()>;

    /// Completes the messages of the last receive, durably on return.
    fn complete(&mut self) -> Result<()>;
}

/// A durable log, which may reuse the space of a record as soon as it is confirmed.
pub trait Log: Sync + 'static {
    /// Appends a record for the client of this number, durably on return.
    fn append(&self, client: usize, record: &[u8]) -> Result<()>;
}
