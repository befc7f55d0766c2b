//! Confirmed bytes that change or vanish. Each case is reported, and leaves the directory as it was.

use std::assert_matches;

use restante_wal::disk::{BLOCK_BYTES, Disk, Fault, SimulatedDisk};
use restante_wal::{Error, Finding, Inspection, Log, Position, RECORD_HEADER_BYTES};

use crate::support::*;

/// Two sealed segments, and an active one with two frames.
fn three_segments() -> (SimulatedDisk, Log, Vec<Record>) {
    let (disk, log) = create(&small());
    let records = (0..10).map(|seed| confirm(&log, payload(seed, 20))).collect();
    (disk, log, records)
}

#[track_caller]
fn refusal(disk: &SimulatedDisk) -> Error {
    let before = files(disk);
    let Err(error) = try_open(disk, &small()) else { panic!("the log opened") };
    assert!(files(disk) == before, "the failed open changed the directory");
    error
}

/// Flips a bit in each byte of the frame that holds just this record.
fn assert_flips_are_reported(disk: &SimulatedDisk, log: &Log, (position, payload): &Record) {
    let (name, frame, record) = (file_of(log, *position), block_of(*position), position.offset() as usize);
    for at in frame..record + RECORD_HEADER_BYTES + payload.len() {
        let disk = disk.duplicate(0);
        disk.edit(&name, |bytes| bytes[at] ^= 1 << (at % 8));
        assert_eq!(damage(refusal(&disk)), (name.clone(), if at < record { frame } else { record }));
    }
}

#[test]
fn a_flipped_bit_in_a_sealed_segment_is_reported() {
    let (disk, log, records) = three_segments();
    records[..8].iter().for_each(|record| assert_flips_are_reported(&disk, &log, record));
}

#[test]
fn a_flipped_bit_in_the_active_segment_is_reported_if_a_frame_follows() {
    let (disk, log, records) = three_segments();
    assert_flips_are_reported(&disk, &log, &records[8]);
}

#[test]
fn a_flipped_bit_in_the_last_frame_is_reported_after_a_mark_a_close_or_a_recovery() {
    let (disk, log, records) = three_segments();
    log.maintain().unwrap();
    assert_flips_are_reported(&disk, &log, &records[9]);

    let (disk, log, records) = three_segments();
    log.close().unwrap();
    assert_flips_are_reported(&disk, &log, &records[9]);

    let (disk, _log, records) = three_segments();
    let disk = cut_power(&disk);
    assert_flips_are_reported(&disk, &open(&disk).0, &records[9]);
}

#[test]
fn a_flipped_bit_in_the_last_frame_is_reported_if_the_owner_knows_it_was_durable() {
    let (disk, log, records) = three_segments();
    let (disk, name) = (cut_power(&disk), file_of(&log, log.end()));
    let record = records[9].0.offset() as usize;
    disk.edit(&name, |bytes| bytes[record + 10] ^= 1);
    let error = replay(&mut recover(&disk, &small()).unwrap(), log.durable()).unwrap_err();
    assert_eq!(damage(error), (name, record));
}

#[test]
fn several_wiped_frames_are_not_taken_for_the_end() {
    let (disk, log) = create(&small());
    let records = confirm_blocks(&log, 4);
    let (disk, name) = (cut_power(&disk), file_of(&log, log.end()));
    disk.edit(&name, |bytes| bytes[..block_of(records[3].0)].fill(0));
    assert_eq!(damage(refusal(&disk)), (name, 0));
}

#[test]
fn a_read_of_a_damaged_record_fails_and_its_neighbours_do_not() {
    let (disk, log) = create(&small());
    let (records, end) = append(&log, (0..3).map(|seed| payload(seed, 20)).collect()).unwrap();
    log.commit(end).wait().unwrap();
    let (name, bad) = (file_of(&log, end), records[1].0);
    let expected = (name.clone(), bad.offset() as usize);
    for bit in bad.offset() as usize * 8..records[2].0.offset() as usize * 8 {
        let flip = || disk.edit(&name, |bytes| bytes[bit / 8] ^= 1 << (bit % 8));
        flip();
        assert_eq!(damage(log.reader().read(bad).unwrap_err()), expected);
        let mut found = Vec::new();
        log.reader().read_many(&[0, 1, 2].map(|index| (records[index].0, 20)), |_, payload| {
            found.push(payload.map(<[u8]>::to_vec).map_err(damage));
        });
        assert_eq!(found, [Ok(records[0].1.clone()), Err(expected.clone()), Ok(records[2].1.clone())]);
        flip();
    }
}

#[test]
fn a_shortened_segment_is_reported() {
    let (disk, log, records) = three_segments();
    for (position, payload) in &records {
        let (name, record_end) = (file_of(&log, *position), position.offset() as usize + 8 + payload.len());
        for size in [block_of(*position), record_end] {
            let disk = disk.duplicate(0);
            disk.edit(&name, |bytes| bytes.truncate(size));
            assert_eq!(damage(refusal(&disk)), (name.clone(), size));
        }
    }
}

#[test]
fn a_deleted_segment_is_reported_be_it_the_oldest_a_middle_one_or_the_newest() {
    let (disk, log, _) = three_segments();
    assert_eq!(log.segments().len(), 3);
    for name in log.segments().iter().map(|segment| segment.file.to_string()) {
        let disk = disk.duplicate(0);
        disk.remove(&name).unwrap();
        assert_matches!(refusal(&disk), Error::Missing { path, .. } if path.ends_with(&name));
    }
}

#[test]
fn a_segment_replaced_by_its_neighbour_is_reported() {
    let (disk, log, records) = three_segments();
    let (disk, name) = (cut_power(&disk), file_of(&log, records[4].0));
    let neighbour = bytes_of(&disk, &file_of(&log, records[0].0));
    disk.edit(&name, |bytes| *bytes = neighbour);
    assert_eq!(damage(refusal(&disk)), (name, 0));
}

const HARMS: [fn(&SimulatedDisk, &str); 4] = [
    |disk, name| disk.edit(name, |bytes| bytes[13] ^= 1),
    |disk, name| disk.edit(name, |bytes| bytes[100] ^= 1),
    |disk, name| disk.edit(name, Vec::clear),
    |disk, name| disk.remove(name).unwrap(),
];

#[test]
fn a_frame_from_a_copy_of_the_log_that_went_its_own_way_is_reported() {
    let (disk, log) = create(&small());
    let name = file_of(&log, log.end());
    let [own, other] = [0, 1].map(|seed| {
        let disk = disk.duplicate(0);
        let (log, _) = open(&disk);
        (0..2).for_each(|_| drop(confirm(&log, payload(seed, 20))));
        cut_power(&disk)
    });
    let foreign = bytes_of(&other, &name);
    own.edit(&name, |bytes| bytes[..BLOCK_BYTES].copy_from_slice(&foreign[..BLOCK_BYTES]));
    assert_eq!(damage(refusal(&own)), (name, BLOCK_BYTES));
}

#[test]
fn a_last_frame_from_such_a_copy_is_reported_before_anything_is_written_after_it() {
    let (disk, log) = create(&small());
    let name = file_of(&log, log.end());
    let [own, other] = [0, 1].map(|seed| {
        let disk = disk.duplicate(0);
        let (log, _) = open(&disk);
        confirm(&log, payload(seed, 20));
        log.close().unwrap();
        disk
    });
    own.edit(&name, |bytes| *bytes = bytes_of(&other, &name));
    assert_eq!(damage(refusal(&own)).0, name);

    assert_eq!(inspect(&own).remove(0).0, name);
}

#[test]
fn a_whole_segment_from_such_a_copy_is_reported_by_an_open_and_by_an_inspection() {
    let (disk, log) = create(&small());
    let first = file_of(&log, log.end());
    let [(own, second), (other, _)] = [0, 1].map(|seed| {
        let disk = disk.duplicate(0);
        let (log, _) = open(&disk);
        let records = Vec::from_iter((0..10).map(|_| confirm(&log, payload(seed, 20))));
        (cut_power(&disk), file_of(&log, records[4].0))
    });
    assert_eq!(inspect(&own), []);
    own.edit(&first, |bytes| *bytes = bytes_of(&other, &first));
    assert_eq!(damage(refusal(&own)), (second.clone(), 0));
    assert_eq!(inspect(&own), [(second, 0)]);
}

/// The damaged places that a scan of every segment finds.
fn inspect(disk: &SimulatedDisk) -> Vec<(String, usize)> {
    let (mut inspection, mut places) =
        (Inspection::begin(std::sync::Arc::new(disk.clone())).unwrap(), Vec::new());
    for segment in inspection.segments() {
        let visit = |finding: Finding<'_>| {
            if let Finding::Damage { error, .. } = finding {
                places.push(damage(error));
            }
            Ok::<_, Error>(())
        };
        inspection.scan(Position::new(segment.number, 0), visit).unwrap();
    }
    places
}

#[test]
fn either_copy_of_the_manifest_makes_up_for_the_other_and_mends_it() {
    let (disk, _log, records) = three_segments();
    for harm in HARMS {
        let mut disk = disk.duplicate(0);
        for name in [MANIFESTS[0], MANIFESTS[1], MANIFESTS[0]] {
            assert!(recover(&disk, &small()).unwrap().manifest_damage().is_none());
            harm(&disk, name);
            assert_eq!(damage(recover(&disk, &small()).unwrap().manifest_damage().unwrap()).0, name);
            let (_log, replayed) = open(&disk);
            assert_same(&replayed, &records);
            disk = cut_power(&disk);
        }
    }
}

#[test]
fn harm_to_both_copies_of_the_manifest_is_reported_and_makes_no_new_log() {
    let (disk, _log, _) = three_segments();
    for (first, second) in HARMS.into_iter().flat_map(|first| HARMS.map(|second| (first, second))) {
        let disk = disk.duplicate(0);
        first(&disk, MANIFESTS[0]);
        second(&disk, MANIFESTS[1]);
        let error = refusal(&disk);
        let (Error::Damaged { path, offset: 0, .. } | Error::Missing { path, .. }) = &error else {
            panic!("{error}")
        };
        assert!(MANIFESTS.iter().any(|name| path.ends_with(name)));
    }
}

#[test]
fn a_power_cut_while_a_copy_of_the_manifest_is_mended_loses_nothing() {
    let (disk, log, records) = three_segments();
    log.publish(&payload(0, 2000), &[]).unwrap();
    // The open that mends will record a new end, some sectors into the manifest, so a write can tear.
    let records = [records, confirm_blocks(&log, 100)].concat();
    for (name, harm) in MANIFESTS.into_iter().flat_map(|name| [(name, HARMS[1]), (name, HARMS[3])]) {
        let harmed = disk.duplicate(0);
        harm(&harmed, name);
        harmed.sync().unwrap();
        let (dry_run, before) = (harmed.duplicate(0), harmed.operations());
        let recovery = recover(&dry_run, &small()).unwrap();
        let reading = dry_run.operations() - before;
        let _log = recovery.finish().unwrap();
        for (at, seed) in
            (reading..dry_run.operations() - before).flat_map(|at| (0..30).map(move |s| (at, s)))
        {
            let disk = harmed.duplicate(seed);
            disk.plan(at, Fault::PowerCut);
            assert!(recover(&disk, &small()).unwrap().finish().is_err());
            let mut recovery = recover(&cut_power(&disk), &small())
                .unwrap_or_else(|error| panic!("seed {seed}, I/O {at}: {error}"));
            assert_same(&replay(&mut recovery, records[108].0).unwrap(), &records[108..]);
        }
    }
}
