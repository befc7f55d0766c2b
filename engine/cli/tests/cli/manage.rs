//! `create`, `redrive`, `purge`, `delete` and `compact`.

use serde_json::json;

use crate::support::{Folder, numbers};

#[test]
fn only_the_create_verbs_make_a_store() {
    let folder = Folder::empty();
    let on_queue =
        ["send", "receive", "peek", "purge", "redrive", "delete"].map(|verb| format!("{verb} store q"));
    for arguments in on_queue.iter().map(String::as_str).chain([
        "stats store",
        "compact store",
        "trace store 1",
        "subscribe store t s",
    ]) {
        assert_eq!(folder.run(arguments).fails_with("there is no store in"), "");
        assert!(!folder.store_path().exists(), "{arguments}");
    }
}

#[test]
fn create_has_a_flag_for_each_option() {
    let folder = Folder::with_queue(
        "--lock unlimited --max-deliveries unlimited --backoff 250ms --max-backoff 1h30m --order-by-id \
         --max-messages 5 --max-bytes 1.5KiB --when-full discard-oldest --journal --journal-max-age 2d \
         --journal-max-bytes 1MB --dead-letter-max-age 1m --dead-letter-max-bytes 77 --ttl 90s \
         --discard-expired --duplicate-window 10m --transactions forbidden --require-authenticated \
         --require-encrypted",
    );
    let expected = json!({
        "lock": "unlimited", "max_deliveries": null, "backoff": "250ms", "max_backoff": "1h 30m",
        "order_by_id": true, "max_messages": 5, "max_bytes": 1536, "when_full": "discard-oldest",
        "journal": true, "journal_max_age": "48h", "journal_max_bytes": 1_000_000,
        "dead_letter_max_age": "1m", "dead_letter_max_bytes": 77, "ttl": "1m 30s", "discard_expired": true,
        "duplicate_window": "10m", "transactions": "forbidden", "require_authenticated": true,
        "require_encrypted": true, "sessions": false, "forward_to": null, "unmatched": "refuse",
        "skip_full": false,
    });
    assert_eq!(folder.stats("q")["options"], expected);
}

#[test]
fn create_may_be_repeated_with_the_same_options_only() {
    let folder = Folder::with_queue("");
    assert_eq!(folder.run("create store q --lock 1m --max-deliveries 10").text(), "");
    folder.run("create store q --max-deliveries 3").fails_with("max deliveries is 10, not 3");
    folder.run("create store q --ttl 2h").fails_with("time to live is none, not 2 h");
    folder.run("create store q --when-full discard-oldest").fails_with("is refuse, not discard-oldest");
    folder.run("create store r --lock 30").fails_with("expected a duration such as");
    folder.run("create store r --max-bytes big").fails_with("expected a size such as");
}

#[test]
fn a_missing_queue_is_named() {
    let folder = Folder::with_queue("");
    folder.run("send store absent").fails_with("there is no queue named \"absent\"");
    folder.run("peek store q/").fails_with("single quotes, as in 'q/$deadletter'");
}

#[test]
fn redrive_moves_the_chosen_dead_letters() {
    let folder = Folder::with_queue("--max-deliveries 1");
    folder.run("create store retry").text();
    folder.feed("send store q", numbers(1..=5)).text();
    folder.run("receive store q --all --abandon").text();
    assert_eq!(folder.run("redrive store q --reason other").text(), "moved 0 messages\n");
    assert_eq!(folder.run("redrive store q --id 4").text(), "moved 1 message\n");
    let some = "redrive store q/$deadletter --reason max-deliveries --count 2 --to retry";
    assert_eq!(folder.run(some).text(), "moved 2 messages\n");
    assert_eq!(folder.run("redrive store q").text(), "moved 2 messages\n");
    assert_eq!([folder.bodies("q"), folder.bodies("retry")], ["4\n3\n5\n", "1\n2\n"]);
    folder.run("redrive store q --id 4").fails_with("message 4 is not in queue");
    folder.run("redrive store q/$journal").fails_with("only a dead-letter queue");
}

#[test]
fn purge_leaves_the_journal_and_delete_does_not() {
    let folder = Folder::with_queue("--journal");
    folder.feed("send store q", numbers(1..=3)).text();
    folder.run("receive store q").text();
    assert_eq!(folder.run("purge store q").text(), "purged 2 messages\n");
    folder.run("delete store q --if-empty").fails_with("is not empty");
    assert_eq!(folder.run("delete store q").text(), "deleted q with 1 message\n");
    assert_eq!(folder.run("stats store --json").objects()[0]["queues"], json!({}));
}

#[test]
fn compact_frees_space_and_keeps_what_is_held() {
    let folder = Folder::with_queue("");
    folder.feed("send store q", format!("{}\n", "x".repeat(9999)).repeat(999) + "kept").text();
    folder.run("receive store q --count 999").text();
    assert!(folder.run("compact store").text().starts_with("compacted from "));
    let disk = &folder.run("stats store --json").objects()[0]["disk"];
    assert!(disk["queue_packs"].as_u64().unwrap() < 100_000, "{disk}");
    assert_eq!(folder.bodies("q"), "kept\n");
}

#[test]
fn a_misspelt_queue_gets_a_suggestion() {
    let folder = Folder::empty();
    folder.run("create store orders").text();
    folder.run("create-topic store prices").text();
    folder.run("peek store odrers").fails_with(r#"there is no queue named "odrers"; did you mean "orders"?"#);
    folder.run("send store Prices a").fails_with(r#"did you mean "prices"?"#);
    folder.run("purge store orders/deadletter").fails_with(r#"did you mean "orders/$deadletter"?"#);
    folder.run("subscribe store price all").fails_with(r#"did you mean "prices"?"#);
    folder.run("trace store --queue order").remarks(r#"did you mean "orders"?"#);
    folder.run("peek store invoices").fails_with("create it first");
}

#[test]
fn the_completions_know_the_verbs_and_their_flags() {
    let script = "restante completions bash > script && bash -c '. ./script; COMP_WORDS=(restante serve --tem); COMP_CWORD=2; _restante restante --tem serve; echo $COMPREPLY'";
    assert_eq!(Folder::empty().shell(script).output().unwrap().stdout, b"--temporary\n");
}
