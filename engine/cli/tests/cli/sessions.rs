//! Queues with sessions.

use crate::support::{Folder, numbers};

/// Each body's first letter names its session.
fn with_messages(flags: &str, bodies: &str) -> Folder {
    let folder = Folder::with_queue(&format!("--sessions {flags}"));
    let line = |body: &str| format!("{{\"body\": \"{body}\", \"session_id\": \"{}\"}}\n", &body[..1]);
    folder.feed("send store q --jsonl", bodies.split(' ').map(line).collect::<String>()).text();
    folder
}

#[test]
fn a_queue_with_sessions_needs_one_on_each_message() {
    let folder = Folder::with_queue("--sessions");
    folder.run("send store q tea").fails_with("takes only messages with a session id");
    folder.run("send store q tea --session ada").text();
    folder.run("send store q milk --session-id ada --priority 9").text();
    let stats = folder.stats("q");
    assert!(stats["sessions"] == 1 && stats["options"]["sessions"] == true, "{stats}");
    assert!(folder.run("stats store").text().contains("SESSIONS"));
    let received = folder.run("receive store q --all --json").objects();
    assert!(received[0]["body"] == "tea" && received[1]["session_id"] == "ada", "{received:?}");
}

#[test]
fn receive_takes_the_session_that_is_named() {
    let folder = with_messages("", "a1 b1 a2 b2 b3");
    assert_eq!(folder.run("receive store q --session b").text(), "b1\n");
    assert_eq!(folder.run("receive store q --session b --all").text(), "b2\nb3\n");
    assert_eq!(folder.run("receive store q --session nobody").text(), "");
    assert_eq!(folder.bodies("q"), "a1\na2\n");
    folder.run("create store plain").text();
    folder.run("receive store plain --session a").fails_with("does not use sessions");
}

#[test]
fn receive_takes_the_sessions_in_turn_oldest_first() {
    let folder = with_messages("", "b1 a1 b2 c1 a2 a3");
    assert_eq!(folder.run("receive store q --count 0").text(), "");
    assert_eq!(folder.run("receive store q --count 3").text(), "b1\nb2\na1\n");
    assert_eq!(folder.run("receive store q --all").text(), "c1\na2\na3\n");
    assert_eq!(folder.run("receive store q --all").text(), "");
    assert_eq!(folder.stats("q")["completed"], 6);
}

#[test]
fn a_session_that_is_longer_than_a_batch_stays_in_one_piece() {
    let folder = Folder::with_queue("--sessions");
    folder.run("send store q 0 --session a").text();
    folder.run("send store q last --session b").text();
    folder.feed("send store q --session a", numbers(1..=17_000)).text();
    assert_eq!(folder.run("receive store q --all").text(), numbers(0..=17_000) + "last\n");
}

#[test]
fn abandon_takes_each_message_of_each_session_once() {
    let folder = with_messages("--max-deliveries 2", "a1 b1 a2");
    for _ in 0..2 {
        assert_eq!(folder.run("receive store q --all --abandon").text(), "a1\na2\nb1\n");
    }
    assert_eq!(folder.run("receive store q/$deadletter --all").text().lines().count(), 3);
}

#[test]
fn what_could_not_be_written_goes_back_to_its_session_uncounted() {
    let folder = with_messages("", "a1 b1");
    let output = folder.shell("restante receive store q --all > /dev/full").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    let received = folder.run("receive store q --all --json").objects();
    assert!(received.len() == 2 && received.iter().all(|message| message["delivery_count"] == 1));
}
