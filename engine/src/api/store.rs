//! The store: its queues, settlement by token, figures, and closing.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use restante_wal::disk::SystemDisk;

use super::settle;
use crate::driver::receivers::{Part, Seat};
use crate::driver::{Handle, Urgency};
use crate::model::note;
use crate::model::queue::{Address, Kind, QueueId, QueueRef, Role};
use crate::model::time;
use crate::rules::{Step, queues, stats};
use crate::{
    Error, Find, Keys, Options, Pending, Queue, QueueOptions, Receiver, Result, Retention, Settlement,
    StoreStats, Token, Trace, Transaction,
};

/// A directory of queues, open for one process.
///
/// It is cheap to clone and can be shared between threads. It stays open until [`Store::close`], or
/// until it and every queue, receiver and delivery from it have been dropped.
///
/// ```
/// # use restante::*;
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path();
/// let store = Store::open(path)?;
/// store.create_queue("orders", QueueOptions::new()).wait()?;
/// store.close()?;
///
/// let store = Store::open(path)?;
/// assert_eq!(store.queues()?[0].name(), "orders");
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Store {
    pub(crate) handle: Arc<Handle>,
    pub(super) by: Option<Arc<str>>,
}

impl Store {
    /// Opens the store in a directory with the default [`Options`], and makes it if there is none.
    pub fn open(path: impl AsRef<Path>) -> Result<Store> {
        Options::new().open(path)
    }

    /// Whether a process has the store in a directory open for writing, at this moment. It does not wait.
    pub fn is_in_use(path: impl AsRef<Path>) -> bool {
        SystemDisk::new(path.as_ref()).is_locked()
    }

    /// Whether some thread holds the engine's lock at this moment.
    #[cfg(feature = "lock-probe")]
    #[doc(hidden)]
    pub fn probe_lock(&self) -> bool {
        self.handle.is_core_locked()
    }

    /// The same store under a name, which traces show with the sends, purges, redrives and other
    /// changes that are made through it and its queues. Only the first 255 bytes count.
    #[must_use]
    pub fn acting_as(&self, name: &str) -> Store {
        Store { handle: Arc::clone(&self.handle), by: actor(name) }
    }

    /// Creates a queue. If it exists with the same options, that is no error.
    ///
    /// A name is any text of 1 to 255 bytes, and is never used as a path.
    pub fn create_queue(&self, name: &str, options: QueueOptions) -> Pending<Queue> {
        let owned = name.to_owned();
        self.declare(name, move |step| queues::create(step, &owned, Kind::Queue, &options), Store::queue_for)
    }

    /// Runs a rule that creates the queue of that name unless it is there, and makes a handle of the answer.
    pub(super) fn declare<T: 'static>(
        &self,
        name: &str,
        rule: impl FnOnce(&mut Step<'_>) -> Result<QueueRef> + Send + 'static,
        handle: impl Fn(&Store, QueueRef) -> T + Send + Sync + 'static,
    ) -> Pending<T> {
        // A broker declares its queues when it starts, and must get them from a full store to drain it.
        let urgency = if self.queue(name).is_ok() { Urgency::InOrder } else { Urgency::Send(1024) };
        let created = self.handle.call(urgency, &self.by, move |turn, by| {
            let created = rule(&mut turn.step_by(by.as_ref()));
            turn.reply(created)
        });
        let store = self.clone();
        Pending::mapped(created, move |queue| Ok(handle(&store, queue)))
    }

    /// The queue with that name. `NAME/$deadletter`, `NAME/$transfer-deadletter` and `NAME/$journal`
    /// name those of a queue; `$deadletter`, `$transactional-deadletter` and `$journal` the store's own.
    ///
    /// It gives a topic too, which takes sends as a queue does.
    pub fn queue(&self, name: &str) -> Result<Queue> {
        let found = self.handle.turn(|turn| {
            turn.state().held.view(&turn.state().find(name)?).ok().map(|view| (view.reference(), view.kind()))
        })?;
        let (queue, kind) = found.ok_or_else(|| Error::QueueNotFound { queue: name.to_owned() })?;
        let mut queue = self.queue_for(queue);
        queue.address.is_topic = kind == Kind::Topic;
        Ok(queue)
    }

    /// The queues that hold the message with that id now, dead-letter queues and journals among them,
    /// oldest first. It looks at every queue, but holds up no other call meanwhile.
    pub fn queues_holding(&self, id: u64) -> Pending<Vec<Queue>> {
        let held = self.handle.call(Urgency::Look, &(), |turn, ()| turn.reply(Ok(turn.state().held.clone())));
        let store = self.clone();
        Pending::mapped(held, move |held| {
            let holders = held.families.views().filter(|view| view.contents().find(id).is_some());
            Ok(holders.map(|view| store.queue_for(view.reference())).collect())
        })
    }

    /// The queues that were created, subscriptions among them, in order of names.
    pub fn queues(&self) -> Result<Vec<Queue>> {
        self.list(|kind| matches!(kind, Kind::Queue | Kind::Subscription(_)), Store::queue_for)
    }

    pub(super) fn list<T>(
        &self,
        chosen: impl Fn(Kind) -> bool,
        handle: fn(&Store, QueueRef) -> T,
    ) -> Result<Vec<T>> {
        let held = self.handle.turn(|turn| turn.state().held.clone())?;
        let views =
            stats::views_by_name(&held).into_iter().filter(|view| view.id.is_main() && chosen(view.kind()));
        Ok(views.map(|view| handle(self, view.reference())).collect())
    }

    /// The store's own journal, for messages that were sent with [`Message::journal`](crate::Message::journal).
    pub fn journal(&self) -> Queue {
        self.own_queue().member(Role::Journal)
    }

    /// The store's own dead-letter queue.
    pub fn dead_letters(&self) -> Queue {
        self.own_queue().member(Role::DeadLetters)
    }

    /// The store's own dead-letter queue for transactional messages.
    pub fn transactional_dead_letters(&self) -> Queue {
        self.own_queue().member(Role::TransferDeadLetters)
    }

    /// Bounds the store's own journal, which by default keeps everything. It is stored.
    pub fn set_journal_retention(&self, retention: Retention) -> Pending<()> {
        self.own_queue().redefine(move |definition, _| definition.options.journal_retention = retention)
    }

    /// Bounds each of the store's own two dead-letter queues, which by default keep everything. It is stored.
    pub fn set_dead_letter_retention(&self, retention: Retention) -> Pending<()> {
        self.own_queue().redefine(move |definition, _| definition.options.dead_letter_retention = retention)
    }

    /// Bounds the history that traces are answered from: 1 GiB and 30 days by default. It is stored.
    ///
    /// The history also gives way on a full disk, and takes at most a sixteenth of a size limit.
    pub fn set_history_retention(&self, retention: Retention) -> Pending<()> {
        self.own_queue()
            .redefine(move |definition, _| definition.store.get_or_insert_default().history = Some(retention))
    }

    /// Begins a transaction.
    #[inline]
    pub fn transaction(&self) -> Transaction {
        Transaction::new(self)
    }

    /// The broker's own state, which it keeps beside its messages.
    pub fn keys(&self) -> Keys {
        Keys { store: self.clone() }
    }

    /// Tells what became of a message, or what happened to a queue.
    pub fn trace(&self, find: impl Into<Find>) -> Pending<Trace> {
        Pending::new(self.handle.trace(find.into()))
    }

    /// The moment that this handle shows: now, or for one that is [read-only](Options::read_only), when it was opened.
    pub fn as_of(&self) -> SystemTime {
        time::system_time(self.handle.frozen_at.unwrap_or_else(|| self.handle.clock.now().wall))
    }

    /// A receiver that watches no queue yet. See [`Receiver::watch`].
    pub fn receiver(&self, name: &str) -> Receiver {
        Receiver { seat: Seat::new(&self.handle, name, None, Part::Plain) }
    }

    /// Completes a delivery by its token.
    #[inline]
    pub fn complete(&self, token: Token) -> Pending<()> {
        self.settle(token, Settlement::complete())
    }

    /// Completes many deliveries, all or none.
    #[inline]
    pub fn complete_batch(&self, tokens: impl IntoIterator<Item = Token>) -> Pending<()> {
        self.settle_batch(tokens, Settlement::complete())
    }

    /// Ends a delivery by its token. It fails with [`Error::LockLost`] if the lock has ended.
    #[inline]
    pub fn settle(&self, token: Token, settlement: Settlement) -> Pending<()> {
        settle::settle(&self.handle, [token], settlement)
    }

    /// Ends many deliveries in the same way, all or none.
    #[inline]
    pub fn settle_batch(
        &self,
        tokens: impl IntoIterator<Item = Token>,
        settlement: Settlement,
    ) -> Pending<()> {
        settle::with_many(tokens, |tokens| settle::settle(&self.handle, tokens, settlement))
    }

    /// Makes a lock last as long from now as it did at first.
    pub fn renew(&self, token: Token) -> Pending<()> {
        settle::renew(&self.handle, [token])
    }

    /// Renews many locks, all or none.
    pub fn renew_batch(&self, tokens: impl IntoIterator<Item = Token>) -> Pending<()> {
        settle::with_many(tokens, |tokens| settle::renew(&self.handle, tokens))
    }

    /// Figures about the store and every queue, all from one moment.
    pub fn stats(&self) -> Pending<StoreStats> {
        let handle = Arc::clone(&self.handle);
        Pending::mapped(self.handle.take_stock(), move |stock| Ok(handle.stats(&stock)))
    }

    /// Frees and compacts until nothing is left to gain. The store does that by itself in time, so
    /// this is only for when the space is wanted now.
    pub fn compact(&self) -> Pending<()> {
        Pending::new(self.handle.compact())
    }

    /// Closes the store for every handle, and blocks until all is on disk and the directory is free.
    ///
    /// Locked messages go back to their queues, and do not count as failed deliveries. Waiting
    /// receives, and later calls, get [`Error::Closed`].
    pub fn close(&self) -> Result<()> {
        self.handle.close()
    }

    pub(super) fn queue_for(&self, queue: QueueRef) -> Queue {
        Queue { handle: Arc::clone(&self.handle), address: Address::new(queue, self.by.clone()) }
    }

    pub(super) fn own_queue(&self) -> Queue {
        self.queue_for(QueueRef { id: QueueId::STORE, name: "".into() })
    }
}

pub(super) fn actor(name: &str) -> Option<Arc<str>> {
    (!name.is_empty()).then(|| note::clipped(name).into())
}

impl fmt::Debug for Store {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Store").field(&self.handle.log.directory().path()).finish()
    }
}
