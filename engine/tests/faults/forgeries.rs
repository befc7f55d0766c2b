//! Stored bytes that pass their checksums and still make no sense, as a bug or bad memory could write them.

use std::assert_matches;
use std::sync::Arc;
use std::time::Duration;

use restante::simulation::{self, SimulatedDisk};
use restante::{Error, Find, Message, Receive, Result, Settlement};
use restante_wal::{Batch, Log};

use crate::support::*;

const HUGE: u64 = u64::MAX - 1;

/// A store whose state is all in its checkpoints, with bodies in a pack and a message in each place.
fn specimen() -> SimulatedDisk {
    let rig = Rig::new();
    let jobs = rig.queue("jobs");
    rig.send(&jobs, 4, 10);
    rig.wait(jobs.send(Message::new("urgent").priority(99))).unwrap();
    rig.wait(jobs.send(Message::new("late").delay(Duration::from_secs(3600)))).unwrap();
    rig.wait(rig.store.outgoing("there")).unwrap();
    rig.pass_segments(2);
    let _locks = rig.lock(&jobs, 2);
    rig.compact();
    rig.disk.duplicate(0)
}

fn open(disk: &SimulatedDisk) -> Result<Rig> {
    Rig::open(disk.clone(), small(), Threads::Without)
}

fn varints(numbers: &[u64]) -> Vec<u8> {
    let digits = |number: &u64| {
        let rests = std::iter::successors(Some(*number), |rest| Some(rest >> 7).filter(|rest| *rest > 0));
        rests.map(|rest| rest as u8 & 0x7F | u8::from(rest >= 0x80) << 7)
    };
    numbers.iter().flat_map(digits).collect()
}

/// The log beneath the store, and the numbers that its root consists of.
fn log_of(disk: &SimulatedDisk) -> (Log, Vec<u64>) {
    let options = restante_wal::Options::new().background(false).segment_bytes(SEGMENT_BYTES as u32);
    let recovery = options.recover_on(Arc::new(disk.clone())).unwrap();
    let number =
        |digits: &[u8]| digits.iter().rev().fold(0, |high, digit| high << 7 | u64::from(digit & 0x7F));
    let root = recovery.root().split_inclusive(|digit| *digit < 0x80).map(number).collect();
    (recovery.finish().unwrap(), root)
}

fn append(disk: &SimulatedDisk, records: &[&[u8]]) {
    let ((log, _), mut batch) = (log_of(disk), Batch::new());
    records.iter().for_each(|record| batch.push(record));
    log.append(&batch).unwrap();
    log.close().unwrap();
}

/// The newest checkpoint's outline, which is the last blob in its file.
struct Outline {
    file: String,
    offset: usize,
    salt: u32,
    payload: Vec<u8>,
}

impl Outline {
    fn of(disk: &SimulatedDisk) -> Outline {
        let (file, (_, root)) = (names(disk, "checkpoint").pop().unwrap(), log_of(&disk.duplicate(0)));
        let bytes = disk.edit(&file, |bytes| bytes.clone());
        let listing = |fields: &&[u64]| {
            fields[..2] == [0, file[..8].parse().unwrap()] && fields[3] == bytes.len() as u64
        };
        let &[_, _, salt, _, _, offset, length] = root.windows(7).find(listing).unwrap() else {
            unreachable!()
        };
        let payload = bytes[offset as usize..][8..length as usize].to_vec();
        Outline { file, offset: offset as usize, salt: salt as u32, payload }
    }

    /// A copy of the store in which `new` stands for these bytes of the outline.
    fn spliced(&self, disk: &SimulatedDisk, old: std::ops::Range<usize>, new: &[u8]) -> SimulatedDisk {
        let payload = [&self.payload[..old.start], new, &self.payload[old.end..]].concat();
        let header = [payload.len() as u32, crc32c::crc32c_append(self.salt ^ self.offset as u32, &payload)];
        let (blob, disk) =
            ([header.map(u32::to_le_bytes).as_flattened(), &payload].concat(), disk.duplicate(0));
        disk.edit(&self.file, |bytes| bytes[self.offset..][..blob.len()].copy_from_slice(&blob));
        disk
    }
}

/// Checks the store and uses it. Gives in words all that went wrong, which must not be a panic.
fn complaints(disk: &SimulatedDisk) -> String {
    let checked = simulation::files(disk.clone()).verify().map(|report| report.damage);
    let worked = open(disk).and_then(|rig| {
        rig.wait(rig.store.stats())?.queues.iter().for_each(|queue| _ = queue.left.total());
        let jobs = rig.store.queue("jobs")?;
        rig.try_send(&jobs, 1, 10)?;
        let receiver = jobs.receiver("test");
        for delivery in rig.wait(receiver.receive_batch(9, Receive::new()))? {
            rig.wait(delivery.settle(Settlement::dead_letter("bad", "")))?;
        }
        rig.store.compact().wait()
    });
    format!("{checked:?} {worked:?}")
}

#[track_caller]
fn assert_heard(complaints: &[String], problems: &[&str]) {
    for problem in problems {
        assert!(complaints.iter().any(|words| words.contains(problem)), "nothing said that {problem}");
    }
    assert_eq!(complaints.iter().find(|words| words.contains("panicked")), None);
}

#[test]
fn any_number_of_the_root_may_be_wrong() {
    let (sound, mut heard) = (specimen(), Vec::new());
    let (_, root) = log_of(&sound.duplicate(0));
    for (place, number) in root.iter().enumerate() {
        for wrong in [0, number + 1, HUGE] {
            let (disk, forged) =
                (sound.duplicate(0), [&root[..place], &[wrong], &root[place + 1..]].concat());
            log_of(&disk).0.publish(&varints(&forged), &[]).unwrap();
            heard.push(complaints(&disk));
        }
    }
    assert_heard(&heard, &["catalog is out of order", "a size that cannot be", "ids that came later"]);
}

#[test]
fn any_number_of_a_checkpoint_may_be_wrong() {
    let (sound, mut heard) = (specimen(), Vec::new());
    let outline = Outline::of(&sound);
    for (place, byte) in outline.payload.iter().enumerate().filter(|(_, byte)| **byte < 0x80) {
        for wrong in [u64::from(byte ^ 1), HUGE] {
            heard.push(complaints(&outline.spliced(&sound, place..place + 1, &varints(&[wrong]))));
        }
    }
    assert_heard(
        &heard,
        &["is out of range", "counters do not fit", "that it cannot have", "does not add up"],
    );
}

#[test]
fn an_outgoing_queue_may_have_any_name() {
    let (sound, name) = (specimen(), b"\x0F$outgoing/there");
    let outline = Outline::of(&sound);
    let place = outline.payload.windows(name.len()).rposition(|bytes| bytes == name).unwrap();
    let rig = open(&outline.spliced(&sound, place..place + name.len(), b"\x01x")).unwrap();
    assert_eq!(rig.store.machines().unwrap(), [""]);
}

/// A record of events that says that so many sends to "jobs" were refused, and only counted.
fn refusals(count: u64) -> Vec<u8> {
    let time = 1_800_000_000_000_u64;
    [&[2][..], &time.to_le_bytes()[..7], b"\x06\x04\x04jobs", &varints(&[time, 0, 1, count, 0, 0])].concat()
}

#[test]
fn a_body_without_its_events_is_damage_to_an_open_and_to_a_check() {
    for records in [&[&b"\0stray"[..]][..], &[b"\0stray", &refusals(1)]] {
        let disk = specimen();
        append(&disk, records);
        let report = simulation::files(disk.clone()).verify().unwrap();
        assert!(matches!(report.damage[..], [Error::Damaged { .. }]), "{report:?}");
        assert_matches!(open(&disk).err(), Some(Error::Damaged { .. }));
    }
}

#[test]
fn a_segment_that_was_released_too_soon_is_damage_to_an_open_and_to_a_check() {
    let rig = Rig::new();
    // Their events fit the state whichever of them are missing.
    (0..40).for_each(|_| rig.wait(rig.store.keys().put("key", "value")).unwrap());
    let disk = rig.disk.duplicate(0);
    let (log, root) = log_of(&disk);
    assert!(log.segments().len() > 2);
    log.publish(&varints(&root), &[2]).unwrap();
    drop(log);
    assert!(!simulation::files(disk.clone()).verify().unwrap().is_sound());
    assert_matches!(open(&disk).err(), Some(Error::Damaged { .. }));
}

#[test]
fn counts_of_refusals_stop_at_the_largest_number() {
    let disk = specimen();
    append(&disk, &[&refusals(HUGE), &refusals(HUGE)]);
    let rig = open(&disk).unwrap();
    rig.compact();
    let trace = rig.wait(rig.store.trace(Find::label("any"))).unwrap();
    assert_eq!(trace.unlisted_sends, u64::MAX);
    let trace = rig.wait(rig.store.trace(Find::queue("jobs"))).unwrap();
    assert!(trace.stories[0].events.iter().any(|event| event.count == u64::MAX));
}

#[test]
fn a_check_gets_past_events_with_impossible_ids_and_counts() {
    // Of "jobs": a send of one message with that id, and a completion of so many from that id on.
    let send = |id| varints(&[0, 4, id, 0, 0, 0, 0, 0, 0, 0, 1, 5, 0]);
    let completion = |id: u64, count: u64| varints(&[1, 4, 0, 1, count << 1, id << 1, 0, 0, 0, 2, 0, 0]);
    let record = |event: Vec<u8>| [&refusals(1)[..8], &event].concat();
    let (late_send, late_completion) = (record(send(u64::MAX)), record(completion((1 << 63) - 1, 2)));
    let vast_completion = record(completion(1, u32::MAX.into()));
    for (records, problem) in [
        (&[&b"\0stray"[..], &late_send][..], "an id is out of range"),
        (&[&late_completion], "an id is out of range"),
        (&[&vast_completion], "not where an event says"),
    ] {
        let disk = specimen();
        append(&disk, records);
        let report = simulation::files(disk.clone()).verify().unwrap();
        assert!(format!("{:?}", report.damage).contains(problem), "{report:?}");
        assert_matches!(open(&disk).err(), Some(Error::Damaged { .. }));
    }
}

#[test]
fn a_salvage_leaves_out_a_name_that_a_queue_cannot_have() {
    // The fields after the name: a plain queue, with a lock of 1 ms and nothing else set.
    let rest = [&[0, 1][..], &[0; 27]].concat();
    for (queue, name) in [(0, &b"\x03own"[..]), (9 << 2, b"\0")] {
        let (disk, copy) = (specimen(), SimulatedDisk::new(0));
        append(&disk, &[&[&refusals(1)[..8], &[3, queue], name, &rest].concat()]);
        let report = simulation::salvage(&simulation::files(disk), &copy).unwrap();
        assert!(format!("{:?}", report.damage).contains("that it cannot have"), "{report:?}");
        assert_eq!(contents(&open(&copy).unwrap().queue("jobs")).len(), 6);
    }
}
