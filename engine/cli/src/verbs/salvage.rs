//! `restante salvage`.

use anyhow::Result;
use clap::Args;

use crate::arguments::{CopyPaths, ReportForm};
use crate::findings;

/// Copy all that can be saved of a damaged store into a new one, and list the rest
///
/// It never changes the original. Where it cannot tell whether a message was settled, it keeps it.
/// It exits with 3 if it has made the new store in spite of damage.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Salvage {
    #[command(flatten)]
    paths: CopyPaths,
    #[command(flatten)]
    form: ReportForm,
}

const EXAMPLES: &str = "\
Examples:
  restante salvage store store-new";

impl Salvage {
    pub fn run(self) -> Result<()> {
        let CopyPaths { store, new_directory } = &self.paths;
        let found = findings::gather(&store.directory, "salvaging", |files| files.salvage(new_directory))?;
        let summary = format!("saved {} to {}", findings::contents(&found), new_directory.display());
        let lack = if found.losses.is_empty() { "nothing" } else { "what is listed as lost" };
        findings::show(
            &found,
            self.form.json,
            &summary,
            &format!("the original is damaged; the new store lacks {lack}"),
        )
    }
}
