//! `restante verify`.

use anyhow::Result;
use clap::Args;
use restante::StoreFiles;

use crate::arguments::{ReportForm, StorePath};
use crate::findings;

/// Check every stored byte, and name each damaged place and what it costs
///
/// It changes nothing, and works while another process has the store open. It exits with 3 if it
/// finds damage.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Verify {
    #[command(flatten)]
    store: StorePath,
    #[command(flatten)]
    form: ReportForm,
}

const EXAMPLES: &str = "\
Examples:
  restante verify store
  restante verify store --json | jq .losses";

impl Verify {
    pub fn run(self) -> Result<()> {
        let found = findings::gather(&self.store.directory, "checking", StoreFiles::verify)?;
        let summary =
            format!("{}: {}", if found.is_sound() { "sound" } else { "whole" }, findings::contents(&found));
        let advice = if found.losses.is_empty() {
            "nothing is lost; look at the drive, and if the store does not open, use `restante salvage`"
        } else {
            "the store is damaged; restore a backup, or save the rest with `restante salvage`"
        };
        findings::show(&found, self.form.json, &summary, advice)
    }
}
