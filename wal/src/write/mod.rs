//! The way to the disk: `tail` lays records out in frames, `group` decides who writes them and when,
//! and `writer` does the I/O.

mod commit;
mod flusher;
mod flushes;
mod group;
mod hold;
#[cfg(test)]
pub(crate) mod models;
mod patience;
mod run_queue;
mod tail;
mod writer;

pub use commit::Commit;
pub use flushes::{FlushStats, Histogram};
pub(crate) use group::Group;
pub(crate) use tail::Tail;
pub(crate) use writer::Writer;
