//! `restante serve` beside beanstalkd, through the same client on the loopback address.

pub mod connection;
mod load;
pub mod process;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;

use self::load::Load;
use self::process::{Kind, Process};
use crate::alternation::medians;
use crate::flags::{self, Place, Timing};
use crate::system;

#[derive(clap::Args)]
#[command(mut_arg("duration", |flag| flag.default_value("2").help("How long a run lasts")))]
pub struct Options {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    timing: Timing,
    /// The `restante` program [default: the one beside this].
    #[arg(long)]
    program: Option<PathBuf>,
    /// How many clients put, reserve and delete in a loop.
    #[arg(long, default_values_t = [1, 64, 10_000])]
    connections: Vec<usize>,
    /// The size of a job.
    #[arg(long, default_value_t = 256, value_parser = flags::body_bytes)]
    bytes: usize,
}

pub fn run(options: &Options) -> Result<()> {
    let program = options.program.clone().map_or_else(system::restante_program, Ok)?;
    process::raise_descriptor_limit()?;
    for &connections in &options.connections {
        let load = Load { connections, job_bytes: options.bytes, time: options.timing.duration };
        let figures = medians(options.timing.rounds, Kind::ALL, |&kind| {
            let (folder, began) = (options.place.fresh_folder()?, Instant::now());
            let server = Process::start(kind, &program, folder.path(), options.bytes)?;
            let start_millis = began.elapsed().as_secs_f64() * 1e3;
            Ok([load.run(server.address)?, server.peak_mebibytes()?, start_millis])
        })?;
        println!("{connections} connections put, reserve and delete jobs of {} bytes", options.bytes);
        println!("  {:<24}{:>10}{:>10}{:>10}{:>16}", "", "cycles/s", "ours is", "peak MiB", "ms to answer");
        let [[our_rate, ..], ..] = figures;
        for (kind, [rate, memory, start]) in Kind::ALL.into_iter().zip(figures) {
            println!("  {:<24}{rate:>10.0}{:>9.2}x{memory:>10.1}{start:>16.1}", kind.name(), our_rate / rate);
        }
    }
    Ok(())
}
