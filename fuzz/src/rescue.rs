//! Putting a store through the operator's tools, whatever is in its files.

use std::hint::black_box;
use std::ops::ControlFlow;

use restante::simulation::{self, SimulatedDisk};
use restante::{Error, Report};

use crate::exercise::Subject;

/// Dumps, verifies and salvages the store. Says whether the check found it sound.
///
/// A salvage must do as the check foretold, and leave a store that has no damage.
fn is_sound(disk: &SimulatedDisk) -> bool {
    let (files, copy) = (simulation::files(disk.clone()), SimulatedDisk::new(0));
    drop(files.dump(|entry| {
        drop(black_box(entry));
        ControlFlow::Continue(())
    }));
    let (checked, salvaged) = match (files.verify(), simulation::salvage(&files, &copy)) {
        (Ok(checked), Ok(salvaged)) => (checked, salvaged),
        (Err(_), Err(_)) => {
            assert!(copy.names().is_empty(), "a salvage that failed has left files");
            return false;
        }
        (checked, salvaged) => panic!("the check gives {checked:?}, and the salvage {salvaged:?}"),
    };
    assert_eq!(figures(&checked), figures(&salvaged), "the salvage differs from the check");
    assert!(!checked.is_sound() || checked.losses.is_empty(), "a loss has no cause: {checked:?}");
    black_box(Vec::from_iter(checked.losses.iter().map(ToString::to_string)));

    let copied = simulation::files(copy.clone()).verify().expect("the copy can be checked");
    assert!(copied.is_sound(), "the copy is damaged: {copied:?}");
    assert_eq!((copied.messages, copied.bytes), (salvaged.messages, salvaged.bytes), "the copy differs");
    if let Err(error @ (Error::Damaged { .. } | Error::Missing { .. })) = Subject::open(copy) {
        panic!("the copy does not open: {error}");
    }
    checked.is_sound()
}

fn figures(report: &Report) -> ([u64; 3], [usize; 2]) {
    ([report.messages, report.bytes, report.dead_lettered], [report.damage.len(), report.losses.len()])
}

/// Opens the store once the tools have seen it. An open must not find damage that the check has missed.
pub fn then_open(disk: SimulatedDisk) -> Option<Subject> {
    let is_sound = is_sound(&disk);
    match Subject::open(disk) {
        Err(error @ (Error::Damaged { .. } | Error::Missing { .. })) if is_sound => {
            panic!("the check has missed that {error}")
        }
        opened => opened.ok().inspect(|subject| subject.note_trouble(!is_sound)),
    }
}
