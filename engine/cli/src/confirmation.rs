//! Asking before messages are discarded. A script is never asked.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};
use clap::Args;
use restante::Store;

use crate::{escape, store};

#[derive(Args)]
pub struct Confirmation {
    /// Do not ask first, as it does on a terminal
    #[arg(short, long)]
    yes: bool,
}

impl Confirmation {
    /// Fails unless it may go ahead.
    pub fn ask(&self, store: &Store, question: impl FnOnce() -> Result<String>) -> Result<()> {
        if self.yes || !io::stdin().is_terminal() || !io::stderr().is_terminal() {
            return Ok(());
        }
        store::close_on_interrupt(store)?;
        write!(io::stderr(), "{} [y/N] ", escape::text(question()?.as_bytes()))?;
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        ensure!(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"), "nothing was discarded");
        Ok(())
    }
}
