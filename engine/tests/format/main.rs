//! Format version 1, held fast by files and bytes that every later release must read alike.
//!
//! Until the format is released, `RESTANTE_WRITE_FIXTURES=1 cargo test --workspace --test format -- --ignored`
//! makes the files in `fixtures` again. After that they stay, and a new version adds its own.
#![allow(clippy::unwrap_used)]

mod by_hand;
mod commands;
mod driven;
mod inventory;
mod newer;
mod script;
mod store;
mod support;
mod transfer;
mod worn;
