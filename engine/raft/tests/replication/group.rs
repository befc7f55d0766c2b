//! Three nodes in one process.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use restante::{Browse, Message, MessageState, QueueOptions};
use restante_raft::{CallId, Options, Queue, Store};
use tempfile::TempDir;

use crate::network::{Link, Switch};

pub const NOW: Duration = Duration::ZERO;
/// Longer than any test takes.
pub const LONG: Duration = Duration::from_secs(60);
pub const QUEUE: &str = "orders";

pub struct Group {
    pub nodes: BTreeMap<u64, Store>,
    switch: Arc<Mutex<Switch>>,
    /// For the nodes that are started from now on.
    pub options: Options,
    pub folder: TempDir,
}

/// Beside the build, since the system's temporary directory is often in memory.
pub fn folder() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

pub fn call(number: u64) -> CallId {
    CallId::new(7, number)
}

pub async fn eventually<T>(mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(began.elapsed() < LONG, "it never came about");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub async fn send_all(queue: &Queue, bodies: &[&'static str]) {
    queue.send_batch(bodies.iter().map(|body| Message::new(*body))).await.unwrap();
}

/// Each message's body, state and failed deliveries.
pub async fn listing(view: restante::Store) -> Option<Vec<(String, MessageState, u32)>> {
    let page = view.queue(QUEUE).ok()?.browse(Browse::new().max_messages(65_536)).await.ok()?;
    let text = |body: &[u8]| String::from_utf8_lossy(body).into_owned();
    Some(
        page.messages
            .iter()
            .map(|message| (text(message.body()), message.state(), message.failed_deliveries()))
            .collect(),
    )
}

impl Group {
    /// Node 1 leads, and no other takes over until [`Group::elect`] says so. It has the queue [`QUEUE`].
    pub async fn found() -> (Group, Store, Queue) {
        Group::found_with(Options::new(), QueueOptions::new()).await
    }

    pub async fn found_with(options: Options, queue: QueueOptions) -> (Group, Store, Queue) {
        Group::found_in(folder(), options, queue).await
    }

    pub async fn found_in(folder: TempDir, options: Options, queue: QueueOptions) -> (Group, Store, Queue) {
        // A busy machine must not change the leader under a test.
        let options = options.commit_timeout(LONG).raft(|config| config.enable_elect = false);
        let mut group = Group { nodes: BTreeMap::new(), switch: Arc::default(), options, folder };
        for id in 1..=3 {
            group.start(id).await;
        }
        group.nodes[&1].initialize((1..=3).map(|id| (id, format!("node-{id}")))).await.unwrap();
        let leader = group.elect(1).await;
        let queue = leader.create_queue(QUEUE, queue).await.unwrap();
        group.agreed().await;
        (group, leader, queue)
    }

    pub fn switch(&self) -> MutexGuard<'_, Switch> {
        self.switch.lock().unwrap()
    }

    pub async fn start(&mut self, id: u64) -> Store {
        self.start_with(id, restante::Options::new()).await
    }

    pub async fn start_with(&mut self, id: u64, options: restante::Options) -> Store {
        let store = self.open(id, options).await.unwrap();
        self.switch().nodes.insert(id, store.raft().clone());
        self.nodes.insert(id, store.clone());
        store
    }

    pub async fn open(&self, id: u64, options: restante::Options) -> restante_raft::Result<Store> {
        let link = Link { switch: Arc::clone(&self.switch), from: id, to: id };
        self.options.clone().store(options).open(id, self.folder.path().join(id.to_string()), link).await
    }

    pub async fn stop(&mut self, id: u64) {
        self.switch().nodes.remove(&id);
        self.nodes.remove(&id).unwrap().close().await.unwrap();
    }

    /// The others vote for it once they have not heard the last leader for a while.
    pub async fn elect(&self, id: u64) -> Store {
        let node = &self.nodes[&id];
        eventually(async || {
            for _ in 0..30 {
                if node.view().await.is_ok() {
                    return Some(node.clone());
                }
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            node.raft().trigger().elect(false).await.unwrap();
            None
        })
        .await
    }

    /// What the queue holds, once every running node holds the same and has applied as much.
    pub async fn agreed(&self) -> Vec<(String, MessageState, u32)> {
        use restante_raft::openraft::async_runtime::WatchReceiver;
        eventually(async || {
            let mut all = Vec::new();
            for node in self.nodes.values() {
                let metrics = node.raft().metrics().borrow_watched().clone();
                let applied =
                    metrics.last_applied.filter(|entry| Some(entry.index) == metrics.last_log_index)?;
                all.push((applied, listing(node.local_view()).await?));
            }
            all.dedup();
            all.pop().filter(|_| all.is_empty()).map(|(_, listing)| listing)
        })
        .await
    }

    pub async fn bodies(&self) -> Vec<String> {
        self.agreed().await.into_iter().map(|(body, ..)| body).collect()
    }
}
