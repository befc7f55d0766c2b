//! A node: its queues, settlement by token, views, and closing.

use std::fmt;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use restante::driven::{Answer, CallId, Command};
use restante::{QueueOptions, Settlement, Token};
use tokio::sync::{Mutex, oneshot};
use tokio::task::JoinHandle;

use crate::machine::Home;
use crate::proposer::{Desk, Kind, Proposer, Reply, Settings, confirm_lead};
use crate::space::Space;
use crate::{Error, LogStore, Pending, Queue, Raft, Receiver, Result, Snapshot, Transaction, TypeConfig};

pub(super) struct Shared {
    pub(super) raft: Raft,
    pub(super) home: Arc<Home>,
    pub(super) runtime: tokio::runtime::Handle,
    /// It begins at random, so that the receivers of one node are not taken for another's.
    pub(super) next_receiver: AtomicU32,
    commit_timeout: Duration,
    desk: Desk,
    space: Arc<Space>,
    running: Mutex<Option<Running>>,
}

/// Dropping it stops the node too.
struct Running {
    stop: oneshot::Sender<()>,
    closed: JoinHandle<Result<()>>,
}

/// One node of a group that keeps the same queues. Changes go to the leader, and are confirmed once a
/// majority has them on disk; any other node answers [`Error::NotLeader`].
///
/// It is cheap to clone and can be shared between threads. Each method does what that of its name in
/// [`restante::Store`] does.
#[derive(Clone)]
pub struct Store {
    pub(super) shared: Arc<Shared>,
    by: Option<Arc<str>>,
    pub(super) call: Option<CallId>,
}

/// The store tells calls apart by a checksum, so this takes a reused id and bad luck.
pub(super) fn unexpected(answer: Answer) -> Error {
    Error::other(io::Error::other(format!("the call id was used for another call, which gave {answer:?}")))
}

impl Store {
    pub(super) fn start(
        raft: Raft,
        home: Arc<Home>,
        log: LogStore<TypeConfig>,
        space: Arc<Space>,
        settings: Settings,
    ) -> Store {
        let (proposer, desk) = Proposer::new(raft.clone(), Arc::clone(&home), Arc::clone(&space), settings);
        let ((stop, stopped), node, store) = (oneshot::channel(), raft.clone(), Arc::clone(&home));
        let closed = tokio::spawn(async move {
            proposer.run(stopped).await;
            node.shutdown().await.map_err(Error::other)?;
            let close =
                move || log.close().map_err(Error::of_io).and(store.store().close().map_err(Error::from));
            tokio::task::spawn_blocking(close).await.map_err(Error::other)?
        });
        let (runtime, running) =
            (tokio::runtime::Handle::current(), Mutex::new(Some(Running { stop, closed })));
        let (next_receiver, commit_timeout) = (fastrand::u32(..).into(), settings.commit_timeout);
        let shared = Shared { raft, home, runtime, next_receiver, commit_timeout, desk, space, running };
        Store { shared: Arc::new(shared), by: None, call: None }
    }

    /// The same node under a name for traces.
    #[must_use]
    pub fn acting_as(&self, name: &str) -> Store {
        Store { by: Some(name.into()), ..self.clone() }
    }

    /// The same node for one call, or one transaction, that takes effect once however often it is made, here
    /// or at a later leader. A repeat gets the first answer. Use the handle for no other call.
    #[must_use]
    pub fn once(&self, call: CallId) -> Store {
        Store { call: Some(call), ..self.clone() }
    }

    /// Creates a queue. If it exists with the same options, that is no error.
    pub fn create_queue(&self, name: &str, options: QueueOptions) -> Pending<Queue> {
        self.declare(name, Command::create_queue(name, options), |queue| queue)
    }

    pub(super) fn declare<T: 'static>(
        &self,
        name: &str,
        command: Command,
        handle: fn(Queue) -> T,
    ) -> Pending<T> {
        let queue = self.for_other_calls().queue(name);
        self.call(command, move |_| Ok(handle(queue)))
    }

    /// The queue with that name. Each call through it looks the name up, and fails if there is none.
    pub fn queue(&self, name: &str) -> Queue {
        Queue { store: self.clone(), name: name.into() }
    }

    /// A receiver that watches no queue yet. See [`Receiver::watch`].
    pub fn receiver(&self, name: &str) -> Receiver {
        Receiver::new(self, name)
    }

    /// Begins a transaction.
    pub fn transaction(&self) -> Transaction {
        Transaction::new(self)
    }

    /// Completes a delivery by its token, which may be from an earlier leader.
    pub fn complete(&self, token: Token) -> Pending<()> {
        self.settle(token, Settlement::complete())
    }

    /// Completes many deliveries, all or none.
    pub fn complete_batch(&self, tokens: impl IntoIterator<Item = Token>) -> Pending<()> {
        self.settle_batch(tokens, Settlement::complete())
    }

    /// Ends a delivery by its token.
    pub fn settle(&self, token: Token, settlement: Settlement) -> Pending<()> {
        self.settle_batch([token], settlement)
    }

    /// Ends many deliveries in the same way, all or none.
    pub fn settle_batch(
        &self,
        tokens: impl IntoIterator<Item = Token>,
        settlement: Settlement,
    ) -> Pending<()> {
        self.run(Command::settle(tokens, settlement))
    }

    /// Makes a lock last as long from now as it did at first.
    pub fn renew(&self, token: Token) -> Pending<()> {
        self.renew_batch([token])
    }

    /// Renews many locks, all or none.
    pub fn renew_batch(&self, tokens: impl IntoIterator<Item = Token>) -> Pending<()> {
        self.run(Command::renew(tokens))
    }

    /// The store with all that was confirmed before this call, for statistics, peek, browse, trace and the
    /// reading of keys. Only the leader can promise that, after a word with the others. If that takes
    /// longer than the [commit time-out](crate::Options::commit_timeout), it gives [`Error::NotLeader`].
    pub fn view(&self) -> Pending<restante::Store> {
        let shared = Arc::clone(&self.shared);
        self.spawn(async move {
            confirm_lead(&shared.raft, shared.commit_timeout).await?;
            Ok(shared.home.store().view())
        })
    }

    /// The same on any node, which may be behind. A snapshot closes it, so ask for it each time.
    pub fn local_view(&self) -> restante::Store {
        self.shared.home.store().view()
    }

    /// For the broker's network, which hands it the other nodes' requests; and for openraft's metrics.
    pub fn raft(&self) -> &Raft {
        &self.shared.raft
    }

    /// Takes in what [`Snapshot::write_to`] wrote, and reads no further. It blocks.
    pub fn receive_snapshot(&self, input: impl Read) -> io::Result<Snapshot> {
        Snapshot::receive(&self.shared.home, input)
    }

    /// Answers the calls that were made, stops the node, and frees its directory. Locks last, and the group goes on without it.
    pub fn close(&self) -> Pending<()> {
        let shared = Arc::clone(&self.shared);
        self.spawn(async move {
            // Held to the end, so that a second caller too returns only when all is done.
            let mut running = shared.running.lock().await;
            let Some(Running { stop, closed }) = running.take() else { return Ok(()) };
            drop(stop);
            closed.await.map_err(Error::other)?
        })
    }

    pub(super) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Pending<T> {
        let task = self.shared.runtime.spawn(work);
        Pending::new(async { task.await.map_err(Error::other)? })
    }

    pub(super) fn for_other_calls(&self) -> Store {
        Store { call: None, ..self.clone() }
    }

    fn check(&self, command: &Command) -> restante::Result<()> {
        let Shared { home, desk, space, .. } = &*self.shared;
        if !command.needs_room() {
            return Ok(());
        }
        home.store().check(command, desk.waiting_bytes() as u64, space.free_bytes())
    }

    pub(super) fn submit(
        &self,
        mut command: Command,
        kind: Kind,
    ) -> impl Future<Output = Result<Reply>> + use<> {
        let Shared { raft, desk, .. } = &*self.shared;
        if let Some(name) = &self.by {
            command = command.acting_as(name);
        }
        let command = self.call.into_iter().fold(command, Command::once);
        let submitted =
            raft.as_leader().map_err(Error::not_leader).and_then(|_| match self.check(&command) {
                Ok(()) => Ok((desk.submit(&command, kind), None)),
                Err(cause @ (restante::Error::Closed | restante::Error::Stopped { .. })) => {
                    Err(Error::stopped(cause))
                }
                // An earlier attempt may have got in, and be the very reason that there is no room.
                Err(refusal) if self.call.is_some() => {
                    Ok((desk.submit(&command.only_as_repeat(), kind), Some(refusal)))
                }
                Err(refusal) => Err(refusal.into()),
            });
        async {
            let (reply, refusal) = submitted?;
            match (reply.await, refusal) {
                (Err(Error::Store(_)), Some(refusal)) => Err(refusal.into()),
                (outcome, _) => outcome,
            }
        }
    }

    pub(super) fn call<T>(
        &self,
        command: Command,
        read: impl FnOnce(Answer) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let reply = self.submit(command, Kind::Plain);
        Pending::new(async { read(reply.await?.take()) })
    }

    pub(super) fn run(&self, command: Command) -> Pending<()> {
        self.call(command, |_| Ok(()))
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Store").field(&self.shared.home.store()).finish()
    }
}
