//! Backups and checks of a store that is in use, and backups that are cut short.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use restante::simulation::{self, Fault, SimulatedDisk};
use restante::{Bytes, Error, Message, StoreFiles};

use crate::harm::specimen::{Specimen, holdings, keys};
use crate::support::*;
use crate::watched::Watched;

/// Moves messages from one queue to the next in transactions, amid traffic that keeps compaction busy.
struct Owner {
    rig: Rig,
    /// The place of each body along the way, where 2 is settled.
    stages: BTreeMap<Bytes, usize>,
    turns: usize,
}

const STAGES: [&str; 2] = ["first", "second"];

impl Owner {
    fn take_turn(&mut self) {
        let rig = &self.rig;
        self.stages.extend(rig.send(&rig.queue(STAGES[0]), 3, 2000).into_iter().map(|(_, body)| (body, 0)));
        for (stage, count) in [(0, 2), (1, 1)] {
            let (mut transaction, deliveries) =
                (rig.store.transaction(), rig.lock(&rig.queue(STAGES[stage]), count));
            for delivery in &deliveries {
                transaction.complete(delivery.token());
                STAGES.get(stage + 1).into_iter().for_each(|next| {
                    transaction.send(&rig.queue(next), Message::new(delivery.body().clone()))
                });
                self.stages.insert(delivery.body().clone(), stage + 1);
            }
            rig.wait(transaction.commit()).unwrap();
        }
        rig.pass_segments(1);
        self.turns += 1;
    }
}

/// A store whose owner takes a turn at some of the reads of whoever looks at its files.
fn busy(seed: u64) -> (Arc<Mutex<Owner>>, StoreFiles) {
    fastrand::seed(seed);
    let mut owner = Owner { rig: Rig::new(), stages: BTreeMap::new(), turns: 0 };
    (0..30).for_each(|_| owner.take_turn());
    let (disk, owner) = (owner.rig.disk.clone(), Arc::new(Mutex::new(Owner { turns: 0, ..owner })));
    let shared = Arc::clone(&owner);
    let watched = Watched::new(&disk, move |_, _| {
        (0..if fastrand::u8(..25) == 0 { 3 } else { 0 }).for_each(|_| shared.lock().unwrap().take_turn());
        Ok(())
    });
    (owner, simulation::files(watched))
}

#[test]
fn a_backup_under_load_and_compaction_is_the_store_as_of_one_moment() {
    let mut turns = 0;
    for seed in 0..20 {
        let ((owner, files), copy) = (busy(seed), SimulatedDisk::new(0));
        let before = owner.lock().unwrap().stages.clone();
        assert!(simulation::backup(&files, &copy).unwrap().is_sound(), "seed {seed}");
        let (owner, rig) = (
            owner.lock().unwrap(),
            Rig::open(copy.restart(Fault::PowerCut), small(), Threads::Without).unwrap(),
        );
        let mut found = BTreeMap::new();
        for (stage, name) in STAGES.iter().enumerate() {
            for (_, body) in rig.drain(&rig.queue(name), 100) {
                assert!(found.insert(body, stage).is_none(), "seed {seed}: half a transaction");
            }
        }
        for (body, stage) in before {
            let in_backup = found.get(&body).copied().unwrap_or(STAGES.len());
            assert!((stage..=owner.stages[&body]).contains(&in_backup), "seed {seed}");
        }
        turns += owner.turns;
    }
    assert!(turns > 60, "the owner has hardly worked: {turns}");
}

#[test]
fn a_check_and_a_dump_take_nothing_that_the_owner_frees_for_damage() {
    for seed in 0..10 {
        let (_owner, files) = busy(seed);
        let report = files.verify().unwrap();
        assert!(report.is_sound(), "seed {seed}: {:?}", report.damage);
        files.dump(|entry| entry.map(|_| std::ops::ControlFlow::Continue(())).unwrap()).unwrap();
    }
}

#[test]
fn a_backup_has_the_keys_and_the_history_and_an_identity_of_its_own() {
    let (specimen, copy) = (Specimen::grow(2), SimulatedDisk::new(0));
    let report = simulation::backup(&simulation::files(specimen.disk.clone()), &copy).unwrap();
    assert_eq!(report.messages as usize, specimen.holdings.len());
    let [original, restored] = [&specimen.disk, &copy].map(|disk| simulation::open(&small(), disk).unwrap());
    assert!(holdings(&restored) == specimen.holdings && keys(&restored) == specimen.keys);
    for &id in specimen.bodies.keys().step_by(5) {
        let [told, retold] = [&original, &restored].map(|store| store.trace(id).wait().unwrap().to_string());
        assert_eq!(told, retold);
    }
    assert_ne!(original.uuid(), restored.uuid());
}

#[test]
fn a_backup_that_is_cut_short_at_any_io_never_passes_for_a_whole_one() {
    let specimen = Specimen::grow(3);
    let original = simulation::files(specimen.disk.clone());
    for operations in 0.. {
        let copy = SimulatedDisk::new(operations);
        copy.plan(operations, Fault::PowerCut);
        let (outcome, was_struck) = (simulation::backup(&original, &copy), copy.has_crashed());
        match simulation::open(&small().create(false), &copy.restart(Fault::PowerCut)) {
            Ok(store) => assert!(holdings(&store) == specimen.holdings),
            Err(error) => assert!(
                outcome.is_err() && matches!(error, Error::StoreNotFound { .. } | Error::Missing { .. }),
                "{error}"
            ),
        }
        if !was_struck {
            return assert!(operations > 20);
        }
    }
}
