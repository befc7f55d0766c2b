//! Receivers, and what a receive asks for.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::driver::receivers::{Ask, Seat};
use crate::model::limits::{BATCH_BYTES_MAX, BATCH_OPERATIONS_MAX};
use crate::model::time::{self, Lease};
use crate::rules::select::Budget;
use crate::{Delivery, Error, Pending, Queue, Result};

/// How to receive. A `Duration` stands for one that waits that long.
///
/// ```
/// use std::time::Duration;
///
/// let receive = restante::Receive::new().wait(Duration::from_secs(5)).lock(Duration::from_secs(300));
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Receive(pub(super) Ask);

impl Default for Receive {
    #[inline]
    fn default() -> Receive {
        let budget = Budget { messages: 1, bytes: BATCH_BYTES_MAX as u64 };
        Receive(Ask {
            budget,
            lease: Lease::UNSET,
            delete: false,
            only_ready: false,
            is_forced: false,
            wait: 0,
        })
    }
}

impl Receive {
    /// Locks what is there, and does not wait.
    #[inline]
    pub fn new() -> Receive {
        Receive::default()
    }

    /// Waits this long for a message if there is none, or with `Duration::MAX` for ever.
    #[inline]
    pub fn wait(mut self, duration: Duration) -> Receive {
        self.0.wait = time::millis(duration);
        self
    }

    /// How long the lock lasts, in place of what the message or the queue says. `Duration::MAX` is no limit.
    pub fn lock(mut self, duration: Duration) -> Receive {
        self.0.lease = Lease::new(duration);
        self
    }

    /// The most bytes in a batch of more than one message. 256 MiB by default, and never more.
    /// [`Receiver::receive_id`] of a larger message fails with [`Error::LimitExceeded`], and changes nothing.
    pub fn max_bytes(mut self, bytes: u64) -> Receive {
        self.0.budget.bytes = bytes.min(BATCH_BYTES_MAX as u64);
        self
    }

    /// Removes the message, durably, before it is handed over. It needs no settling and is never
    /// delivered twice, so a crash at that moment loses it.
    pub fn delete(mut self) -> Receive {
        self.0.delete = true;
        self
    }

    /// For [`Receiver::receive_id`]: in the same step, redrives the message if it is a dead letter, and makes
    /// it ready if it is scheduled or deferred. So it goes back as ready. It passes a pause of deliveries too.
    pub fn force(mut self) -> Receive {
        self.0.is_forced = true;
        self
    }

    /// What [`Receive::wait`] set.
    pub fn waits_for(&self) -> Duration {
        time::duration(self.0.wait)
    }

    /// Whether [`Receive::delete`] was set.
    pub fn deletes(&self) -> bool {
        self.0.delete
    }

    /// What it asks for in a batch of up to `max_messages`.
    #[inline]
    pub(super) fn of_batch(mut self, max_messages: usize) -> Ask {
        self.0.budget.messages = max_messages.min(BATCH_OPERATIONS_MAX);
        self.0
    }
}

impl From<Duration> for Receive {
    #[inline]
    fn from(wait: Duration) -> Receive {
        Receive::new().wait(wait)
    }
}

/// Takes messages from the queues that it watches, under a name.
///
/// Clones are the same receiver. When it and all its receives and deliveries have been dropped, the
/// locks that it still holds end as failed deliveries; [`Receiver::close`] ends them without that.
///
/// ```
/// # use restante::*;
/// # let folder = tempfile::tempdir()?;
/// # let store = Store::open(folder.path())?;
/// # let orders = store.create_queue("orders", QueueOptions::new()).wait()?;
/// # let refunds = store.create_queue("refunds", QueueOptions::new()).wait()?;
/// let billing = orders.receiver("billing-1");
/// billing.watch(&refunds)?;
/// refunds.send(Message::new("tea")).wait()?;
/// let deliveries = billing.receive_batch(100, std::time::Duration::from_secs(5)).wait()?;
/// assert_eq!(deliveries[0].queue(), "refunds");
/// billing.close().wait()?;
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Receiver {
    pub(super) seat: Arc<Seat>,
}

impl Receiver {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.seat.name
    }

    /// Takes the next message, or gives `None` if there was none in time. Receivers that wait are served in turn.
    #[inline]
    pub fn receive(&self, receive: impl Into<Receive>) -> Pending<Option<Delivery>> {
        Pending::received(&self.seat, self.seat.receive(receive.into().0), Delivery::one)
    }

    /// Takes up to `max_messages`, and never more than 65,536. It waits only while there is none at all.
    #[inline]
    pub fn receive_batch(&self, max_messages: usize, receive: impl Into<Receive>) -> Pending<Vec<Delivery>> {
        let ask = receive.into().of_batch(max_messages);
        Pending::received(&self.seat, self.seat.receive(ask), Delivery::all)
    }

    /// Takes the message with that id, even if it is scheduled or deferred, unless another receiver
    /// holds it. The queue need not be watched. It does not wait.
    pub fn receive_id(&self, queue: &Queue, id: u64, receive: Receive) -> Pending<Delivery> {
        if let Err(refusal) = self.check_same_store(queue) {
            return Pending::refused(refusal);
        }
        let queue = queue.address.queue.clone();
        let locked = self.seat.receive_id(queue.clone(), id, receive.0);
        Pending::mapped(locked, move |handout| {
            Delivery::one(handout)?.ok_or_else(|| queue.message_not_found(id))
        })
    }

    /// Adds a queue to those that it takes from, also for receives that are waiting. Between queues,
    /// the higher priority comes first, and then the lower id. Each receive looks at every watched
    /// queue, so with thousands of them, receive in batches.
    pub fn watch(&self, queue: &Queue) -> Result<()> {
        self.check_same_store(queue)
            .and(self.seat.check_is_plain())
            .map(|()| self.seat.watch(&queue.address.queue))
    }

    /// Takes no more from a queue. Its locks there last.
    pub fn unwatch(&self, queue: &Queue) -> Result<()> {
        self.check_same_store(queue)
            .and(self.seat.check_is_plain())
            .map(|()| self.seat.unwatch(queue.address.queue.id))
    }

    /// Caps the locks that it holds at once. At the cap a receive finds nothing, or waits for a lock to end.
    pub fn set_max_locks(&self, max_locks: impl Into<Option<u64>>) {
        self.seat.set_max_locks(max_locks.into());
    }

    /// Gives back the messages that it holds, without counting their deliveries, and takes no more.
    pub fn close(&self) -> Pending<()> {
        Pending::new(self.seat.close())
    }

    fn check_same_store(&self, queue: &Queue) -> Result<()> {
        if Arc::ptr_eq(&self.seat.handle, &queue.handle) {
            return Ok(());
        }
        Err(Error::Invalid { problem: "the queue and the receiver are of different stores" })
    }
}

impl fmt::Debug for Receiver {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Receiver").field(&self.name()).finish()
    }
}
