//! A message in a receiver's hands.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::settle;
use crate::driver::handout::Handout;
use crate::driver::receivers::Seat;
use crate::rules::Listed;
use crate::{Pending, Result, Settlement, StoredMessage, Token};

/// One delivery of a message. The methods of [`StoredMessage`] give its contents.
///
/// Other receivers do not see the message until it is settled or its lock ends. Dropping a delivery
/// changes nothing, and its [`token`](Delivery::token) still settles it.
#[derive(Clone)]
pub struct Delivery {
    message: StoredMessage,
    epoch: u64,
    seat: Arc<Seat>,
}

impl Delivery {
    #[inline]
    pub(super) fn one(mut handout: Handout) -> Result<Option<Delivery>> {
        let Some(claim) = handout.hand_over()? else { return Ok(None) };
        handout.messages.pop().map(|listed| Delivery::new(listed, claim.epoch, claim.seat)).transpose()
    }

    #[inline]
    pub(super) fn all(mut handout: Handout) -> Result<Vec<Delivery>> {
        let Some(claim) = handout.hand_over()? else { return Ok(Vec::new()) };
        let mut deliveries = Vec::with_capacity(handout.messages.len());
        for listed in handout.messages.drain(..) {
            deliveries.push(Delivery::new(listed, claim.epoch, Arc::clone(&claim.seat))?);
        }
        Ok(deliveries)
    }

    #[inline]
    fn new(listed: Listed, epoch: u64, seat: Arc<Seat>) -> Result<Delivery> {
        Ok(Delivery { message: StoredMessage::new(listed)?, epoch, seat })
    }

    /// Settles this delivery through the [`Store`](crate::Store), from anywhere.
    #[inline]
    pub fn token(&self) -> Token {
        self.message.listed.token(self.epoch)
    }

    /// Which delivery of the message this is, from 1. Only failed ones count before it.
    pub fn delivery_count(&self) -> u32 {
        self.failed_deliveries().saturating_add(1)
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
        settle::settle(&self.seat.handle, [self.token()], settlement)
    }

    /// Makes the lock last as long from now as it did at first.
    pub fn renew(&self) -> Pending<()> {
        settle::renew(&self.seat.handle, [self.token()])
    }
}

impl Deref for Delivery {
    type Target = StoredMessage;

    #[inline]
    fn deref(&self) -> &StoredMessage {
        &self.message
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Delivery")
            .field("receiver", &self.seat.name)
            .field("message", &self.message)
            .finish()
    }
}
