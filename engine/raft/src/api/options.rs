//! How a node is opened.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use openraft::network::NetSnapshot;
use openraft::{Config, RaftNetworkFactory, SnapshotPolicy};

use crate::log::Replayed;
use crate::proposer::Settings;
use crate::space::{Limits, Space};
use crate::{Error, Raft, Result, Snapshot, StateMachine, Store, TypeConfig};

/// Settings for opening a node. None of them is stored.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    store: restante::Options,
    raft: Config,
    settings: Settings,
    limits: Limits,
}

impl Default for Options {
    fn default() -> Options {
        let raft = Config {
            cluster_name: "restante".to_owned(),
            heartbeat_interval: 100,
            election_timeout_min: 300,
            election_timeout_max: 600,
            install_snapshot_timeout: 3_600_000,
            // The log is trimmed by its size.
            snapshot_policy: SnapshotPolicy::Never,
            max_in_snapshot_log_to_keep: u64::MAX,
            enable_pre_vote: Some(true),
            enable_leader_restore: Some(false),
            ..Config::default()
        };
        let settings = Settings { commit_timeout: Duration::from_secs(5), call_bytes_max: 32 << 20 };
        let limits = Limits { log_bytes: 256 << 20, min_free_bytes: None };
        Options { store: restante::Options::new(), raft, settings, limits }
    }
}

impl Options {
    /// The defaults.
    pub fn new() -> Options {
        Options::default()
    }

    /// The options of the node's store. Its limits on messages and on space count while the node leads.
    pub fn store(mut self, options: restante::Options) -> Options {
        self.store = options;
        self
    }

    /// Changes openraft's settings. By default the leader is heard every 100 ms, and an election
    /// time-out is 300 to 600 ms, which suits one data centre.
    pub fn raft(mut self, change: impl FnOnce(&mut Config)) -> Options {
        change(&mut self.raft);
        self
    }

    /// How much of the log is kept, beside its newest segment: 256 MiB by default. A node that is
    /// further behind needs a snapshot.
    pub fn log_bytes(mut self, bytes: u64) -> Options {
        self.limits.log_bytes = bytes;
        self
    }

    /// While it leads, it refuses sends with [`StoreFull`](restante::Error::StoreFull) rather than leave less
    /// of its disk free: by default 1 GiB, or an eighth of the disk if that is less. This is the margin
    /// for followers whose disks are fuller, since they can refuse nothing.
    pub fn min_free_bytes(mut self, bytes: u64) -> Options {
        self.limits.min_free_bytes = Some(bytes);
        self
    }

    /// How long a call may be on its way to the others before it gets [`Error::Unconfirmed`]: 5 s by default, and a day at most.
    pub fn commit_timeout(mut self, timeout: Duration) -> Options {
        self.settings.commit_timeout = timeout.min(Duration::from_secs(86_400));
        self
    }

    /// The size of a call, with all that it sends: 32 MiB by default, and from 4 to 256 MiB. The network must
    /// carry a request of that size and 1 MiB more, or such a call would hold up the group for good.
    pub fn max_call_bytes(mut self, bytes: usize) -> Options {
        self.settings.call_bytes_max = bytes.clamp(4 << 20, 256 << 20);
        self
    }

    /// Opens the node with that number in a directory, and makes it if there is none. It runs on the
    /// present tokio runtime. A new node waits for [`Store::initialize`], or for a leader to add it.
    pub async fn open<N>(&self, id: u64, path: impl AsRef<Path>, network: N) -> Result<Store>
    where
        N: RaftNetworkFactory<TypeConfig>,
        N::Network: NetSnapshot<TypeConfig, SnapshotData = Snapshot>,
    {
        let config = self.raft.clone().validate().map_err(Error::other)?;
        let (directory, store) = (path.as_ref().to_owned(), self.store.clone());
        let open = move || {
            // The log is read first and written last, so that neither is changed if the other is refused.
            let log = Replayed::at(&directory.join("log"))?;
            let machine = StateMachine::open(&directory, store)?;
            io::Result::Ok((log.open()?, machine))
        };
        let (log, machine) =
            tokio::task::spawn_blocking(open).await.map_err(Error::other)?.map_err(Error::of_io)?;
        let (home, space) =
            (Arc::clone(&machine.home), Arc::new(Space::new(path.as_ref(), log.clone(), self.limits)));
        let raft =
            Raft::new(id, Arc::new(config), network, log.clone(), machine).await.map_err(Error::other)?;
        Ok(Store::start(raft, home, log, space, self.settings))
    }
}
