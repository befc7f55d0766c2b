//! `verify`, `backup`, `salvage` and `dump`.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use restante::Message;

use crate::faults::overwrite_everywhere;
use crate::support::{Folder, Outcome, numbers};

fn damaged() -> Folder {
    let folder = Folder::with_queue("");
    folder.feed("send store q", "one\nto-be-damaged\nthree\n").text();
    overwrite_everywhere(&folder.store_path(), "to-be-damaged");
    folder
}

fn snapshot(folder: &Folder) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder.store_path()).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn a_store_in_use_is_checked_and_backed_up_but_not_salvaged() {
    let folder = Folder::with_queue("");
    folder.with_library("q", |queue| {
        queue.send(Message::new("tea")).wait().unwrap();
        assert_eq!(folder.run("verify store").text(), "sound: 1 message, 3 B\n");
        assert_eq!(folder.run("backup store a/b").text(), "backed up 1 message, 3 B to a/b\n");
        folder.run("salvage store c").fails_with("is in use");
    });
    assert_eq!(folder.run("receive a/b q").text(), "tea\n");
}

#[test]
fn damage_is_named_and_salvaged_and_the_original_stays_as_it_is() {
    let folder = damaged();
    let before = snapshot(&folder);
    let found = folder.run("verify store").meets_damage("restante salvage");
    assert!(
        found.contains(".segment is damaged at offset ") && found.contains("\nlost: message 2 of q\n"),
        "{found}"
    );
    let found: serde_json::Value = folder.run("verify store --json").meets_damage("").parse().unwrap();
    assert!(
        found["sound"] == false
            && found["losses"][0]["first_id"] == 2
            && found["damage"][0]["offset"].is_u64()
    );
    assert!(folder.run("dump store").meets_damage("is damaged at offset").contains("3, 5 bytes: three\n"));
    folder.run("backup store copy").fails_with("no backup was made");
    assert!(
        folder.run("salvage store copy").meets_damage("lacks what is listed").contains("saved 2 messages")
    );
    assert!(snapshot(&folder) == before);
    assert_eq!(folder.run("receive copy q --all").text(), "one\nthree\n");
    assert!(folder.run("trace copy 2").text().contains("lost: its stored bytes were damaged"));
}

#[test]
fn a_damaged_body_in_a_small_store_fails_the_run_and_the_others_flow() {
    let folder = damaged();
    assert_eq!(folder.run("receive store q --all").fails_with("is damaged at offset"), "one\nthree\n");
    assert_eq!(folder.stats("q")["damaged"], 1);
}

#[test]
fn each_verb_tells_of_a_damaged_copy_of_the_manifest() {
    let folder = Folder::with_queue("");
    fs::write(folder.store_path().join("00000002.manifest"), [0; 4096]).unwrap();
    folder.run("verify store").meets_damage("nothing is lost");
    folder.run("dump store").meets_damage("00000002.manifest");
    folder.run("backup store a").meets_damage("lacks nothing");
    folder.run("salvage store b").meets_damage("lacks nothing");
}

#[test]
fn a_copy_needs_a_store_to_copy_and_none_in_its_way() {
    let folder = Folder::with_queue("");
    for verb in ["backup", "salvage"] {
        folder.run(&format!("{verb} nothing copy")).fails_with("there is no store in");
        assert!(!folder.path().join("copy").exists());
        folder.run(&format!("{verb} store store")).fails_with("has files of a store already");
    }
    folder.run("verify nothing").fails_with("there is no store in");
}

#[test]
fn a_dump_has_whole_bodies_as_json_and_ends_at_a_closed_pipe() {
    let folder = Folder::with_queue("");
    folder.feed("send store q", numbers(1..=20_000)).text();
    let entries = folder.run("dump store --json").objects();
    let bodies = entries.iter().filter_map(|entry| entry["body"].as_str());
    assert_eq!(String::from_iter(bodies.map(|body| format!("{body}\n"))), numbers(1..=20_000));
    let mut child = folder.start("dump store");
    drop(child.stdout.take());
    Outcome::of(child).ends_as_for_a_closed_pipe();
}
