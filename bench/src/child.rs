//! Child processes that print one line of JSON and are then killed, with their store still open.

use std::io::{self, BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The parent's side: starts the child, and sends it SIGKILL as soon as it has reported.
pub fn kill_on_report<T: DeserializeOwned>(command: &mut Command) -> Result<T> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let report = child.stdout.take().and_then(|output| BufReader::new(output).lines().next());
    child.kill()?;
    let status = child.wait()?;
    let report = report.with_context(|| format!("a child process ended without a report ({status})"))??;
    Ok(serde_json::from_str(&report)?)
}

/// The child's side.
pub fn report_and_wait(report: &impl Serialize) -> Result<()> {
    println!("{}", serde_json::to_string(report)?);
    // Should the parent die before it kills this process, the input ends and so does the wait.
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}
