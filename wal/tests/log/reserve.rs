//! The reserve of spare files, and a limit on the size of the directory.

use std::assert_matches;
use std::sync::Arc;

use restante_wal::disk::{Disk, LimitedDisk, SimulatedDisk};
use restante_wal::{Log, Room};

use crate::support::*;

const SEGMENT: u64 = SEGMENT_BYTES as u64;
const RESERVE: u64 = 3 * SEGMENT;

/// Confirms records for as long as the log says that there is room for them.
fn fill(log: &Log, leave: u64) -> Vec<Record> {
    let mut records = Vec::new();
    loop {
        let mut room = Room::Soon;
        eventually(|| {
            room = log.room(1100, leave);
            !matches!(room, Room::Soon)
        });
        match room {
            Room::None(cause) if cause.is_disk_full() => return records,
            Room::None(cause) => panic!("{cause}"),
            _ => records.extend(confirm_blocks(log, 1)),
        }
    }
}

#[test]
fn a_full_disk_leaves_the_reserve_and_no_write_that_had_room_fails() {
    for background in [false, true] {
        let (disk, log) = create(&small().background(background));
        disk.set_capacity(20 * SEGMENT);
        log.set_reserve(RESERVE);
        let mut records = fill(&log, RESERVE);
        assert!(log.spare_bytes() >= RESERVE && log.is_starved());

        let from_reserve = fill(&log, 0);
        assert!(from_reserve.len() >= 12 && log.spare_bytes() == 0 && log.check().is_ok());
        records.extend(from_reserve);
        assert_same(&open(&cut_power(&disk.duplicate(0))).1, &records);

        log.publish(&[], &Vec::from_iter(1..=8)).unwrap();
        assert!(fill(&log, RESERVE).len() >= 12, "released segments make room again");
    }
}

#[test]
fn the_reserve_outlasts_a_crash_with_no_byte_free() {
    let (disk, log) = create(&small());
    log.set_reserve(RESERVE);
    log.maintain().unwrap();
    disk.set_capacity(disk.used_bytes());
    assert_eq!(open(&cut_power(&disk)).0.spare_bytes(), log.spare_bytes());
}

#[test]
fn spares_are_surrendered_down_to_what_must_be_left_and_then_made_up_for() {
    let (disk, log) = create(&small());
    log.set_reserve(RESERVE);
    log.maintain().unwrap();
    let (used_bytes, spare_bytes) = (disk.used_bytes(), log.spare_bytes());
    while log.surrender_spare(SEGMENT) {}
    assert_eq!((log.spare_bytes(), disk.used_bytes()), (SEGMENT, used_bytes - spare_bytes + SEGMENT));
    log.set_reserve(RESERVE);
    log.maintain().unwrap();
    assert_eq!(log.spare_bytes(), spare_bytes);
}

#[test]
fn a_lowered_reserve_gives_its_space_back() {
    let (_, log) = create(&small());
    for (reserve, expected) in [(20 * SEGMENT, 22 * SEGMENT), (0, 3 * SEGMENT)] {
        log.set_reserve(reserve);
        log.maintain().unwrap();
        assert_eq!(log.spare_bytes(), expected);
    }
}

#[test]
fn room_for_more_than_a_segment_is_set_aside_or_refused() {
    let (disk, log) = create(&small());
    log.set_reserve(RESERVE);
    eventually(|| matches!(log.room(100_100, RESERVE), Room::Enough));
    disk.set_capacity(disk.used_bytes());
    confirm(&log, payload(0, 100_000));
    assert_matches!(log.room(100_100, RESERVE), Room::None(cause) if cause.is_disk_full());
    assert_matches!(log.room(1000, 0), Room::Enough);
}

#[test]
fn a_limit_counts_the_files_that_were_there_and_is_never_passed() {
    let disk = SimulatedDisk::new(0);
    for limit in [10 * SEGMENT, 20 * SEGMENT] {
        let limited: Arc<dyn Disk> = Arc::new(LimitedDisk::new(Arc::new(disk.clone()), limit));
        let (log, _) = replay_and_finish(small().recover_on(limited).unwrap()).unwrap();
        fill(&log, 0);
        assert_eq!(disk.peak_bytes(), limit);
    }
}
