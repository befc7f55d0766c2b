//! Looking at a store that another process has open.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use restante::{Message, Receive, Store};
use serde_json::{Value, json};

use crate::support::{Folder, Outcome};

const FRESHNESS: &str = "note: the store is in use; this shows it as of ";

fn object(folder: &Folder, arguments: &str) -> Value {
    serde_json::from_str(&folder.run(arguments).remarks(FRESHNESS)).unwrap()
}

#[test]
fn stats_peek_and_trace_show_what_is_confirmed_and_say_how_fresh_it_is() {
    let (folder, copy) = (Folder::with_queue(""), Folder::with_queue(""));
    folder.with_library("q", |queue| {
        queue.send_batch([Message::new("a").priority(7), Message::new("b")]).wait().unwrap();
        let _delivery = queue.receiver("billing").receive(Receive::new()).wait().unwrap().unwrap();
        queue.send(Message::new("c")).wait().unwrap();

        assert_eq!(folder.run("peek store q --all").remarks(FRESHNESS), "b\nc\na\n");
        let story = folder.run("trace store 1").remarks(FRESHNESS);
        assert!(story.starts_with("Message 1 is in q, locked by billing."), "{story}");
        let stats = object(&folder, "stats store --json");
        assert_eq!(stats["queues"]["q"]["ready_by_priority"], json!({"3": 2}));
        assert!(stats["in_use"] == true && stats["queues"]["q"]["oldest_age_seconds"].is_f64());
        let peeked = object(&folder, "peek store q --json");
        for answer in [&stats, &peeked, &object(&folder, "trace store 1 --json")] {
            answer["as_of"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        }
        copy.feed("send store q --jsonl", peeked.to_string()).text();
    });
    assert_eq!(folder.run("stats store --json").objects()[0]["in_use"], false);
}

#[test]
fn peek_goes_on_where_it_was_when_the_owner_has_freed_its_files() {
    let folder = Folder::with_queue("");
    let bodies: String = (0..60_000).map(|number| format!("{number:0200}\n")).collect();
    let store = restante::Options::new().segment_bytes(1 << 20).open(folder.store_path()).unwrap();
    let queue = store.queue("q").unwrap();
    let ballast = store.create_queue("ballast", restante::QueueOptions::new()).wait().unwrap();
    for lines in bodies.lines().collect::<Vec<_>>().chunks(1000) {
        queue.send_batch(lines.iter().map(|line| Message::new(line.to_string()))).wait().unwrap();
        ballast.send(Message::new(vec![0; 500_000])).wait().unwrap();
    }
    let mut peek = folder.start("peek store q --all");
    // The full pipe holds it up in its first page.
    let mut first = [0];
    peek.stdout.as_mut().unwrap().read_exact(&mut first).unwrap();
    ballast.purge().wait().unwrap();
    store.compact().wait().unwrap();
    let outcome = Outcome::of(peek);
    assert!(outcome.stderr().matches(FRESHNESS).count() > 1, "{}", outcome.stderr());
    assert!(outcome.remarks(FRESHNESS) == bodies[1..]);
}

#[test]
fn the_figures_add_up_beside_a_process_that_writes_at_full_speed() {
    let folder = Folder::with_queue("--max-messages 5000 --when-full discard-oldest");
    let mut writer = folder.start("send store q");
    let (mut input, mut ids) = (writer.stdin.take().unwrap(), BufReader::new(writer.stdout.take().unwrap()));
    let (lines, enough) = (format!("{}\n", "x".repeat(300)).repeat(1000), &AtomicBool::new(false));
    let answers = thread::scope(|scope| {
        scope.spawn(
            move || while !enough.load(Ordering::Relaxed) && input.write_all(lines.as_bytes()).is_ok() {},
        );
        ids.read_line(&mut String::new()).unwrap();
        scope.spawn(move || std::io::copy(&mut ids, &mut std::io::sink()));
        let ask = |_| ["stats store --json", "peek store q", "trace store 1"].map(|verb| folder.run(verb));
        let answers: Vec<_> = (0..5).map(ask).collect();
        enough.store(true, Ordering::Relaxed);
        answers
    });
    Outcome::of(writer).text();
    assert!(!Store::is_in_use(folder.store_path()));
    for [stats, peek, trace] in answers {
        let stats: Value = serde_json::from_str(&stats.remarks(FRESHNESS)).unwrap();
        let count = |name| stats["queues"]["q"][name].as_u64().unwrap();
        assert_eq!(count("entered"), count("held") + count("left"));
        assert_eq!(peek.remarks(FRESHNESS).len(), 301);
        assert!(trace.remarks(FRESHNESS).contains("sent to q"));
    }
}

#[test]
fn a_look_at_an_idle_store_writes_nothing_and_keeps_no_owner_out() {
    let folder = Folder::with_queue("");
    folder.feed("send store q", format!("{}\n", "x".repeat(1000)).repeat(2000)).text();
    let before = manifest(&folder);
    for verb in ["stats store", "peek store q", "trace store 1"] {
        folder.run(verb).text();
    }
    assert!(manifest(&folder) == before);

    let mut peek = folder.start("peek store q --all");
    peek.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    folder.with_library("q", |_| ());
    Outcome::of(peek).text();
}

#[test]
fn a_look_leaves_a_store_that_was_not_closed_to_its_owner_and_says_so() {
    let folder = Folder::with_queue("");
    let mut owner = folder.start("send store q --jsonl");
    owner
        .stdin
        .as_mut()
        .unwrap()
        .write_all(b"{\"body\":\"a\",\"express\":true}\n{\"body\":\"b\"}\n")
        .unwrap();
    assert_eq!(BufReader::new(owner.stdout.as_mut().unwrap()).lines().take(2).count(), 2);
    owner.kill().and_then(|()| owner.wait()).unwrap();
    let before = manifest(&folder);
    assert_eq!(folder.run("peek store q --all").remarks("the store was not closed"), "a\nb\n");
    assert!(manifest(&folder) == before);
}

/// Each open for writing changes it.
fn manifest(folder: &Folder) -> Vec<u8> {
    std::fs::read(folder.store_path().join("00000001.manifest")).unwrap()
}
