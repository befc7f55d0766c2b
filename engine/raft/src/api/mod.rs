//! The public handles. Each call becomes a command, and goes to the proposer.

pub(crate) mod delivery;
mod membership;
pub(crate) mod options;
pub(crate) mod pending;
pub(crate) mod queue;
pub(crate) mod receiver;
pub(crate) mod store;
pub(crate) mod topic;
pub(crate) mod transaction;
