//! The `survey` command: times every feature through every interface, on inputs that nothing was tuned to,
//! and ranks the cases by their distance from the floor.

mod audit;
mod cases;
mod links;
mod refusal;
mod report;
mod run;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};

use self::audit::Pool;
use self::cases::{Feature, Flow, Interface, Trial};
use self::links::library::Waiting;
use self::report::Case;
use self::run::{Phase, Run};
use crate::alternation::{alternate, median};
use crate::bodies::Content;
use crate::contestants::{self, FLOOR, OURS, Open, Role, Store, floor};
use crate::flags::{Place, Timing};
use crate::server::process::Kind;
use crate::system;

#[derive(clap::Args)]
#[command(mut_arg("rounds", |flag| flag.default_value("1")))]
#[command(mut_arg("duration", |flag| flag.default_value("0.5")))]
pub struct Options {
    /// The cases to run [default: all]. They are named INTERFACE/WORK/SHAPE, and `async`, `cold`,
    /// `cold/batch` or `server/pri` each choose all that have this at the start of a part.
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Prints the names of the chosen cases, and runs none.
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    timing: Timing,
    /// Prints a line of JSON for each case as it ends, instead of the ranked table.
    #[arg(long)]
    json: bool,
    /// Runs only these contestants, such as `restante,floor`.
    #[arg(long, value_name = "CONTESTANT", value_delimiter = ',', value_parser = contestant_name)]
    only: Vec<&'static str>,
    /// Divides the numbers of queues and of messages that are sent beforehand, for a quick check.
    #[arg(long, default_value = "1")]
    scale: NonZeroUsize,
}

const BEANSTALKD: &str = "beanstalkd";
/// It flushes for each job, so a whole stock would take it minutes. A smaller one is no harder to drain.
const BEANSTALKD_STOCK_MAX: usize = 10_000;

fn contestant_name(name: &str) -> Result<&'static str> {
    if name == BEANSTALKD { Ok(BEANSTALKD) } else { Ok(contestants::named(name)?.name) }
}

#[derive(Clone, Copy)]
enum Entrant {
    Ours(Interface),
    /// The floor, or a peer that is a library.
    Rival(&'static str, Open<dyn Store>),
    Beanstalkd,
}

impl Entrant {
    fn name(self) -> &'static str {
        match self {
            Entrant::Ours(_) => OURS,
            Entrant::Rival(name, _) => name,
            Entrant::Beanstalkd => BEANSTALKD,
        }
    }

    fn run(self, folder: &Path, run: &Run<'_>) -> Result<f64> {
        match self {
            Entrant::Ours(Interface::Blocking) => links::library::run(folder, run, Waiting::Thread),
            Entrant::Ours(Interface::Async) => links::library::run(folder, run, Waiting::Task),
            Entrant::Ours(Interface::Cli) => links::cli::run(folder, run),
            Entrant::Ours(Interface::Server) => links::server::run(folder, run, Kind::Ours),
            Entrant::Ours(Interface::Replicated) => links::replicated::run(folder, run),
            Entrant::Rival(_, open) => links::rival::run(folder, run, open),
            Entrant::Beanstalkd => links::server::run(folder, run, Kind::Flushing),
        }
    }
}

pub fn run(options: &Options) -> Result<()> {
    let trials = options.chosen()?;
    let names = |trial: &Trial| trial.interfaces.iter().map(|each| trial.name(*each)).collect::<Vec<_>>();
    if options.list {
        return Ok(trials.iter().flat_map(names).try_for_each(|name| writeln!(io::stdout(), "{name}"))?);
    }
    let (mut cases, mut failures) = (Vec::new(), 0);
    for (index, trial) in trials.iter().enumerate() {
        if io::stderr().is_terminal() {
            eprintln!("{} of {}: {}", index + 1, trials.len(), names(trial).join(", "));
        }
        let mut medians = Vec::new();
        for (entrant, outcome) in options.measure(trial) {
            match outcome {
                Ok(median) => medians.push((entrant, median)),
                Err(error) => {
                    let interface = if let Entrant::Ours(own) = entrant { own } else { trial.interfaces[0] };
                    eprintln!("{}: {} failed: {error:#}", trial.name(interface), entrant.name());
                    failures += 1;
                }
            }
        }
        for &interface in &trial.interfaces {
            let in_case =
                medians.iter().filter(|(who, _)| !matches!(who, Entrant::Ours(own) if *own != interface));
            let results: BTreeMap<_, _> = in_case.map(|(who, median)| (who.name(), *median)).collect();
            let case = Case::new(trial.name(interface), results);
            if options.json {
                writeln!(io::stdout(), "{}", serde_json::to_string(&case)?)?;
            }
            cases.push(case);
        }
    }
    if !options.json {
        report::table(&mut io::stdout(), cases)?;
    }
    ensure!(failures == 0, "{failures} runs failed");
    Ok(())
}

impl Options {
    fn chosen(&self) -> Result<Vec<Trial>> {
        let mut trials: Vec<_> = cases::all(self.scale.get()).collect();
        for pattern in &self.names {
            let mut names =
                trials.iter().flat_map(|trial| trial.interfaces.iter().map(|each| trial.name(*each)));
            let is_known = names.any(|name| cases::is_chosen_by(&name, pattern));
            ensure!(is_known, "no case is named {pattern:?}; --list prints the names");
        }
        let is_chosen = |name: String| {
            self.names.is_empty() || self.names.iter().any(|pattern| cases::is_chosen_by(&name, pattern))
        };
        for trial in &mut trials {
            trial.interfaces =
                trial.interfaces.iter().copied().filter(|each| is_chosen(trial.name(*each))).collect();
        }
        trials.retain(|trial| !trial.interfaces.is_empty());
        Ok(trials)
    }

    fn entrants(&self, trial: &Trial) -> Vec<Entrant> {
        let floor = match (trial.interfaces[0], trial.work.flow, trial.work.feature) {
            (Interface::Replicated, Flow::ColdDrain, _) => floor::REPLICATED_COLD,
            (_, Flow::ColdDrain, _) => floor::COLD,
            (Interface::Replicated, _, Feature::Keys) => floor::REPLICATED_KEYS,
            (Interface::Replicated, ..) => floor::REPLICATED,
            (.., Feature::Express) => floor::VOLATILE,
            _ => floor::DURABLE,
        };
        let peers = contestants::ALL.iter().filter(|who| !matches!(who.role, Role::Ours | Role::Floor));
        let peers = peers.filter_map(|peer| Some(Entrant::Rival(peer.name, peer.open_store?)));
        (trial.interfaces.iter().copied().map(Entrant::Ours))
            .chain([Entrant::Rival(FLOOR, floor)])
            .chain(peers.filter(|_| trial.has_library_peers()))
            .chain(trial.has_beanstalkd().then_some(Entrant::Beanstalkd))
            .filter(|entrant| self.only.is_empty() || self.only.contains(&entrant.name()))
            .collect()
    }

    /// The median of each entrant, in messages a second, or its first error.
    fn measure(&self, trial: &Trial) -> Vec<(Entrant, Result<f64>)> {
        let work = trial.work;
        let is_for_lines = trial.interfaces[0] == Interface::Cli && work.content == Content::Random;
        let ours =
            Pool::new(if is_for_lines { Content::Line } else { work.content }, work.body_bytes, trial.scale);
        let rivals = match work.feature.extra_bytes() {
            0 => Arc::clone(&ours),
            extra_bytes => Pool::new(work.content, work.body_bytes + extra_bytes, trial.scale),
        };
        let runs = alternate(self.timing.rounds, self.entrants(trial), |&entrant| {
            let pool = if let Entrant::Rival(..) = entrant { &rivals } else { &ours };
            let run = || self.run_once(entrant, trial, pool);
            if work.refused { refusal::without_fast_paths(run) } else { run() }
        });
        let median_of = |rates: Vec<f64>| median(rates).expect("there is at least one round");
        runs.into_iter().map(|(entrant, rates)| (entrant, rates.map(median_of))).collect()
    }

    fn run_once(&self, entrant: Entrant, trial: &Trial, pool: &Arc<Pool>) -> Result<f64> {
        let (folder, trial) = (self.place.fresh_folder()?, &mut trial.clone());
        if let Entrant::Beanstalkd = entrant {
            trial.work.stock = trial.work.stock.min(BEANSTALKD_STOCK_MAX);
        }
        let run =
            |phases| entrant.run(folder.path(), &Run { trial, pool, phases, duration: self.timing.duration });
        if trial.work.flow != Flow::ColdDrain {
            return run(&[Phase::Stock, Phase::Timed]);
        }
        run(&[Phase::Stock])?;
        system::evict_from_page_cache(folder.path())?;
        run(&[Phase::Timed])
    }
}
