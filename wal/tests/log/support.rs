//! What the tests share: small logs, recognizable payloads, and ways to look behind a log's back.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use restante_wal::disk::{BLOCK_BYTES, Fault, SimulatedDisk};
use restante_wal::{Batch, Error, Log, Options, Position, RECORD_HEADER_BYTES, Recovery, Result};
use tempfile::TempDir;

pub const SEGMENT_BYTES: u32 = 16 << 10;
pub const SECTOR_BYTES: usize = 512;
pub const FRAME_HEADER_BYTES: usize = 44;
pub const MANIFESTS: [&str; 2] = ["00000001.manifest", "00000002.manifest"];
/// Only turns a hang into a failure; no test needs nearly this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub type Record = (Position, Vec<u8>);

/// Segments of four blocks, and no threads.
pub fn small() -> Options {
    Options::new().segment_bytes(SEGMENT_BYTES).background(false)
}

/// Beside the build, since the system's temporary directory is often in memory.
pub fn folder() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

pub fn payload(seed: u64, bytes: usize) -> Vec<u8> {
    let mut payload = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut payload);
    payload
}

/// Appends the payloads as one batch, and gives the records and their end.
pub fn append(log: &Log, payloads: Vec<Vec<u8>>) -> Result<(Vec<Record>, Position)> {
    let mut batch = Batch::new();
    payloads.iter().for_each(|payload| batch.push(payload));
    let span = log.append(&batch)?;
    let (mut records, mut position) = (Vec::new(), span.start);
    for payload in payloads {
        let next = position.advanced((RECORD_HEADER_BYTES + payload.len()) as u32);
        records.push((position, payload));
        position = next;
    }
    assert_eq!(position, span.end);
    Ok((records, span.end))
}

pub fn try_confirm(log: &Log, payload: Vec<u8>) -> Result<Record> {
    let (mut records, end) = append(log, vec![payload])?;
    log.commit(end).wait()?;
    Ok(records.remove(0))
}

pub fn confirm(log: &Log, payload: Vec<u8>) -> Record {
    try_confirm(log, payload).unwrap()
}

/// Confirms equal-sized records, each in a block of its own, so four fill a small segment.
pub fn confirm_blocks(log: &Log, count: usize) -> Vec<Record> {
    (0..count).map(|_| confirm(log, payload(log.end().into(), 1000))).collect()
}

pub fn replay(recovery: &mut Recovery, from: Position) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    recovery.replay(from, |position, payload| {
        records.push((position, payload.to_vec()));
        Ok::<_, Error>(())
    })?;
    Ok(records)
}

pub fn replay_and_finish(mut recovery: Recovery) -> Result<(Log, Vec<Record>)> {
    let records = replay(&mut recovery, Position::ZERO)?;
    Ok((recovery.finish()?, records))
}

pub fn recover(disk: &SimulatedDisk, options: &Options) -> Result<Recovery> {
    options.recover_on(Arc::new(disk.clone()))
}

pub fn try_open(disk: &SimulatedDisk, options: &Options) -> Result<(Log, Vec<Record>)> {
    replay_and_finish(recover(disk, options)?)
}

pub fn open(disk: &SimulatedDisk) -> (Log, Vec<Record>) {
    try_open(disk, &small()).unwrap()
}

pub fn create(options: &Options) -> (SimulatedDisk, Log) {
    let disk = SimulatedDisk::new(0);
    let (log, _) = try_open(&disk, options).unwrap();
    (disk, log)
}

pub fn open_at(path: &Path, options: &Options) -> (Log, Vec<Record>) {
    replay_and_finish(options.recover(path).unwrap()).unwrap()
}

pub fn cut_power(disk: &SimulatedDisk) -> SimulatedDisk {
    disk.restart(Fault::PowerCut)
}

/// The name of the file that holds a position.
pub fn file_of(log: &Log, position: Position) -> String {
    log.segments().iter().find(|segment| segment.number == position.segment()).unwrap().file.to_string()
}

pub fn block_of(position: Position) -> usize {
    position.offset() as usize / BLOCK_BYTES * BLOCK_BYTES
}

pub fn bytes_of(disk: &SimulatedDisk, name: &str) -> Vec<u8> {
    disk.edit(name, |bytes| bytes.clone())
}

pub fn files(disk: &SimulatedDisk) -> BTreeMap<String, Vec<u8>> {
    disk.names().into_iter().map(|name| (name.clone(), bytes_of(disk, &name))).collect()
}

pub fn files_at(path: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = fs::read_dir(path).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
}

/// Compares without printing the payloads.
#[track_caller]
pub fn assert_same(found: &[Record], expected: &[Record]) {
    let outline = |records: &[Record]| -> Vec<_> {
        records.iter().map(|(position, payload)| (*position, payload.len())).collect()
    };
    assert_eq!(outline(found), outline(expected));
    assert!(found == expected, "the payloads differ");
}

/// Reads the records one by one, and then together.
#[track_caller]
pub fn assert_readable(log: &Log, records: &[Record]) {
    let mut reader = log.reader();
    for (position, payload) in records {
        assert!(reader.read(*position).unwrap() == payload, "at {position}");
    }
    let wanted: Vec<_> =
        records.iter().map(|(position, payload)| (*position, payload.len() as u32)).collect();
    let mut visits = vec![0; records.len()];
    reader.read_many(&wanted, |index, payload| {
        assert!(payload.unwrap() == records[index].1, "at {}", records[index].0);
        visits[index] += 1;
    });
    assert!(visits.iter().all(|visits| *visits == 1));
}

/// The file and the offset that an error reports as damaged.
#[track_caller]
pub fn damage(error: Error) -> (String, usize) {
    let Error::Damaged { path, offset, .. } = error else { panic!("not damage: {error}") };
    (path.file_name().unwrap().to_str().unwrap().to_owned(), offset as usize)
}

#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "it never came about");
        thread::sleep(Duration::from_millis(2));
    }
}

pub fn without_hanging(test: impl FnOnce() + Send + 'static) {
    let (running, ended) = mpsc::channel::<()>();
    let thread = thread::spawn(move || {
        let _running = running;
        test();
    });
    assert_eq!(ended.recv_timeout(PATIENCE), Err(mpsc::RecvTimeoutError::Disconnected), "the test hangs");
    thread.join().unwrap();
}
