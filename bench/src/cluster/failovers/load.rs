//! Clients that send, receive and complete through the faults, and write all that they see into the ledger.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use tokio::task::JoinSet;

use super::group::Group;
use super::ledger::{Key, Ledger};
use crate::bodies;
use crate::cluster::example::client::Client;
use crate::cluster::example::wire::{Reply, Request};

pub const QUEUE: &str = "orders";
/// Some faults outlast it, and some do not.
pub const LOCK: Duration = Duration::from_secs(2);
const CLIENTS: usize = 64;
/// Less than a failover takes, so that calls are given up and made again.
const PATIENCE: Duration = Duration::from_millis(400);
const CYCLES_BETWEEN_FAULTS: u64 = 1000;

#[derive(Default)]
struct Shared {
    ledger: Mutex<Ledger>,
    is_stopping: AtomicBool,
}

pub struct Load {
    shared: Arc<Shared>,
    clients: JoinSet<Result<()>>,
}

impl Load {
    pub fn start(group: &Group) -> Load {
        let shared = Arc::<Shared>::default();
        let clients = (0..CLIENTS).map(|_| work(group.client(PATIENCE), Arc::clone(&shared))).collect();
        Load { shared, clients }
    }

    /// Returns when the group has shown that it works.
    pub async fn progress(&mut self) -> Result<()> {
        let before = self.shared.ledger.lock().completed();
        while self.shared.ledger.lock().completed() < before + CYCLES_BETWEEN_FAULTS {
            self.clients.try_join_next().transpose()?.transpose()?;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok(())
    }

    /// Every call has had its answer by then.
    pub async fn stop(self) -> Result<Ledger> {
        self.shared.is_stopping.store(true, Ordering::Relaxed);
        self.clients.join_all().await.into_iter().collect::<Result<()>>()?;
        Ok(std::mem::take(&mut self.shared.ledger.lock()))
    }
}

fn key_of(body: &[u8]) -> Result<Key> {
    Ok(Key::from_le_bytes(
        *body.first_chunk().filter(|_| bodies::is_intact(body)).context("a body is damaged")?,
    ))
}

async fn work(mut client: Client, shared: Arc<Shared>) -> Result<()> {
    while !shared.is_stopping.load(Ordering::Relaxed) {
        let (body, repeats) = (bodies::random_body(super::BODY_BYTES), client.repeats);
        let sent = client.call(Request::Send { queue: QUEUE.to_owned(), bodies: vec![body.clone()] }).await?;
        let Reply::Sent(ids) = sent else { bail!("a send gave {sent:?}") };
        shared.ledger.lock().note_sent(ids[0], key_of(&body)?, client.repeats > repeats)?;

        let asked = Instant::now();
        let received = client.call(Request::Receive { queue: QUEUE.to_owned(), wait_ms: 100 }).await?;
        let Reply::Received(received) = received else { bail!("a receive gave {received:?}") };
        let Some(message) = received else { continue };
        shared.ledger.lock().note_locked(message.id, key_of(&message.body)?, asked..Instant::now())?;
        // Now and then a lock is left to run out, and so a backlog builds up too.
        if fastrand::u8(..) == 0 {
            continue;
        }
        match client.call(Request::Complete(message.token)).await? {
            Reply::Done => shared.ledger.lock().note_completed(message.id, Instant::now())?,
            Reply::LockLost => {}
            other => bail!("a complete gave {other:?}"),
        }
    }
    Ok(())
}
