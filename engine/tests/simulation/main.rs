//! Seeded workloads against a plain model, with a fault at every I/O.
//!
//! `RESTANTE_SEED=n` repeats one seed, and `RESTANTE_SEEDS=n` runs that many.
#![allow(clippy::unwrap_used)]

mod history;
mod model;
mod picture;
mod routing;
mod run;
mod stories;
mod triggers;
mod workload;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::ErrorKind;
use std::ops::Range;

use restante::simulation::{Fault, SimulatedDisk};
use restante::{Cause, Error};

use crate::run::{Run, Struck};

/// Each I/O of a run costs a run of its own, so those are short.
const SHORT_STEPS: usize = 200;
const LONG_STEPS: usize = 1000;
const LONG_SEEDS: u64 = 20;

/// What the long runs must have told in their stories.
const CAUSES: [Cause; 23] = {
    use Cause::*;
    [
        Sent,
        Delivered,
        Completed,
        Taken,
        Abandoned,
        Released,
        Rejected,
        Deferred,
        Aborted,
        LockExpired,
        ReceiverDropped,
        ReceiverClosed,
        NotHandedOver,
        StoreClosed,
        Crash,
        Due,
        Expired,
        ExpressDiscarded,
        Removed,
        Evicted,
        Redriven,
        Purged,
        QueueDeleted,
    ]
};

fn seeds(first: u64, count: u64) -> Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    match number("RESTANTE_SEED") {
        Some(seed) => seed..seed + 1,
        None => first..first + number("RESTANTE_SEEDS").unwrap_or(count),
    }
}

/// Says what was being tried if the test fails.
struct Trying(String);

impl Drop for Trying {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("failed with {}", self.0);
        }
    }
}

fn work(run: &mut Run, steps: usize) -> Result<(), Struck> {
    (0..steps).try_for_each(|_| workload::step(run))
}

fn short_life(run: &mut Run) -> Result<(), Struck> {
    workload::begin(run)?;
    work(run, SHORT_STEPS)?;
    workload::compact(run)?;
    run.close()
}

/// Has the fault befall each I/O of a short run in turn, and shows `check` what it left.
///
/// Gives what was being done to history files, where a caller or the host was told.
fn at_every_io(
    seed: u64,
    fault: impl Fn(u64) -> Fault,
    mut check: impl FnMut(Run, u64),
) -> BTreeSet<&'static str> {
    let mut in_history = BTreeSet::new();
    for operation in 0.. {
        let fault = fault(operation);
        let _trying = Trying(format!("RESTANTE_SEED={seed}, {fault:?} at I/O {operation}"));
        let mut run = Run::new(seed, SimulatedDisk::new(seed << 32 | operation));
        run.disk.plan(operation, fault);
        run.may_lack_space = matches!(fault, Fault::Error(ErrorKind::StorageFull));
        let outcome = short_life(&mut run);
        if run.disk.fault_is_planned() {
            outcome.unwrap_or_else(|Struck(error)| panic!("a failure without a fault: {error}"));
            println!("seed {seed}: {operation} faults, in the history at {in_history:?}");
            break;
        }
        let reported = std::mem::take(&mut *run.reported.lock().unwrap());
        for error in reported.into_iter().chain(outcome.err().map(|Struck(error)| error)) {
            if let Error::Io { action, path, .. } = error
                && path.extension().is_some_and(|extension| extension == "history")
            {
                in_history.insert(action);
            }
        }
        run.crash(if operation % 4 < 2 { Fault::PowerCut } else { Fault::Kill });
        check(run, operation);
    }
    in_history
}

#[track_caller]
fn assert_struck_history_writes(actions: &BTreeSet<&str>) {
    assert!(["extend", "write", "flush"].iter().all(|action| actions.contains(action)), "only {actions:?}");
}

/// The store must open, and now and then show that it still works and survives another cut.
fn recover(mut run: Run, operation: u64) {
    run.open().unwrap();
    if operation.is_multiple_of(7) {
        run.chance.seed(operation);
        work(&mut run, 10).and_then(|()| workload::compact(&mut run)).unwrap();
    }
    // What an open has shown must outlast a cut, even if it was only in the drive's cache before.
    if operation.is_multiple_of(7) || operation.is_multiple_of(3) {
        run.crash(Fault::PowerCut);
        run.open().unwrap();
    }
    run.crash(Fault::Kill);
}

fn interrupt_recovery(crashed: &Run) -> u64 {
    let faults = [Fault::PowerCut, Fault::Kill, Fault::PowerCut, Fault::Error(ErrorKind::Other)];
    for operation in 0.. {
        let _trying = Trying(format!("another fault at I/O {operation} of the recovery"));
        let mut run = crashed.fork(operation);
        run.disk.plan(operation, faults[(operation + crashed.disk.operations()) as usize % faults.len()]);
        let outcome = run.open();
        if run.disk.fault_is_planned() {
            outcome.unwrap();
            return operation;
        }
        run.crash(Fault::PowerCut);
        run.open().unwrap();
        run.crash(Fault::Kill);
    }
    unreachable!("a recovery ends")
}

#[test]
fn a_power_cut_at_any_io_or_in_its_recovery_keeps_what_was_confirmed() {
    for seed in seeds(0, 2) {
        let mut in_recovery = 0;
        let check = |run: Run, operation: u64| {
            if operation % 50 == seed % 50 {
                in_recovery += interrupt_recovery(&run);
            }
            recover(run, operation);
        };
        assert_struck_history_writes(&at_every_io(seed, |_| Fault::PowerCut, check));
        println!("seed {seed}: {in_recovery} faults in recovery");
    }
}

#[test]
fn a_kill_at_any_io_keeps_what_was_confirmed() {
    seeds(1000, 1)
        .for_each(|seed| assert_struck_history_writes(&at_every_io(seed, |_| Fault::Kill, recover)));
}

#[test]
fn an_error_at_any_io_keeps_what_was_confirmed() {
    for seed in seeds(2000, 1) {
        let kinds = [ErrorKind::Other, ErrorKind::StorageFull];
        at_every_io(seed, |operation| Fault::Error(kinds[(seed + operation) as usize % 2]), recover);
    }
}

/// What a run has been seen to do to its files.
#[derive(Default)]
struct Witness {
    kinds: BTreeSet<String>,
    first_blocks: BTreeMap<String, Vec<u8>>,
}

impl Witness {
    fn look(&mut self, disk: &SimulatedDisk) {
        // Looking into a file flushes it.
        let disk = disk.duplicate(0);
        for name in disk.names() {
            self.kinds.insert(name.split_once('.').unwrap().1.to_owned());
            let head = disk.edit(&name, |bytes| bytes[..bytes.len().min(32)].to_vec());
            if name.ends_with("segment")
                && head.iter().any(|byte| *byte != 0)
                && self.first_blocks.insert(name, head.clone()).is_some_and(|before| before != head)
            {
                self.kinds.insert("recycled".to_owned());
            }
        }
    }

    #[track_caller]
    fn assert_saw(&self, kinds: &[&str]) {
        assert!(kinds.iter().all(|kind| self.kinds.contains(*kind)), "only {:?}", self.kinds);
    }
}

#[test]
fn the_short_runs_checkpoint_pack_and_recycle() {
    let mut all = Witness::default();
    for seed in [0, 1, 1000, 2000] {
        let (mut run, mut witness) = (Run::new(seed, SimulatedDisk::new(0)), Witness::default());
        workload::begin(&mut run).unwrap();
        for _ in 0..SHORT_STEPS {
            workload::step(&mut run).unwrap();
            witness.look(&run.disk);
        }
        workload::compact(&mut run).unwrap();
        witness.look(&run.disk);
        witness.assert_saw(&["checkpoint", "history", "ids", "queued", "recycled"]);
        all.kinds.extend(witness.kinds);
    }
    all.assert_saw(&["journal", "deadletters"]);
}

#[test]
fn a_long_run_with_many_crashes_follows_the_model_and_replays_to_the_live_state() {
    let (seeds, mut causes, mut crashes, mut with_suspects) = (seeds(3000, LONG_SEEDS), HashSet::new(), 0, 0);
    for seed in seeds.clone() {
        let _trying = Trying(format!("RESTANTE_SEED={seed}"));
        let (mut run, mut witness) = (Run::new(seed, SimulatedDisk::new(seed)), Witness::default());
        run.compares_replays = true;
        workload::begin(&mut run).unwrap();
        for _ in 0..LONG_STEPS / 50 {
            run.disk.plan(run.chance.u64(..1000), Fault::PowerCut);
            if work(&mut run, 50).is_err() || run.disk.has_crashed() {
                assert!(run.disk.has_crashed(), "a failure without a fault");
                run.crash(Fault::PowerCut);
                run.stay_down();
                run.open().unwrap();
                let mut held = run.history.model().queues.values().flat_map(|queue| &queue.messages);
                with_suspects += u32::from(held.any(|message| message.is_suspect()));
                crashes += 1;
            }
            witness.look(&run.disk);
        }
        witness.assert_saw(&["checkpoint", "history", "recycled"]);
        let stories = run.history.model().stories.values();
        causes.extend(stories.flat_map(|story| &story.lines).map(|line| line.cause));
    }
    println!("{crashes} crashes, {with_suspects} with suspects");
    if seeds.count() >= LONG_SEEDS as usize {
        assert!(with_suspects > 0);
        assert!(CAUSES.iter().all(|cause| causes.contains(cause)), "only {causes:?}");
    }
}
