//! Times to live and schedules.

use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::support::{Folder, Outcome};

#[test]
fn an_expired_message_is_dead_lettered_unless_it_is_discardable() {
    let folder = Folder::with_queue("");
    folder.run("send store q kept --ttl 1ms").text();
    folder.run("send store q dropped --ttl 1ms --discardable").text();
    folder.feed("send store q --jsonl --ttl 1ms", r#"{"body":"lasting","ttl":"unlimited"}"#).text();
    thread::sleep(Duration::from_millis(10));
    assert_eq!([folder.bodies("q"), folder.bodies("q/$deadletter")], ["lasting\n", "kept\n"]);
    assert_eq!(folder.stats("q")["expired"], 1);
    assert_eq!(folder.run("redrive store q --reason expired").text(), "moved 1 message\n");
}

#[test]
fn a_scheduled_message_is_not_received_and_stays_scheduled_in_a_copy() {
    let (source, copy) = (Folder::with_queue(""), Folder::with_queue(""));
    for flags in ["--delay 1h", "--at 2100-01-31T09:00+01:00", "--delay unlimited"] {
        source.run(&format!("send store q a {flags}")).text();
    }
    assert_eq!(source.run("receive store q").text(), "");
    copy.feed("send store q --jsonl --delay 5m", source.run("peek store q --all --json").text()).text();
    let schedule = |folder: &Folder| -> Vec<_> {
        let messages = folder.run("peek store q --all --json").objects();
        messages.iter().map(|message| json!([message["state"], message["due_at"]])).collect()
    };
    assert_eq!(schedule(&source)[1], json!(["scheduled", "2100-01-31T08:00:00Z"]));
    assert_eq!(schedule(&copy), schedule(&source));
}

#[test]
fn a_time_without_an_offset_is_in_the_zone_of_the_system() {
    let folder = Folder::with_queue("");
    let send_in_paris = |time: &str| {
        let mut command = folder.command("send store q a --at");
        Outcome::of(command.arg(time).env("TZ", "CET-1CEST,M3.5.0,M10.5.0/3").spawn().unwrap())
    };
    send_in_paris("2100-10-31 02:30").fails_with("twice, at +02 and at +01");
    send_in_paris("1 July 2100 9am").text();
    assert_eq!(folder.run("peek store q --json").objects()[0]["due_at"], "2100-07-01T07:00:00Z");
}

#[test]
fn a_time_that_has_passed_means_at_once_with_a_warning() {
    let folder = Folder::with_queue("");
    folder.run("send store q a --at 2001-01-01").remarks("has passed");
    assert_eq!(folder.run("receive store q").text(), "a\n");
    folder.run("send store q a --at now --delay 1s").fails_with("cannot be used with");
}
