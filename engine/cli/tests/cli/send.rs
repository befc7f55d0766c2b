//! `send`, with plain lines and single bodies.

use std::fs;
use std::io::{BufRead, BufReader, Write};

use serde_json::json;

use crate::support::{Folder, Outcome, numbers};

#[test]
fn a_stream_of_many_batches_is_stored_in_order() {
    let (folder, lines) = (Folder::with_queue(""), numbers(1..=200_000));
    assert!(folder.feed("send store q", &lines).text() == lines);
    assert!(folder.bodies("q") == lines);
}

#[test]
fn a_line_is_confirmed_while_the_pipe_is_open_and_the_next_is_half_written() {
    let folder = Folder::with_queue("");
    let mut child = folder.start("send store q");
    let mut ids = BufReader::new(child.stdout.take().unwrap()).lines();
    for (written, id) in [("a\n", "1"), ("b\nhalf", "2"), (" a line\n", "3")] {
        child.stdin.as_mut().unwrap().write_all(written.as_bytes()).unwrap();
        assert_eq!(ids.next().unwrap().unwrap(), id);
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(folder.bodies("q"), "a\nb\nhalf a line\n");
}

#[test]
fn a_full_queue_gets_the_longest_prefix() {
    let folder = Folder::with_queue("--max-messages 70001");
    let ids = folder.feed("send store q", numbers(1..=150_000)).fails_with("line 70002: queue \"q\" is full");
    assert!(ids == numbers(1..=70_001));
    assert!(folder.bodies("q") == ids);
}

#[test]
fn a_line_that_would_fit_is_not_sent_after_a_refusal() {
    let folder = Folder::with_queue("--max-bytes 100");
    let input = format!("a\nb\n{}\nc\n", "x".repeat(200));
    assert_eq!(folder.feed("send store q", input).fails_with("line 3: queue \"q\" is full"), "1\n2\n");
    assert_eq!(folder.bodies("q"), "a\nb\n");
}

#[test]
fn a_refusal_ends_it_while_the_pipe_is_open() {
    let folder = Folder::with_queue("--max-messages 1");
    let mut child = folder.start("send store q");
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(b"a\nb\n").unwrap();
    assert_eq!(Outcome::of(child).fails_with("line 2"), "1\n");
}

#[test]
fn an_endless_line_is_refused() {
    for (flags, first) in [("", "a\n"), ("--jsonl", "{\"body\":\"a\"}\n")] {
        let folder = Folder::with_queue("");
        let mut child = folder.start(&format!("send store q --max-message-bytes 1kB {flags}"));
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(first.as_bytes()).unwrap();
        while stdin.write_all(&[b'x'; 4096]).is_ok() {}
        assert_eq!(Outcome::of(child).fails_with("line 2: too long for the limit of 1000 bytes"), "1\n");
    }
}

#[test]
fn the_limit_does_not_count_the_mark_or_the_line_end() {
    let (folder, longest) = (Folder::with_queue(""), "x".repeat(300_000));
    let input = format!("\u{feff}{longest}\r\n{longest}x\n");
    assert_eq!(folder.feed("send store q --max-message-bytes 300kB", input).fails_with("line 2"), "1\n");
    assert!(folder.bodies("q") == longest + "\n");
}

#[test]
fn lines_are_bytes_however_they_end_and_an_empty_one_is_a_message() {
    let folder = Folder::with_queue("");
    let ids = folder.feed("send store q", b"\xef\xbb\xbfa\r\n\r\n\xff\0\rb\n\nlast").text();
    assert_eq!(ids, numbers(1..=5));
    assert_eq!(folder.run("receive store q --all").bytes(), b"a\n\n\xff\0\rb\n\nlast\n");
}

#[test]
fn an_empty_input_sends_nothing() {
    let folder = Folder::with_queue("");
    for input in ["", "\u{feff}"] {
        assert_eq!(folder.feed("send store q", input).text(), "");
    }
}

#[test]
fn lone_carriage_returns_end_no_line_and_are_warned_of() {
    let folder = Folder::with_queue("");
    assert!(folder.feed("send store q", "a\rb\r").stderr().starts_with("warning: a lone CR ends no line"));
    assert_eq!(folder.bodies("q"), "a\rb\r\n");
}

#[test]
fn utf16_is_refused_and_not_garbled() {
    let folder = Folder::with_queue("");
    assert_eq!(folder.feed("send store q", b"\xff\xfea\0\n\0").fails_with("UTF-16"), "");
    assert_eq!(folder.feed("send store q", b"\xff\xfe\0\n").text().lines().count(), 1);
}

#[test]
fn a_file_is_one_message_just_as_it_is() {
    let folder = Folder::with_queue("");
    fs::write(folder.path().join("body"), "\u{feff}a\r\nb\n").unwrap();
    assert_eq!(folder.run("send store q --file body").text(), "1\n");
    folder.feed("send store q --file -", "c\nd").text();
    let messages = folder.run("peek store q --all --json").objects();
    assert_eq!([&messages[0]["body"], &messages[1]["body"]], ["\u{feff}a\r\nb\n", "c\nd"]);
    folder.run("send store q --file body --max-message-bytes 7").fails_with("body: too long");
    folder.run("send store q --file absent").fails_with("cannot open absent");
}

#[test]
fn flags_describe_the_message() {
    let folder = Folder::with_queue("");
    let flags = "--priority 9 --message-id m --property a=1=2 --property b:=1 --journal --lock 90s";
    folder.run(&format!("send store q {flags} hello")).text();
    let message = &folder.run("peek store q --json").objects()[0];
    let found = ["body", "priority", "message_id", "properties", "journal", "lock"].map(|key| &message[key]);
    assert_eq!(json!(found), json!(["hello", 9, "m", {"a": "1=2", "b": 1}, true, "1m 30s"]));
}

#[test]
fn an_express_send_warns_that_the_next_open_discards_it() {
    let folder = Folder::with_queue("");
    let outcome = folder.feed("send store q --express", "a\nb\n");
    assert_eq!(outcome.stderr(), "warning: express messages are discarded when the store is next opened\n");
    assert!(outcome.0.status.success() && outcome.0.stdout == b"1\n2\n");
    assert_eq!(folder.stats("q")["express_discarded"], 2);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let folder = Folder::with_queue("");
    let mut child = folder.start("send store q");
    drop(child.stdout.take());
    while child.stdin.as_mut().unwrap().write_all(b"a\n").is_ok() {}
    Outcome::of(child).ends_as_for_a_closed_pipe();
}

#[test]
fn a_duplicate_prints_the_first_id_and_says_so() {
    let folder = Folder::with_queue("--duplicate-window 1h");
    assert_eq!(folder.run("send store q a --message-id m").text(), "1\n");
    assert_eq!(folder.run("send store q b --message-id m").remarks("a duplicate of message 1"), "1\n");
    let again = folder.feed("send store q --message-id m", "c\n".repeat(30));
    assert!(again.stderr().starts_with("note: line 1: a duplicate") && again.stderr().lines().count() == 11);
    assert_eq!(again.remarks("30 lines were duplicates"), "1\n".repeat(30));
    assert_eq!((folder.bodies("q").as_str(), folder.stats("q")["duplicates"].as_u64()), ("a\n", Some(31)));
}

#[test]
fn only_the_line_that_passes_a_quota_is_on_record_as_refused() {
    for quota in ["--max-messages 100", "--max-bytes 1000"] {
        let folder = Folder::with_queue(quota);
        folder.feed("send store q", "ten bytes.\n".repeat(1000)).fails_with("is full");
        assert_eq!(folder.stats("q")["refused"], 1, "{quota}");
    }
}

#[test]
fn the_lines_around_a_refused_one_are_not_on_record_as_refused() {
    let folder = Folder::with_queue("--require-encrypted");
    let line = |number| {
        format!("{}\n", json!({"body": "", "label": format!("line-{number}"), "encrypted": number != 70}))
    };
    let ids =
        folder.feed("send store q --jsonl", String::from_iter((1..=100).map(line))).fails_with("line 70");
    assert_eq!((ids, folder.stats("q")["refused"].as_u64()), (numbers(1..=69), Some(1)));
    for (number, subjects) in [(69, json!(["message"])), (70, json!(["refused"])), (71, json!([]))] {
        let trace = &folder.run(&format!("trace store --label line-{number} --json")).objects()[0];
        let found = trace["stories"].as_array().unwrap().iter().map(|story| &story["subject"]);
        assert_eq!(json!(Vec::from_iter(found)), subjects, "line {number}");
    }
}

#[test]
fn a_transaction_stores_the_whole_input_or_nothing() {
    let folder = Folder::with_queue("--transactions required --max-messages 3");
    folder.run("send store q a").fails_with("takes only transactional messages");
    assert_eq!(folder.run("send store q a --transaction").text(), "1\n");
    assert_eq!(folder.feed("send store q --transaction", "b\nc\nd\n").fails_with("nothing was stored"), "");
    folder.feed("send store q --transaction --jsonl", "{\"body\":\"b\"}\n?").fails_with("stored: line 2");
    assert_eq!(folder.feed("send store q --transaction", "b\nc\n").text().lines().count(), 2);
    assert_eq!(folder.bodies("q"), "a\nb\nc\n");
    assert_eq!(folder.run("peek store q --json").objects()[0]["transactional"], true);
}

#[test]
fn marks_satisfy_a_queue_that_requires_them() {
    let folder = Folder::with_queue("--require-authenticated --require-encrypted");
    folder.run("send store q a --encrypted").fails_with("takes only authenticated");
    folder.run("send store q a --authenticated").fails_with("takes only encrypted");
    folder.run("send store q a --authenticated --encrypted").text();
}
