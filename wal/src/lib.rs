//! A durable log of byte records.
//!
//! Any number of threads and tasks append; one flush confirms all who wait. What was confirmed
//! survives a power cut on any drive that honours a flush, and damage is reported with its file and
//! offset, never taken for the end of the log.
//!
//! ```
//! use restante_wal::{Batch, Options, Position};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path();
//! let log = Options::new().recover(path)?.finish()?;
//! let mut batch = Batch::new();
//! batch.push(b"hello");
//! let span = log.append(&batch)?;
//! log.commit(span.end).wait()?; // or `.await?`
//! assert_eq!(log.reader().read(span.start)?, &b"hello"[..]);
//! log.close()?;
//!
//! let mut recovery = Options::new().recover(path)?;
//! let mut records = Vec::new();
//! recovery.replay(Position::ZERO, |_, record| {
//!     records.push(record.to_vec());
//!     Ok::<_, restante_wal::Error>(())
//! })?;
//! assert_eq!(records, [b"hello"]);
//! # Ok::<_, Box<dyn std::error::Error>>(())
//! ```

#![warn(unnameable_types)]

// What is hidden serves the store, which pins this crate's version. It may change in any release.
#[doc(hidden)]
pub mod disk;
mod error;
mod format;
mod log;
mod options;
mod position;
mod read;
mod recover;
mod segments;
mod sync;
mod write;

#[doc(hidden)]
pub use error::panic_text;
pub use error::{Error, Result};
pub use format::record::{BATCH_BYTES_MAX, Batch, RECORD_HEADER_BYTES};
pub use log::Log;
pub use options::Options;
pub use position::Position;
pub use read::Reader;
pub use recover::Recovery;
#[doc(hidden)]
pub use recover::{Finding, Inspection};
#[doc(hidden)]
pub use segments::Room;
pub use segments::SegmentInfo;
pub use write::{Commit, FlushStats, Histogram};
