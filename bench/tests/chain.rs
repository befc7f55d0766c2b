//! Runs a short chain without cuts, and shows that its check notices a loss, a repeat and an undone commit.

use std::fs;
use std::process::Command;

use restante::{Queue, Receive, Store};
use tempfile::TempDir;

fn chain(folder: &TempDir, arguments: &[&str]) -> Result<(), String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_restante-bench"));
    command.current_dir(folder).arg("chain").args(arguments).args(["store", "notes", "--messages=200"]);
    let output = command.output().expect("the command starts");
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into_owned()) }
}

/// What the check says once a finished chain has been changed behind its back.
fn complaint_after(change: impl FnOnce(&TempDir)) -> String {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a temporary folder");
    assert_eq!(chain(&folder, &["run"]), Ok(()));
    assert_eq!(chain(&folder, &["check", "--arrived"]), Ok(()));
    change(&folder);
    chain(&folder, &["check"]).expect_err("the check fails")
}

fn last_queue(folder: &TempDir) -> Queue {
    Store::open(folder.path().join("store"))
        .and_then(|store| store.queue("chain-4"))
        .expect("the queue is there")
}

#[test]
fn a_lost_message_is_noticed() {
    let complaint = complaint_after(|folder| {
        last_queue(folder).receiver("test").receive(Receive::new().delete()).wait().unwrap();
    });
    assert!(complaint.contains("199 messages are in chain-0 or beyond"), "{complaint}");
}

#[test]
fn a_repeated_message_is_noticed() {
    let complaint = complaint_after(|folder| {
        let queue = last_queue(folder);
        queue.send(queue.peek().wait().unwrap().unwrap().to_message()).wait().unwrap();
    });
    assert!(complaint.contains("is both in"), "{complaint}");
}

#[test]
fn an_undone_commit_is_noticed_even_after_it_was_made_again() {
    let complaint = complaint_after(|folder| {
        fs::remove_dir_all(folder.path().join("store")).unwrap();
        assert!(chain(folder, &["check"]).unwrap_err().contains("was confirmed in"));
        assert_eq!(chain(folder, &["run"]), Ok(()));
    });
    assert!(complaint.contains("twice"), "{complaint}");
}
