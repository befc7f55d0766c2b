//! A client that finds the leader, and makes each call until it has an answer. The call's id keeps that from doing harm.

use std::io;
use std::time::Duration;

use anyhow::{Result, bail};

use super::wire::{Call, Connection, Hello, Reply, Request};

const PAUSE: Duration = Duration::from_millis(20);

pub struct Client {
    /// The first is the one that it calls.
    nodes: Vec<String>,
    /// How long it waits for one node.
    patience: Duration,
    connection: Option<Connection>,
    caller: u128,
    calls: u64,
    /// How often it has made a call again.
    pub repeats: u64,
}

/// The place of a node that says that it leads, as soon as one does.
pub async fn leader_among(nodes: &[String]) -> usize {
    loop {
        for (place, node) in nodes.iter().enumerate() {
            let status = Call { caller: 0, number: 0, request: Request::Status };
            let reply = Client::new(vec![node.clone()], Duration::ZERO).attempt(&status).await;
            if matches!(reply, Ok(Reply::Status(status)) if status.leads) {
                return place;
            }
        }
        tokio::time::sleep(PAUSE).await;
    }
}

impl Client {
    pub fn new(nodes: Vec<String>, patience: Duration) -> Client {
        Client { nodes, patience, connection: None, caller: fastrand::u128(..), calls: 0, repeats: 0 }
    }

    pub async fn call(&mut self, request: Request) -> Result<Reply> {
        self.calls += 1;
        let call = Call { caller: self.caller, number: self.calls, request };
        loop {
            match tokio::time::timeout(self.patience, self.attempt(&call)).await {
                Ok(Ok(Reply::Again(Some(leader)))) => {
                    self.nodes.retain(|node| *node != leader);
                    self.nodes.insert(0, leader);
                }
                Ok(Ok(Reply::Again(None)) | Err(_)) | Err(_) => self.nodes.rotate_left(1),
                Ok(Ok(Reply::Refused(reason))) => bail!(reason),
                Ok(Ok(reply)) => return Ok(reply),
            }
            (self.connection, self.repeats) = (None, self.repeats + 1);
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn attempt(&mut self, call: &Call) -> io::Result<Reply> {
        // It is taken out, so a call that is cut short leaves none with an answer still to come.
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => Connection::open(&self.nodes[0], Hello::Client).await?,
        };
        connection.write(call).await?;
        let reply = connection.read().await?;
        self.connection = Some(connection);
        Ok(reply)
    }
}
