//! Starting a node as a process of this same program.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// Dropping it is a SIGKILL.
pub struct Process {
    pub child: Child,
    pub address: String,
}

impl Process {
    /// Runs `node ID FOLDER FLAGS`, and waits until that listens.
    pub fn start(id: u64, folder: &Path, flags: &[&str]) -> Result<Process> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("node").arg(id.to_string()).arg(folder.join(id.to_string())).args(flags);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let line = BufReader::new(child.stdout.take().expect("it is piped")).lines().next();
        Ok(Process { child, address: line.with_context(|| format!("node {id} did not start"))?? })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
