//! Locks, descriptors and threads. A test that counts or limits them runs itself again in a child.

use std::assert_matches;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use restante_wal::{Error, Options};

use crate::support::*;

const FOLDER: &str = "RESTANTE_TEST_FOLDER";

/// The folder that the parent gave, if this process is the child.
fn given_folder() -> Option<PathBuf> {
    env::var_os(FOLDER).map(PathBuf::from)
}

/// Runs one test of this module, with 64 descriptors.
fn child(test: &str, folder: &Path) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", r#"ulimit -n 64 && exec "$0" "$@""#]).arg(env::current_exe().unwrap());
    command.args(["--exact", &format!("processes::{test}"), "--nocapture"]).env(FOLDER, folder);
    command
}

#[track_caller]
fn assert_passes(mut child: Command) {
    let output = child.output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && stdout.contains(" 1 passed"), "{stdout}{stderr}");
}

fn in_child(test: &str, body: impl FnOnce(&Path)) {
    match given_folder() {
        Some(path) => body(&path),
        None => assert_passes(child(test, folder().path())),
    }
}

fn count(path: &str) -> usize {
    fs::read_dir(path).unwrap().count()
}

#[test]
fn a_second_open_is_refused_in_this_process_in_another_and_through_a_symlink() {
    let assert_in_use = |path: &Path| assert_matches!(small().recover(path), Err(Error::InUse { .. }));
    if let Some(path) = given_folder() {
        return assert_in_use(&path);
    }
    let folder = folder();
    let (path, link) = (folder.path().join("log"), folder.path().join("link"));
    let (log, _) = open_at(&path, &small());
    let mut records = confirm_blocks(&log, 5);
    std::os::unix::fs::symlink(&path, &link).unwrap();
    let before = files_at(&path);
    thread::scope(|scope| {
        scope.spawn(|| assert_in_use(&path));
        scope.spawn(|| assert_in_use(&link));
        assert_passes(child(
            "a_second_open_is_refused_in_this_process_in_another_and_through_a_symlink",
            &path,
        ));
    });
    assert!(files_at(&path) == before);
    records.extend(confirm_blocks(&log, 1));
    log.close().unwrap();
    assert_same(&open_at(&link, &small()).1, &records);
}

#[test]
fn five_hundred_segments_need_no_more_than_64_descriptors() {
    in_child("five_hundred_segments_need_no_more_than_64_descriptors", |path| {
        let options = small().background(true);
        let (log, _) = open_at(path, &options);
        let mut records: Vec<_> = (0..500).map(|seed| confirm(&log, payload(seed, 13_000))).collect();
        assert!(log.segments().len() >= 500);
        drop(log);
        let (log, replayed) = open_at(path, &options);
        assert_same(&replayed, &records);
        fastrand::Rng::with_seed(1).shuffle(&mut records);
        assert_readable(&log, &records);
    });
}

#[test]
fn running_out_of_descriptors_is_not_taken_for_damage() {
    in_child("running_out_of_descriptors_is_not_taken_for_damage", |path| {
        let records = confirm_blocks(&open_at(path, &small()).0, 10);
        let mut hoard: Vec<_> = std::iter::from_fn(|| fs::File::open(path).ok()).collect();
        let mut refusals = 0;
        let (log, replayed) = loop {
            match small().recover(path).and_then(replay_and_finish) {
                Ok(opened) => break opened,
                Err(error) => assert!(matches!(error, Error::Io { .. }), "{error}"),
            }
            hoard.pop().unwrap();
            refusals += 1;
        };
        assert!(refusals > 1);
        assert_same(&replayed, &records);
        hoard.extend(std::iter::from_fn(|| fs::File::open(path).ok()));
        assert_matches!(log.reader().read(records[0].0), Err(Error::Io { .. }));
        drop(hoard);
        assert_readable(&log, &records);
    });
}

#[test]
fn a_thousand_reopens_amid_spawned_children_leave_no_thread_or_descriptor() {
    in_child("a_thousand_reopens_amid_spawned_children_leave_no_thread_or_descriptor", |path| {
        let before = (count("/proc/self/task"), count("/proc/self/fd"));
        thread::scope(|scope| {
            let reopener = scope.spawn(|| {
                let mut records = Vec::new();
                for _ in 0..1000 {
                    let log = small().background(true).recover(path).unwrap().finish().unwrap();
                    records.extend(confirm_blocks(&log, 1));
                    // Two segments apart, so that a ring is made.
                    assert_readable(&log, &[records[0].clone(), records[records.len() - 1].clone()]);
                }
                assert_same(&open_at(path, &small()).1, &records);
            });
            while !reopener.is_finished() {
                assert!(Command::new("true").status().unwrap().success());
                thread::sleep(Duration::from_millis(1));
            }
        });
        assert_eq!(count("/proc/self/fd"), before.1);
        // A joined thread stays listed for a moment.
        eventually(|| count("/proc/self/task") == before.0);
    });
}

#[test]
fn after_a_sigkill_under_load_the_log_opens_at_once_with_all_that_was_confirmed() {
    let options = Options::new().segment_bytes(64 << 10);
    let body = |index: usize| payload(index as u64, index * 997 % 9000);
    if let Some(path) = given_folder() {
        let (log, records) = open_at(&path, &options);
        // Printing fails once the parent is gone, so this cannot outlive it.
        for index in records.len()..usize::MAX {
            confirm(&log, body(index));
            println!("confirmed {index}");
        }
    }
    let folder = folder();
    for round in 0..8 {
        let test = "after_a_sigkill_under_load_the_log_opens_at_once_with_all_that_was_confirmed";
        let mut child = child(test, folder.path()).stdout(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        let mut confirmed = lines.filter_map(|line| line.split_once("confirmed ")?.1.parse::<usize>().ok());
        let seen = confirmed.nth(10 + 7 * round).unwrap();
        child.kill().unwrap();
        let (_log, records) = open_at(folder.path(), &options);
        assert!(records.len() > confirmed.last().unwrap_or(seen));
        assert!(records.iter().enumerate().all(|(index, (_, payload))| *payload == body(index)));
        child.wait().unwrap();
    }
}

/// No test can cut the real power, so this asks the kernel how the files are open.
#[test]
fn the_active_segment_and_the_manifest_are_open_for_durable_writes() {
    in_child("the_active_segment_and_the_manifest_are_open_for_durable_writes", |path| {
        let log = open_at(path, &small()).0;
        confirm_blocks(&log, 5);
        let (direct, mut names) = (log.directory().io_path().direct, Vec::new());
        for entry in fs::read_dir("/proc/self/fd").unwrap().map(Result::unwrap) {
            let target = fs::read_link(entry.path()).unwrap();
            let Ok(name) = target.strip_prefix(path.canonicalize().unwrap()) else { continue };
            let info = fs::read_to_string(Path::new("/proc/self/fdinfo").join(entry.file_name())).unwrap();
            let flags = info.lines().find_map(|line| line.strip_prefix("flags:")).unwrap();
            let flags = i32::from_str_radix(flags.trim(), 8).unwrap();
            if flags & libc::O_DSYNC != 0 && (flags & libc::O_DIRECT != 0) == direct {
                names.push(name.to_str().unwrap().to_owned());
            }
        }
        names.sort();
        assert_eq!(names, [MANIFESTS[0], MANIFESTS[1], &file_of(&log, log.end())]);
    });
}
