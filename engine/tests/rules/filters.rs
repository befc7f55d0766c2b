//! The language of filters.

use std::time::SystemTime;

use restante::Value;

use crate::routing::*;

/// Asserts which of the filters take the message.
#[track_caller]
fn assert_verdicts(message: &Message, matching: &[&str], others: &[&str]) {
    in_ways(&[Way::Reopen, Way::CompactionAndPowerCut], |world| {
        let topic = news(world, defaults().unmatched(Unmatched::Discard));
        let filters = || matching.iter().chain(others).enumerate();
        filters().for_each(|(n, filter)| drop(subscribe(&topic, &n.to_string(), filter, defaults())));
        world.interrupt_store();
        send(&world.queue("news"), message.clone());
        for (n, filter) in filters() {
            let subscription = world.queue(&format!("news/{n}"));
            let found = (held(&subscription), held(&subscription.dead_letters()));
            assert_eq!(found, (u64::from(n < matching.len()), 0), "{filter}");
        }
    });
}

#[test]
fn a_predicate_compares_calculates_and_matches_patterns() {
    let message =
        numbered("body", 7).label("50% off").property("city", "Zürich").property("price", 2.5).priority(5);
    let matching = [
        "sys.label = '50% off' AND sys.priority >= 5",
        "n = 7.0",
        "n * price - 1 = 16.5",
        "1 + n * 2 = 15 AND n % 4 = 3 AND -n < 0",
        "n = 7 OR n = 1 AND n = 2",
        "n in (1, 7) and not n in (2)",
        "city LIKE 'Z_r%'",
        "sys.label LIKE '50!% %' ESCAPE '!'",
        "EXISTS(n) AND x IS NULL AND city IS NOT NULL",
        "n = 7 OR 1 / 0 = 1",
    ];
    let others = [
        "n <> 7",
        "(n = 7 OR n = 1) AND n = 2",
        "city LIKE 'Z_'",
        "city NOT LIKE '%h'",
        "N = 7",
        "EXISTS(x)",
    ];
    assert_verdicts(&message, &matching, &others);
}

#[test]
fn a_missing_property_and_unlike_types_are_unknown_and_only_true_matches() {
    let matching = ["x = 1 OR n = 7", "NOT (x = 1 AND n = 8)", "NOT EXISTS(x)", "n IN ('a', 7)"];
    let missing =
        ["x = 1", "x <> 1", "NOT (x = 1)", "x NOT IN (1)", "x NOT LIKE 'a'", "x / 0 = 1", "sys.label <> 'a'"];
    let unlike = ["n = '7'", "n <> '7'", "NOT (n = '7')", "n NOT IN ('a', 8)", "n NOT LIKE 'a'", "n <> TRUE"];
    assert_verdicts(&numbered("body", 7), &matching, &[&missing[..], &unlike].concat());
}

#[test]
fn a_set_of_equalities_needs_all_of_them_whatever_their_types() {
    let fields: [(&str, Value); 6] = [
        ("it's \"odd\"", "o'clock".into()),
        ("least", i64::MIN.into()),
        ("tiny", (-1e-300).into()),
        ("flag", true.into()),
        ("raw", vec![0_u8, 255].into()),
        ("when", (SystemTime::UNIX_EPOCH + std::time::Duration::new(1_800_000_000, 1)).into()),
    ];
    let message =
        fields.iter().fold(message("body"), |message, (name, value)| message.property(*name, value.clone()));
    let with = |id: &str| {
        let all = fields.iter().cloned().chain([("sys.correlation_id", id.into())]);
        Filter::equalities(all).unwrap().to_string()
    };
    assert_verdicts(&message.correlation_id("c"), &[&with("c")], &[&with("d")]);
}

#[test]
fn a_bad_filter_is_refused_with_the_position_of_its_fault() {
    let faults = [
        ("", 1),
        ("n = ", 5),
        ("n = 1 AND", 10),
        ("n = 1 m = 2", 7),
        ("(n = 1", 7),
        ("n = 1)", 6),
        ("n = 'open", 5),
        ("'ü' = é AND ?", 13),
        ("n IN (1, )", 10),
        ("n IN ()", 7),
        ("n IS 1", 6),
        ("n LIKE 1", 8),
        ("n LIKE 'a' ESCAPE 'ab'", 19),
        ("n = 1 AND sys.colour = 1", 11),
        ("n = 99999999999999999999", 5),
        ("n + 1", 1),
        ("n = 1 AND 5", 11),
        ("5 AND n = 1", 1),
        ("n = 1 OR 'a' AND n = 2", 10),
        ("n + 1 OR n = 1", 1),
    ];
    let found = faults.map(|(text, _)| match Filter::sql(text) {
        Err(Error::BadFilter { position, .. }) => (text, position),
        _ => (text, 0),
    });
    assert_eq!(found, faults);
    let printed = Filter::sql("(n = 1").unwrap_err().to_string();
    assert_eq!(printed, "the filter is wrong at character 7: a closing bracket is expected");
}

#[test]
fn a_filter_may_have_4_kib_and_be_64_deep() {
    let nested =
        |open: &str, close: &str, depth| format!("{}n{} = 7", open.repeat(depth), close.repeat(depth));
    let kinds = [("(", ")"), ("NOT ", ""), ("- ", ""), ("+", ""), ("(0+1*", ")")];
    for (open, close) in kinds {
        assert_fails!(Filter::sql(&nested(open, close, 65)), Error::BadFilter { .. });
        assert_fails!(Filter::sql(&open.repeat(4096 / open.len())), Error::BadFilter { .. });
    }
    assert_fails!(Filter::sql(&"n IN (".repeat(600)), Error::BadFilter { .. });
    let longest = format!("{:4096}", format!("n{} = 7", "+0".repeat(2040)));
    assert_fails!(Filter::sql(&format!("{longest} ")), Error::LimitExceeded { limit: 4096, .. });
    let deepest = kinds.map(|(open, close)| nested(open, close, 64));
    let filters: Vec<&str> = deepest.iter().chain([&longest]).map(String::as_str).collect();
    assert_verdicts(&numbered("body", 7), &filters, &[]);
}

#[test]
fn a_subscription_cannot_look_at_the_body() {
    let world = World::new(Way::Plain);
    let topic = news(&world, defaults());
    assert_fails!(topic.subscribe("some", sql("sys.body = 'a'"), defaults()).wait(), Error::Invalid { .. });
    assert!(topic.subscriptions().unwrap().is_empty());
}
