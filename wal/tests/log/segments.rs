//! Releasing and recycling segments, the root, and what else is in the directory.

use std::assert_matches;
use std::fs;

use restante_wal::{Error, Position};

use crate::support::*;

#[test]
fn segments_are_released_in_any_order() {
    for seed in 0..20 {
        let (disk, log) = create(&small());
        let mut records = confirm_blocks(&log, 4 * 6 + 1);
        let mut order = [1, 2, 3, 4, 5, 6];
        fastrand::Rng::with_seed(seed).shuffle(&mut order);
        for number in order {
            log.publish(&[], &[number]).unwrap();
            for (position, _) in records.extract_if(.., |(position, _)| position.segment() == number) {
                assert_matches!(log.reader().read(position), Err(Error::OutOfRange { .. }));
            }
            records.extend(confirm_blocks(&log, 2));
            assert_readable(&log, &records);

            let mut recovery = recover(&cut_power(&disk.duplicate(seed)), &small()).unwrap();
            assert_same(&replay(&mut recovery, Position::ZERO).unwrap(), &records);
            let later = records.partition_point(|(position, _)| position.segment() < number);
            assert_same(&replay(&mut recovery, Position::new(number, 5000)).unwrap(), &records[later..]);
        }
    }
}

#[test]
fn the_newest_segment_and_unknown_ones_are_not_released() {
    let (disk, log) = create(&small());
    let records = confirm_blocks(&log, 6);
    log.publish(&[], &[0, 1, 1, 2, 3]).unwrap();
    assert_same(&open(&cut_power(&disk)).1, &records[4..]);
}

#[test]
fn disk_use_settles_while_one_old_segment_is_kept() {
    let (disk, log) = create(&small());
    let kept = confirm_blocks(&log, 4);
    for _ in 0..100 {
        confirm_blocks(&log, 4);
        log.maintain().unwrap();
        log.publish(&[], &Vec::from_iter(2..log.end().segment())).unwrap();
        assert!(disk.used_bytes() <= 8 * u64::from(SEGMENT_BYTES));
    }
    assert!(log.spare_bytes() > 0);
    assert_readable(&log, &kept);
}

#[test]
fn the_last_root_comes_back_whatever_its_size() {
    let (disk, log) = create(&small());
    assert!(recover(&disk.duplicate(0), &small()).unwrap().root().is_empty());
    for bytes in [1, 4096, 100_000, 10, 0] {
        let root = payload(bytes as u64, bytes);
        log.publish(&root, &[]).unwrap();
        confirm_blocks(&log, 5);
        let disk = cut_power(&disk.duplicate(0));
        drop(open(&disk));
        assert!(recover(&disk, &small()).unwrap().root() == root);
    }
}

#[test]
fn reopening_with_another_segment_size_keeps_every_record() {
    let (folder, mut records) = (folder(), Vec::new());
    for segment_bytes in [64 << 10, 0, u32::MAX, 20_000, 2 << 20, 16 << 10] {
        let (log, replayed) = open_at(folder.path(), &small().segment_bytes(segment_bytes));
        assert_same(&replayed, &records);
        records
            .extend([100, 30_000, 700_000, 100].map(|bytes| confirm(&log, payload(log.end().into(), bytes))));
        log.maintain().unwrap();
        assert_readable(&log, &records);
    }
}

#[test]
fn unknown_files_are_left_alone() {
    let folder = folder();
    for name in
        ["notes", "1.segment", "+0000009.segment", "00000001.segment.old", "00000001.pack", ".manifest"]
    {
        fs::write(folder.path().join(name), name).unwrap();
    }
    let before = files_at(folder.path());
    for _ in 0..2 {
        let (log, _) = open_at(folder.path(), &small());
        confirm_blocks(&log, 30);
        log.publish(&[], &Vec::from_iter(0..100)).unwrap();
    }
    let after = files_at(folder.path());
    assert!(before.iter().all(|(name, bytes)| after.get(name) == Some(bytes)));
}

#[test]
fn a_stray_file_with_the_highest_number_costs_no_segment() {
    let (disk, log) = create(&small());
    let mut records = confirm_blocks(&log, 6);
    log.close().unwrap();
    disk.edit(&format!("{}.segment", u32::MAX), |bytes| bytes.resize(SEGMENT_BYTES as usize, 0));
    for _ in 0..2 {
        let (log, _) = open(&disk);
        records.extend(confirm_blocks(&log, 20));
    }
    assert_same(&open(&disk).1, &records);
}
