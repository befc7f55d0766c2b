//! A property's value. What JSON has no type for is an object whose one key names the type.

use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail};
use jiff::{SignedDuration, Timestamp};
use restante::Value;
use serde::ser::Error;
use serde::{Deserialize, Serialize, Serializer};

use super::base64;

const EXPECTED: &str =
    r#"expected text, a number, true, false, {"base64": "…"}, {"time": "…"} or {"float": "…"}"#;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tagged {
    Base64(String),
    Float(String),
    Time(String),
    /// For a time beyond the year 9999, which has no date form.
    SinceEpoch(SignedDuration),
}

pub struct ShownValue<'a>(pub &'a Value);

impl Serialize for ShownValue<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let tagged = match self.0 {
            Value::Text(text) => return serializer.serialize_str(text),
            Value::Integer(integer) => return serializer.serialize_i64(*integer),
            Value::Boolean(boolean) => return serializer.serialize_bool(*boolean),
            Value::Float(float) if float.is_finite() => return serializer.serialize_f64(*float),
            Value::Float(float) => Tagged::Float(float.to_string()),
            Value::Bytes(bytes) => Tagged::Base64(base64::encode(bytes)),
            Value::Time(time) => match Timestamp::try_from(*time) {
                Ok(timestamp) => Tagged::Time(timestamp.to_string()),
                Err(_) => Tagged::SinceEpoch(
                    SignedDuration::system_until(SystemTime::UNIX_EPOCH, *time).map_err(S::Error::custom)?,
                ),
            },
            other => return Err(S::Error::custom(format!("{other:?} has no JSON form"))),
        };
        tagged.serialize(serializer)
    }
}

/// Takes the JSON text, since only that tells a whole number that is too large from a float.
pub fn read_value(json: &str) -> Result<Value> {
    let parsed =
        serde_json::from_str(json).map_err(|error| anyhow!("{}; {EXPECTED}", super::problem(&error)))?;
    Ok(match parsed {
        serde_json::Value::String(text) => Value::Text(text),
        serde_json::Value::Bool(boolean) => Value::Boolean(boolean),
        serde_json::Value::Number(_) if json.contains(['.', 'e', 'E']) => Value::Float(json.trim().parse()?),
        serde_json::Value::Number(_) => Value::Integer(
            json.trim()
                .parse()
                .map_err(|_| anyhow!("{json} does not fit a signed 64-bit integer; put it in quotes"))?,
        ),
        other => read_tagged(Tagged::deserialize(other).map_err(|_| anyhow!(EXPECTED))?)?,
    })
}

fn read_tagged(tagged: Tagged) -> Result<Value> {
    Ok(match tagged {
        Tagged::Base64(text) => Value::Bytes(base64::decode(&text)?),
        Tagged::Float(text) => Value::Float(text.parse().map_err(|_| anyhow!("{text:?} is not a float"))?),
        Tagged::Time(text) => match text.parse::<Timestamp>() {
            Ok(timestamp) => Value::Time(timestamp.try_into()?),
            Err(_) => bail!("{text:?} is not a time with an offset, such as 2030-01-31T09:00:00Z"),
        },
        Tagged::SinceEpoch(since) => {
            let shift = if since.is_negative() { SystemTime::checked_sub } else { SystemTime::checked_add };
            Value::Time(
                shift(&SystemTime::UNIX_EPOCH, since.unsigned_abs()).context("the time is out of range")?,
            )
        }
    })
}
