//! The body of the manifest, with the engine's root, over the files of a real store.
#![no_main]

use std::sync::Arc;

use restante::simulation::SimulatedDisk;
use restante::{Options, fuzzing};
use restante_fuzz::exercise::Subject;
use restante_fuzz::specimen::SETTLED;
use restante_fuzz::{image, rescue};

restante_fuzz::target!(seeds, run);

fn seeds() -> Vec<Vec<u8>> {
    vec![SETTLED.disk_and_manifest().1]
}

fn run(body: &[u8]) -> bool {
    assert_ne!(fuzzing::root_round_trips(image::root_of(body)), Some(false));
    thread_local!(static FILES: SimulatedDisk = SETTLED.disk_and_manifest().0);
    let disk = FILES.with(|files| files.duplicate(0));
    image::write_manifest(&disk, body);
    if !passes_the_log(&disk, body) {
        return false;
    }
    let reader = Subject::open_with(disk.clone(), Options::new().read_only(true));
    reader.iter().for_each(Subject::look);
    let Some(subject) = rescue::then_open(disk) else { return false };
    subject.trace();
    subject.work();
    subject.age();
    reader.is_ok_and(Subject::close) && subject.close()
}

/// The log must hand on the root as it is.
fn passes_the_log(disk: &SimulatedDisk, body: &[u8]) -> bool {
    let recovery = restante_wal::Options::new().read_only(true).recover_on(Arc::new(disk.clone()));
    recovery.inspect(|recovery| assert_eq!(recovery.root(), image::root_of(body))).is_ok()
}
