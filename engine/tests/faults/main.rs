//! What other queue stores have got wrong about space, compaction, restart and checkpoints.
#![allow(clippy::unwrap_used)]

mod checkpoints;
mod compaction;
mod damage;
mod failures;
mod full_disk;
#[cfg(target_os = "linux")]
mod processes;
mod reopening;
mod support;
mod watched;
