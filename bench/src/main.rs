//! Measures restante beside its peers, and beside the least that a durable log can do.

mod bodies;
mod compare;
mod contestants;
mod direct_io;

use clap::Parser;

#[derive(Parser)]
#[command(about)]
enum Command {
    /// Runs the contestants in turn on the same work, and prints their medians.
    Compare(compare::Options),
    /// One phase of a backlog run, which `compare` starts as a child process.
    #[command(hide = true)]
    BacklogPhase(compare::backlog::phases::Options),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Compare(options) => compare::run(&options),
        Command::BacklogPhase(options) => compare::backlog::phases::run(&options),
    }
}
