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
use restante_wal::disk::sim::Symptom;

use self::lives::Subject;
use self::machine::{Machine, Struck};
use self::queues::run::Run;
use self::simulation::*;

restante_fuzz::target!(seeds, follows_the_model);

/// The highest values of a step's first byte plan these.
const FAULTS: [Fault; 10] = [
    Fault::PowerCut,
    Fault::Kill,
    Fault::Error(ErrorKind::Other),
    Fault::Error(ErrorKind::StorageFull),
    Fault::ShortWrite,
    Fault::FailedSync,
    Fault::FailedRead,
    Fault::WrongRead,
    Fault::FullDisk,
    Fault::MisdirectedWrite,
];

fn seeds() -> Vec<Vec<u8>> {
    let mut chance = Rng::with_seed(0);
    (1..=16).map(|length| (0..40 * length).map(|_| chance.u8(..)).collect()).collect()
}

fn follows_the_model(input: &[u8]) -> bool {
    let Some((first, steps)) = input.as_chunks().0.split_first() else { return false };
    let seed = u32::from_le_bytes(*first).into();
    let mut run = Run::new(Rng::with_seed(seed), Machine::new(SimulatedDisk::seeded(seed)));
    run.compares_replays = true;
    run.open().and_then(|()| run.furnish()).expect("no fault is planned");
    for step in steps {
        let disk = run.machine.disk.clone();
        // A second misdirected write could take the other copy of what the first has harmed.
        let is_fair =
            |fault: &&Fault| **fault != Fault::MisdirectedWrite || !disk.explains(Symptom::LostBody);
        if let Some(fault) = FAULTS.get(usize::from(!step[0])).filter(is_fair)
            && !disk.fault_is_planned()
        {
            disk.plan(step[1].into(), *fault);
        }
        run.chance.seed(u32::from_le_bytes(*step).into());
        let goes_on = match run.step().inspect_err(|struck| run.machine.explain(struck)) {
            Ok(()) if !disk.has_crashed() => true,
            Err(Struck::SetAside | Struck::Undecidable) => {
                // The harm is still to be judged.
                run.crash();
                false
            }
            _ => restart(&mut run),
        };
        if !goes_on {
            return true;
        }
    }
    run.machine.disk.calm();
    !restart(&mut run) || run.tick().is_ok()
}

/// The open checks that the store is the model at some step since the last one that was confirmed.
///
/// Says whether the model can go on from there.
fn restart(run: &mut Run) -> bool {
    run.crash();
    run.stay_down();
    match run.open().inspect_err(|struck| run.machine.explain(struck)) {
        Ok(()) => true,
        Err(Struck::Undecidable) => false,
        // Only a full disk outlasts a crash, so nothing explains a second failure.
        Err(_) => {
            run.machine.disk.calm();
            restart(run)
        }
    }
}
