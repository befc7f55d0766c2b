//! The server: its options, and the loop that accepts connections.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fmt, io};

use restante::{Result, Store};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::Listener;
use crate::connection::{self, Shared};
use crate::stats::Totals;
use crate::tubes::Tubes;
use crate::wire::Wire;

/// An accept fails for want of descriptors or memory, which takes a while to pass.
const ACCEPT_RETRY: Duration = Duration::from_millis(20);

/// How a [`Server`] behaves.
#[derive(Clone, Debug)]
#[must_use]
pub struct ServerOptions {
    job_bytes_max: u32,
    connections_max: u64,
    kept: Vec<String>,
    may_block: bool,
}

impl Default for ServerOptions {
    fn default() -> ServerOptions {
        ServerOptions { job_bytes_max: 65_535, connections_max: u64::MAX, kept: Vec::new(), may_block: false }
    }
}

impl ServerOptions {
    /// The defaults.
    pub fn new() -> ServerOptions {
        ServerOptions::default()
    }

    /// The largest job that a put takes: 65,535 bytes by default. The store's limit on a message binds too.
    pub fn max_job_bytes(mut self, bytes: u32) -> ServerOptions {
        self.job_bytes_max = bytes;
        self
    }

    /// Further clients are told `OUT_OF_MEMORY`, and hung up on. No limit by default. Keep it some
    /// hundreds under the process's limit on descriptors, since the store needs some too.
    pub fn max_connections(mut self, connections: u64) -> ServerOptions {
        self.connections_max = connections;
        self
    }

    /// Never deletes the queue of this name. Otherwise one that has just the
    /// [`tube_options`](crate::tube_options) goes when it is empty and no client refers to it.
    pub fn keep(mut self, queue: impl Into<String>) -> ServerOptions {
        self.kept.push(queue.into());
        self
    }

    /// Whether the only client's changes are flushed on the runtime's own thread, which answers it sooner, but
    /// holds up that thread's other tasks for a flush at a time. Off by default; it suits a runtime that only serves.
    pub fn may_block(mut self, may_block: bool) -> ServerOptions {
        self.may_block = may_block;
        self
    }
}

/// Serves a store to beanstalkd clients. A store takes one at a time; clones are the same server.
#[derive(Clone)]
pub struct Server {
    shared: Arc<Shared>,
    connections_max: u64,
}

impl Server {
    /// Takes the store's queues for tubes, and creates the tube `default`, and those that are kept or forwarded to.
    pub async fn new(store: &Store, options: ServerOptions) -> Result<Server> {
        let tubes = Tubes::load(store, &options.kept).await?;
        let shared = Shared {
            store: store.clone(),
            tubes,
            totals: Totals::new(),
            job_bytes_max: options.job_bytes_max,
            may_block: options.may_block,
        };
        Ok(Server { shared: Arc::new(shared), connections_max: options.connections_max })
    }

    /// Answers each put from now on with `DRAINING`. All else goes on.
    pub fn drain(&self) {
        tracing::info!("draining: no more jobs are taken");
        self.shared.totals.is_draining.store(true, Relaxed);
    }

    /// How many clients are connected.
    pub fn connections(&self) -> u64 {
        self.shared.totals.connections.load(Relaxed)
    }

    /// Serves until `stop` has ended. It then answers the commands that are under way, gives reserved
    /// jobs back without counting a failure, and hangs up. The store stays open.
    pub async fn serve(
        &self,
        listener: impl Into<Listener>,
        stop: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let (acceptor, mut stop) = (listener.into().into_acceptor()?, std::pin::pin!(stop));
        let ((running, stopped), mut connections) = (watch::channel(()), JoinSet::new());
        loop {
            tokio::select! {
                biased;
                () = &mut stop => break,
                Some(ended) = connections.join_next() => {
                    ended.unwrap_or_else(|error| tracing::error!(%error, "a connection's task failed"));
                }
                accepted = acceptor.accept() => match accepted {
                    Ok((stream, client)) => {
                        let (wire, shared) = (Wire::new(stream, stopped.clone()), Arc::clone(&self.shared));
                        let is_welcome = (connections.len() as u64) < self.connections_max;
                        connections.spawn(async move { connection::serve(&shared, wire, &client, is_welcome).await });
                    }
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        tokio::time::sleep(ACCEPT_RETRY).await;
                    }
                },
            }
        }
        drop((acceptor, running));
        while connections.join_next().await.is_some() {}
        Ok(())
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Server").field(&self.shared.store).finish()
    }
}
