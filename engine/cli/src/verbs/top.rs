//! `restante top`.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::Result;
use clap::Args;

use crate::arguments::StorePath;
use crate::output::Output;
use crate::top::{self, Order, Watch};
use crate::units;

/// Watch the queues of a store that another process has open, with their rates
///
/// It never locks or changes the store. Keys: s sorts otherwise, the arrows scroll, q quits.
/// With --count, or into a pipe, it prints one table after another.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Top {
    #[command(flatten)]
    store: StorePath,
    /// How often to look
    #[arg(short, long, value_name = "DURATION", default_value = "1s", value_parser = units::interval)]
    interval: Duration,
    /// Which queues come first
    #[arg(short, long, default_value = "traffic")]
    sort: Order,
    /// Print this many tables, and end
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<u64>,
}

const EXAMPLES: &str = "\
Examples:
  restante top store
  restante top store --sort held --interval 5s
  restante top store -n 2";

impl Top {
    pub fn run(self) -> Result<()> {
        let mut watch = Watch::begin(&self.store.directory, self.interval)?;
        if self.count.is_none() && io::stdout().is_terminal() {
            return top::show(watch, self.sort);
        }
        let mut output = Output::new()?;
        for number in 0..self.count.unwrap_or(u64::MAX) {
            if number > 0 {
                std::thread::sleep(watch.time_to_next_look());
                watch.look()?;
                output.line("")?;
            }
            let view = top::View::of(&watch, self.sort, usize::MAX);
            view.summary
                .iter()
                .chain([&view.heading])
                .chain(&view.rows)
                .try_for_each(|line| output.line(line))?;
            output.flush()?;
        }
        Ok(())
    }
}
