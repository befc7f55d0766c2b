//! `--json` and `send --jsonl`.

use std::time::{Duration, SystemTime};

use restante::{Browse, Message, Queue, Receive};
use serde_json::json;

use crate::support::Folder;

/// As text, since NaN does not equal itself.
fn messages_of(queue: &Queue) -> Vec<String> {
    let page = queue.browse(Browse::new()).wait().unwrap();
    page.messages.iter().map(|message| format!("{:?}", message.to_message())).collect()
}

fn message_with_everything() -> Message {
    let epoch = SystemTime::UNIX_EPOCH;
    let floats = [1.0, -0.0, 0.1 + 0.2, 1e300, 5e-324, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
    let far = Duration::new(1 << 40, 7);
    let times =
        [epoch + Duration::new(1_900_000_000, 1), epoch - Duration::new(5, 5), epoch + far, epoch - far];
    let values = [1.into(), i64::MIN.into(), i64::MAX.into(), "1".into(), true.into(), vec![0, 255].into()];
    let values = values.into_iter().chain(floats.map(restante::Value::from)).chain(times.map(Into::into));
    let message = Message::new(&b"\xff\0\n"[..]).priority(u32::MAX).label("é\n").message_id("m");
    let message = message.correlation_id("c").reply_to("r").content_type("t").session_id("s");
    let message = message.header(&b"\xfe"[..]).journal().lock(Duration::from_millis(90_001));
    let message = message.ttl(Duration::from_millis(86_400_001)).discardable().authenticated().encrypted();
    values.enumerate().fold(message, |message, (index, value)| message.property(format!("p{index}"), value))
}

#[test]
fn what_json_prints_reads_back_as_the_same_message() {
    let source = Folder::with_queue("--journal --max-deliveries 1");
    let sent = source.with_library("q", |queue| {
        let others =
            [Message::new("").label("").header("h").lock(Duration::MAX), Message::new("\"é\u{1b}\r\n")];
        queue.send_batch([message_with_everything()].into_iter().chain(others)).wait().unwrap();
        messages_of(queue)
    });
    let check = |verb| {
        let copy = Folder::with_queue("");
        copy.feed("send store q --jsonl", source.run(verb).text()).text();
        assert_eq!(copy.with_library("q", messages_of), sent, "{verb}");
    };
    check("receive store q --all --json --abandon");
    check("peek store q/$deadletter --all --json");
    source.run("redrive store q").text();
    check("receive store q --all --json");
    check("peek store q/$journal --all --json");
}

#[test]
fn flags_are_defaults_for_the_lines() {
    let folder = Folder::with_queue("");
    let input = r#"{"body": "a", "label": null, "properties": {"x": null}}
        {"body": {"n": 1.50}, "priority": 1.0, "label": "own", "journal": false, "properties": {"x": 1}}"#;
    let flags = "--priority 8 --label flag --journal --property x=flag --property y=flag";
    folder.feed(&format!("send store q --jsonl {flags}"), input).text();
    let messages = folder.run("peek store q --all --json").objects();
    let of = |index: usize| {
        json!(["body", "priority", "label", "journal", "properties"].map(|key| &messages[index][key]))
    };
    assert_eq!(of(0), json!(["a", 8, "flag", true, {"x": "flag", "y": "flag"}]));
    assert_eq!(of(1), json!([r#"{"n": 1.50}"#, 1, "own", null, {"x": 1, "y": "flag"}]));
}

#[test]
fn a_line_can_be_express() {
    let folder = Folder::with_queue("");
    folder.feed("send store q --jsonl", "{\"body\":\"a\",\"express\":true}\n{\"body\":\"b\"}");
    assert_eq!(folder.bodies("q"), "b\n");
}

#[test]
fn a_file_as_windows_saves_it_reads_as_a_clean_one() {
    let folder = Folder::with_queue("");
    let lines = "\u{feff}\r\n{\"body\":\"café\"}\r\n \t\r\n\r\n{\"body\":\"b\"}\r\n\r\n";
    std::fs::write(folder.path().join("lines"), lines).unwrap();
    assert_eq!(folder.run("send store q --jsonl --file lines").text(), "1\n2\n");
    assert_eq!(folder.bodies("q"), "café\nb\n");
}

#[test]
fn a_bad_line_is_named_and_ends_the_prefix() {
    let long_id = format!(r#"{{"body":"x","message_id":"{}"}}"#, "m".repeat(256));
    let cases: [(&[u8], &str); 17] = [
        (br#"{"body":"x","priorty":1}"#, r#""priorty": unknown key"#),
        (br#"{"body":"x","priority":-1}"#, r#""priority": expected a whole number"#),
        (br#"{"body":"x","lock":"soon"}"#, r#""lock": expected a duration"#),
        (br#"{"body":"x","ttl":60}"#, r#""ttl": expected a duration"#),
        (br#"{"body":"x","ttl":"0s"}"#, r#""ttl": a time to live must last some time"#),
        (br#"{"body":"x","at":"01/02/2030"}"#, r#""at": 01/02/2030 could have the day or the month first"#),
        (br#"{"body":"x","at":"2030-01-02","delay":"1s"}"#, r#""delay": give only one of"#),
        (br#"{"body":"x","body":"y"}"#, r#""body" is given twice"#),
        (br#"{"body":"x","body_base64":"eA=="}"#, r#""body_base64": give either"#),
        (br#"{"body_base64":"?"}"#, r#""body_base64": not base64"#),
        (br#"{"label":"x"}"#, r#"there is no "body""#),
        (br#"{"body":"x","properties":{"p":[1]}}"#, r#""properties": "p": expected text"#),
        (
            br#"{"body":"","properties":{"p":99999999999999999999}}"#,
            r#""properties": "p": 99999999999999999999 does not fit"#,
        ),
        (br#"{"body":"x""#, "EOF while parsing an object at column 11"),
        (br#"["x"]"#, "invalid type: sequence, expected an object"),
        (b"{\"body\":\"\xe9\"}", "byte 10 is not UTF-8"),
        (long_id.as_bytes(), "256 bytes in a message id is over the limit"),
    ];
    let folder = Folder::with_queue("");
    for (line, cause) in cases {
        let input = [b"{\"body\":\"before\"}\n\n", line, b"\n{\"body\":\"after\"}\n"].concat();
        let ids = folder.feed("send store q --jsonl", input).fails_with(&format!("line 3: {cause}"));
        assert_eq!(ids.lines().count(), 1);
    }
    assert_eq!(folder.bodies("q"), "before\n".repeat(cases.len()));
}

#[test]
fn dead_letters_and_journal_entries_tell_how_they_came() {
    let folder = Folder::with_queue("--journal");
    folder.feed("send store q", "a\nb\n").text();
    folder.with_library("q", |queue| {
        let delivery = queue.receiver("checker").receive(Receive::new()).wait().unwrap().unwrap();
        delivery.dead_letter("unpaid", "the card was declined").wait().unwrap();
    });
    folder.run("receive store q --as billing").text();
    for (queue, key, expected) in [
        (
            "q/$deadletter",
            "dead_letter",
            json!({"reason": "unpaid", "description": "the card was declined", "origin": "q"}),
        ),
        ("q/$journal", "journal_entry", json!({"receiver": "billing", "origin": "q"})),
    ] {
        let mut found = folder.run(&format!("peek store {queue} --json")).objects()[0][key].take();
        let time = found.as_object_mut().unwrap().remove("time").unwrap();
        time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        assert_eq!(found, expected);
    }
}
