//! The `compare` command: chooses rows and contestants, alternates the runs, and reports medians.

mod backlog;
pub mod chart;
mod cpu;
mod figures;
mod report;
mod rows;
mod run;
mod slow_drive;
mod targets;
mod tasks;

use std::io;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};

use self::backlog::Backlog;
pub use self::backlog::BacklogJob;
use self::figures::{Figure, Outcome, Sample};
use self::rows::{Row, Work};
use crate::alternation::alternate;
use crate::contestants::{self, Contestant, Open, Role, Workload};
use crate::flags::{Place, Timing};
use crate::system::flush_filesystem;

#[derive(clap::Args)]
pub struct Options {
    /// The rows to run. Without any: all but `slow-drive` and the five that `backlog` stands for.
    /// Without `--dir`, `slow-drive` mounts a drive of its own, which needs root.
    #[arg(value_name = "NAME", value_parser = rows::names())]
    names: Vec<String>,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    timing: Timing,
    /// Prints a line of JSON for each row, instead of tables.
    #[arg(long)]
    json: bool,
    /// Runs only these contestants.
    #[arg(long, value_name = "CONTESTANT", value_delimiter = ',', value_parser = contestants::named)]
    only: Vec<&'static Contestant>,
    #[command(flatten)]
    backlog: Backlog,
}

pub fn run(options: &Options) -> Result<()> {
    let needs_drive = |row: &Row| row.name == rows::SLOW_DRIVE && options.place.dir.is_none();
    if rows::chosen(&options.names).any(needs_drive) {
        slow_drive::check_means()?;
    }
    let print = if options.json { report::json } else { report::table };
    // One set of runs yields all the backlog rows.
    let mut backlog_runs = None;
    for row in rows::chosen(&options.names) {
        if needs_drive(row) {
            slow_drive::run(options)?;
            continue;
        }
        let outcome = match row.work {
            Work::Cycles(workload) => options.alternate(|entrant| options.cycles(entrant, workload))?,
            Work::Appends(workload) => options.alternate(|entrant| {
                Some(options.time(entrant, entrant.open_log?, workload, run::appends))
            })?,
            Work::Tasks { ours, peers } => options.alternate(|entrant| match entrant.role {
                Role::Ours => Some(options.in_fresh_folder(entrant.name, |folder| {
                    tasks::cycles(folder, ours, options.timing.duration)
                })),
                Role::Floor => None,
                Role::LogStructuredPeer | Role::BTreePeer => options.cycles(entrant, peers),
            })?,
            Work::Cpu(case) => options.alternate(|entrant| {
                (entrant.role == Role::Ours)
                    .then(|| cpu::measure(case, rows::BODY_BYTES, options.timing.duration))
            })?,
            Work::Backlog(measure) => match &backlog_runs {
                Some(runs) => backlog::Runs::outcome(runs, measure),
                None => backlog_runs.insert(backlog::Runs::measure(options)?).outcome(measure),
            },
        };
        print(&mut io::stdout(), row, &outcome)?;
    }
    Ok(())
}

impl Options {
    fn entrants(&self) -> impl Iterator<Item = &'static Contestant> {
        let is_chosen = |name| self.only.is_empty() || self.only.iter().any(|only| only.name == name);
        contestants::ALL.iter().filter(move |contestant| is_chosen(contestant.name))
    }

    /// Gathers the figures of the entrants that take part.
    fn alternate(&self, run: impl Fn(&Contestant) -> Option<Result<Sample>>) -> Result<Outcome> {
        let mut figures = Vec::new();
        let runs = alternate(self.timing.rounds, self.entrants(), |entrant| run(entrant).transpose());
        for (entrant, samples) in runs {
            if let Some(samples) = samples?.into_iter().collect::<Option<Vec<_>>>() {
                figures.push((entrant, Figure::of(&samples)));
            }
        }
        Ok(Outcome { figures, drive: None, messages: 0 })
    }

    fn cycles(&self, entrant: &Contestant, workload: Workload) -> Option<Result<Sample>> {
        Some(self.time(entrant, entrant.open_store?, workload, run::cycles))
    }

    fn time<T: ?Sized>(
        &self,
        entrant: &Contestant,
        open: Open<T>,
        workload: Workload,
        run: impl Fn(&T, Workload, Duration) -> Result<Sample>,
    ) -> Result<Sample> {
        self.in_fresh_folder(entrant.name, |folder| {
            let opened = open(folder, workload)?;
            // Prefilled files may still be dirty, and their first sync would fall into the timed window.
            flush_filesystem(folder)?;
            run(&opened, workload, self.timing.duration)
        })
    }

    fn in_fresh_folder<T>(&self, name: &str, run: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let folder = self.place.fresh_folder()?;
        run(folder.path()).with_context(|| format!("the run of {name} failed"))
    }
}
