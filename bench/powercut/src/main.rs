//! Stops a busy store by a power cut or a kill, over and over, and holds what is left against what was confirmed.
//!
//! A `trial` starts processes on the store. Each is a `writer` that keeps `notes` off the drive, and
//! `check` reads those. This process serves the drive, and never touches its files.

mod check;
mod control;
mod notes;
mod trial;
mod writer;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::time::Duration;

use anyhow::Result;
use clap::Parser;
use restante_powercut::{Drive, Filesystem, Shape};

use self::trial::{Job, Rounds};

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Cuts the power of a drive with a volatile write cache. It needs root.
    Cut {
        /// The filesystem on the drive.
        #[arg(long, default_value = "ext4")]
        fs: Filesystem,
        #[command(flatten)]
        rounds: Rounds,
    },
    /// Kills the writer, and opens the store again at once.
    Kill {
        /// The stores are made in this folder, and removed afterwards.
        #[arg(long, default_value_os_t = std::env::temp_dir())]
        dir: PathBuf,
        #[command(flatten)]
        rounds: Rounds,
    },
    /// Runs a command beside a slow or small drive, whose folder it finds in $DRIVE. It needs root.
    Run {
        /// The filesystem on the drive.
        #[arg(long, default_value = "ext4")]
        fs: Filesystem,
        /// The drive's size. What is written to it is held in memory.
        #[arg(long, default_value_t = 2048, value_parser = clap::value_parser!(u32).range(1..))]
        mebibytes: u32,
        /// How long a flush takes.
        #[arg(long, default_value = "0", value_parser = milliseconds)]
        flush_ms: Duration,
        /// The command.
        program: OsString,
        /// Its arguments.
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// One process on the store, which `cut` and `kill` start.
    #[command(hide = true)]
    Child { job: Job, store: PathBuf, notes: PathBuf, seed: u64, serial: u32 },
}

fn milliseconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse::<f64>()? / 1000.0)?)
}

fn main() -> Result<ExitCode> {
    match Command::parse() {
        Command::Cut { fs, rounds } => trial::cut(fs, &rounds)?,
        Command::Kill { dir, rounds } => trial::kill(&dir, &rounds)?,
        Command::Run { fs, mebibytes, flush_ms, program, arguments } => {
            let drive = Drive::new(Shape { filesystem: fs, mebibytes, flush_time: flush_ms })?;
            let status =
                drive.run(process::Command::new(program).args(arguments).env("DRIVE", drive.folder()))?;
            return Ok(status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)));
        }
        Command::Child { job, store, notes, seed, serial } => job.perform(&store, &notes, seed, serial)?,
    }
    Ok(ExitCode::SUCCESS)
}
