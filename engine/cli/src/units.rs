//! Durations, sizes and counts as people write them. Each parser's error says what it expects.

use std::time::Duration;

use bytesize::ByteSize;
use jiff::{SignedDuration, Span, SpanRelativeTo};

const UNLIMITED: &str = "unlimited";

/// An amount, or `None` for "unlimited". To clap, a bare `Option` would mean that the flag was left out.
#[derive(Clone, Copy)]
pub struct Limit<T>(pub Option<T>);

pub fn limit<T>(
    parse: fn(&str) -> Result<T, String>,
) -> impl Fn(&str) -> Result<Limit<T>, String> + Clone + Send + Sync {
    move |text| match text {
        UNLIMITED => Ok(Limit(None)),
        _ => parse(text)
            .map(|amount| Limit(Some(amount)))
            .map_err(|problem| format!("{problem}, or {UNLIMITED}")),
    }
}

pub fn count<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let count: u64 = text.parse().map_err(|_| "expected a whole number")?;
    count.try_into().map_err(|_| "expected a smaller number".to_owned())
}

pub fn size(text: &str) -> Result<u64, String> {
    let size: ByteSize = text.parse().map_err(|_| "expected a size such as 4096, 500kB or 2GiB")?;
    Ok(size.as_u64())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    text.parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .and_then(Duration::try_from)
        .map_err(|_| "expected a duration such as 500ms, 30s, 1h30m or 7d".to_owned())
}

/// With the engine's `Duration::MAX` for no limit.
pub fn duration_or_unlimited(text: &str) -> Result<Duration, String> {
    Ok(limit(duration)(text)?.0.unwrap_or(Duration::MAX))
}

pub fn lock(text: &str) -> Result<Duration, String> {
    lasting(text, "a lock must last some time")
}

/// Other brokers take zero for no limit, and here it would expire the message at once.
pub fn ttl(text: &str) -> Result<Duration, String> {
    lasting(text, "a time to live must last some time; for no limit, write unlimited")
}

pub fn timeout(text: &str) -> Result<Duration, String> {
    lasting(text, "a time-out must last some time; for none, write unlimited")
}

pub fn interval(text: &str) -> Result<Duration, String> {
    Some(duration(text)?)
        .filter(|time| !time.is_zero())
        .ok_or_else(|| "an interval must last some time".to_owned())
}

fn lasting(text: &str, if_zero: &str) -> Result<Duration, String> {
    Some(duration_or_unlimited(text)?).filter(|time| !time.is_zero()).ok_or_else(|| if_zero.to_owned())
}

/// The text that [`lock`] or [`duration`] reads back.
pub fn show_duration(duration: Duration) -> String {
    SignedDuration::try_from(duration)
        .map_or_else(|_| UNLIMITED.to_owned(), |duration| format!("{duration:#}"))
}

/// In the largest unit of which it has two, rounded down.
pub fn show_age(age: Duration) -> String {
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (seconds, unit) = units.into_iter().find(|(unit, _)| age.as_secs() >= 2 * unit).unwrap_or((1, 's'));
    format!("{}{unit}", age.as_secs() / seconds)
}

pub fn show_messages(count: u64) -> String {
    format!("{count} message{}", if count == 1 { "" } else { "s" })
}
