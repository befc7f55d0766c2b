//! The `compare` command: chooses rows and contestants, alternates the runs, and reports medians.

pub mod backlog;
mod cpu;
pub mod figures;
mod report;
mod rows;
mod run;
mod slow_drive;
mod targets;
mod tasks;

use std::fs;
use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use self::backlog::Backlog;
pub use self::figures::median;
use self::figures::{Figure, Outcome, Sample};
use self::rows::{Row, Work};
use crate::contestants::{self, Contestant, Open, Role, Workload};
use crate::system::{self, flush_filesystem};

#[derive(clap::Args)]
pub struct Options {
    /// The rows to run. Without any: all but `slow-drive` and the five that `backlog` stands for.
    #[arg(value_name = "NAME", value_parser = rows::names())]
    names: Vec<String>,
    /// A folder on the drive to measure. Each run makes a folder in it, and removes that afterwards.
    /// By default it is the temporary folder, and `slow-drive` mounts a drive of its own, which needs root.
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Prints a line of JSON for each row, instead of tables.
    #[arg(long)]
    json: bool,
    /// How many runs each median is taken from.
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,
    /// How long a run is timed, after a warm-up of half as long.
    #[arg(long = "seconds", value_name = "SECONDS", default_value = "3", value_parser = positive_seconds)]
    duration: Duration,
    /// Runs only these contestants.
    #[arg(long, value_name = "CONTESTANT", value_delimiter = ',', value_parser = contestants::named)]
    only: Vec<&'static Contestant>,
    #[command(flatten)]
    backlog: Backlog,
}

pub fn positive_seconds(text: &str) -> Result<Duration> {
    let duration = Duration::try_from_secs_f64(text.parse()?)?;
    ensure!(!duration.is_zero(), "must be above zero");
    Ok(duration)
}

pub fn run(options: &Options) -> Result<()> {
    let folder = options.folder();
    fs::create_dir_all(&folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let needs_drive = |row: &Row| row.name == rows::SLOW_DRIVE && options.dir.is_none();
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
            Work::Tasks { ours, peers } => {
                options.alternate(|entrant| match entrant.role {
                    Role::Ours => Some(options.in_fresh_folder(entrant.name, |folder| {
                        tasks::cycles(folder, ours, options.duration)
                    })),
                    Role::Floor => None,
                    Role::LogStructuredPeer | Role::BTreePeer => options.cycles(entrant, peers),
                })?
            }
            Work::Cpu(case) => options.alternate(|entrant| {
                (entrant.role == Role::Ours).then(|| cpu::measure(case, rows::BODY_BYTES, options.duration))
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
    fn folder(&self) -> PathBuf {
        self.dir.clone().unwrap_or_else(std::env::temp_dir)
    }

    fn entrants(&self) -> impl Iterator<Item = &'static Contestant> {
        let is_chosen = |name| self.only.is_empty() || self.only.iter().any(|only| only.name == name);
        contestants::ALL.iter().filter(move |contestant| is_chosen(contestant.name))
    }

    /// Gathers the figures of the entrants that take part.
    fn alternate(&self, run: impl Fn(&Contestant) -> Option<Result<Sample>>) -> Result<Outcome> {
        let mut figures = Vec::new();
        let runs = figures::alternate(self.rounds.get(), self.entrants(), |entrant| run(entrant).transpose());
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
            run(&opened, workload, self.duration)
        })
    }

    fn in_fresh_folder<T>(&self, name: &str, run: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let folder = system::fresh_folder(&self.folder())?;
        run(folder.path()).with_context(|| format!("the run of {name} failed"))
    }
}
