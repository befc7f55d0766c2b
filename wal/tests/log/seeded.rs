//! One seed picks the workload and every kind of fault, through many lives of a log.

use fastrand::Rng;
use restante_wal::disk::sim::Simulation;
use restante_wal::disk::{Fault, SimulatedDisk};
use restante_wal::{Error, Log};

use crate::model::Model;
use crate::support::*;
use crate::workload::{Step, explained};

const LIVES: usize = 25;

/// After an error it carries on, as a careless owner would. Says whether it has closed the log.
fn live(disk: &SimulatedDisk, log: &Log, model: &mut Model, chance: &mut Rng) -> bool {
    disk.endanger_work();
    while !disk.has_crashed() {
        let step = Step::pick(chance);
        let outcome = explained(disk, step.take(log, model, chance));
        if step == Step::Reopen || (outcome.is_none() && chance.u8(..4) == 0) {
            return outcome.is_some() && !disk.has_crashed();
        }
    }
    false
}

/// The harm is reported, or makes no difference, or is of the one kind that cannot be seen.
fn judge_harm(disk: &SimulatedDisk, mut model: Model) {
    let tail = disk.harmed_tail().ok().flatten();
    let is_lost = tail.as_ref().is_some_and(|tail| model.excuse_from(tail.start));
    match model.open(&disk.duplicate(0)) {
        Ok(log) => {
            assert_readable(&log, &model.records());
            disk.count(tail.filter(|_| is_lost).map_or("harm that made no difference", |tail| tail.name));
        }
        Err(Error::Damaged { path, .. }) if disk.is_harmed(&path) => {
            disk.count("harm that the open reported")
        }
        Err(error) => panic!("{error}, where {:?} are harmed", disk.harmed_names()),
    }
}

#[test]
fn seeded_faults_of_every_kind_lose_nothing_in_silence() {
    Simulation { name: "log", seeds: 0..200, per_mille: 250, has_threads: false }.run(|trial| {
        let (mut disk, mut model) = (trial.disk(), Model::default());
        for _ in 0..LIVES {
            disk.endanger_recovery();
            let log = explained(&disk, model.open(&disk));
            let has_closed = log.as_ref().is_some_and(|log| live(&disk, log, &mut model, &mut trial.chance));
            disk = if has_closed { disk.restart(Fault::Kill) } else { disk.crash() };
            if !disk.harmed_names().is_empty() {
                judge_harm(&disk, model.clone());
                disk.heal();
            }
        }
        disk.calm();
        assert_readable(&model.open(&disk).unwrap(), &model.records());
    });
}
