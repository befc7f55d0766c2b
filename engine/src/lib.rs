//! An embeddable storage engine for message brokers.
//!
//! What was confirmed survives a power cut, even on a drive with a write cache, and nothing is
//! discarded in silence. Whatever touches the disk returns a [`Pending`], which a thread waits for
//! and any async runtime awaits.
//!
//! ```
//! use std::time::Duration;
//!
//! use restante::{Message, QueueOptions, Store};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path();
//! let store = Store::open(path)?;
//! let orders = store.create_queue("orders", QueueOptions::new()).wait()?;
//! let sent = orders.send(Message::new("hello").priority(7)).wait()?; // or `.await?`
//!
//! let billing = orders.receiver("billing-1");
//! if let Some(delivery) = billing.receive(Duration::from_secs(5)).wait()? {
//!     assert_eq!((delivery.id(), &delivery.body()[..]), (sent.id, &b"hello"[..]));
//!     delivery.complete().wait()?;
//! }
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_debug_implementations, unnameable_types)]

// Imports run one way: api → driver → rules, storage → state → table, filter → format → model.
mod api;
mod driver;
mod filter;
mod format;
mod model;
mod rules;
mod state;
mod storage;
mod table;

pub use bytes::Bytes;

pub use self::api::browse::{Browse, Page};
pub use self::api::delivery::Delivery;
pub use self::api::driven;
pub use self::api::fanout::Fanout;
pub use self::api::files::StoreFiles;
#[cfg(feature = "simulation")]
#[doc(hidden)]
pub use self::api::fuzzing;
pub use self::api::keys::{Keys, Scan};
pub use self::api::options::Options;
pub use self::api::pending::Pending;
pub use self::api::queue::Queue;
pub use self::api::receiver::{Receive, Receiver};
pub use self::api::redrive::Redrive;
pub use self::api::session::Session;
#[cfg(feature = "simulation")]
#[doc(hidden)]
pub use self::api::simulation;
pub use self::api::store::Store;
pub use self::api::sub_queue::SubQueue;
pub use self::api::topic::Topic;
pub use self::api::transaction::Transaction;
pub use self::api::transfer::{Incoming, Outgoing};
pub use self::api::trigger::{HandlerResult, Trigger, TriggerOptions};
pub use self::driver::clock::ManualClock;
pub use self::driver::stats::{FlushStats, Histogram, StoreStats};
pub use self::filter::Filter;
pub use self::model::cause::{Cause, Refusal};
pub use self::model::entry::MessageState;
pub use self::model::error::{Error, QuotaUnit, Requirement, Result, Traffic};
pub use self::model::limits;
pub use self::model::message::{Message, Sent, Value};
pub use self::model::options::{QueueOptions, Retention, Transactions, TransferOptions, Unmatched, WhenFull};
pub use self::model::queue::QueueKind;
pub use self::model::remark::DeadLetterReason;
pub use self::model::report::{LogEntry, Loss, Report};
pub use self::model::settlement::Settlement;
pub use self::model::stats::{DiskStats, Held, Left, QueueStats, ReceiverStats};
pub use self::model::stored::{DeadLetter, JournalEntry, StoredMessage};
pub use self::model::tally::Tally;
pub use self::model::token::Token;
pub use self::model::trace::{Find, Story, Subject, Trace, TraceEvent, Whereabouts};
pub use self::model::transfer::{Envelope, Receipt, Verdict};

/// Compiles and runs the examples of the manual. A package has no manual, and its tests lack the feature.
#[cfg(all(doctest, feature = "simulation"))]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/library.md")]
#[doc = include_str!("../../docs/embedding.md")]
#[doc = include_str!("../../docs/topics.md")]
#[doc = include_str!("../../docs/sessions.md")]
#[doc = include_str!("../../docs/triggers.md")]
#[doc = include_str!("../../docs/other-machines.md")]
#[doc = include_str!("../../docs/durability.md")]
struct Manual;
