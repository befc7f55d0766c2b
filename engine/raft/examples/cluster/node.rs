//! One process of the group: a very small broker, which other nodes and clients reach on the same port.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, ensure};
use restante::{Browse, Message, QueueOptions, Token};
use restante_raft::openraft::async_runtime::WatchReceiver;
use restante_raft::{CallId, Error, Options, Receiver, Store};
use tokio::net::{TcpListener, TcpStream};

use super::network::{self, Network};
use super::wire::{Call, Connection, Contents, Delivered, Hello, Reply, Request, Status};

struct Broker {
    id: u64,
    store: Store,
    /// They outlast connections, so that a client can come back for a lock whose answer it has missed.
    receivers: Mutex<HashMap<String, Receiver>>,
}

/// Prints its address, and serves until its standard input ends.
pub async fn run(id: u64, folder: &Path, options: Options) -> Result<()> {
    let store = options.open(id, folder, Network(id)).await?;
    let broker = Arc::new(Broker { id, store, receivers: Mutex::default() });
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("{}", listener.local_addr()?);
    let mut ended = tokio::task::spawn_blocking(|| std::io::stdin().lines().count());
    loop {
        tokio::select! {
            accepted = listener.accept() => drop(tokio::spawn(Arc::clone(&broker).serve(accepted?.0))),
            _ = &mut ended => return Ok(broker.store.close().await?),
        }
    }
}

impl Broker {
    async fn serve(self: Arc<Broker>, stream: TcpStream) -> Result<()> {
        let mut connection = Connection::new(stream)?;
        if let Hello::Node { to, .. } = connection.read().await? {
            ensure!(to == self.id, "this is not node {to}");
            return network::answer_node(&self.store, connection).await;
        }
        loop {
            let Call { caller, number, request } = connection.read().await?;
            let reply = match self.answer(CallId::new(caller, number), request).await {
                Ok(reply) => reply,
                Err(Error::NotLeader { leader, .. }) => Reply::Again(leader.map(|leader| leader.address)),
                Err(Error::Unconfirmed | Error::Busy | Error::Stopped { .. }) => Reply::Again(None),
                Err(Error::Store(restante::Error::LockLost { .. })) => Reply::LockLost,
                Err(error) => Reply::Refused(error.to_string()),
            };
            connection.write(&reply).await?;
        }
    }

    async fn answer(&self, call: CallId, request: Request) -> Result<Reply, Error> {
        let store = self.store.once(call);
        match request {
            Request::Found(nodes) => store.initialize(nodes).await?,
            Request::AddNode(id, address) => store.add_node(id, &address).await?,
            Request::RemoveNode(id) => store.remove_node(id).await?,
            Request::Create { queue, lock_ms } => {
                let options = QueueOptions::new().lock(Duration::from_millis(lock_ms));
                store.create_queue(&queue, options).await.map(drop)?;
            }
            Request::Send { queue, bodies } => {
                let sent = store.queue(&queue).send_batch(bodies.into_iter().map(Message::new)).await?;
                return Ok(Reply::Sent(sent.iter().map(|sent| sent.id).collect()));
            }
            Request::Receive { queue, wait_ms } => {
                let delivery =
                    self.receiver(queue).once(call).receive(Duration::from_millis(wait_ms)).await?;
                return Ok(Reply::Received(delivery.map(|delivery| Delivered {
                    id: delivery.id(),
                    token: delivery.token().to_bytes(),
                    body: delivery.body().clone(),
                })));
            }
            Request::Complete(token) => store.complete(Token::from_bytes(token)).await?,
            Request::Status => return Ok(Reply::Status(self.status())),
            Request::Contents(queue) => return Ok(Reply::Contents(self.contents(&queue).await?)),
        }
        Ok(Reply::Done)
    }

    fn receiver(&self, queue: String) -> Receiver {
        let mut receivers = self.receivers.lock().unwrap_or_else(PoisonError::into_inner);
        receivers.entry(queue).or_insert_with_key(|queue| self.store.queue(queue).receiver("clients")).clone()
    }

    async fn contents(&self, queue: &str) -> Result<Contents, Error> {
        let (queue, mut next) =
            (self.store.local_view().queue(queue)?, Some(Browse::new().max_messages(1000)));
        let (mut ids, mut hasher) = (Vec::new(), DefaultHasher::new());
        while let Some(browse) = next {
            let page = queue.browse(browse).await?;
            for message in &page.messages {
                ids.push(message.id());
                (message.body(), message.sent_at(), message.state(), message.failed_deliveries())
                    .hash(&mut hasher);
                (message.locked_by(), format!("{:?}", message.tally())).hash(&mut hasher);
            }
            next = page.next;
        }
        let stats = queue.stats().await?;
        let dead_letters = queue.dead_letters().stats().await?.entered;
        (stats.entered, format!("{:?}", stats.left), stats.failed_deliveries, stats.refused, dead_letters)
            .hash(&mut hasher);
        Ok(Contents { ids, digest: hasher.finish() })
    }

    fn status(&self) -> Status {
        let metrics = self.store.raft().metrics().borrow_watched().clone();
        Status {
            leads: self.store.raft().is_leader(),
            applied: metrics.last_applied.map(|entry| entry.index),
            purged: metrics.purged.map(|entry| entry.index),
        }
    }
}
