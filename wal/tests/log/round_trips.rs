//! Appending, reading by position and replaying, where nothing goes wrong.

use std::assert_matches;

use restante_wal::disk::Fault;
use restante_wal::{Batch, Error, Options, Position, RECORD_HEADER_BYTES};

use crate::support::*;

#[test]
fn records_of_every_awkward_size_come_back_from_the_real_disk() {
    let around_a_block = 4096 - FRAME_HEADER_BYTES - 2 * RECORD_HEADER_BYTES - 1..=4097;
    let over_a_frame_and_a_segment = [(4 << 20) + 1, (6 << 20) + 1];
    let sizes = [0, 1, 0].into_iter().chain(around_a_block).chain([65_535, 65_536, 65_537]);
    let sizes: Vec<usize> = sizes.chain(over_a_frame_and_a_segment).chain([0]).collect();
    let (folder, options) = (folder(), Options::new().segment_bytes(6 << 20));
    let (log, _) = open_at(folder.path(), &options);
    let mut records: Vec<_> =
        sizes.iter().map(|&bytes| confirm(&log, payload(bytes as u64, bytes))).collect();
    // Packed together, their headers and ends fall elsewhere in the blocks.
    for &bytes in &sizes {
        records.extend(append(&log, vec![payload(!bytes as u64, bytes)]).unwrap().0);
    }
    log.commit(log.end()).wait().unwrap();
    assert_readable(&log, &records);
    log.close().unwrap();

    let (log, replayed) = open_at(folder.path(), &options);
    assert_same(&replayed, &records);
    fastrand::Rng::with_seed(1).shuffle(&mut records);
    assert_readable(&log, &records);
}

#[test]
fn a_record_header_may_straddle_a_block_boundary() {
    let (_disk, log) = create(&small());
    for before_boundary in 0..=RECORD_HEADER_BYTES {
        let filler = payload(1, 4096 - FRAME_HEADER_BYTES - RECORD_HEADER_BYTES - before_boundary);
        let (records, end) = append(&log, vec![filler, payload(2, 100)]).unwrap();
        log.commit(end).wait().unwrap();
        assert_readable(&log, &records);
    }
}

#[test]
fn batches_appended_together_follow_one_another() {
    let (disk, log) = create(&small());
    let (mut first, mut second) = (Batch::new(), Batch::new());
    first.push(b"one");
    second.push_joined(b"t", b"wo");
    let span = log.append_all(&[&first, &Batch::new(), &second]).unwrap();
    assert_eq!(log.unwritten_bytes(), 22);
    log.close().unwrap();
    assert_eq!((log.unwritten_bytes(), log.durable()), (0, span.end));
    assert_same(&open(&disk).1, &[(span.start, b"one".to_vec()), (span.start.advanced(11), b"two".to_vec())]);
}

#[test]
fn a_batch_over_the_limit_is_refused_and_the_log_goes_on() {
    let (_disk, log) = create(&small());
    let mut batch = Batch::new();
    batch.push(&vec![0; 1 << 20]);
    assert_matches!(log.append_all(&[&batch; 1024]), Err(Error::TooLarge { .. }));
    assert_readable(&log, &confirm_blocks(&log, 1));
}

/// A batch at the limit and one more would make a frame that recovery refuses.
#[test]
fn an_oversized_batch_shares_its_frame_with_no_other() {
    let (_disk, log) = create(&small());
    let (_, end) = append(&log, vec![payload(1, SEGMENT_BYTES as usize)]).unwrap();
    let (next, _) = append(&log, vec![payload(2, 1)]).unwrap();
    assert!(next[0].0 > end);
}

#[test]
fn what_is_not_durable_yet_is_out_of_range() {
    let (_disk, log) = create(&small());
    let confirmed = confirm(&log, payload(1, 10));
    let (waiting, end) = append(&log, vec![payload(2, 10)]).unwrap();
    assert!(!log.commit(end).is_durable());
    assert_matches!(log.commit(end.advanced(1)).wait(), Err(Error::OutOfRange { .. }));
    let wanted =
        [waiting[0].0, confirmed.0, Position::ZERO, Position::new(1, u32::MAX), Position::new(9, 44)];
    let mut visits = 0;
    log.reader().read_many(&wanted.map(|position| (position, 10)), |index, payload| {
        visits += 1;
        assert_eq!(matches!(payload, Err(Error::OutOfRange { .. })), index != 1);
        assert_eq!(matches!(log.reader().read(wanted[index]), Err(Error::OutOfRange { .. })), index != 1);
    });
    assert_eq!(visits, wanted.len());
}

#[test]
fn a_position_inside_a_record_gives_no_payload() {
    let (_disk, log) = create(&small());
    let (position, _) = confirm(&log, vec![0; 100]);
    assert!((1..100).all(|bytes| log.reader().read(position.advanced(bytes)).is_err()));
}

#[test]
fn replay_starts_at_any_position_that_was_durable() {
    let (mut disk, mut log) = create(&small());
    let (mut records, mut starts) = (Vec::new(), vec![Position::ZERO, log.end()]);
    let mut chance = fastrand::Rng::with_seed(1);
    for round in 0..60 {
        let bytes = chance.choice([0, 30, 4096 - FRAME_HEADER_BYTES - 8, 5000, 20_000]).unwrap();
        let payloads = (0..chance.u64(1..3)).map(|seed| payload(seed + round, bytes)).collect();
        let (appended, end) = append(&log, payloads).unwrap();
        starts.extend(appended.iter().map(|(position, _)| *position).chain([end]));
        records.extend(appended);
        match chance.u8(..6) {
            0 | 1 => log.commit(end).wait().unwrap(),
            2 => log.maintain().unwrap(),
            3 => {
                log.commit(end).wait().unwrap();
                disk = cut_power(&disk);
                log = open(&disk).0;
            }
            _ => {}
        }
        starts.push(log.end());
    }
    records.extend(confirm_blocks(&log, 2));
    starts.push(log.end());
    let crashed = disk.duplicate(0);
    log.close().unwrap();

    for (disk, &from) in
        [&crashed, &disk].into_iter().flat_map(|disk| starts.iter().map(move |at| (disk, at)))
    {
        let disk = disk.duplicate(0);
        let mut recovery = recover(&disk, &small()).unwrap();
        let first = records.partition_point(|(position, _)| *position < from);
        assert_same(&replay(&mut recovery, from).unwrap(), &records[first..]);
        // The chain of frames must go on unbroken, however little of it this replay saw.
        let log = recovery.finish().unwrap();
        let expected = [records[records.len() - 1].clone(), confirm(&log, payload(0, 10))];
        let mut recovery = recover(&disk.restart(Fault::Kill), &small()).unwrap();
        assert_same(&replay(&mut recovery, expected[0].0).unwrap(), &expected);
    }
}

#[test]
fn replay_from_the_end_of_a_large_frame_takes_few_reads() {
    let options = Options::new().background(false);
    let (disk, log) = create(&options);
    confirm_blocks(&log, 1);
    confirm(&log, payload(1, 3 << 20));
    let mut recovery = recover(&cut_power(&disk), &options).unwrap();
    let before = disk.operations();
    assert_same(&replay(&mut recovery, log.durable()).unwrap(), &[]);
    assert!(disk.operations() - before < 40, "{} reads", disk.operations() - before);
}

#[test]
fn replay_from_beyond_the_end_is_refused() {
    let (disk, log) = create(&small());
    confirm_blocks(&log, 2);
    let crashed = disk.duplicate(0);
    log.close().unwrap();
    for disk in [crashed, disk] {
        for from in [log.end().advanced(1), log.end().advanced(5000), Position::new(2, 0), u64::MAX.into()] {
            assert!(replay(&mut recover(&disk, &small()).unwrap(), from).is_err(), "from {from}");
        }
    }
}

#[test]
fn a_replay_that_is_skipped_or_given_up_loses_nothing() {
    let (disk, log) = create(&small());
    let mut records = confirm_blocks(&log, 6);
    let disk = cut_power(&disk);
    let mut recovery = recover(&disk, &small()).unwrap();
    assert_matches!(recovery.replay(Position::ZERO, |_, _| Err(Error::Closed)), Err(Error::Closed));
    let log = recovery.finish().unwrap();
    records.extend(confirm_blocks(&log, 1));
    assert_same(&open(&cut_power(&disk)).1, &records);
}

#[test]
fn a_closed_log_refuses_changes() {
    let (_disk, log) = create(&small());
    log.close().unwrap();
    log.close().unwrap();
    assert_matches!(log.append(&Batch::new()), Err(Error::Closed));
    assert_matches!(log.publish(b"root", &[]), Err(Error::Closed));
    assert_matches!(log.maintain(), Err(Error::Closed));
}

#[test]
fn a_log_is_made_only_where_the_options_allow_it() {
    let (folder, existing) = (folder(), small().create(false));
    let path = folder.path().join("deep/below");
    for path in [folder.path(), &path] {
        assert_matches!(existing.recover(path), Err(Error::NotFound { .. }));
    }
    assert!(files_at(folder.path()).is_empty());
    let uuid = open_at(&path, &small()).0.uuid();
    let (log, _) = open_at(&path, &existing);
    assert_eq!((log.uuid(), log.epoch()), (uuid, 2));
}
