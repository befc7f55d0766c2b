//! Writes that reached the disk in part, and bytes that only look like frames.

use restante_wal::disk::{BLOCK_BYTES, Fault, SimulatedDisk};
use restante_wal::{Log, RECORD_HEADER_BYTES};

use crate::support::*;

/// Confirms the payloads in one frame. For each subset of its sectors, `check` gets a disk that kept
/// just those, the frame's records if it is whole, and whether its header is there.
fn each_tear(
    disk: &SimulatedDisk,
    log: &Log,
    payloads: Vec<Vec<u8>>,
    mut check: impl FnMut(SimulatedDisk, &[Record], bool),
) {
    let before = files(disk);
    let (records, end) = append(log, payloads).unwrap();
    log.commit(end).wait().unwrap();
    let (name, start) = (file_of(log, end), block_of(records[0].0));
    let sectors = (end.offset() as usize - start).div_ceil(SECTOR_BYTES);
    for lost in 0..1_u32 << sectors {
        let torn = disk.duplicate(0);
        torn.edit(&name, |bytes| {
            for sector in (0..sectors).filter(|sector| lost >> sector & 1 == 1) {
                let range = start + sector * SECTOR_BYTES..start + (sector + 1) * SECTOR_BYTES;
                bytes[range.clone()].copy_from_slice(&before[&name][range]);
            }
        });
        check(torn, if lost == 0 { &records } else { &[] }, lost & 1 == 0);
    }
}

#[test]
fn any_subset_of_the_last_writes_sectors_leaves_the_batch_whole_or_absent() {
    let (disk, log) = create(&small());
    let earlier = confirm_blocks(&log, 1);
    let frame_bytes = FRAME_HEADER_BYTES + 3 * (RECORD_HEADER_BYTES + 1600);
    each_tear(&disk, &log, (0..3).map(|seed| payload(seed, 1600)).collect(), |disk, last, has_header| {
        let (log, mut records) = open(&disk);
        assert_same(&records, &[&earlier, last].concat());
        assert_eq!(log.cut_bytes() as usize, if has_header && last.is_empty() { frame_bytes } else { 0 });
        records.extend(confirm_blocks(&log, 1));
        assert_same(&open(&cut_power(&disk)).1, &records);
    });
}

#[test]
fn a_recycled_file_gives_back_none_of_its_equal_sized_records() {
    let (disk, log) = create(&small());
    let first = confirm_blocks(&log, 8);
    let recycled = file_of(&log, first[0].0);
    log.publish(&[], &[1]).unwrap();
    let mut kept = first[4..].to_vec();
    for seed in 0..4 {
        let mut whole = Vec::new();
        each_tear(&disk, &log, vec![payload(seed, 1000)], |disk, last, _| {
            assert_same(&open(&disk).1, &[&kept, last].concat());
            whole.extend_from_slice(last);
        });
        assert_eq!(file_of(&log, log.end()), recycled);
        kept.extend(whole);
    }
}

#[test]
fn a_frame_that_was_cut_stays_cut_even_if_it_is_whole_again() {
    let (disk, log) = create(&small());
    let records = confirm_blocks(&log, 2);
    let (name, in_last) = (file_of(&log, log.end()), records[1].0.offset() as usize + 600);
    let (disk, whole) = (cut_power(&disk), bytes_of(&disk, &name));
    disk.edit(&name, |bytes| bytes[in_last] ^= 1);
    let (_log, replayed) = open(&disk);
    assert_same(&replayed, &records[..1]);

    let disk = cut_power(&disk);
    disk.edit(&name, |bytes| *bytes = whole);
    assert_same(&open(&disk).1, &records[..1]);
}

#[test]
fn records_of_a_cut_write_do_not_mix_with_those_of_the_next() {
    // Each record ends with its sector, so a mix of sectors holds only records that pass their checksums.
    let payloads = |seed: u64| {
        let bytes = SECTOR_BYTES - RECORD_HEADER_BYTES;
        vec![payload(seed, bytes - FRAME_HEADER_BYTES), payload(seed + 1, bytes), payload(seed + 2, bytes)]
    };
    let (disk, log) = create(&small());
    let name = file_of(&log, log.end());
    each_tear(&disk, &log, payloads(0), |disk, _, _| {
        let torn = bytes_of(&disk, &name);
        let (log, earlier) = open(&disk);
        // As if the drive had lost the zeros that the open wrote.
        disk.edit(&name, |bytes| *bytes = torn);
        each_tear(&disk, &log, payloads(10), |disk, last, _| {
            assert_same(&open(&disk).1, &[&earlier, last].concat());
        });
    });
}

#[test]
fn a_record_of_a_cut_write_is_not_read_in_place_of_one_whose_write_was_lost() {
    // The second record lies alone in the second sector.
    let payloads = |seed| {
        let first = SECTOR_BYTES - FRAME_HEADER_BYTES - RECORD_HEADER_BYTES;
        vec![payload(seed, first), payload(seed, 100), payload(seed, SECTOR_BYTES)]
    };
    let (disk, log) = create(&small());
    let name = file_of(&log, log.end());
    each_tear(&disk, &log, payloads(0), |disk, _, _| {
        let (log, _) = open(&disk);
        let before = bytes_of(&disk, &name);
        let (records, end) = append(&log, payloads(1)).unwrap();
        log.commit(end).wait().unwrap();
        disk.edit(&name, |bytes| *bytes = before);
        assert!(records.iter().all(|(position, _)| log.reader().read(*position).is_err()));
    });
}

#[test]
fn a_segment_file_in_a_payload_is_not_taken_for_frames() {
    let (other_disk, other) = create(&small());
    confirm_blocks(&other, 4);
    let segment = bytes_of(&other_disk, &file_of(&other, other.end()));
    // Its frames land at the very positions that they name, in a log of the same epoch.
    let body = segment[FRAME_HEADER_BYTES + RECORD_HEADER_BYTES..].to_vec();
    let (disk, log) = create(&small());
    let record = confirm(&log, body);
    let name = file_of(&log, record.0);
    assert!(bytes_of(&disk, &name)[BLOCK_BYTES..] == segment[BLOCK_BYTES..]);

    let whole = disk.duplicate(0);
    assert_same(&replay(&mut recover(&whole, &small()).unwrap(), log.end()).unwrap(), &[]);
    assert_same(&open(&whole).1, &[record]);

    let disk = cut_power(&disk);
    disk.edit(&name, |bytes| bytes[..SECTOR_BYTES].fill(0));
    let (log, replayed) = open(&disk);
    assert_same(&replayed, &[]);
    let records = confirm_blocks(&log, 1);
    assert_same(&open(&cut_power(&disk)).1, &records);
}

#[test]
fn an_unfinished_update_of_the_manifest_that_lands_on_the_last_frame_looks_like_a_torn_write() {
    let hit = (0..1000).find_map(|seed| {
        let disk = SimulatedDisk::new(seed);
        let (log, _) = open(&disk);
        let (records, before) = (confirm_blocks(&log, 2), bytes_of(&disk, MANIFESTS[0]));
        disk.plan(0, Fault::MisdirectedWrite);
        log.publish(b"root", &[]).err()?;
        // The power goes before the other copy is written.
        let (disk, harmed) = (cut_power(&disk), disk.harmed_names());
        let other = MANIFESTS.into_iter().find(|name| !harmed.iter().any(|harmed| harmed == name))?;
        disk.edit(other, |bytes| *bytes = before);
        Some((disk.harmed_tail().unwrap()?.without, disk, records))
    });
    let (without, disk, records) = hit.unwrap();
    assert_eq!(recover(&disk.healed(), &small()).unwrap().root(), b"root");
    for disk in [disk, without] {
        assert_eq!(recover(&disk, &small()).unwrap().root(), b"");
        assert_same(&open(&disk).1, &records[..1]);
    }
}
