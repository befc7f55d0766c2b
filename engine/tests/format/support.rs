//! The fixtures: a folder for each store, with each file compressed, since most of a small store is zeros.

use std::collections::BTreeMap;
use std::fs;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use restante::simulation::SimulatedDisk;
use restante::{LogEntry, ManualClock, Options, Pending, StoreFiles};
use tempfile::TempDir;

pub const NOW: Duration = Duration::ZERO;
pub const SECOND: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_hours(1);
/// When the fixtures begin, in 2096. No test of them looks at the real clock.
pub const BORN_MILLIS: u64 = 4_000_000_000_000;

/// By name.
pub type Files = BTreeMap<String, Vec<u8>>;

pub trait Done<T> {
    fn done(self) -> T;
}

impl<T> Done<T> for Pending<T> {
    #[track_caller]
    fn done(self) -> T {
        self.wait().unwrap()
    }
}

pub fn born() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(BORN_MILLIS)
}

/// On a clock that stands soon after the last call in any fixture.
pub fn soon_after() -> Options {
    Options::new().create(false).clock(ManualClock::new(born() + 200 * SECOND))
}

fn path_of(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format/fixtures").join(name)
}

pub fn files_in(folder: &Path) -> Files {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())).collect()
}

pub fn files_on(disk: &SimulatedDisk) -> Files {
    disk.names().into_iter().map(|name| (name.clone(), disk.edit(&name, |bytes| bytes.clone()))).collect()
}

pub fn load(fixture: &str) -> Files {
    let unpack = |(name, bytes): (String, Vec<u8>)| {
        (name.strip_suffix(".zst").unwrap().to_owned(), zstd::decode_all(&bytes[..]).unwrap())
    };
    files_in(&path_of(fixture)).into_iter().map(unpack).collect()
}

/// Only on request, so that a run of all the ignored tests leaves the fixtures alone.
pub fn save(fixture: &str, files: &Files) {
    if std::env::var("RESTANTE_WRITE_FIXTURES").is_err() {
        return;
    }
    let folder = path_of(fixture);
    if folder.exists() {
        fs::remove_dir_all(&folder).unwrap();
    }
    fs::create_dir_all(&folder).unwrap();
    for (name, bytes) in files {
        fs::write(folder.join(format!("{name}.zst")), zstd::bulk::compress(bytes, 9).unwrap()).unwrap();
    }
}

pub fn folder_with(files: &Files) -> TempDir {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.path().join(name), bytes).unwrap());
    folder
}

pub fn dump(store: &StoreFiles) -> Vec<LogEntry> {
    let mut entries = Vec::new();
    let note = |entry: restante::Result<LogEntry>| {
        entries.push(entry.unwrap());
        ControlFlow::Continue(())
    };
    store.dump(note).unwrap();
    entries
}

/// Holds a text against a file in `expected`, which no test writes.
#[track_caller]
pub fn assert_reads(found: &str, name: &str) {
    let expected = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format/expected").join(name);
    if fs::read_to_string(&expected).unwrap() != found {
        let kept = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        fs::write(&kept, found).unwrap();
        panic!("the store reads otherwise: diff {} {}", expected.display(), kept.display());
    }
}

pub fn varint(number: u64) -> Vec<u8> {
    let rests = std::iter::successors(Some(number), |rest| Some(rest >> 7).filter(|rest| *rest > 0));
    rests.map(|rest| rest as u8 & 0x7F | u8::from(rest >= 0x80) << 7).collect()
}

/// The bytes, and then their checksum.
pub fn sealed(parts: &[&[u8]]) -> Vec<u8> {
    let bytes = parts.concat();
    [&bytes[..], &crc32c::crc32c(&bytes).to_le_bytes()].concat()
}
