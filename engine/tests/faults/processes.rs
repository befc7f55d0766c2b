//! Real files, descriptors and threads. A test that counts or limits them runs itself again in a child.

use std::path::Path;
use std::process::Command;
use std::{env, fs, thread};

use restante::{Message, QueueOptions, Receive, Store};
use tempfile::TempDir;

use crate::support::*;

const FOLDER: &str = "RESTANTE_TEST_FOLDER";

/// Beside the build, since the system's temporary directory is often in memory.
fn folder() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

/// For a test whose time would all go into flushes that prove nothing.
fn folder_in_memory() -> TempDir {
    tempfile::tempdir_in("/dev/shm").unwrap_or_else(|_| folder())
}

/// Runs the calling test alone in a process with 64 descriptors.
fn in_child(folder: fn() -> TempDir, body: impl FnOnce(&Path)) {
    if let Some(path) = env::var_os(FOLDER) {
        return body(path.as_ref());
    }
    let (folder, mut child) = (folder(), Command::new("sh"));
    child.args(["-c", r#"ulimit -n 64 && exec "$0" "$@""#]).arg(env::current_exe().unwrap());
    child.args(["--exact", thread::current().name().unwrap(), "--nocapture"]).env(FOLDER, folder.path());
    let output = child.output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && stdout.contains(" 1 passed"), "{stdout}{stderr}");
}

fn count(path: impl AsRef<Path>) -> usize {
    fs::read_dir(path).unwrap().count()
}

#[test]
fn ten_thousand_queues_and_five_hundred_segments_work_with_64_descriptors() {
    in_child(folder, |path| {
        let reports = Reports::default();
        let (options, body) = (reports.hook(small()), noise(3400));
        let store = options.open(path).unwrap();
        let created =
            Vec::from_iter((0..10_000).map(|n| store.create_queue(&n.to_string(), QueueOptions::new())));
        let sends = created.into_iter().map(|queue| queue.wait().unwrap().send(Message::new(body.clone())));
        let ids = Vec::from_iter(Vec::from_iter(sends).into_iter().map(|sent| sent.wait().unwrap().id));
        assert!(store.stats().wait().unwrap().disk.total() > 500 * SEGMENT_BYTES && count(path) > 500);
        drop(store);

        let store = options.open(path).unwrap();
        // A stride that visits every queue, and another segment each time.
        let completions = Vec::from_iter((0..10_000).map(|n| n * 3001 % 10_000).map(|n| {
            let receiver = store.queue(&n.to_string()).unwrap().receiver("test");
            let delivery = receiver.receive(Receive::new()).wait().unwrap().unwrap();
            assert!(delivery.id() == ids[n] && *delivery.body() == body);
            (delivery.complete(), delivery)
        }));
        completions.into_iter().for_each(|(completion, _)| completion.wait().unwrap());
        assert!(!reports.any(|error| panic!("{error}")));
    });
}

#[test]
fn a_thousand_reopens_leave_no_thread_or_descriptor() {
    in_child(folder_in_memory, |path| {
        let counts = || (count("/proc/self/task"), count("/proc/self/fd"));
        let before = counts();
        for round in 0..1000 {
            let store = small().open(path).unwrap();
            let queue = store.create_queue("orders", QueueOptions::new()).wait().unwrap();
            let delivery = queue.receiver("test").receive(Receive::new().delete()).wait().unwrap();
            assert_eq!(delivery.is_some(), round > 0);
            drop(queue.send(Message::new("next")));
        }
        // A thread that was joined stays listed for a moment.
        eventually(|| counts() == before);
        assert!(count(path) < 30, "{} files", count(path));
    });
}

#[test]
fn a_new_store_takes_less_than_ten_megabytes() {
    let folder = folder();
    let store = Store::open(folder.path()).unwrap();
    let queue = store.create_queue("orders", QueueOptions::new()).wait().unwrap();
    queue.send(Message::new("hello")).wait().unwrap();
    eventually(|| store.stats().wait().unwrap().disk.reserve >= 5 << 20);
    store.close().unwrap();
    let sizes = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len());
    assert!(sizes.sum::<u64>() < 10_000_000);
}
