//! `restante backup`.

use anyhow::{Result, anyhow};
use clap::Args;
use restante::Error;

use crate::arguments::{CopyPaths, ReportForm};
use crate::findings;

/// Copy the store as of one moment, even while it is in use
///
/// The copy is a store: to restore it, use it in the original's place. It is whole, or the backup fails.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Backup {
    #[command(flatten)]
    paths: CopyPaths,
    #[command(flatten)]
    form: ReportForm,
}

const EXAMPLES: &str = "\
Examples:
  restante backup store backups/monday";

impl Backup {
    pub fn run(self) -> Result<()> {
        let CopyPaths { store, new_directory } = &self.paths;
        let found = findings::gather(&store.directory, "copying", |files| files.backup(new_directory));
        let found = found.map_err(|error| match error {
            Error::Damaged { .. } => {
                anyhow!("{error}; no backup was made, but `restante salvage` saves the rest")
            }
            Error::Outdated => {
                anyhow!("the store changes faster than it can be copied; try again when it is quieter")
            }
            other => other.into(),
        })?;
        let summary = format!("backed up {} to {}", findings::contents(&found), new_directory.display());
        findings::show(&found, self.form.json, &summary, "the store is damaged, but the backup lacks nothing")
    }
}
