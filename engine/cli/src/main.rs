//! The `restante` program. It uses only the engine's public API.
//!
//! Results go to standard output through [`output`], and all else to standard error through [`report`].

mod arguments;
mod escape;
mod findings;
mod flags;
mod input;
mod json;
mod moment;
mod output;
mod progress;
mod report;
mod setup;
mod store;
mod units;
mod verbs;
mod view;

use std::process::ExitCode;

use clap::Parser;

/// Send, receive and inspect durable message queues
#[derive(Parser)]
#[command(name = "restante", version, after_help = EXAMPLES)]
struct Program {
    #[command(subcommand)]
    verb: verbs::Verb,
}

const EXAMPLES: &str = "\
Examples:
  restante create store orders
  restante send store orders 'two coffees'
  restante receive store orders
  restante trace store 1
  restante help send";

fn main() -> ExitCode {
    if let Err(error) = Program::parse().verb.run() {
        report::failure(&error);
    }
    report::exit_code()
}

#[test]
fn the_arguments_are_consistent() {
    <Program as clap::CommandFactory>::command().debug_assert();
}
