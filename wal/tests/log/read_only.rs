//! Looking at a log that somebody else may own.

use std::assert_matches;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use restante_wal::disk::{Fault, SimulatedDisk};
use restante_wal::{Error, Options};

use crate::support::*;

fn looking() -> Options {
    small().read_only(true)
}

#[test]
fn it_shows_what_was_confirmed_beside_the_owner_and_takes_no_changes() {
    let (disk, log) = create(&small());
    let records = confirm_blocks(&log, 10);
    let before = files(&disk);
    let (view, replayed) = try_open(&disk, &looking()).unwrap();
    assert_same(&replayed, &records);
    assert_readable(&view, &records);
    assert_matches!(append(&view, vec![payload(1, 10)]), Err(Error::Closed));
    assert_matches!(view.publish(b"root", &[]), Err(Error::Closed));
    assert!(!view.is_outdated());
    view.close().unwrap();
    assert!(files(&disk) == before);
    confirm_blocks(&log, 1);
}

#[test]
fn what_it_shows_of_a_killed_owners_last_write_survives_a_power_cut() {
    let mut shown_records = 0;
    for seed in 0..40 {
        let disk = SimulatedDisk::new(seed);
        let (log, _) = open(&disk);
        disk.plan(0, Fault::Kill);
        assert!(try_confirm(&log, payload(seed, 1000)).is_err());
        let disk = disk.restart(Fault::Kill);
        let (_view, shown) = try_open(&disk, &looking()).unwrap();
        assert_same(&open(&cut_power(&disk)).1, &shown);
        shown_records += shown.len();
    }
    assert!(shown_records > 0);
}

#[test]
fn it_makes_no_log_where_there_is_none() {
    let disk = SimulatedDisk::new(0);
    assert_matches!(try_open(&disk, &looking()), Err(Error::NotFound { .. }));
    assert!(disk.names().is_empty());
}

#[test]
fn after_a_power_cut_it_shows_what_the_owner_will_and_mends_nothing() {
    for operation in 0..30 {
        let (disk, log) = create(&small());
        confirm_blocks(&log, 1);
        disk.plan(operation, Fault::PowerCut);
        while try_confirm(&log, payload(operation, 5000)).is_ok() {}
        let disk = cut_power(&disk);
        let before = files(&disk);
        let (_view, seen) = try_open(&disk, &looking()).unwrap();
        assert!(files(&disk) == before);
        assert_same(&seen, &open(&disk).1);
    }
}

#[test]
fn a_segment_that_the_owner_has_reused_fails_to_read_and_the_log_is_outdated() {
    let (disk, log) = create(&small());
    let first = confirm_blocks(&log, 10)[0].0;
    let (view, _) = try_open(&disk, &looking()).unwrap();
    log.publish(b"", &[first.segment()]).unwrap();
    confirm_blocks(&log, 40);
    assert!(view.reader().read(first).is_err());
    assert!(view.is_outdated() && !log.is_outdated());
}

#[test]
fn a_write_under_way_in_a_real_directory_is_never_taken_for_damage() {
    let (folder, confirmed) = (folder(), AtomicUsize::new(0));
    let (log, _) = open_at(folder.path(), &Options::new().segment_bytes(256 << 10));
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for number in 0..500 {
                confirm(&log, payload(number as u64, number * 37 % 9000));
                confirmed.store(number + 1, SeqCst);
            }
        });
        while !writer.is_finished() {
            let least = confirmed.load(SeqCst);
            match looking().recover(folder.path()).and_then(replay_and_finish) {
                Ok((_, records)) => assert!(records.len() >= least),
                Err(error) => assert!(least == 0, "{error}"),
            }
        }
    });
}
