//! What other queue stores have got wrong about space, compaction, restart and checkpoints.
#![allow(clippy::unwrap_used)]

mod backup;
mod bad_reads;
mod checkpoints;
mod compaction;
mod crowding;
mod damage;
mod failures;
mod forgeries;
mod full_disk;
mod harm;
mod history;
#[cfg(target_os = "linux")]
mod processes;
mod read_only;
mod reopening;
mod salvage;
mod support;
mod time;
mod transactions;
#[path = "../common/waiting.rs"]
mod waiting;
#[path = "../common/watched.rs"]
mod watched;
