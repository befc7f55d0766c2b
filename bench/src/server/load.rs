//! Many connections on one thread, each of which puts, reserves and deletes in a loop.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use tokio::task::JoinSet;

use super::connection::Connection;
use crate::bodies;

pub struct Load {
    pub connections: usize,
    pub job_bytes: usize,
    pub time: Duration,
}

impl Load {
    /// Gives the cycles a second.
    pub fn run(&self, address: SocketAddr) -> Result<f64> {
        tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(async {
            let mut clients = Vec::new();
            for _ in 0..self.connections {
                clients.push((Connection::open(address).await?, bodies::random_body(self.job_bytes)));
            }
            let began = Instant::now();
            let cycle = |(connection, body)| cycle_until(connection, body, began + self.time);
            let loops = JoinSet::from_iter(clients.into_iter().map(cycle));
            let ended = loops.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
            Ok(ended.iter().map(|(cycles, _)| cycles).sum::<u64>() as f64 / began.elapsed().as_secs_f64())
        })
    }
}

/// Gives the connection back, so that it stays open until all have ended.
async fn cycle_until(mut connection: Connection, body: Bytes, end: Instant) -> Result<(u64, Connection)> {
    let mut cycles = 0;
    while Instant::now() < end {
        connection.put(1024, 0, &body)?;
        connection.confirm().await?;
        connection.ask(format_args!("reserve"))?;
        let (id, received) = connection.next_job().await?.context("a reserve timed out")?;
        ensure!(bodies::is_intact(received), "a body came back damaged");
        connection.tell(format_args!("delete {id}"), "DELETED")?;
        connection.confirm().await?;
        cycles += 1;
    }
    Ok((cycles, connection))
}
