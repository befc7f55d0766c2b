//! A message of a replicated store in a receiver's hands.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use restante::{Settlement, StoredMessage, Token};

use super::receiver::Seat;
use crate::Pending;

/// One delivery of a message. The methods of [`StoredMessage`] give its contents, and the others do what
/// those of [`restante::Delivery`] do.
#[derive(Clone)]
pub struct Delivery {
    seat: Arc<Seat>,
    token: Token,
    message: StoredMessage,
}

impl Delivery {
    pub(super) fn new(seat: &Arc<Seat>, token: Token, message: StoredMessage) -> Delivery {
        Delivery { seat: Arc::clone(seat), token, message }
    }

    /// Settles this delivery through the [`Store`](crate::Store) of whichever node leads.
    pub fn token(&self) -> Token {
        self.token
    }

    /// Which delivery of the message this is, from 1.
    pub fn delivery_count(&self) -> u32 {
        self.failed_deliveries().saturating_add(1)
    }

    /// See [`Settlement::complete`].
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

    /// Ends the delivery.
    pub fn settle(&self, settlement: Settlement) -> Pending<()> {
        self.seat.store.settle(self.token, settlement)
    }

    /// Makes the lock last as long from now as it did at first.
    pub fn renew(&self) -> Pending<()> {
        self.seat.store.renew(self.token)
    }
}

impl Deref for Delivery {
    type Target = StoredMessage;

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
