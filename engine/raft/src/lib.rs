//! Queues that survive the loss of a machine: [`restante`] as the state machine of [`openraft`].
//!
//! A [`Store`] has the operations and the types of a local one. What it has confirmed is on the disks
//! of a majority. The network is openraft's trait, for the broker to supply; the example `cluster` has one over TCP.
//!
//! [`LogStore`] is openraft's log on `restante-wal`, for any application.
//!
//! ```
//! use restante::{Message, QueueOptions};
//! use restante_raft::Store;
//!
//! async fn one_order(store: &Store) -> restante_raft::Result<()> {
//!     let orders = store.create_queue("orders", QueueOptions::new()).await?;
//!     orders.send(Message::new("tea")).await?; // On a follower this fails, and says who leads.
//!     if let Some(delivery) = orders.receiver("billing-1").receive(std::time::Duration::from_secs(5)).await? {
//!         delivery.complete().await?;
//!     }
//!     Ok(())
//! }
//! ```

#![warn(missing_debug_implementations, unnameable_types)]

// Imports run one way: api → proposer → space → machine, log → types, error.
mod api;
mod error;
mod log;
mod machine;
mod proposer;
mod space;
mod types;

pub use openraft;
pub use restante::driven::CallId;

pub use self::api::delivery::Delivery;
pub use self::api::options::Options;
pub use self::api::pending::Pending;
pub use self::api::queue::Queue;
pub use self::api::receiver::Receiver;
pub use self::api::store::Store;
pub use self::api::topic::Topic;
pub use self::api::transaction::Transaction;
pub use self::error::{Error, Result};
pub use self::log::LogStore;
pub use self::machine::{Snapshot, StateMachine};
pub use self::types::{Node, Outcome, Proposal, TypeConfig};

/// A node of a group, as openraft knows it. The broker's network hands it the other nodes' requests.
pub type Raft = openraft::Raft<TypeConfig, StateMachine>;

/// Compiles the examples of the manual.
#[cfg(doctest)]
#[doc = include_str!("manual.md")]
struct Manual;
