//! Two stores that crash, and a network that loses, repeats, delays and reorders, against a plain model.

mod model;
mod node;
mod run;
#[allow(dead_code, reason = "most of it serves the other tests of transfers")]
#[path = "../../transfer/support.rs"]
mod support;

use std::collections::BTreeSet;

use restante_wal::disk::sim::Simulation;

use self::run::Run;

const STEPS: [usize; 4] = [100, 100, 200, 600];

/// What the runs together must have brought about.
const OUTCOMES: [&str; 11] = [
    "entered",
    "confirmed",
    "not-reached",
    "unconfirmed",
    "refused-queue-not-found",
    "refused-queue-full",
    "refused-mismatch",
    "refused-too-late",
    "refused-expired",
    "refused-purged",
    "refused-rejected",
];

#[test]
fn seeded_faults_of_every_kind_let_each_message_enter_once_or_come_back_with_a_true_reason() {
    let mut outcomes = BTreeSet::new();
    let simulation = Simulation { name: "transfer", seeds: 0..100, per_mille: 250, has_threads: false };
    let is_enough = simulation.run(|trial| {
        let mut run = Run::new(trial);
        (0..STEPS[trial.chance.usize(..STEPS.len())]).for_each(|_| run.step());
        run.heal();
        outcomes.extend(run.check());
    });
    assert!(!is_enough || OUTCOMES.iter().all(|outcome| outcomes.contains(*outcome)), "only {outcomes:?}");
}
