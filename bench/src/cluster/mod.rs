//! Replicated queues, as processes of the example `cluster` on the loopback address.

#[path = "../../../engine/raft/examples/cluster"]
pub mod example {
    pub mod client;
    pub mod network;
    pub mod node;
    pub mod process;
    pub mod wire;
}
mod cycles;
pub mod failovers;
mod log;
mod rabbit;
mod trio;

use std::path::PathBuf;

use anyhow::Result;

use crate::flags::{self, Place, Timing};

#[derive(clap::Args)]
pub struct Options {
    /// Which to measure [default: all].
    parts: Vec<Part>,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    timing: Timing,
    /// How many clients send, receive and complete in a loop.
    #[arg(long, default_value_t = 256)]
    clients: usize,
    /// Leaves RabbitMQ out.
    #[arg(long)]
    alone: bool,
    /// The size of a message.
    #[arg(long, default_value_t = 256, value_parser = flags::body_bytes)]
    bytes: usize,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Log,
    Cycles,
    Failover,
}

pub fn run(options: &Options) -> Result<()> {
    let wants = |part| options.parts.is_empty() || options.parts.contains(&part);
    if wants(Part::Log) {
        log::run(options)?;
    }
    if wants(Part::Cycles) {
        on_this_thread(cycles::run(options))?;
    }
    if wants(Part::Failover) {
        on_this_thread(cycles::fail_over(options))?;
    }
    Ok(())
}

#[derive(clap::Args)]
pub struct Node {
    id: u64,
    folder: PathBuf,
    #[arg(long)]
    log_bytes: Option<u64>,
}

impl Node {
    pub fn run(&self) -> Result<()> {
        let options =
            self.log_bytes.into_iter().fold(restante_raft::Options::new(), restante_raft::Options::log_bytes);
        on_this_thread(example::node::run(self.id, &self.folder, options))
    }
}

fn on_this_thread<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
