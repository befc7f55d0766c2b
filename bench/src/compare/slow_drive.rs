//! The `slow-drive` row on a drive of its own. This process serves the drive, and a child measures on it.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use restante_powercut::{Drive, Filesystem, Shape};

use super::Options;
use super::rows::SLOW_DRIVE;

const SHAPE: Shape =
    Shape { filesystem: Filesystem::Ext4, mebibytes: 2048, flush_time: Duration::from_millis(2) };

pub fn check_means() -> Result<()> {
    Drive::check_means()
        .context("`slow-drive` cannot mount its own drive; run it as root, or give a --dir on a slow one")
}

pub fn run(options: &Options) -> Result<()> {
    let drive = Drive::new(SHAPE)?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["compare", SLOW_DRIVE, "--dir"]).arg(drive.folder());
    command.arg(format!("--rounds={}", options.timing.rounds));
    command.arg(format!("--seconds={}", options.timing.duration.as_secs_f64()));
    command.args(options.only.iter().map(|contestant| format!("--only={}", contestant.name)));
    let status = drive.run(command.args(options.json.then_some("--json")))?;
    ensure!(status.success(), "the run on the slow drive ended with {status}");
    Ok(())
}
