//! The rounds of `cut` and `kill`.
//!
//! A store lives for some rounds and then a new one is made, so that making one is interrupted too. Each
//! has a seed of its own, which picks all but the timing of the threads and the kernel.

mod job;
mod life;
mod tally;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use restante_powercut::{Drive, Filesystem, Shape, Watch};
use tempfile::TempDir;

pub use self::job::Job;
use self::life::Life;
use self::tally::Tally;
use crate::check::Fault;
use crate::control;

const LIFE_ROUNDS_MAX: u32 = 40;
const DRIVE_MEBIBYTES: u32 = 512;
/// About as many writes as reach the drive in an open.
const OPEN_WRITES: u32 = 16;
const WORK_WRITES_MAX: u32 = 2000;
/// The chances of a cached sector to survive a cut.
const SURVIVALS: [f64; 6] = [0.0, 0.1, 0.5, 0.9, 0.99, 1.0];

#[derive(clap::Args)]
pub struct Rounds {
    /// How many times the writer is stopped.
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Picks the work, the moments and the sectors that survive. Random by default.
    #[arg(long, default_value_t = fastrand::u32(..).into(), hide_default_value = true)]
    seed: u64,
}

struct Trial<'a> {
    /// The arguments that ask for this kind of trial.
    verb: String,
    rounds: &'a Rounds,
    rounds_done: u32,
    stores: u64,
    tally: Tally,
    watch: Watch,
}

pub fn cut(filesystem: Filesystem, rounds: &Rounds) -> Result<()> {
    let shape = Shape { filesystem, mebibytes: DRIVE_MEBIBYTES, flush_time: Duration::ZERO };
    let trial = Trial::new(format!("cut --fs {filesystem}"), rounds)?;
    // Btrfs makes several writes where the others make one.
    let writes_per_write = if filesystem == Filesystem::Btrfs { 4 } else { 1 };
    let complaint = run_control(&Drive::new(shape)?, rounds.seed, &trial.watch)?;
    println!(
        "control on {filesystem}: a writer that flushes passed, and one that does not was caught: {complaint}"
    );
    trial.run(|trial| {
        let drive = Drive::new(shape)?;
        let mut mounted = Some(drive.mount()?);
        trial.live(drive.folder(), |life| {
            let follows_kill = life.chance.u32(..5) == 0;
            if follows_kill {
                life.kill()?;
            }
            let is_early = life.chance.u32(..6) < if follows_kill { 4 } else { 1 };
            let writes_max = if is_early { OPEN_WRITES } else { WORK_WRITES_MAX };
            let at_write = life.chance.u32(1..=writes_max * writes_per_write);
            let survival = SURVIVALS[life.chance.usize(..SURVIVALS.len())];
            let verdict = life.cut(Job::Work, &drive, at_write, survival);
            mounted = None;
            let remounted = drive.mount().map(|again| mounted = Some(again));
            verdict.and(remounted)?;
            // A peek leaves the recovery to the next writer, where a cut can meet it.
            let job = if life.chance.u32(..4) == 0 { Job::Look } else { Job::Peek };
            life.run(job)
        })
    })
}

pub fn kill(folder: &Path, rounds: &Rounds) -> Result<()> {
    Trial::new("kill".to_owned(), rounds)?.run(|trial| {
        let home = TempDir::with_prefix_in("restante-kill-", folder)?;
        trial.live(home.path(), |life| {
            life.kill()?;
            match life.chance.u32(..4) {
                0 => life.run(Job::Look),
                1 => life.run(Job::Peek),
                // The next writer's own inventory is the check.
                _ => Ok(()),
            }
        })
    })
}

/// Shows that the drive forgets what was not flushed, and nothing else, and that the check sees it.
fn run_control(drive: &Drive, seed: u64, watch: &Watch) -> Result<Fault> {
    let verdict = |job: Job| {
        let mut tally = Tally::default();
        let mut life = Life::new(drive.folder().join(format!("{job:?}")), seed, &mut tally, watch)?;
        let mounted = drive.mount()?;
        life.run(Job::ControlLook)?;
        life.cut(job, drive, control::BLOCKS, 0.5)?;
        drop(mounted);
        let _mounted = drive.mount()?;
        life.run(Job::ControlLook)
    };
    verdict(Job::ControlFlushed).context("the control that flushes did not pass")?;
    match verdict(Job::ControlUnflushed).map_err(anyhow::Error::downcast) {
        Err(Ok(loss @ Fault::Lost(_))) => Ok(loss),
        Err(Ok(other)) => Err(other.into()),
        Err(Err(error)) => Err(error),
        Ok(()) => bail!("a writer that does not flush was not caught, so this drive proves nothing"),
    }
}

impl Trial<'_> {
    fn new(verb: String, rounds: &Rounds) -> Result<Trial<'_>> {
        Ok(Trial { verb, rounds, rounds_done: 0, stores: 0, tally: Tally::default(), watch: Watch::new()? })
    }

    fn run(mut self, mut next_store: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let (began, &Rounds { rounds, seed }) = (Instant::now(), self.rounds);
        while self.rounds_done < rounds {
            next_store(&mut self)?;
        }
        println!(
            "{} --rounds {rounds} --seed {seed}: every check passed, in {:.1?}",
            self.verb,
            began.elapsed()
        );
        println!("  stores       {}\n{}", self.stores, self.tally);
        self.tally.check_coverage(rounds)
    }

    /// Takes a new store through its rounds.
    fn live(&mut self, parent: &Path, mut round: impl FnMut(&mut Life<'_>) -> Result<()>) -> Result<()> {
        let seed = self.rounds.seed.wrapping_add(self.stores);
        self.stores += 1;
        let mut life = Life::new(parent.join("store"), seed, &mut self.tally, &self.watch)?;
        let rounds = life.chance.u32(1..=LIFE_ROUNDS_MAX).min(self.rounds.rounds - self.rounds_done);
        self.rounds_done += rounds;
        let mut reached = 0;
        let verdict = (1..=rounds).inspect(|number| reached = *number).try_for_each(|_| round(&mut life));
        match verdict.and_then(|()| life.run(Job::Look)) {
            Err(error) if !self.watch.is_interrupted() => Err(error.context(format!(
                "failed. `{} --rounds {reached} --seed {seed}` makes the same choices again, though threads \
                 take other turns. The notes and the store are kept in {}",
                self.verb,
                life.keep_evidence().display()
            ))),
            other => other,
        }
    }
}
