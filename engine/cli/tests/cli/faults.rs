//! Damage, a full disk, and a store that is in use.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::support::{Folder, Outcome};

pub fn overwrite_everywhere(directory: &Path, text: &str) {
    for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            overwrite_everywhere(&path, text);
        } else if let Some(offset) = memchr::memmem::find(&fs::read(&path).unwrap(), text.as_bytes()) {
            File::options().write(true).open(path).unwrap().write_all_at(b"?", offset as u64).unwrap();
        }
    }
}

#[test]
fn damage_fails_the_run_and_the_other_messages_flow() {
    // Compression leaves it as it is, so that it can be found in any file.
    const BODY: &str = "to-be-damaged";
    let folder = Folder::with_queue("");
    folder.feed("send store q", BODY).text();
    // This much earns a checkpoint, so that opening does not meet the damage.
    let others: Vec<String> = (0..1000).map(|number| format!("{number:09999}\n")).collect();
    folder.feed("send store q", others.concat()).text();
    overwrite_everywhere(&folder.store_path(), BODY);
    assert_eq!(folder.run("peek store q").fails_with("message 1 is damaged"), "");
    let received = folder.run("receive store q --all").fails_with("damaged");
    // If it has been compacted by now, the neighbours in its block go with it.
    let damaged = folder.stats("q")["damaged"].as_u64().unwrap() as usize;
    assert!((1..100).contains(&damaged) && received == others[damaged - 1..].concat(), "{damaged}");
    let shown = folder.run("peek store q --json").fails_with("message 1 is damaged");
    assert!(shown.contains(r#""state":"damaged""#) && !shown.contains("body"), "{shown}");
}

#[test]
fn output_that_cannot_be_written_is_a_failure_and_completes_nothing() {
    let folder = Folder::with_queue("--max-deliveries 1");
    let into_full_device = |arguments| {
        Outcome::of(folder.command(arguments).stdout(File::create("/dev/full").unwrap()).spawn().unwrap())
    };
    into_full_device("send store q a").fails_with("the message is stored, with id 1: cannot write");
    into_full_device("receive store q").fails_with("cannot write to standard output: No space left");
    assert_eq!(folder.bodies("q"), "a\n");
}

#[test]
fn a_store_that_is_in_use_is_named() {
    let folder = Folder::with_queue("");
    folder.with_library("q", |_| folder.run("receive store q").fails_with("is in use"));
}

#[test]
fn a_full_disk_is_drained_whole() {
    let folder = Folder::empty();
    let in_namespace = |script: &str| {
        let script =
            format!("mkdir -p disk && unshare -rm sh -ec 'mount -t tmpfs -o size=48m none disk\n{script}'");
        Outcome(folder.shell(&script).output().unwrap())
    };
    if !in_namespace("").0.status.success() {
        return eprintln!("skipped: this user cannot mount a small file system in a namespace");
    }
    let outcome = in_namespace(
        "restante create disk/store q
         base64 -w 500 /dev/urandom | restante send disk/store q > ids || true
         cat /dev/zero > disk/filler || true
         restante receive disk/store q --all > bodies",
    );
    assert!(outcome.0.status.success() && outcome.stderr().contains("is full"), "{}", outcome.stderr());
    let lines = |name| fs::read_to_string(folder.path().join(name)).unwrap().lines().count();
    assert!(lines("ids") > 1000);
    assert_eq!(lines("bodies"), lines("ids"));
}
