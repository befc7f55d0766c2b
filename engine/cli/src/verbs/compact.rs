//! `restante compact`.

use anyhow::Result;
use bytesize::ByteSize;
use clap::Args;
use restante::Options;

use crate::arguments::StorePath;
use crate::{output, progress};

/// Free space now, until nothing is left to gain
///
/// An open store does this by itself in time.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Compact {
    #[command(flatten)]
    store: StorePath,
}

const EXAMPLES: &str = "\
Examples:
  restante compact store";

impl Compact {
    pub fn run(self) -> Result<()> {
        self.store.open(Options::new(), |store| {
            let size = || store.stats().wait().map(|stats| ByteSize(stats.disk.total()));
            let before = size()?;
            let status = || format!("compacting: {before} at first, {} now", size().unwrap_or(before));
            progress::during(status, || store.compact().wait())?;
            output::print_line(&format!("compacted from {before} to {}", size()?))
        })
    }
}
