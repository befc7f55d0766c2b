//! The `features` command: restante alone, with default options, each feature against its target.
//!
//! A row is a file with a `ROW`, and a place in `ROWS`. It fails if the store's answers are wrong;
//! a missed target is only reported.

mod duplicates;
mod expiry;
mod fanout;
mod load;
mod report;
mod rules;
mod scheduled;
mod sessions;
mod trace;
mod transaction;
mod trigger;

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::TempDir;

use self::report::Figure;
use crate::compare::median;
use crate::{child, system};

const ROWS: &[Row] = &[
    transaction::ROW,
    scheduled::ROW,
    expiry::ROW,
    duplicates::ROW,
    trace::ROW,
    fanout::ROW,
    rules::ROW,
    sessions::ROW,
    trigger::ROW,
];

struct Row {
    name: &'static str,
    description: &'static str,
    measure: fn(&Options) -> Result<Vec<Figure>>,
    /// What a child process does, for a row that needs a kill or a heap of its own.
    phase: Option<fn(&Phase) -> Result<()>>,
}

#[derive(clap::Args)]
pub struct Options {
    /// The rows to run. Without any: all.
    #[arg(value_name = "NAME", value_parser = PossibleValuesParser::new(ROWS.iter().map(|row| row.name)))]
    names: Vec<String>,
    /// A folder on the drive to measure. Each run makes a folder in it, and removes that afterwards.
    #[arg(long, default_value_os_t = std::env::temp_dir())]
    dir: PathBuf,
    /// Prints a line of JSON for each row, instead of tables.
    #[arg(long)]
    json: bool,
    /// Divides every count and pause by this, for a smoke run. The targets are meant for 1.
    #[arg(long, default_value = "1")]
    scale: NonZeroUsize,
}

pub fn run(options: &Options) -> Result<()> {
    fs::create_dir_all(&options.dir).with_context(|| format!("cannot create {}", options.dir.display()))?;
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
    let mut figures = [[0.0; 3]; N];
    for round in 0..3 {
        for (case, figures) in cases.iter().zip(&mut figures) {
            figures[round] = measure(*case)?;
        }
    }
    Ok(figures.map(|figures| median(figures.into_iter()).unwrap_or_default()))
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
        system::fresh_folder(&self.dir)
    }
}

impl Row {
    /// Runs the row's `phase` in a child process, and kills that once it has reported.
    fn in_child<T: DeserializeOwned>(&self, folder: &Path, job: &impl Serialize) -> Result<T> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["features-phase", self.name]).arg(std::path::absolute(folder)?);
        child::kill_on_report(command.arg(serde_json::to_string(job)?))
    }
}

#[derive(clap::Args)]
pub struct Phase {
    row: String,
    folder: PathBuf,
    job: String,
}

impl Phase {
    pub fn run(&self) -> Result<()> {
        let phase = ROWS.iter().find(|row| row.name == self.row).and_then(|row| row.phase);
        phase.with_context(|| format!("no row {} has a phase", self.row))?(self)
    }

    fn job<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_str(&self.job)?)
    }
}
