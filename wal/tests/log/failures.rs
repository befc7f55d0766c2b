//! Calls that fail while the machine stays up: a write, a flush, a full disk.

use std::assert_matches;
use std::io::ErrorKind;

use restante_wal::disk::{Fault, SimulatedDisk};
use restante_wal::{Batch, Error, Log};

use crate::support::*;

#[track_caller]
fn assert_stopped(disk: &SimulatedDisk, log: &Log, records: &[Record]) {
    let before = disk.operations();
    assert_matches!(log.append(&Batch::new()), Err(Error::Stopped { .. }));
    assert_matches!(log.publish(b"later", &[]), Err(Error::Stopped { .. }));
    assert!(log.maintain().is_err());
    assert_eq!(disk.operations(), before, "a stopped log did I/O");
    assert_readable(log, records);
    let before = disk.operations();
    assert!(log.close().is_err());
    assert_eq!(disk.operations(), before, "the close tried again");
}

#[test]
fn one_failed_write_or_flush_of_a_commit_stops_the_log_and_every_ok_survives() {
    for at in 0..40 {
        let (disk, log) = create(&small());
        disk.plan(at, Fault::Error(ErrorKind::StorageFull));
        let mut records = Vec::new();
        let error = loop {
            match try_confirm(&log, payload(records.len() as u64, 1000)) {
                Ok(record) => records.push(record),
                Err(error) => break error,
            }
            assert!(disk.fault_is_planned(), "the failure at I/O {at} was passed over");
        };
        assert!(matches!(error, Error::Unconfirmed { cause, .. } if cause.is_disk_full()), "at I/O {at}");
        assert_matches!(log.check(), Err(Error::Stopped { cause, .. }) if cause.is_disk_full());
        log.commit(log.durable()).wait().unwrap();
        assert_stopped(&disk, &log, &records);

        let (_log, replayed) = open(&disk);
        assert!(replayed.starts_with(&records) && replayed.len() <= records.len() + 1);
        assert_same(&open(&cut_power(&disk)).1, &replayed);
    }
}

#[test]
fn a_failed_write_of_either_copy_of_the_manifest_stops_the_log() {
    for at in 0..2 {
        let (disk, log) = create(&small());
        let records = confirm_blocks(&log, 2);
        disk.plan(at, Fault::Error(ErrorKind::Other));
        assert_matches!(log.publish(b"root", &[]), Err(Error::Unconfirmed { .. }));
        assert_stopped(&disk, &log, &records);
        assert_same(&open(&disk).1, &records);
    }
}

#[test]
fn a_write_that_misses_a_copy_of_the_manifest_stops_the_log() {
    for at in 0..2 {
        let (disk, log) = create(&small());
        disk.plan(at, Fault::MisdirectedWrite);
        let Err(Error::Unconfirmed { cause, .. }) = log.publish(b"root", &[]) else {
            panic!("it was confirmed")
        };
        assert!(MANIFESTS.contains(&&*damage(Error::clone(&cause)).0));
        assert_stopped(&disk, &log, &[]);
    }
}

#[test]
fn a_failed_read_is_not_damage_and_stops_nothing() {
    let (disk, log) = create(&small());
    let mut records = confirm_blocks(&log, 1);
    for at in [0, 1] {
        disk.plan(at, Fault::Error(ErrorKind::Other));
        assert_matches!(log.reader().read(records[0].0), Err(Error::Io { .. }));
    }
    records.extend(confirm_blocks(&log, 1));
    assert_readable(&log, &records);
}

#[test]
fn no_room_for_a_spare_or_a_root_stops_nothing() {
    let (disk, log) = create(&small());
    disk.set_capacity(disk.used_bytes());
    assert!(log.maintain().unwrap_err().is_disk_full());
    assert!(log.publish(&payload(0, 50_000), &[]).unwrap_err().is_disk_full());
    let records = confirm_blocks(&log, 2);
    assert_same(&open(&cut_power(&disk)).1, &records);
}

#[test]
fn after_a_crash_in_a_roll_over_the_log_opens_and_drains_with_no_byte_free() {
    for at in 0.. {
        let (disk, log) = create(&small());
        let records = confirm_blocks(&log, 12);
        disk.plan(at, Fault::PowerCut);
        if try_confirm(&log, payload(0, 1000)).is_ok() {
            assert!(at > 5);
            return;
        }
        let disk = cut_power(&disk);
        disk.set_capacity(disk.used_bytes());
        let (log, replayed) = open(&disk);
        assert!(replayed.starts_with(&records));
        for _ in 0..10 {
            log.publish(b"drained", &Vec::from_iter(1..log.end().segment())).unwrap();
            assert_readable(&log, &confirm_blocks(&log, 4));
        }
    }
}
