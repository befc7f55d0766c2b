//! The processes of the group, each behind its door.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use rustix::process::Signal;
use tempfile::TempDir;
use tokio::time::sleep;

use super::door::{self, Wiring};
use crate::cluster::example::client::{self, Client};
use crate::cluster::example::process::Process;
use crate::cluster::example::wire::{Contents, Reply, Request, Status};
use crate::system;

/// Enough for a node to catch up, or to read all that it holds.
const PATIENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(100);

pub struct Group {
    processes: BTreeMap<u64, Process>,
    /// Those of the members.
    doors: BTreeMap<u64, String>,
    wiring: Arc<Mutex<Wiring>>,
    last_id: u64,
    folder: TempDir,
}

impl Group {
    pub async fn found(folder: TempDir) -> Result<Group> {
        let (processes, doors, wiring) = Default::default();
        let mut group = Group { processes, doors, wiring, last_id: 0, folder };
        for _ in 0..3 {
            group.make_node().await?;
        }
        group.order(|| Request::Found(group.doors.clone().into_iter().collect())).await;
        Ok(group)
    }

    pub fn ids(&self) -> impl Iterator<Item = u64> {
        self.doors.keys().copied()
    }

    pub fn client(&self, patience: Duration) -> Client {
        Client::new(self.doors.values().cloned().collect(), patience)
    }

    /// Makes a call until it is not refused, as a change of members is while another is under way.
    pub async fn order(&self, request: impl Fn() -> Request) {
        while let Err(refusal) = self.client(PATIENCE).call(request()).await {
            println!("trying again: {refusal}");
            sleep(PAUSE).await;
        }
    }

    pub async fn leader(&self) -> u64 {
        let place = client::leader_among(&Vec::from_iter(self.doors.values().cloned())).await;
        self.ids().nth(place).expect("it is one of them")
    }

    async fn ask(&self, id: u64, request: Request) -> Result<Reply> {
        Client::new(vec![self.doors[&id].clone()], PATIENCE).call(request).await
    }

    pub async fn status(&self, id: u64) -> Result<Status> {
        let Reply::Status(status) = self.ask(id, Request::Status).await? else { bail!("it gave no status") };
        Ok(status)
    }

    /// Fails if nodes that have applied the same entries hold different things.
    pub async fn agreed_contents(&self, queue: &str) -> Result<Contents> {
        loop {
            let (mut applied, mut contents) = (Vec::new(), Vec::new());
            for id in self.ids() {
                applied.push(self.status(id).await?.applied);
                let Reply::Contents(held) = self.ask(id, Request::Contents(queue.to_owned())).await? else {
                    bail!("it gave no contents")
                };
                contents.push(held);
            }
            // A node reports an entry a moment after it has applied it.
            sleep(PAUSE * 5).await;
            for id in self.ids() {
                applied.push(self.status(id).await?.applied);
            }
            if applied.iter().all(|index| *index == applied[0]) {
                contents.dedup();
                ensure!(contents.len() == 1, "the nodes differ at entry {:?}", applied[0]);
                return Ok(contents.remove(0));
            }
        }
    }

    async fn make_node(&mut self) -> Result<u64> {
        self.last_id += 1;
        self.doors.insert(self.last_id, door::open(self.last_id, &self.wiring).await?);
        self.start(self.last_id).await.map(|()| self.last_id)
    }

    pub async fn add(&mut self) -> Result<u64> {
        let id = self.make_node().await?;
        self.order(|| Request::AddNode(id, self.doors[&id].clone())).await;
        Ok(id)
    }

    pub async fn remove(&mut self, id: u64) {
        self.order(|| Request::RemoveNode(id)).await;
        self.kill(id);
        self.doors.remove(&id);
    }

    /// It keeps next to no log, so that a node which has been away often needs a snapshot.
    pub async fn start(&mut self, id: u64) -> Result<()> {
        let folder = self.folder.path().to_owned();
        let process =
            tokio::task::spawn_blocking(move || Process::start(id, &folder, &["--log-bytes=0"])).await??;
        self.wiring.lock().nodes.insert(id, process.address.clone());
        self.processes.insert(id, process);
        Ok(())
    }

    pub fn kill(&mut self, id: u64) {
        self.wiring.lock().nodes.remove(&id);
        self.processes.remove(&id);
    }

    pub fn process_id(&self, id: u64) -> Result<u32> {
        Ok(self.processes.get(&id).context("the node is down")?.child.id())
    }

    pub fn signal(&self, id: u64, signal: Signal) -> Result<()> {
        system::signal(self.process_id(id)?, signal)
    }

    pub async fn cut_for(&self, time: Duration, links: Vec<(u64, u64)>) {
        self.wiring.lock().cuts.extend(links);
        sleep(time).await;
        self.wiring.lock().cuts.clear();
    }
}
