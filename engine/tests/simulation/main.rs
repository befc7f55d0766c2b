//! Seeded workloads and faults over the whole engine, against plain models.
//!
//! A failure prints its seed. `restante_wal::disk::sim` chooses the faults, and says how to repeat a
//! seed and how to run the long mode.
#![allow(clippy::unwrap_used)]

mod chance;
mod clock;
mod driven;
mod harm;
mod lives;
mod machine;
mod queues;
mod routing;
mod transfer;
mod triggers;
