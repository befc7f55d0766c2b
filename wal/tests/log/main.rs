//! The log through its public API, on the simulated disk and on the real one.
#![allow(clippy::unwrap_used)]

mod batches;
mod crashes;
mod damage;
mod failures;
mod model;
#[cfg(target_os = "linux")]
mod processes;
mod read_only;
#[cfg(target_os = "linux")]
mod refusals;
mod reserve;
mod round_trips;
mod seeded;
mod segments;
mod support;
mod threads;
mod torn_tails;
mod workload;
