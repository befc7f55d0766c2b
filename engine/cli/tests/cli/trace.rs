//! `trace`, and the names that other verbs leave for it.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Folder, numbers};

fn trace(folder: &Folder, arguments: &str) -> Value {
    folder.run(&format!("trace store {arguments} --json")).objects().remove(0)
}

fn each(list: &Value, keys: &[&str]) -> Value {
    let pick = |object: &Value| Value::from_iter(keys.iter().map(|key| object[key].clone()));
    list.as_array().unwrap().iter().map(pick).collect()
}

#[test]
fn a_message_is_found_by_each_of_its_names() {
    let folder = Folder::with_queue("--max-deliveries 1");
    folder.run("send store q a --message-id m --correlation-id c --label l").text();
    folder.run("send store q other").text();
    folder.run("receive store q --abandon --as billing").text();
    for sought in ["1", "--message-id m", "--correlation-id c", "--label l"] {
        let stories = &trace(&folder, sought)["stories"];
        assert_eq!(each(stories, &["subject", "id"]), json!([["message", 1]]), "{sought}");
        assert_eq!(stories[0]["held"][0]["queue"], "q/$deadletter");
        let expected = json!([
            ["sent", null, null],
            ["delivered", "billing", null],
            ["abandoned", "billing", "max-deliveries"]
        ]);
        assert_eq!(each(&stories[0]["events"], &["cause", "by", "reason"]), expected);
    }
}

#[test]
fn changes_are_made_under_the_login_name_unless_another_is_given() {
    let folder = Folder::with_queue("--max-deliveries 1");
    for arguments in [
        "send store q a --as shop",
        "receive store q --abandon",
        "redrive store q",
        "purge store q --as bob",
        "delete store q",
    ] {
        folder.run(arguments).text();
    }
    let events = each(&trace(&folder, "--queue q")["stories"][0]["events"], &["cause", "by"]);
    for expected in [
        ["queue-created", "ada"],
        ["sent", "shop"],
        ["redriven", "ada"],
        ["purged", "bob"],
        ["queue-deleted", "ada"],
    ] {
        assert!(events.as_array().unwrap().contains(&json!(expected)), "{expected:?} in {events}");
    }
}

#[test]
fn times_and_a_limit_narrow_a_search() {
    let folder = Folder::with_queue("");
    folder.feed("send store q --label l", numbers(1..=3)).text();
    let latest = trace(&folder, "--label l --since 1h --until 2100-01-01 --limit 2");
    assert_eq!((each(&latest["stories"], &["id"]), &latest["more"]), (json!([[2], [3]]), &json!(true)));
    assert_eq!(trace(&folder, "--label l --until 1h")["stories"], json!([]));
    assert_eq!(trace(&folder, "--label l --since +1h")["stories"], json!([]));
}

#[test]
fn a_question_that_makes_no_sense_is_refused() {
    let folder = Folder::with_queue("");
    for (arguments, cause) in [
        ("", "required arguments"),
        ("order-99", "use --message-id"),
        ("1 --label l", "cannot be used with"),
        ("1 --since 1h", "cannot be used with"),
        ("--label l --limit 0", "is not in 1..=10000"),
        ("--label l --since 1h --until 2h", "is after --until"),
        ("--queue q/", "single quotes"),
    ] {
        folder.run(&format!("trace store {arguments}")).fails_with(cause);
    }
}

#[test]
fn history_that_cannot_be_read_is_named_and_fails_the_run() {
    let folder = Folder::with_queue("");
    // This much history earns files of its own.
    let line = |number| format!("{{\"body\":\"\",\"label\":\"{number:0200}\"}}\n");
    folder.feed("send store q --jsonl", (0..50_000).map(line).collect::<String>()).text();
    folder.run("receive store q --all").text();
    folder.run("compact store").text();
    let paths = fs::read_dir(folder.store_path()).unwrap().map(|entry| entry.unwrap().path());
    let history: Vec<_> = paths.filter(|path| path.extension().is_some_and(|end| end == "history")).collect();
    assert!(!history.is_empty());
    for path in history {
        fs::write(&path, vec![b'?'; fs::read(&path).unwrap().len()]).unwrap();
    }
    let cause = "a part of the history cannot be read";
    assert!(folder.run("trace store 1").fails_with(cause).contains("A part of the history is missing"));
    assert!(folder.run("trace store 1 --json").fails_with(cause).contains(r#""damage":[""#));
}
