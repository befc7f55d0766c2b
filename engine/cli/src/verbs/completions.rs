//! `restante completions`.

use anyhow::Result;
use clap::{Args, Command};
use clap_complete::Shell;

use crate::output::Output;

/// Print a script that completes verbs and flags in a shell
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Completions {
    /// The shell
    shell: Shell,
}

const EXAMPLES: &str = "\
Examples:
  restante completions bash > ~/.local/share/bash-completion/completions/restante
  restante completions zsh > ~/.zfunc/_restante
  restante completions fish > ~/.config/fish/completions/restante.fish";

impl Completions {
    pub fn run(self, mut program: Command) -> Result<()> {
        // The generator would panic at a closed pipe.
        let (mut script, mut output) = (Vec::new(), Output::new()?);
        clap_complete::generate(self.shell, &mut program, "restante", &mut script);
        String::from_utf8(script)?.lines().try_for_each(|line| output.line(line))?;
        output.flush()
    }
}
