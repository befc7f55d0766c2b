//! A fault at every I/O of a seeded workload, and another inside the recovery from it.

use std::io::ErrorKind;
use std::ops::Range;

use fastrand::Rng;
use restante_wal::disk::sim::{self, Trying};
use restante_wal::disk::{Fault, SimulatedDisk};

use crate::model::Model;
use crate::support::*;
use crate::workload::{Step, explained, random_payload};

const FAULTS: [Fault; 4] =
    [Fault::PowerCut, Fault::Kill, Fault::Error(ErrorKind::Other), Fault::Error(ErrorKind::StorageFull)];

/// Runs until the machine crashes. After an error it carries on, as a careless owner would.
fn work(disk: &SimulatedDisk, model: &mut Model, steps: &[Step], seed: u64) {
    let mut chance = Rng::with_seed(seed);
    let mut log = None;
    for &step in steps {
        if disk.has_crashed() {
            return;
        }
        log = log.or_else(|| explained(disk, model.open(disk)));
        if let Some(open) = &log {
            explained(disk, step.take(open, model, &mut chance));
        }
        if step == Step::Reopen {
            log = None;
        }
    }
}

/// The log opens, keeps its promises, takes more, and keeps those through a power cut too.
fn assert_recovers(disk: &SimulatedDisk, mut model: Model, chance: &mut Rng) {
    let log = model.open(disk).unwrap();
    model.append(&log, vec![random_payload(chance)]).unwrap();
    model.commit(&log).unwrap();
    let log = model.open(&cut_power(disk)).unwrap();
    assert_readable(&log, &model.records());
}

/// Has a fault befall one I/O of a recovery, and then cuts the power. False if there is no such I/O.
fn interrupt_recovery(disk: &SimulatedDisk, model: &Model, at: u64, fault: Fault, chance: &mut Rng) -> bool {
    let _trying = Trying(format!("{fault:?} at I/O {at} of the recovery"));
    let (disk, mut model) = (disk.duplicate(chance.u64(..)), model.clone());
    disk.plan(at, fault);
    let _log = explained(&disk, model.open(&disk));
    let struck = !disk.fault_is_planned();
    let disk = disk.restart(Fault::Kill);
    assert_recovers(&if chance.bool() { cut_power(&disk) } else { disk }, model, chance);
    struck
}

/// Calls `check` with what `fault` leaves behind at each I/O of each seed's steps.
fn at_every_io(
    seeds: Range<u64>,
    steps: impl Fn(u64) -> Vec<Step>,
    fault: Fault,
    check: impl Fn(&SimulatedDisk, Model, &mut Rng),
) {
    let run = |disk: SimulatedDisk, seed, at| {
        let mut model = Model::default();
        work(&disk, &mut model, &steps(seed), seed);
        if disk.fault_is_planned() {
            assert!(at > 10, "the workload did next to nothing");
            return false;
        }
        check(&disk.restart(Fault::Kill), model, &mut Rng::with_seed(seed << 20 | at));
        true
    };
    sim::at_every_io(seeds, |_, _| fault, run);
}

fn in_random_workloads(fault: Fault) {
    let steps = |seed| {
        let mut chance = Rng::with_seed(seed);
        (0..40).map(|_| Step::pick(&mut chance)).collect()
    };
    at_every_io(0..3, steps, fault, |disk, model, chance| {
        interrupt_recovery(disk, &model, chance.u64(..50), chance.choice(FAULTS).unwrap(), chance);
        assert_recovers(disk, model, chance);
    });
}

fn and_at_every_io_of_recovery(first: Fault, second: Fault) {
    use Step::*;
    let steps = [Append, Commit, Append, Append, Append, Commit, Publish, Append, Maintain, Append, Reopen];
    let check = |disk: &SimulatedDisk, model: Model, chance: &mut Rng| {
        let mut at = 0;
        while interrupt_recovery(disk, &model, at, second, chance) {
            at += 1;
        }
    };
    at_every_io(0..1, |_| steps.to_vec(), first, check);
}

#[test]
fn a_power_cut_at_every_io() {
    in_random_workloads(Fault::PowerCut);
}

#[test]
fn a_kill_at_every_io() {
    in_random_workloads(Fault::Kill);
}

#[test]
fn an_error_at_every_io() {
    in_random_workloads(Fault::Error(ErrorKind::Other));
}

#[test]
fn a_power_cut_at_every_io_and_a_kill_at_every_io_of_recovery() {
    and_at_every_io_of_recovery(Fault::PowerCut, Fault::Kill);
}

#[test]
fn a_kill_at_every_io_and_a_power_cut_at_every_io_of_recovery() {
    and_at_every_io_of_recovery(Fault::Kill, Fault::PowerCut);
}

#[test]
fn an_error_at_every_io_and_another_at_every_io_of_recovery() {
    and_at_every_io_of_recovery(Fault::Error(ErrorKind::StorageFull), Fault::Error(ErrorKind::Other));
}

#[test]
fn a_short_write_at_every_write() {
    in_random_workloads(Fault::ShortWrite);
}

#[test]
fn a_power_cut_at_every_io_and_a_bad_read_at_every_read_of_recovery() {
    and_at_every_io_of_recovery(Fault::PowerCut, Fault::WrongRead);
    and_at_every_io_of_recovery(Fault::PowerCut, Fault::FailedRead);
}

#[test]
fn a_root_that_was_shown_after_a_kill_survives_a_power_cut() {
    for seed in 0..40 {
        let _trying = Trying(format!("seed {seed}"));
        let disk = SimulatedDisk::new(seed);
        let (log, _) = open(&disk);
        disk.plan(seed % 2, Fault::Kill);
        assert!(log.publish(b"root", &[]).is_err());
        let disk = disk.restart(Fault::Kill);
        let shown = recover(&disk, &small()).unwrap().root().to_vec();
        assert_eq!(recover(&cut_power(&disk), &small()).unwrap().root(), shown);
    }
}

#[test]
fn one_bad_read_does_not_bring_back_the_older_copy_of_the_manifest() {
    let (disk, log) = create(&small());
    let older = MANIFESTS.map(|name| bytes_of(&disk, name));
    log.publish(b"root", &[]).unwrap();
    for seed in 0..40 {
        let (disk, copy) = (disk.duplicate(seed), seed as usize % 2);
        disk.edit(MANIFESTS[copy], |bytes| bytes.clone_from(&older[copy]));
        disk.plan(seed / 2 % 2, if seed < 4 { Fault::FailedRead } else { Fault::WrongRead });
        assert_eq!(recover(&disk, &small()).unwrap().root(), b"root");
    }
}
