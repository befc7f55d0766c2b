//! A message in a receiver's hands.

use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use super::settle;
use crate::driver::handout::{Grant, Handout};
use crate::model::time;
use crate::{Pending, Result, Settlement, StoredMessage, Token};

/// One delivery of a message. The methods of [`StoredMessage`] give its contents.
///
/// Other receivers do not see the message until it is settled or its lock ends. Dropping a delivery
/// changes nothing, and its [`token`](Delivery::token) still settles it. The deliveries of one batch
/// share their memory, so keep a token or a body, and not a delivery, for long.
///
/// ```
/// # use restante::*;
/// # let folder = tempfile::tempdir()?;
/// # let store = Store::open(folder.path())?;
/// # let orders = store.create_queue("orders", QueueOptions::new()).wait()?;
/// # orders.send(Message::new("tea")).wait()?;
/// let billing = orders.receiver("billing-1");
/// while let Some(delivery) = billing.receive(Receive::new()).wait()? {
///     match str::from_utf8(delivery.body()) {
///         Ok(_order) => delivery.complete().wait()?,
///         Err(error) => delivery.dead_letter("not-text", error.to_string()).wait()?,
///     }
/// }
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Delivery {
    handout: Handout,
    index: usize,
}

impl Delivery {
    #[inline]
    pub(super) fn one(mut handout: Handout) -> Result<Option<Delivery>> {
        handout.hand_over()?;
        Ok((!handout.messages.is_empty()).then_some(Delivery { handout, index: 0 }))
    }

    #[inline]
    pub(super) fn all(mut handout: Handout) -> Result<Vec<Delivery>> {
        handout.hand_over()?;
        Ok((0..handout.messages.len()).map(|index| Delivery { handout: handout.clone(), index }).collect())
    }

    #[inline]
    fn grant(&self) -> &Grant {
        self.handout.grant.as_ref().expect("a receive's messages are locked")
    }

    /// Settles this delivery through the [`Store`](crate::Store), from anywhere.
    #[inline]
    pub fn token(&self) -> Token {
        self.lock_token(self.grant().epoch)
    }

    /// Which delivery of the message this is, from 1. Only failed ones count before it.
    pub fn delivery_count(&self) -> u32 {
        self.failed_deliveries().saturating_add(1)
    }

    /// How long its lock lasts, from the hand-over or from a renewal. `Duration::MAX` is no limit.
    pub fn lock_duration(&self) -> Duration {
        time::duration(self.entry.lease.millis())
    }

    /// See [`Settlement::complete`].
    #[inline]
    pub fn complete(&self) -> Pending<()> {
        self.settle(Settlement::complete())
    }

    /// See [`Settlement::abandon`].
    pub fn abandon(&self) -> Pending<()> {
        self.settle(Settlement::abandon())
    }

    /// See [`Settlement::release`].
    pub fn release(&self) -> Pending<()> {
        self.settle(Settlement::release())
    }

    /// See [`Settlement::defer`].
    pub fn defer(&self) -> Pending<()> {
        self.settle(Settlement::defer())
    }

    /// See [`Settlement::dead_letter`].
    pub fn dead_letter(&self, reason: impl Into<String>, description: impl Into<String>) -> Pending<()> {
        self.settle(Settlement::dead_letter(reason, description))
    }

    /// Ends the delivery. It fails with [`Error::LockLost`](crate::Error::LockLost) if the lock has ended.
    #[inline]
    pub fn settle(&self, settlement: Settlement) -> Pending<()> {
        settle::settle(&self.grant().seat.handle, [self.token()], settlement)
    }

    /// Makes the lock last as long from now as it did at first.
    pub fn renew(&self) -> Pending<()> {
        settle::renew(&self.grant().seat.handle, [self.token()])
    }
}

impl Deref for Delivery {
    type Target = StoredMessage;

    #[inline]
    fn deref(&self) -> &StoredMessage {
        &self.handout.messages[self.index]
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Delivery")
            .field("receiver", &self.grant().seat.name)
            .field("message", &**self)
            .finish()
    }
}
