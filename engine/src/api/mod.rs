//! The public handles. They check what can be checked without the lock, and call the driver.

pub(crate) mod browse;
pub(crate) mod delivery;
pub mod driven;
pub(crate) mod fanout;
pub(crate) mod files;
#[cfg(feature = "simulation")]
pub mod fuzzing;
pub(crate) mod keys;
pub(crate) mod options;
pub(crate) mod pending;
pub(crate) mod queue;
pub(crate) mod receiver;
pub(crate) mod redrive;
pub(crate) mod session;
mod settle;
#[cfg(feature = "simulation")]
pub mod simulation;
pub(crate) mod store;
pub(crate) mod sub_queue;
pub(crate) mod topic;
pub(crate) mod transaction;
pub(crate) mod transfer;
pub(crate) mod trigger;
mod words;
