//! Choosing dead letters to redrive.

use crate::DeadLetterReason;
use crate::rules::redrive::Selection;

/// Which dead letters [`Queue::redrive`](crate::Queue::redrive) moves, and where.
///
/// It leaves alone those that a receiver holds, and those that arrive after it has begun.
///
/// ```
/// use restante::{DeadLetterReason, Redrive};
///
/// let some = Redrive::all().reason(DeadLetterReason::MaxDeliveries).first(100).to("orders-retry");
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Redrive(pub(super) Selection);

impl Redrive {
    /// All that are ready, in the order of their arrival.
    pub fn all() -> Redrive {
        Redrive(Selection::default())
    }

    /// The one with this id.
    pub fn id(id: u64) -> Redrive {
        Redrive(Selection { id: Some(id), ..Selection::default() })
    }

    /// No more than this many.
    pub fn first(mut self, count: u64) -> Redrive {
        self.0.count = Some(count);
        self
    }

    /// Only those that were dead-lettered for this reason.
    pub fn reason(mut self, reason: DeadLetterReason) -> Redrive {
        self.0.reason = Some(reason);
        self
    }

    /// Moves them to the queue with this name, in place of the one that they came from.
    pub fn to(mut self, queue: impl Into<String>) -> Redrive {
        self.0.target = Some(queue.into());
        self
    }
}
