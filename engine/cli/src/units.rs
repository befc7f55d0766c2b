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

/// How long a lock lasts, with the engine's `Duration::MAX` for no limit.
pub fn lock(text: &str) -> Result<Duration, String> {
    match limit(duration)(text)?.0 {
        Some(Duration::ZERO) => Err("a lock must last some time".to_owned()),
        lock => Ok(lock.unwrap_or(Duration::MAX)),
    }
}

/// The text that [`lock`] or [`duration`] reads back.
pub fn show_duration(duration: Duration) -> String {
    SignedDuration::try_from(duration)
        .map_or_else(|_| UNLIMITED.to_owned(), |duration| format!("{duration:#}"))
}

pub fn show_messages(count: u64) -> String {
    format!("{count} message{}", if count == 1 { "" } else { "s" })
}
