//! The `restante` program. It uses only the engine's public API.
//!
//! Results go to standard output through [`output`], and all else to standard error through [`report`].

mod arguments;
mod confirmation;
mod escape;
mod findings;
mod flags;
mod input;
mod json;
mod moment;
mod output;
mod progress;
mod relays;
mod report;
mod server;
mod setup;
mod store;
mod suggestion;
mod top;
mod units;
mod verbs;
mod view;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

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
  restante serve store
  restante help send";

fn main() -> ExitCode {
    if let Err(error) = Program::parse().verb.run(Program::command) {
        report::failure(&error);
    }
    report::exit_code()
}

#[test]
fn the_arguments_are_consistent() {
    Program::command().debug_assert();
}
