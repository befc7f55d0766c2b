//! The ways to the contestants. Each `run` opens one in a folder, plays a run on it, and closes it.

pub mod cli;
pub mod library;
mod recipe;
pub mod replicated;
pub mod rival;
pub mod server;
