//! Replicated queues, as processes of the example `cluster` on the loopback address.

#[path = "../../../engine/raft/examples/cluster"]
mod example {
    pub mod client;
    pub mod network;
    pub mod node;
    pub mod process;
    pub mod wire;
}
mod cycles;
mod log;
mod rabbit;
pub mod rounds;
pub mod trio;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

#[derive(clap::Args)]
pub struct Options {
    /// Which to measure [default: all].
    parts: Vec<Part>,
    /// Where the stores go, which chooses the drive.
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    /// How many clients send, receive and complete in a loop.
    #[arg(long, default_value_t = 256)]
    clients: usize,
    /// Leaves RabbitMQ out.
    #[arg(long)]
    alone: bool,
    /// The size of a message.
    #[arg(long, default_value_t = 256)]
    bytes: usize,
    /// How long a run lasts.
    #[arg(long, default_value_t = 3.0)]
    seconds: f64,
    /// How many runs a median is of.
    #[arg(long, default_value_t = 5)]
    rounds: usize,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Part {
    Log,
    Cycles,
    Failover,
}

impl Options {
    fn time(&self) -> Duration {
        Duration::from_secs_f64(self.seconds)
    }
}

pub fn run(options: &Options) -> Result<()> {
    let wants = |part| options.parts.is_empty() || options.parts.contains(&part);
    on_this_thread(async {
        if wants(Part::Log) {
            log::run(options).await?;
        }
        if wants(Part::Cycles) {
            cycles::run(options).await?;
        }
        if wants(Part::Failover) {
            cycles::fail_over(options).await?;
        }
        Ok(())
    })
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

fn on_this_thread(work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
