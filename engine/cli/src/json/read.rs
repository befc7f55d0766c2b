//! A line of `send --jsonl`.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use restante::{Bytes, Value};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::base64;
use super::value::read_value;
use crate::input::Attributes;
use crate::{moment, units};

const KEYS: &str = "body, body_base64, priority, properties, label, message_id, correlation_id, reply_to, \
                    content_type, session_id, header, header_base64, express, journal, lock, ttl, \
                    discardable, delay, at, due_at, authenticated and encrypted";

/// What `--json` tells about a message's stay in a queue. A new message has none of that.
const IGNORED_KEYS: [&str; 14] = [
    "id",
    "queue",
    "destination",
    "sent_at",
    "state",
    "failed_deliveries",
    "delivery_count",
    "transactional",
    "expires_at",
    "as_of",
    "locked_by",
    "note",
    "dead_letter",
    "journal_entry",
];

/// Gives the body, and all else that the line sets.
pub fn read_message(line: &[u8]) -> Result<(Bytes, Attributes)> {
    let line = str::from_utf8(line).map_err(|error| {
        anyhow!("byte {} is not UTF-8; convert the input, or use \"body_base64\"", error.valid_up_to() + 1)
    })?;
    let members: Members<'_> = serde_json::from_str(line).map_err(|error| {
        let (problem, column) = (super::problem(&error), error.column().max(1));
        anyhow!("{problem} at column {column}; each line must be one whole JSON object")
    })?;
    let (mut body, mut attributes) = (None, Attributes::default());
    for (Text(key), json) in members.unique()? {
        read_member(&key, json.get(), &mut body, &mut attributes).with_context(|| format!("{key:?}"))?;
    }
    Ok((body.context(r#"there is no "body" or "body_base64""#)?, attributes))
}

fn read_member(key: &str, json: &str, body: &mut Option<Bytes>, attributes: &mut Attributes) -> Result<()> {
    let text = || parse::<Option<String>>(json, "text");
    let flag = || parse(json, "true or false");
    let duration = |read: fn(&str) -> Result<Duration, String>| {
        let text = parse::<Option<String>>(json, r#"a duration such as "30s""#)?;
        text.as_deref().map(read).transpose().map_err(anyhow::Error::msg)
    };
    let base64 = || parse::<Option<Text<'_>>>(json, "text")?.map(|text| base64::decode(&text.0)).transpose();
    match key {
        "body" if json == "null" || json.starts_with('"') => set_once(body, text()?.map(Bytes::from))?,
        "body" => set_once(body, Some(Bytes::copy_from_slice(json.as_bytes())))?,
        "body_base64" => set_once(body, base64()?)?,
        "header" => set_once(&mut attributes.header, text()?.map(Bytes::from))?,
        "header_base64" => set_once(&mut attributes.header, base64()?)?,
        "priority" => attributes.priority = read_priority(json)?,
        "properties" => attributes.properties = read_properties(json)?,
        "label" => attributes.label = text()?,
        "message_id" => attributes.message_id = text()?,
        "correlation_id" => attributes.correlation_id = text()?,
        "reply_to" => attributes.reply_to = text()?,
        "content_type" => attributes.content_type = text()?,
        "session_id" => attributes.session_id = text()?,
        "express" => attributes.express = flag()?,
        "journal" => attributes.journal = flag()?,
        "discardable" => attributes.discardable = flag()?,
        "authenticated" => attributes.authenticated = flag()?,
        "encrypted" => attributes.encrypted = flag()?,
        "lock" => attributes.lock = duration(units::lock)?,
        "ttl" => attributes.ttl = duration(units::ttl)?,
        "delay" | "at" | "due_at" if json == "null" => {}
        "delay" | "at" | "due_at" if attributes.delay.is_some() || attributes.at.is_some() => {
            bail!(r#"give only one of "delay", "at" and "due_at""#)
        }
        "delay" => attributes.delay = duration(units::duration_or_unlimited)?,
        "at" | "due_at" => {
            let time: String = parse(json, r#"a time such as "2030-01-31T09:00:00Z""#)?;
            attributes.at = Some(moment::due(&time).map_err(anyhow::Error::msg)?);
        }
        _ if IGNORED_KEYS.contains(&key) => {}
        _ => bail!("unknown key; the keys are {KEYS}"),
    }
    Ok(())
}

/// Takes `5.0` too, which is how data frames write a column of whole numbers that has gaps.
fn read_priority(json: &str) -> Result<Option<u32>> {
    parse(json.strip_suffix(".0").unwrap_or(json), "a whole number from 0 to 4294967295")
}

fn read_properties(json: &str) -> Result<Vec<(String, Value)>> {
    let Some(members) = parse::<Option<Members<'_>>>(json, "an object")? else { return Ok(Vec::new()) };
    let read = |(Text(name), json): Member<'_>| {
        let value = read_value(json.get()).with_context(|| format!("{name:?}"))?;
        Ok((name.into_owned(), value))
    };
    members.unique()?.into_iter().filter(|(_, json)| json.get() != "null").map(read).collect()
}

fn parse<'a, T: Deserialize<'a>>(json: &'a str, expected: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| match error.is_data() {
        true => anyhow!("expected {expected}, not {json:.40}"),
        false => anyhow!(super::problem(&error)),
    })
}

fn set_once(place: &mut Option<Bytes>, bytes: Option<Bytes>) -> Result<()> {
    ensure!(place.is_none() || bytes.is_none(), "give either the text or its base64, not both");
    *place = place.take().or(bytes);
    Ok(())
}

/// A string, which is copied only if it has escapes.
#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

type Member<'a> = (Text<'a>, &'a RawValue);

/// An object with its values still as text. A plain map would drop the first of two equal keys in silence.
#[derive(Default)]
struct Members<'a>(Vec<Member<'a>>);

impl<'a> Members<'a> {
    /// In order of keys.
    fn unique(mut self) -> Result<Vec<Member<'a>>> {
        self.0.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        match self.0.array_windows().find(|[(one, _), (next, _)]| one == next) {
            Some([(Text(key), _), _]) => bail!("{key:?} is given twice"),
            None => Ok(self.0),
        }
    }
}

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Members<'a>, D::Error> {
        deserializer.deserialize_map(Members::default())
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Members<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Members<'a>, M::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
