//! Jobs that need a heap of their own, or a kill. Each runs in a child process, which prints one line of JSON
//! and is then killed with its store still open.

use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub trait Job: Serialize + DeserializeOwned {
    const NAME: &str;

    /// The child's side, which ends in [`report_and_wait`].
    fn perform(self, folder: &Path) -> Result<()>;

    /// The parent's side: starts the child, and sends it SIGKILL as soon as it has reported.
    fn in_child<T: DeserializeOwned>(&self, folder: &Path) -> Result<T> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["child", Self::NAME]).arg(folder).arg(serde_json::to_string(self)?);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let report = child.stdout.take().and_then(|output| BufReader::new(output).lines().next());
        child.kill()?;
        let status = child.wait()?;
        let report =
            report.with_context(|| format!("a child process ended without a report ({status})"))??;
        Ok(serde_json::from_str(&report)?)
    }
}

pub fn report_and_wait(report: &impl Serialize) -> Result<()> {
    println!("{}", serde_json::to_string(report)?);
    // Should the parent die before it kills this process, the input ends and so does the wait.
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}

#[derive(clap::Args)]
pub struct Order {
    name: String,
    folder: PathBuf,
    job: String,
}

impl Order {
    /// Performs the job, if it is of that kind.
    pub fn perform<J: Job>(&self) -> Option<Result<()>> {
        (self.name == J::NAME).then(|| serde_json::from_str::<J>(&self.job)?.perform(&self.folder))
    }
}
