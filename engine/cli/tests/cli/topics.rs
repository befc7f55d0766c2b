//! Topics, subscriptions and forwarding, and what the verbs show of other machines.

use restante::{Message, QueueOptions, Receive, Store, TransferOptions};
use serde_json::{Value, json};

use crate::support::{Folder, Outcome, numbers};

/// With a topic `t`, and a subscription for each of these names with its flags.
fn with_topic(flags: &str, subscriptions: &[&str]) -> Folder {
    let folder = Folder::empty();
    folder.run(&format!("create-topic store t {flags}")).text();
    for subscription in subscriptions {
        folder.run(&format!("subscribe store t {subscription}")).text();
    }
    folder
}

fn events(folder: &Folder, id: &str) -> Vec<Value> {
    let trace = folder.run(&format!("trace store {id} --json")).objects();
    trace[0]["stories"][0]["events"].as_array().unwrap().clone()
}

#[test]
fn a_send_reaches_the_subscriptions_that_match() {
    let folder = with_topic("", &["all", "large --filter amount>100"]);
    folder.run("send store t piano --property amount:=9000").text();
    folder.run("send store t tea --property amount:=3 --transaction").text();
    assert_eq!(folder.run("receive store t/all --all").text(), "piano\ntea\n");
    assert_eq!(folder.bodies("t/large"), "piano\n");
    folder.run("receive store t").fails_with("receive from one of its subscriptions");
}

#[test]
fn stats_show_kinds_rules_and_options() {
    let flags = "--unmatched discard --skip-full --ttl 1h --duplicate-window 5m";
    let folder = with_topic(flags, &["large --filter amount>100 --forward-to q --max-deliveries 2"]);
    folder.run("send store t tea").text();
    let (topic, large) = (folder.stats("t"), folder.stats("t/large"));
    assert!(topic["kind"] == "topic" && topic["undeliverable"] == 1 && topic["rules"].is_null(), "{topic}");
    let options = ["unmatched", "skip_full", "ttl", "duplicate_window"].map(|key| &topic["options"][key]);
    assert_eq!(json!(options), json!(["discard", true, "1h", "5m"]));
    assert!(large["kind"] == "subscription" && large["options"]["forward_to"] == "q", "{large}");
    assert_eq!(large["rules"], json!({"default": "amount>100"}));
    let table = folder.run("stats store").text();
    for shown in
        ["KIND", "UNDELIVERABLE", "t/large has the rule default: amount>100", "t/large forwards to q"]
    {
        assert!(table.contains(shown), "{table}");
    }
}

#[test]
fn a_bad_filter_is_shown_with_its_fault_and_makes_nothing() {
    let folder = with_topic("", &[]);
    let subscribe =
        |filter: &str| Outcome(folder.command("subscribe store t s --filter").arg(filter).output().unwrap());
    subscribe("größe >\n> 1")
        .fails_with("character 9: a value or the name of a field is expected\n  größe > > 1\n          ^\n");
    subscribe("").fails_with("character 1");
    subscribe(&("a = 1 AND ".repeat(20) + "?")).fails_with(&format!("AND ?\n{}^\n", " ".repeat(40)));
    subscribe(&"a".repeat(5000)).fails_with("over the limit of 4096");
    subscribe("sys.body = 'tea'").fails_with("only a trigger's filter");
    assert!(folder.stats("t/s").is_null());
}

#[test]
fn subscribe_needs_a_topic_and_may_be_repeated_just_so() {
    let folder = with_topic("", &["s --filter a=1", "s --filter a=1"]);
    folder.run("subscribe store t s --filter a=2").fails_with(r#"filter is "a=1", not "a=2""#);
    folder.run("subscribe store absent s").fails_with("there is no topic named \"absent\"");
    folder.run("create store q").text();
    folder.run("subscribe store q s").fails_with("it is a queue, not a topic");
    folder.run("create-topic store q").fails_with("it is a queue, not a topic");
    folder.run("create-topic store t --unmatched dead-letter").fails_with("is refuse, not dead-letter");
}

#[test]
fn a_full_subscription_stops_the_send_at_its_line() {
    let folder = with_topic("", &["all", "small --max-messages 2"]);
    let ids = folder.feed("send store t", numbers(1..=5)).fails_with("line 3: queue \"t/small\" is full");
    assert_eq!((ids.lines().count(), folder.bodies("t/all").as_str()), (2, "1\n2\n"));
}

#[test]
fn send_names_the_subscriptions_that_it_skipped() {
    let folder = with_topic("--skip-full", &["all", "small --max-messages 2"]);
    let sent = folder.feed("send store t", numbers(1..=5));
    let expected = "warning: line 3: t/small is full, and was skipped\n\
                    warning: in all, 3 lines did not reach t/small, which was full\n";
    assert_eq!(sent.remarks(expected), numbers(1..=5));
    folder.run("send store t 6").remarks("t/small is full, and was skipped");
    folder.run("send store t 7 --transaction").remarks("t/small is full, and was skipped");
    assert_eq!(folder.bodies("t/all"), numbers(1..=7));
    assert!(
        events(&folder, "3")
            .iter()
            .any(|event| event["cause"] == "skipped" && event["moved_to"] == "t/small")
    );
}

#[test]
fn dead_letters_are_redriven_by_the_new_reasons() {
    let folder = with_topic("--unmatched dead-letter", &["ratio --filter 1/n>0"]);
    folder.run("send store t zero --property n:=0").text();
    folder.run("send store t none").text();
    folder.run("subscribe store t late").text();
    assert_eq!(folder.run("redrive store t --reason filter-failed").text(), "moved 0 messages\n");
    assert_eq!(folder.run("redrive store t --reason unmatched").text(), "moved 1 message\n");
    assert_eq!(folder.run("redrive store t/ratio --reason filter-failed").text(), "moved 1 message\n");
    assert_eq!([folder.bodies("t/late"), folder.bodies("t/ratio")], ["none\n", "zero\n"]);
}

#[test]
fn a_forward_that_stopped_is_traced_and_redriven() {
    let folder = Folder::with_queue("--forward-to target");
    folder.run("send store q tea").text();
    let last = events(&folder, "1").pop().unwrap();
    let told = ["cause", "moved_to", "reason", "refusal"].map(|key| &last[key]);
    let expected = ["not-forwarded", "q/$transfer-deadletter", "refused-queue-not-found", "queue-not-found"];
    assert_eq!(json!(told), json!(expected));
    folder.run("create store target").text();
    let redrive = "redrive store q/$transfer-deadletter --reason refused-queue-not-found";
    assert_eq!(folder.run(redrive).text(), "moved 1 message\n");
    assert_eq!(folder.run("receive store target").text(), "tea\n");
    folder.run("create store r --sessions --forward-to q").fails_with("cannot be used with");
}

#[test]
fn what_fell_due_in_a_closed_store_is_passed_on_before_a_verb_looks() {
    for look in ["peek store t/s --all", "receive store t/s --all"] {
        let folder = with_topic("", &["s"]);
        folder.feed("send store t --delay 500ms", numbers(1..=3000)).text();
        std::thread::sleep(std::time::Duration::from_millis(550));
        assert!(folder.run(look).text() == numbers(1..=3000), "{look}");
    }
}

#[test]
fn a_topic_is_deleted_with_its_subscriptions() {
    let folder = with_topic("", &["a", "b", "c"]);
    folder.run("send store t tea").text();
    assert_eq!(folder.run("delete store t/c").text(), "deleted t/c with 1 message\n");
    folder.run("delete store t --if-empty").fails_with("is not empty");
    assert_eq!(folder.run("delete store t").text(), "deleted t with 2 subscriptions and 2 messages\n");
    assert_eq!(folder.run("stats store --json").objects()[0]["queues"], json!({}));
}

#[test]
fn messages_for_another_machine_show_where_they_stand() {
    let folder = Folder::empty();
    let [here, there] = ["store", "other"].map(|name| Store::open(folder.path().join(name)).unwrap());
    there.set_transfer_options(TransferOptions::new().names(["paris"])).wait().unwrap();
    there.create_queue("orders", QueueOptions::new()).wait().unwrap();
    let paris = here.outgoing("paris").wait().unwrap();
    let mut transaction = here.transaction();
    transaction.send(&paris.to("orders").unwrap(), Message::new("tea"));
    transaction.commit().wait().unwrap();
    paris.to("absent").unwrap().send(Message::new("cake")).wait().unwrap();
    let receipts = there.accept(paris.take(2, Receive::new()).wait().unwrap()).wait().unwrap();
    here.acknowledge(receipts).wait().unwrap();
    [here, there].iter().for_each(|store| store.close().unwrap());

    let stats = folder.stats("$outgoing/paris");
    assert!(stats["kind"] == "outgoing" && stats["awaiting"] == 1 && stats["options"].is_object(), "{stats}");
    assert!(folder.run("stats other").text().contains("incoming"));
    let waiting = folder.run("peek store $outgoing/paris --json").objects().remove(0);
    assert!(waiting["state"] == "awaiting" && waiting["destination"] == "orders", "{waiting}");
    folder.feed("send other orders --jsonl", waiting.to_string()).text();
    let story = folder.run("trace store 2").text();
    assert!(story.contains("turned down by paris; dead-lettered: refused-queue-not-found"), "{story}");
}
