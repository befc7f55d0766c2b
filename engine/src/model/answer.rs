//! What a command to a driven store gives.

use super::message::Sent;
use super::token::Token;

/// What a [`Command`](crate::driven::Command) has done. Each says which of these it gives.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// There is no more to say.
    Done,
    /// It dealt with this many messages.
    Count(u64),
    /// The answer to each send, in order.
    Sent(Vec<Sent>),
    /// It locked these, in the order of delivery. [`Driven::read`](crate::driven::Driven::read) gives the messages.
    Locked(Vec<Token>),
}

/// Names a call, so that it takes effect once however often it is made.
///
/// A caller makes one call at a time, and gives each a higher number than the last. The store
/// remembers the answer to each caller's last call that had an effect, for at least ten minutes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct CallId {
    /// Who calls, such as a random number that a client has picked.
    pub caller: u128,
    /// Which of its calls this is.
    pub number: u64,
}

impl CallId {
    /// That caller's call of that number.
    pub const fn new(caller: u128, number: u64) -> CallId {
        CallId { caller, number }
    }
}
