//! Queues, locks, transactions, keys and their history against a plain model.

mod excess;
mod history;
mod model;
mod picture;
mod run;
mod stories;
mod workload;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::ErrorKind;
use std::ops::Range;

use fastrand::Rng;
use restante::simulation::{Fault, SimulatedDisk};
use restante::{Cause, Error};
use restante_wal::disk::sim::{self, Simulation, Trying};

use self::run::Run;
use crate::chance::one_in;
use crate::lives::{self, Endings, Subject};
use crate::machine::{Machine, Outcome, Struck};

/// Each I/O of a run costs a run of its own, so those are short.
const SHORT_STEPS: usize = 200;

/// What the seeded runs must have told in their stories.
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

fn begin(seed: u64, disk: SimulatedDisk) -> (Run, Outcome) {
    let mut run = Run::new(Rng::with_seed(seed), Machine::new(disk));
    let outcome = run.open().and_then(|()| run.furnish());
    (run, outcome)
}

/// Has the fault befall each I/O of a short run in turn, and shows `check` what it left.
///
/// Gives what was being done to history files, where a caller or the host was told.
fn at_every_io(
    seeds: Range<u64>,
    fault: impl Fn(u64, u64) -> Fault,
    mut check: impl FnMut(Run, u64),
) -> BTreeSet<&'static str> {
    let mut in_history = BTreeSet::new();
    sim::at_every_io(seeds, fault, |disk, seed, operation| {
        let (mut run, begun) = begin(seed, disk.clone());
        let worked = begun.and_then(|()| run.work(SHORT_STEPS)).and_then(|()| workload::compact(&mut run));
        let mut errors = Vec::new();
        if let Err(struck) = worked.and_then(|()| run.close()) {
            run.machine.explain(&struck);
            errors.extend(if let Struck::Failed(error) = struck { Some(error) } else { None });
        }
        for error in errors.into_iter().chain(run.machine.reported()) {
            if let Error::Io { action, path, .. } = error
                && path.extension().is_some_and(|extension| extension == "history")
            {
                in_history.insert(action);
            }
        }
        let has_struck = !disk.fault_is_planned();
        run.crash();
        run.stay_down();
        check(run, operation);
        has_struck
    });
    in_history
}

#[track_caller]
fn assert_struck_history_writes(actions: &BTreeSet<&str>) {
    assert!(["extend", "write", "flush"].iter().all(|action| actions.contains(action)), "only {actions:?}");
}

/// The store must open, and now and then show that it still works and survives another crash.
fn recover(mut run: Run, operation: u64) {
    run.open().unwrap();
    if operation.is_multiple_of(7) {
        run.chance.seed(operation);
        run.work(10).and_then(|()| workload::compact(&mut run)).unwrap();
    }
    // What an open has shown must outlast a cut, even if it was only in the drive's cache before.
    if operation.is_multiple_of(7) || operation.is_multiple_of(3) {
        run.machine.disk = run.machine.disk.restart(Fault::PowerCut);
        run.forget();
        run.open().unwrap();
    }
    run.switch_off();
}

fn interrupt_recovery(crashed: &Run, fault: impl Fn(u64) -> Fault) {
    for operation in 0.. {
        let _trying = Trying(format!("{:?} at I/O {operation} of the recovery", fault(operation)));
        let mut run = crashed.fork(operation);
        run.machine.disk.plan(operation, fault(operation));
        run.open().unwrap_or_else(|struck| run.machine.explain(&struck));
        if run.machine.disk.fault_is_planned() {
            return run.switch_off();
        }
        run.crash();
        run.open().unwrap();
        run.switch_off();
    }
}

#[test]
fn a_power_cut_at_any_io_or_a_fault_in_its_recovery_keeps_what_was_confirmed() {
    let faults = [Fault::PowerCut, Fault::Kill, Fault::PowerCut, Fault::Error(ErrorKind::Other)];
    let check = |run: Run, first: u64| {
        if first % 50 == 25 {
            interrupt_recovery(&run, |second| faults[(first / 50 + second) as usize % faults.len()]);
            interrupt_recovery(&run, |_| Fault::WrongRead);
        }
        recover(run, first);
    };
    assert_struck_history_writes(&at_every_io(0..2, |_, _| Fault::PowerCut, check));
}

#[test]
fn a_kill_at_any_io_keeps_what_was_confirmed() {
    assert_struck_history_writes(&at_every_io(1000..1001, |_, _| Fault::Kill, recover));
}

#[test]
fn an_error_at_any_io_keeps_what_was_confirmed() {
    let kinds = [ErrorKind::Other, ErrorKind::StorageFull];
    at_every_io(2000..2001, |seed, operation| Fault::Error(kinds[(seed + operation) as usize % 2]), recover);
}

#[test]
fn a_short_write_at_any_write_keeps_what_was_confirmed() {
    at_every_io(2000..2001, |_, _| Fault::ShortWrite, recover);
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
        let ((mut run, begun), mut witness) = (begin(seed, SimulatedDisk::new(0)), Witness::default());
        begun.unwrap();
        for _ in 0..SHORT_STEPS {
            workload::step(&mut run).unwrap();
            witness.look(&run.machine.disk);
        }
        workload::compact(&mut run).unwrap();
        witness.look(&run.machine.disk);
        witness.assert_saw(&["checkpoint", "history", "ids", "queued", "recycled"]);
        all.kinds.extend(witness.kinds);
    }
    all.assert_saw(&["journal", "deadletters"]);
}

#[test]
fn seeded_faults_of_every_kind_leave_queues_as_the_model_has_them() {
    let (mut causes, mut saw_suspects, mut endings) = (HashSet::new(), false, Endings::default());
    let simulation = Simulation { name: "queues", seeds: 3000..3100, per_mille: 250, has_threads: false };
    let is_enough = simulation.run(|trial| {
        let mut run = Run::new(trial.chance.fork(), Machine::new(trial.disk()));
        run.machine.disk_bytes_max = one_in(&mut trial.chance, 8).then(|| trial.chance.u64(1 << 20..2 << 20));
        run.compares_replays = true;
        let is_whole = lives::live(trial, &mut run, |run| {
            let mut held = run.history.model().queues.values().flat_map(|queue| &queue.messages);
            saw_suspects |= held.any(|message| message.is_suspect());
        });
        endings.add(is_whole);
        let stories = run.history.model().stories.values();
        causes.extend(stories.flat_map(|story| &story.lines).map(|line| line.cause));
    });
    if is_enough {
        endings.assert_few_are_early();
        assert!(saw_suspects);
        assert!(CAUSES.iter().all(|cause| causes.contains(cause)), "only {causes:?}");
    }
}
