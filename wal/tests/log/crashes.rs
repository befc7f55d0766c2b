//! A fault at every I/O of a seeded workload, and another inside the recovery from it.
//!
//! `RESTANTE_SEED` sets the first seed, to repeat a failure or to try new workloads.

use std::io::ErrorKind;
use std::ops::Range;

use fastrand::Rng;
use restante_wal::disk::{Fault, SimulatedDisk};
use restante_wal::{Error, Log, Result};

use crate::model::Model;
use crate::support::*;

const FAULTS: [Fault; 4] =
    [Fault::PowerCut, Fault::Kill, Fault::Error(ErrorKind::Other), Fault::Error(ErrorKind::StorageFull)];

#[derive(Clone, Copy)]
enum Step {
    Append,
    Commit,
    Publish,
    Maintain,
    Reopen,
}

/// Says which case it was, if the test fails while this is alive.
struct Case(String);

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("failed with {}", self.0);
        }
    }
}

fn seeds(count: u64) -> Range<u64> {
    let first = std::env::var("RESTANTE_SEED").map_or(0, |seed| seed.parse().unwrap());
    first..first + count
}

fn random_payload(chance: &mut Rng) -> Vec<u8> {
    let bytes = match chance.u8(..16) {
        0 => 0,
        1 => SEGMENT_BYTES as usize + chance.usize(..4096),
        // Alone in a frame, this ends on a block boundary.
        2 | 3 => 4096 - FRAME_HEADER_BYTES - 8,
        4..10 => chance.usize(..6000),
        _ => chance.usize(..200),
    };
    payload(chance.u64(..), bytes)
}

fn take(step: Step, log: &Log, model: &mut Model, chance: &mut Rng) -> Result<()> {
    match step {
        Step::Append => model.append(log, (0..chance.u8(1..4)).map(|_| random_payload(chance)).collect()),
        Step::Commit => model.commit(log),
        Step::Publish => {
            let mut release: Vec<u32> = log.segments().iter().map(|segment| segment.number).collect();
            release.pop();
            release.retain(|_| chance.bool());
            // Longer than a sector, so that it can tear, and at times long enough to grow the files.
            let bytes = if chance.u8(..4) == 0 { 9000 } else { chance.usize(600..2000) };
            model.publish(log, payload(chance.u64(..), bytes), &release)
        }
        Step::Maintain => log.maintain(),
        Step::Reopen => model.close(log),
    }
}

/// An injected fault is never a reason to call the log damaged.
fn expect_injected<T>(outcome: Result<T>) -> Option<T> {
    match outcome {
        Ok(value) => Some(value),
        Err(Error::Io { .. } | Error::Unconfirmed(_) | Error::Stopped(_)) => None,
        Err(error) => panic!("{error}"),
    }
}

/// Runs until the machine crashes. After an error it carries on, as a careless owner would.
fn work(disk: &SimulatedDisk, model: &mut Model, steps: &[Step], seed: u64) {
    let mut chance = Rng::with_seed(seed);
    let mut log = None;
    for &step in steps {
        if disk.has_crashed() {
            return;
        }
        log = log.or_else(|| expect_injected(model.open(disk)));
        if let Some(open) = &log {
            expect_injected(take(step, open, model, &mut chance));
        }
        if matches!(step, Step::Reopen) {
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
    let _case = Case(format!("{fault:?} at I/O {at} of the recovery"));
    let (disk, mut model) = (disk.duplicate(chance.u64(..)), model.clone());
    disk.plan(at, fault);
    let _log = expect_injected(model.open(&disk));
    let struck = !disk.fault_is_planned();
    let disk = disk.restart(Fault::Kill);
    assert_recovers(&if chance.bool() { cut_power(&disk) } else { disk }, model, chance);
    struck
}

/// Calls `check` with what `fault` leaves behind at each I/O of the workload.
fn at_every_io(steps: &[Step], seed: u64, fault: Fault, check: impl Fn(&SimulatedDisk, Model, &mut Rng)) {
    for at in 0.. {
        let _case = Case(format!("RESTANTE_SEED={seed}: {fault:?} at I/O {at}"));
        let mut chance = Rng::with_seed(seed << 20 | at);
        let (disk, mut model) = (SimulatedDisk::new(chance.u64(..)), Model::default());
        disk.plan(at, fault);
        work(&disk, &mut model, steps, seed);
        if disk.fault_is_planned() {
            assert!(at > 20, "the workload did next to nothing");
            return;
        }
        check(&disk.restart(Fault::Kill), model, &mut chance);
    }
}

fn in_random_workloads(fault: Fault) {
    use Step::*;
    let choices = [Append, Append, Append, Append, Append, Commit, Commit, Commit, Publish, Maintain, Reopen];
    for seed in seeds(3) {
        let mut chance = Rng::with_seed(seed);
        let steps: Vec<Step> = (0..30).map(|_| chance.choice(choices).unwrap()).collect();
        at_every_io(&steps, seed, fault, |disk, model, chance| {
            interrupt_recovery(disk, &model, chance.u64(..50), chance.choice(FAULTS).unwrap(), chance);
            assert_recovers(disk, model, chance);
        });
    }
}

fn and_at_every_io_of_recovery(first: Fault, second: Fault) {
    use Step::*;
    let steps = [Append, Commit, Append, Append, Append, Commit, Publish, Append, Maintain, Append, Reopen];
    for seed in seeds(1) {
        at_every_io(&steps, seed, first, |disk, model, chance| {
            let mut at = 0;
            while interrupt_recovery(disk, &model, at, second, chance) {
                at += 1;
            }
        });
    }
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
fn a_root_that_was_shown_after_a_kill_survives_a_power_cut() {
    for seed in seeds(40) {
        let _case = Case(format!("RESTANTE_SEED={seed}"));
        let disk = SimulatedDisk::new(seed);
        let (log, _) = open(&disk);
        disk.plan(seed % 2, Fault::Kill);
        assert!(log.publish(b"root", &[]).is_err());
        let disk = disk.restart(Fault::Kill);
        let shown = recover(&disk, &small()).unwrap().root().to_vec();
        assert_eq!(recover(&cut_power(&disk), &small()).unwrap().root(), shown);
    }
}
