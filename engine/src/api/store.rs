//! The store: its queues, settlement by token, figures, and closing.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::settle;
use crate::driver::receivers::Seat;
use crate::driver::{Handle, Urgency};
use crate::model::queue::{QueueId, QueueRef, Role};
use crate::rules::{queues, stats};
use crate::{
    Error, Options, Pending, Queue, QueueOptions, Receiver, Result, Retention, Settlement, StoreStats, Token,
};

/// A directory of queues, open for one process.
///
/// It is cheap to clone and can be shared between threads. It stays open until [`Store::close`], or
/// until it and every queue, receiver and delivery from it have been dropped.
#[derive(Clone)]
pub struct Store {
    pub(super) handle: Arc<Handle>,
}

impl Store {
    /// Opens the store in a directory with the default [`Options`], and makes it if there is none.
    pub fn open(path: impl AsRef<Path>) -> Result<Store> {
        Options::new().open(path)
    }

    /// Creates a queue. If it exists with the same options, that is no error.
    ///
    /// A name is any text of 1 to 255 bytes, and is never used as a path.
    pub fn create_queue(&self, name: &str, options: QueueOptions) -> Pending<Queue> {
        // A broker declares its queues when it starts, and must get them from a full store to drain it.
        let urgency = if self.queue(name).is_ok() { Urgency::InOrder } else { Urgency::Send(1024) };
        let (name, store) = (name.to_owned(), self.clone());
        let created = self.handle.call(urgency, &(), move |turn, ()| {
            let created = queues::create(&mut turn.step(), &name, &options);
            turn.reply(created)
        });
        Pending::mapped(created, move |queue| Ok(store.queue_for(queue)))
    }

    /// The queue with that name. `NAME/$deadletter`, `NAME/$transfer-deadletter` and `NAME/$journal`
    /// name those of a queue; `$deadletter`, `$transactional-deadletter` and `$journal` the store's own.
    pub fn queue(&self, name: &str) -> Result<Queue> {
        let found = self.handle.turn(|turn| turn.state().find(name))?;
        found.map(|queue| self.queue_for(queue)).ok_or_else(|| Error::QueueNotFound { name: name.to_owned() })
    }

    /// The queues that were created, in order of names.
    pub fn queues(&self) -> Result<Vec<Queue>> {
        let held = self.handle.turn(|turn| turn.state().held.clone())?;
        let created = stats::views_by_name(&held).into_iter().filter(|view| view.id.is_main());
        Ok(created.map(|view| self.queue_for(view.reference())).collect())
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

    /// Bounds the store's own journal and its two dead-letter queues, which by default keep everything.
    pub fn set_retention(&self, journal: Retention, dead_letters: Retention) -> Pending<()> {
        self.own_queue()
            .set_options(QueueOptions::new().journal_retention(journal).dead_letter_retention(dead_letters))
    }

    /// A receiver that watches no queue yet. See [`Receiver::watch`].
    pub fn receiver(&self, name: &str) -> Receiver {
        Receiver { seat: Seat::new(&self.handle, name, Vec::new()) }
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
        let snapshot = self.handle.call(Urgency::InOrder, &(), |turn, ()| {
            let snapshot = (turn.state().held.clone(), turn.state().memory_bytes(), turn.now);
            turn.reply(Ok(snapshot))
        });
        let handle = Arc::clone(&self.handle);
        Pending::mapped(snapshot, move |(held, state_bytes, now)| {
            let ((disk, background_error), io_path) = (handle.health(), handle.log.directory().io_path());
            Ok(StoreStats {
                queues: stats::views_by_name(&held)
                    .into_iter()
                    .map(|view| stats::of_queue(view, now))
                    .collect(),
                disk,
                state_bytes,
                direct_io: io_path.direct,
                io_uring: io_path.ring,
                cut_bytes: handle.log.cut_bytes(),
                background_error,
            })
        })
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

    fn queue_for(&self, queue: QueueRef) -> Queue {
        Queue { handle: Arc::clone(&self.handle), queue }
    }

    fn own_queue(&self) -> Queue {
        self.queue_for(QueueRef { id: QueueId::STORE, name: "".into() })
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Store").field(&self.handle.log.directory().path()).finish()
    }
}
