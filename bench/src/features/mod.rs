//! The `features` command: restante alone, with default options, each feature against its target.
//!
//! A row is a file with a `ROW`, and a place in `ROWS`. It fails if the store's answers are wrong;
//! a missed target is only reported.

mod duplicates;
mod expiry;
mod fanout;
mod idle;
mod load;
mod lock;
mod memory;
mod report;
mod rules;
mod scattered;
mod scheduled;
mod sessions;
mod trace;
mod transaction;
mod trigger;

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use tempfile::TempDir;

pub use self::duplicates::DuplicatesJob;
pub use self::memory::MemoryJob;
use self::report::Figure;
pub use self::scheduled::ScheduledJob;
use crate::alternation;
use crate::flags::Place;

const ROWS: &[Row] = &[
    transaction::ROW,
    scheduled::ROW,
    memory::ROW,
    scattered::ROW,
    expiry::ROW,
    duplicates::ROW,
    trace::ROW,
    fanout::ROW,
    rules::ROW,
    sessions::ROW,
    trigger::ROW,
    lock::ROW,
    idle::ROW,
];

struct Row {
    name: &'static str,
    description: &'static str,
    measure: fn(&Options) -> Result<Vec<Figure>>,
}

#[derive(clap::Args)]
pub struct Options {
    /// The rows to run. Without any: all.
    #[arg(value_name = "NAME", value_parser = PossibleValuesParser::new(ROWS.iter().map(|row| row.name)))]
    names: Vec<String>,
    #[command(flatten)]
    place: Place,
    /// Prints a line of JSON for each row, instead of tables.
    #[arg(long)]
    json: bool,
    /// Divides every count and pause by this, for a smoke run. The targets are meant for 1.
    #[arg(long, default_value = "1")]
    scale: NonZeroUsize,
}

pub fn run(options: &Options) -> Result<()> {
    let print = if options.json { report::json } else { report::table };
    let is_chosen =
        |row: &&Row| options.names.is_empty() || options.names.iter().any(|name| name == row.name);
    for row in ROWS.iter().filter(is_chosen) {
        let figures = (row.measure)(options).with_context(|| format!("the row {} failed", row.name))?;
        print(&mut std::io::stdout(), row, options.scale.get(), &figures)?;
    }
    Ok(())
}

/// Measures the cases in turn, three times over, and gives the median of each.
fn medians<C: Copy, const N: usize>(
    cases: [C; N],
    mut measure: impl FnMut(C) -> Result<f64>,
) -> Result<[f64; N]> {
    const ROUNDS: NonZeroUsize = NonZeroUsize::new(3).expect("it is not zero");
    Ok(alternation::medians(ROUNDS, cases, |case| Ok([measure(*case)?]))?.map(|[median]| median))
}

impl Options {
    /// A count at this scale, in whole batches.
    fn count(&self, full: usize) -> usize {
        full.div_ceil(self.scale.get()).next_multiple_of(load::BATCH_SIZE)
    }

    fn pause(&self, full: Duration) -> Duration {
        full.div_f64(self.scale.get() as f64)
    }

    fn folder(&self) -> Result<TempDir> {
        self.place.fresh_folder()
    }
}
