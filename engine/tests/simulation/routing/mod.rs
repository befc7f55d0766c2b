//! A second, smaller model, for topics, lists, forwarding and sessions.

mod locks;
mod model;
mod passing;
mod picture;
mod receiving;
mod run;
mod workload;

use std::collections::HashSet;
use std::io::ErrorKind;

use restante::Cause;
use restante::simulation::{Fault, SimulatedDisk};

use self::run::{Outcome, Run};
use crate::run::Struck;
use crate::{Trying, seeds};

const SHORT_STEPS: usize = 120;
const LONG_STEPS: usize = 600;
const LONG_SEEDS: u64 = 16;

/// What the long runs must have told in their stories.
const CAUSES: [Cause; 13] = {
    use Cause::*;
    [
        Copied,
        Distributed,
        Skipped,
        Unmatched,
        FilterFailed,
        Forwarded,
        NotForwarded,
        Redriven,
        Expired,
        Duplicate,
        Due,
        LockExpired,
        Crash,
    ]
};
/// What they must have left among the dead letters.
const REASONS: [&str; 5] = [
    "refused-no-such-queue",
    "refused-queue-full",
    "refused-paused",
    "refused-mismatch",
    "refused-too-many-hops",
];

fn work(run: &mut Run, steps: usize) -> Outcome {
    (0..steps).try_for_each(|_| workload::step(run))
}

fn short_life(run: &mut Run) -> Outcome {
    workload::begin(run)?;
    work(run, SHORT_STEPS)?;
    workload::compact(run)?;
    run.reopen()
}

#[test]
fn a_fault_at_any_io_leaves_each_message_passed_on_whole_or_not_at_all() {
    let faults = [Fault::PowerCut, Fault::Kill, Fault::Error(ErrorKind::Other)];
    for seed in seeds(4000, 3) {
        for operation in 0.. {
            let fault = faults[(seed % 3) as usize];
            let _trying = Trying(format!("RESTANTE_SEED={seed}, {fault:?} at I/O {operation}"));
            let mut run = Run::new(seed, SimulatedDisk::new(seed << 32 | operation));
            run.disk.plan(operation, fault);
            let outcome = short_life(&mut run);
            if run.disk.fault_is_planned() {
                outcome.unwrap_or_else(|Struck(error)| panic!("a failure without a fault: {error}"));
                println!("seed {seed}: {operation} faults");
                break;
            }
            run.crash(Fault::PowerCut);
            run.open().unwrap();
            if operation % 5 == 0 {
                run.tick().and_then(|()| work(&mut run, 10)).unwrap();
                run.crash(Fault::PowerCut);
                run.open().unwrap();
            }
            run.crash(Fault::Kill);
        }
    }
}

#[test]
fn a_long_run_with_topics_and_sessions_follows_the_model_through_crashes() {
    let (seeds, mut causes, mut reasons) = (seeds(5000, LONG_SEEDS), HashSet::new(), HashSet::new());
    let (mut crashes, mut saw_twins, mut saw_hold_up) = (0, false, false);
    for seed in seeds.clone() {
        let _trying = Trying(format!("RESTANTE_SEED={seed}"));
        let mut run = Run::new(seed, SimulatedDisk::new(seed));
        run.compares_replays = true;
        workload::begin(&mut run).unwrap();
        for _ in 0..LONG_STEPS / 30 {
            run.disk.plan(run.chance.u64(..400), Fault::PowerCut);
            if work(&mut run, 30).is_err() || run.disk.has_crashed() {
                assert!(run.disk.has_crashed(), "a failure without a fault");
                run.crash(Fault::PowerCut);
                run.open().unwrap();
                crashes += 1;
            }
            for messages in run.model().queues.values().map(|queue| &queue.messages) {
                reasons.extend(messages.iter().filter_map(|held| held.reason.clone()));
                saw_twins |=
                    messages.iter().map(|held| held.id).collect::<HashSet<_>>().len() < messages.len();
                saw_hold_up |= messages.iter().any(|held| held.holds_up);
            }
        }
        causes.extend(run.model().stories.values().flat_map(|lines| lines.iter()).map(|line| line.2));
        run.crash(Fault::Kill);
    }
    println!("{crashes} crashes");
    if seeds.count() >= LONG_SEEDS as usize {
        assert!(saw_twins && saw_hold_up);
        assert!(CAUSES.iter().all(|cause| causes.contains(cause)), "only {causes:?}");
        assert!(REASONS.iter().all(|reason| reasons.contains(*reason)), "only {reasons:?}");
    }
}
