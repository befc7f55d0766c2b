//! Calls and faults against the plain model of the seeded simulation.
//!
//! Each four bytes are a step: perhaps a fault to plan, and the seed for the step's choices. So a
//! mutation keeps the steps before it, and mostly what kind those after it are.
#![no_main]
#![allow(dead_code, reason = "the simulation's own tests use the rest of its modules")]

#[path = "../../engine/tests/simulation/history.rs"]
mod history;
#[path = "../../engine/tests/simulation/model/mod.rs"]
mod model;
#[path = "../../engine/tests/simulation/picture.rs"]
mod picture;
#[path = "../../engine/tests/simulation/run.rs"]
mod run;
#[path = "../../engine/tests/simulation/stories.rs"]
mod stories;
#[path = "../../engine/tests/simulation/workload/mod.rs"]
mod workload;

use std::io::ErrorKind;

use restante::simulation::{Fault, SimulatedDisk};

use crate::run::{Run, Struck};

restante_fuzz::target!(seeds, follows_the_model);

/// The highest values of a step's first byte plan these.
const FAULTS: [Fault; 4] =
    [Fault::PowerCut, Fault::Kill, Fault::Error(ErrorKind::Other), Fault::Error(ErrorKind::StorageFull)];

fn seeds() -> Vec<Vec<u8>> {
    let mut chance = fastrand::Rng::with_seed(0);
    (1..=16).map(|length| (0..40 * length).map(|_| chance.u8(..)).collect()).collect()
}

fn follows_the_model(input: &[u8]) -> bool {
    let Some((first, steps)) = input.as_chunks().0.split_first() else { return false };
    let seed = u32::from_le_bytes(*first).into();
    let (mut run, mut has_fault) = (Run::new(seed, SimulatedDisk::new(seed)), false);
    workload::begin(&mut run).expect("no fault is planned");
    for step in steps {
        if let Some(fault) = FAULTS.get(usize::from(!step[0])).filter(|_| !has_fault) {
            run.disk.plan(step[1].into(), *fault);
            run.may_lack_space |= *fault == Fault::Error(ErrorKind::StorageFull);
            has_fault = true;
        }
        run.chance.seed(u32::from_le_bytes(*step).into());
        let outcome = workload::step(&mut run);
        if let Err(Struck(error)) = &outcome {
            assert!(has_fault && !run.disk.fault_is_planned(), "a failure without a fault: {error}");
        }
        if outcome.is_err() || run.disk.has_crashed() {
            restart(&mut run, step[2]);
            has_fault = false;
        }
    }
    restart(&mut run, first[0]);
    run.compares_replays = true;
    run.tick().is_ok()
}

/// The open checks that the store is the model at some step since the last one that was confirmed.
fn restart(run: &mut Run, choice: u8) {
    run.crash(FAULTS[usize::from(choice & 1)]);
    run.stay_down();
    run.open().expect("no fault is planned");
}
