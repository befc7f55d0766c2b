//! `restante serve` beside beanstalkd, through the same client on the loopback address.

pub mod connection;
mod load;
pub mod process;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::load::Load;
use self::process::{Kind, Process};
use crate::compare::figures::median;

#[derive(clap::Args)]
pub struct Options {
    /// Where the stores go, which chooses the drive.
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    /// The `restante` program [default: the one beside this].
    #[arg(long)]
    program: Option<PathBuf>,
    /// How many clients put, reserve and delete in a loop.
    #[arg(long, default_values_t = [1, 64, 10_000])]
    connections: Vec<usize>,
    /// The size of a job.
    #[arg(long, default_value_t = 256)]
    bytes: usize,
    /// How long a run lasts.
    #[arg(long, default_value_t = 2.0)]
    seconds: f64,
    /// How many runs a median is of.
    #[arg(long, default_value_t = 5)]
    rounds: usize,
}

struct Sample {
    cycles_a_second: f64,
    resident_mebibytes: f64,
    start_millis: f64,
}

pub fn run(options: &Options) -> Result<()> {
    let program = &options.program.clone().map_or_else(crate::system::restante_program, Ok)?;
    process::raise_descriptor_limit()?;
    for &connections in &options.connections {
        let load =
            Load { connections, job_bytes: options.bytes, time: Duration::from_secs_f64(options.seconds) };
        let mut samples = Kind::ALL.map(|_| Vec::new());
        for _ in 0..options.rounds {
            for (kind, samples) in Kind::ALL.into_iter().zip(&mut samples) {
                let folder = crate::system::fresh_folder(&options.dir)?;
                let began = Instant::now();
                let server = Process::start(kind, program, folder.path(), options.bytes)?;
                let start_millis = began.elapsed().as_secs_f64() * 1e3;
                let cycles_a_second = load.run(server.address)?;
                samples.push(Sample {
                    cycles_a_second,
                    resident_mebibytes: server.peak_mebibytes()?,
                    start_millis,
                });
            }
        }
        println!("{connections} connections put, reserve and delete jobs of {} bytes", options.bytes);
        println!("  {:<24}{:>10}{:>10}{:>10}{:>16}", "", "cycles/s", "ours is", "peak MiB", "ms to answer");
        let medians = samples.map(|samples| {
            let of = |figure: fn(&Sample) -> f64| median(samples.iter().map(figure)).unwrap_or(f64::NAN);
            (
                of(|sample| sample.cycles_a_second),
                of(|sample| sample.resident_mebibytes),
                of(|sample| sample.start_millis),
            )
        });
        for (kind, (rate, memory, start)) in Kind::ALL.into_iter().zip(medians) {
            println!(
                "  {:<24}{rate:>10.0}{:>9.2}x{memory:>10.1}{start:>16.1}",
                kind.name(),
                medians[0].0 / rate
            );
        }
    }
    Ok(())
}
