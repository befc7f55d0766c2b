//! Calls and faults against the plain model of the seeded simulation.
//!
//! Each four bytes are a step: perhaps a fault to plan, and the seed for the step's choices. So a
//! mutation keeps the steps before it, and mostly what kind those after it are.
#![no_main]
#![allow(dead_code, reason = "the simulation's own tests use the rest of its modules")]

#[path = "../../engine/tests/simulation"]
mod simulation {
    pub mod chance;
    pub mod clock;
    pub mod harm;
    pub mod lives;
    pub mod machine;
    pub mod queues {
        mod history;
        mod model;
        mod picture;
        pub mod run;
        mod stories;
        mod workload;
    }
}

use std::io::ErrorKind;

use fastrand::Rng;
use restante::simulation::{Fault, SimulatedDisk};

use self::lives::Subject;
use self::machine::{Machine, Struck};
use self::queues::run::Run;
use self::simulation::*;

restante_fuzz::target!(seeds, follows_the_model);

/// The highest values of a step's first byte plan these.
const FAULTS: [Fault; 8] = [
    Fault::PowerCut,
    Fault::Kill,
    Fault::Error(ErrorKind::Other),
    Fault::Error(ErrorKind::StorageFull),
    Fault::ShortWrite,
    Fault::FailedSync,
    Fault::FailedRead,
    Fault::WrongRead,
];

fn seeds() -> Vec<Vec<u8>> {
    let mut chance = Rng::with_seed(0);
    (1..=16).map(|length| (0..40 * length).map(|_| chance.u8(..)).collect()).collect()
}

fn follows_the_model(input: &[u8]) -> bool {
    let Some((first, steps)) = input.as_chunks().0.split_first() else { return false };
    let seed = u32::from_le_bytes(*first).into();
    let mut run = Run::new(Rng::with_seed(seed), Machine::new(SimulatedDisk::new(seed)));
    run.open().and_then(|()| run.furnish()).expect("no fault is planned");
    for step in steps {
        let disk = run.machine.disk.clone();
        if let Some(fault) = FAULTS.get(usize::from(!step[0])).filter(|_| !disk.fault_is_planned()) {
            disk.plan(step[1].into(), *fault);
        }
        run.chance.seed(u32::from_le_bytes(*step).into());
        match run.step().inspect_err(|struck| run.machine.explain(struck)) {
            Err(Struck::SetAside) => return true,
            Ok(()) if !disk.has_crashed() => {}
            _ => restart(&mut run),
        }
    }
    restart(&mut run);
    run.compares_replays = true;
    run.tick().is_ok()
}

/// The open checks that the store is the model at some step since the last one that was confirmed.
fn restart(run: &mut Run) {
    run.crash();
    run.stay_down();
    run.open().expect("no fault is planned");
}
