//! Runs the real program. The library only sets up and checks what no verb can.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod config;
mod documentation;
mod faults;
mod files;
mod in_use;
mod json;
mod manage;
mod receive;
mod send;
mod serve;
mod serving;
mod sessions;
mod support;
mod terminal;
mod time;
mod topics;
mod trace;
