//! What the log store and a group of nodes promise, through the public API.

#![allow(clippy::unwrap_used, reason = "the helpers of a test fail as the test does")]

mod calls;
mod failover;
mod format;
mod group;
mod log;
mod members;
mod network;
mod space;
