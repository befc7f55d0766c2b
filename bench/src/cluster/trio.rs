//! Three nodes with a queue, and the calls of a cycle.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;

use super::example::client::{self, Client};
use super::example::process::Process;
use super::example::wire::{Reply, Request};

const QUEUE: &str = "orders";
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Trio {
    nodes: Vec<Process>,
}

impl Trio {
    pub async fn found(folder: &Path) -> Result<Trio> {
        let trio = Trio { nodes: (1..=3).map(|id| Process::start(id, folder, &[])).collect::<Result<_>>()? };
        let mut client = Client::new(trio.addresses(), PATIENCE);
        client.call(Request::Found((1..).zip(trio.addresses()).collect())).await?;
        Ok(trio)
    }

    fn addresses(&self) -> Vec<String> {
        self.nodes.iter().map(|node| node.address.clone()).collect()
    }

    /// A client that is connected to the leader, and has made the queue.
    pub async fn caller(&self) -> Result<Caller> {
        let mut addresses = self.addresses();
        let leader = client::leader_among(&addresses).await;
        addresses.rotate_left(leader);
        let mut client = Client::new(addresses, PATIENCE);
        client.call(Request::Create { queue: QUEUE.to_owned(), lock_ms: 60_000 }).await?;
        Ok(Caller { client, token: None })
    }

    pub async fn kill_leader(&mut self) {
        drop(self.nodes.remove(client::leader_among(&self.addresses()).await));
    }
}

pub struct Caller {
    client: Client,
    token: Option<[u8; 32]>,
}

impl Caller {
    pub async fn send(&mut self, bodies: &[Bytes]) -> Result<()> {
        self.client.call(Request::Send { queue: QUEUE.to_owned(), bodies: bodies.to_vec() }).await.map(drop)
    }

    /// Locks a message, and gives its body.
    pub async fn receive(&mut self, wait: Duration) -> Result<Option<Bytes>> {
        let request = Request::Receive { queue: QUEUE.to_owned(), wait_ms: wait.as_millis() as u64 };
        let reply = self.client.call(request).await?;
        let Reply::Received(message) = reply else { bail!("a receive gave {reply:?}") };
        self.token = message.as_ref().map(|message| message.token);
        Ok(message.map(|message| message.body))
    }

    pub async fn complete(&mut self) -> Result<()> {
        let reply = self.client.call(Request::Complete(self.token.context("nothing is locked")?)).await?;
        ensure!(matches!(reply, Reply::Done), "a complete gave {reply:?}");
        Ok(())
    }
}
