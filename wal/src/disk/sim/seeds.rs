//! Running seeds: which, how many, naming the one that fails or hangs, and the totals.
//!
//! | Variable | Effect |
//! |---|---|
//! | `RESTANTE_SEED=n` | Runs that seed alone, or begins with it if one of the others is set |
//! | `RESTANTE_SEEDS=n` | Runs that many seeds |
//! | `RESTANTE_CRASHES=n` | The long mode: each [`Simulation`] runs until it has had its share of that many crashes |

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::drive::Drive;
use super::hazards::MISHAPS;
use super::tally::{CRASHES, IN_RECOVERY, TORN, Tally, Totals};
use super::{Fault, SimulatedDisk};

/// Only turns a hang into a failure. It is counted in waits, so a process that is suspended does not use it up.
const PATIENCE_SECONDS: u32 = 120;
/// One seed in this many is run twice, to show that it repeats.
const REPEAT_INTERVAL: usize = 200;

fn variable(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn chosen(quick: &Range<u64>) -> Range<u64> {
    let seed = variable("RESTANTE_SEED");
    let count =
        variable("RESTANTE_SEEDS").unwrap_or(if seed.is_some() { 1 } else { quick.end - quick.start });
    let first = seed.unwrap_or(quick.start);
    first..first + count
}

/// Says what was being tried, if the thread panics while this is alive.
#[derive(Debug)]
pub struct Trying(pub String);

impl Drop for Trying {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("failed with {}", self.0);
        }
    }
}

/// Ends the process if one case takes for ever.
#[derive(Debug)]
pub struct Watchdog(Sender<String>);

impl Watchdog {
    /// It watches until it is dropped.
    pub fn start() -> Watchdog {
        let ((cases, inbox), test) = (mpsc::channel(), thread::current());
        thread::spawn(move || {
            let (mut case, mut waits) = (String::new(), 0);
            while waits < PATIENCE_SECONDS {
                match inbox.recv_timeout(Duration::from_secs(1)) {
                    Ok(next) => (case, waits) = (next, 0),
                    Err(RecvTimeoutError::Timeout) => waits += 1,
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
            // What is printed in the usual way is held back until the test ends.
            let _ = writeln!(std::io::stderr(), "{} hangs with {case}", test.name().unwrap_or("a test"));
            std::process::abort();
        });
        Watchdog(cases)
    }

    /// Names the case that a hang or a panic is to be put down to.
    pub fn begin(&self, case: String) -> Trying {
        let _ = self.0.send(case.clone());
        Trying(case)
    }
}

/// One run of one seed.
#[derive(Debug)]
pub struct Trial {
    /// For the options and the workload.
    pub chance: Rng,
    tally: Arc<Tally>,
}

impl Trial {
    fn new(seed: u64) -> Trial {
        Trial { chance: Rng::with_seed(seed), tally: Arc::default() }
    }

    /// An empty disk whose faults, salts and identities all follow from the seed.
    pub fn disk(&mut self) -> SimulatedDisk {
        let (entropy, tally) = (Some(self.chance.fork()), Some(Arc::clone(&self.tally)));
        SimulatedDisk::on(Drive { entropy, tally, ..Drive::new(self.chance.u64(..)) })
    }
}

/// A simulation in which a seed picks the faults.
#[derive(Debug)]
pub struct Simulation {
    /// The heading of its totals.
    pub name: &'static str,
    /// The seeds of the quick mode.
    pub seeds: Range<u64>,
    /// Its share of the long mode's crashes. Those of all simulations add up to a thousand.
    pub per_mille: u64,
    /// With threads a seed picks the calls and the faults, but not how they interleave.
    pub has_threads: bool,
}

impl Simulation {
    /// Runs the seeds and prints the totals. Says whether they were enough to expect every rare event.
    pub fn run(self, mut run: impl FnMut(&mut Trial)) -> bool {
        let goal = variable("RESTANTE_CRASHES").map(|crashes| (crashes * self.per_mille).div_ceil(1000));
        let (seeds, watchdog, began) = (chosen(&self.seeds), Watchdog::start(), Instant::now());
        let (mut totals, mut end) = (Totals::default(), seeds.start);
        for (index, seed) in (seeds.start..).enumerate() {
            if goal.map_or(seed == seeds.end, |goal| totals.of(CRASHES) >= goal) {
                break;
            }
            let _trying = watchdog.begin(format!("RESTANTE_SEED={seed}"));
            let mut once = || {
                let mut trial = Trial::new(seed);
                run(&mut trial);
                trial.tally.totals()
            };
            let own = once();
            if !self.has_threads && index % REPEAT_INTERVAL == 0 {
                assert_eq!(once(), own, "the seed does not repeat its run");
            }
            totals.add(&own);
            end = seed + 1;
        }
        let lines = totals.counts.iter().map(|(what, count)| format!("\n{count:>10}  {what}"));
        let (name, first, took) = (self.name, seeds.start, began.elapsed());
        println!("\n{name}: seeds {first}..{end} in {took:.1?}{}", String::from_iter(lines));
        let is_enough = first <= self.seeds.start && end >= self.seeds.end;
        if is_enough && !self.has_threads {
            let faults = MISHAPS.into_iter().chain([Fault::PowerCut, Fault::Kill]).map(Fault::name);
            faults.chain([IN_RECOVERY, TORN]).for_each(|what| assert!(totals.of(what) > 0, "no {what}"));
        }
        is_enough
    }
}

/// For each seed, plans a fault for each operation in turn, until `run` says that it has not struck.
///
/// `fault` and `run` are given the seed and the number of the operation.
pub fn at_every_io(
    seeds: Range<u64>,
    fault: impl Fn(u64, u64) -> Fault,
    mut run: impl FnMut(SimulatedDisk, u64, u64) -> bool,
) {
    let watchdog = Watchdog::start();
    for seed in chosen(&seeds) {
        for operation in 0.. {
            let fault = fault(seed, operation);
            let _trying = watchdog.begin(format!("RESTANTE_SEED={seed}, {fault:?} at I/O {operation}"));
            let disk = Trial::new(seed << 32 | operation).disk();
            disk.plan(operation, fault);
            if !run(disk, seed, operation) {
                assert!(operation > 0, "the workload has no such I/O");
                println!("seed {seed}: {operation} faults");
                break;
            }
        }
    }
}
