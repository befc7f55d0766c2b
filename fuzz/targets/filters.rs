//! A filter's text, and then the values of a message's properties `a`, `b` and so on, each after a tag.
#![no_main]

use std::time::{Duration, SystemTime};

use restante::{Filter, Message, Value, fuzzing};
use restante_fuzz::parts;
use restante_fuzz::specimen::rich_message;

restante_fuzz::target!(seeds, run);

const TEXTS: [&str; 7] = [
    "a = 'text' AND b = 7 AND sys.label = 'label'",
    "(b + 1) * -c / 2 % 3 >= 1.5e3 OR NOT d",
    "a LIKE 't_x%!%' ESCAPE '!' OR sys.body NOT LIKE '%o%'",
    "b NOT IN (1, 2.0, NULL, 'x') AND \"a\" <> 'it''s' AND sys.priority < 9223372036854775807",
    "EXISTS(e) AND g IS NULL AND sys.message_id IS NOT NULL AND d != FALSE",
    "e = X'0102' AND f <= TIMESTAMP '2027-01-02T03:04:05.678Z'",
    "sys.correlation_id = sys.reply_to OR sys.content_type > sys.session_id OR TRUE",
];

fn seeds() -> Vec<Vec<u8>> {
    let float = [&[2], &0.5f64.to_le_bytes()[..]].concat();
    let values: [&[u8]; 6] = [b"\0text", &[1, 7], &float, &[3, 1], &[4, 1, 2], &[5, 60]];
    let seed = |text: &str| Vec::from_iter([text.as_bytes()].into_iter().chain(values).map(<[u8]>::to_vec));
    TEXTS.map(|text| parts::join(&[], &seed(text))).into()
}

fn value(part: &[u8]) -> Option<Value> {
    let (tag, bytes) = part.split_first()?;
    let word = bytes.iter().take(8).rev().fold(0, |word, byte| word << 8 | u64::from(*byte));
    Some(match tag % 7 {
        0 => str::from_utf8(bytes).ok()?.into(),
        1 => (word as i64).into(),
        2 => f64::from_bits(word).into(),
        3 => (word != 0).into(),
        4 => bytes.to_vec().into(),
        5 => SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(word))?.into(),
        _ => SystemTime::UNIX_EPOCH.checked_sub(Duration::from_nanos(word))?.into(),
    })
}

fn run(input: &[u8]) -> bool {
    let parts = parts::split(input);
    let named =
        ('a'..='h').zip(&parts[1..]).filter_map(|(name, part)| Some((name.to_string(), value(part)?)));
    let properties = Vec::from_iter(named);
    let message = properties
        .iter()
        .cloned()
        .fold(rich_message("id"), |message, (name, value)| message.property(name, value));
    // Each value becomes a literal, and is parsed again.
    match Filter::equalities(properties) {
        Ok(filter) => assert_eq!(fuzzing::verdicts(&filter, &message), [Some(true); 2], "{filter}"),
        Err(error) => assert!(!matches!(error, restante::Error::BadFilter { .. }), "{error}"),
    }
    let Ok(Ok(filter)) = str::from_utf8(parts[0]).map(Filter::sql) else { return false };
    for message in [message, Message::new("")] {
        let [direct, indexed] = fuzzing::verdicts(&filter, &message);
        assert_eq!(direct, indexed, "a topic's index and the filter disagree");
    }
    true
}
