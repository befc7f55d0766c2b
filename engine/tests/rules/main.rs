//! What the engine promises, through its public API. Most scenarios run once for each way in
//! [`support::Way`], since every promise holds across a restart and a compaction.

#![allow(clippy::unwrap_used, reason = "the helpers of a test fail as the test does")]

mod browsing;
mod by_id;
mod damage;
mod dead_letters;
mod driven;
mod duplicates;
mod expiry;
mod figures;
mod filters;
mod forwarding;
mod gate;
mod journals;
mod keys;
mod limits;
mod locks;
mod messages;
mod order;
mod pending;
mod poison;
mod queues;
mod receivers;
mod routing;
mod schedules;
mod searches;
mod sessions;
mod settlements;
mod stories;
mod support;
mod topic_options;
mod topics;
mod transactions;
mod triggers;
#[path = "../common/waiting.rs"]
mod waiting;
#[path = "../common/watched.rs"]
mod watched;
