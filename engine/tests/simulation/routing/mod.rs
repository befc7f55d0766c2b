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

use fastrand::Rng;
use restante::Cause;
use restante::simulation::Fault;
use restante_wal::disk::sim::{self, Simulation};

use self::run::Run;
use crate::lives::{self, Endings, Subject};
use crate::machine::{Machine, Outcome};

const SHORT_STEPS: usize = 120;

/// What the seeded runs must have told in their stories.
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
    "refused-queue-not-found",
    "refused-queue-full",
    "refused-paused",
    "refused-mismatch",
    "refused-too-many-hops",
];

fn short_life(run: &mut Run) -> Outcome {
    run.open()?;
    run.furnish()?;
    run.work(SHORT_STEPS)?;
    workload::compact(run)?;
    run.reopen()
}

#[test]
fn a_fault_at_any_io_leaves_each_message_passed_on_whole_or_not_at_all() {
    let fault = |seed, _| [Fault::PowerCut, Fault::Kill, Fault::Error(ErrorKind::Other)][(seed % 3) as usize];
    sim::at_every_io(4000..4003, fault, |disk, seed, operation| {
        let mut run = Run::new(Rng::with_seed(seed), Machine::new(disk.clone()));
        short_life(&mut run).unwrap_or_else(|struck| run.machine.explain(&struck));
        let has_struck = !disk.fault_is_planned();
        run.crash();
        run.stay_down();
        run.open().unwrap();
        if operation % 5 == 0 {
            run.tick().and_then(|()| run.work(10)).unwrap();
            run.crash();
            run.open().unwrap();
        }
        run.switch_off();
        has_struck
    });
}

#[test]
fn seeded_faults_of_every_kind_leave_topics_and_sessions_as_the_model_has_them() {
    let (mut causes, mut reasons) = (HashSet::new(), HashSet::new());
    let (mut saw_twins, mut saw_hold_up, mut endings) = (false, false, Endings::default());
    let simulation = Simulation { name: "routing", seeds: 5000..5060, per_mille: 248, has_threads: false };
    let is_enough = simulation.run(|trial| {
        let mut run = Run::new(trial.chance.fork(), Machine::new(trial.disk()));
        run.compares_replays = true;
        let is_whole = lives::live(trial, &mut run, |run| {
            for messages in run.model().queues.values().map(|queue| &queue.messages) {
                reasons.extend(messages.iter().filter_map(|held| held.reason.clone()));
                saw_twins |=
                    messages.iter().map(|held| held.id).collect::<HashSet<_>>().len() < messages.len();
                saw_hold_up |= messages.iter().any(|held| held.holds_up);
            }
        });
        endings.add(is_whole);
        causes.extend(run.model().stories.values().flat_map(|lines| lines.iter()).map(|line| line.2));
    });
    if is_enough {
        endings.assert_few_are_early();
        assert!(saw_twins && saw_hold_up);
        assert!(CAUSES.iter().all(|cause| causes.contains(cause)), "only {causes:?}");
        assert!(REASONS.iter().all(|reason| reasons.contains(*reason)), "only {reasons:?}");
    }
}
