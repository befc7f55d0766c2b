//! Moments as people type them. Where one could mean two things, the error says which.

use std::time::SystemTime;

use jiff::civil::{Date, Time};
use jiff::fmt::rfc2822;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{Span, Timestamp, ZonedDateTime};

const EXPECTED: &str = "expected a time such as 2030-01-31T09:00:00Z, '2030-01-31 09:00', \
                        'tomorrow 9am', 'in 2h' or '10m ago'";

const DATE_FORMS: [&str; 7] =
    ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"];
const TIME_FORMS: [&str; 5] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%p", "%I:%M%p", "%I%p"];

/// Decides what a bare duration, date or time of day means.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Due,
    Since,
    Until,
}

pub fn due(text: &str) -> Result<SystemTime, String> {
    read(text, Purpose::Due)
}

pub fn since(text: &str) -> Result<SystemTime, String> {
    read(text, Purpose::Since)
}

pub fn until(text: &str) -> Result<SystemTime, String> {
    read(text, Purpose::Until)
}

/// The engine's times end a day after jiff's, in the year 9999.
pub fn timestamp(time: SystemTime) -> Timestamp {
    Timestamp::try_from(time).unwrap_or(Timestamp::MAX)
}

/// In the system's zone, as a trace has it.
pub fn show(time: SystemTime) -> String {
    timestamp(time).to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S%.3f").to_string()
}

fn read(text: &str, purpose: Purpose) -> Result<SystemTime, String> {
    parse(text.trim(), purpose, &ZonedDateTime::now())?.try_into().map_err(explain)
}

fn parse(text: &str, purpose: Purpose, now: &ZonedDateTime) -> Result<Timestamp, String> {
    if text.parse::<f64>().is_ok() {
        return Err(format!(
            "{text} has no unit; write a date, a duration, or @{text} for seconds since 1970"
        ));
    }
    if let Some(seconds) = text.strip_prefix('@') {
        let since_epoch = format!("PT{seconds}S").parse::<jiff::SignedDuration>().map_err(|_| EXPECTED)?;
        let moment = Timestamp::UNIX_EPOCH.checked_add(since_epoch);
        return moment.map_err(|_| format!("{seconds} seconds is past the year 9999; is it milliseconds?"));
    }
    if let Ok(pieces) = Pieces::parse(text) {
        return match (pieces.offset(), pieces.to_time_zone().map_err(explain)?) {
            (Some(_), None) => text.parse().map_err(explain),
            (Some(_), Some(_)) => text.parse().map(|zoned: ZonedDateTime| zoned.timestamp()).map_err(explain),
            (None, zone) => {
                in_zone(pieces.date(), pieces.time(), zone.as_ref().unwrap_or(now.time_zone()), purpose)
            }
        };
    }
    if let Some(span) = relative(&text.to_lowercase(), purpose) {
        return now.checked_add(span).map(|moment| moment.timestamp()).map_err(explain);
    }
    match rfc2822::parse(text) {
        // That format takes a zone's name that it does not know for UTC.
        Ok(zoned) if text.ends_with(|last: char| last.is_ascii_digit()) || text.ends_with("GMT") => {
            Ok(zoned.timestamp())
        }
        _ => in_words(text, purpose, now),
    }
}

fn relative(text: &str, purpose: Purpose) -> Option<Span> {
    if text == "now" {
        return Some(Span::new());
    }
    if let Some(ahead) = text.strip_prefix("in ").or_else(|| text.strip_prefix('+')) {
        return ahead.parse().ok();
    }
    // To jiff, 09:00:00 is a duration too.
    let span: Span = text.parse().ok().filter(|_| !text.contains(':'))?;
    Some(if purpose == Purpose::Due || span.is_negative() { span } else { span.negate() })
}

/// A day, a time of day and a zone, each of which may be left out.
fn in_words(text: &str, purpose: Purpose, now: &ZonedDateTime) -> Result<Timestamp, String> {
    let text = text.replace(", ", " ");
    let mut words: Vec<&str> = text.split_whitespace().filter(|word| *word != "at").collect();
    let zone = take_zone(&mut words)?.unwrap_or_else(|| now.time_zone().clone());
    let time = take_time(&mut words);
    let today = zone.to_datetime(now.timestamp()).date();
    let day = words.join(" ").to_lowercase();
    let date = match day.as_str() {
        "" if time.is_some() => today,
        "today" => today,
        "tomorrow" => today.tomorrow().map_err(explain)?,
        "yesterday" => today.yesterday().map_err(explain)?,
        _ => date(&day)?,
    };
    let moment = in_zone(date, time, &zone, purpose)?;
    if day.is_empty() && purpose == Purpose::Due && moment < now.timestamp() {
        return Err(format!(
            "{text} has passed today; write 'tomorrow {text}', or 'today {text}' for at once"
        ));
    }
    Ok(moment)
}

fn take_zone(words: &mut Vec<&str>) -> Result<Option<TimeZone>, String> {
    let [_, .., last] = words[..] else { return Ok(None) };
    let is_abbreviation = (3..=5).contains(&last.len()) && last.bytes().all(|byte| byte.is_ascii_uppercase());
    let zone = if ["UTC", "GMT", "Z"].iter().any(|name| name.eq_ignore_ascii_case(last)) {
        TimeZone::UTC
    } else if last.starts_with(['+', '-']) {
        let pieces = format!("2000-01-01T00:00{last}");
        let offset = Pieces::parse(&pieces).ok().and_then(|pieces| pieces.to_numeric_offset());
        TimeZone::fixed(offset.ok_or_else(|| format!("{last} is not an offset such as +01:00"))?)
    } else if last.contains('/') && last.starts_with(char::is_alphabetic) {
        TimeZone::get(last).map_err(|_| format!("there is no time zone named {last}"))?
    } else if is_abbreviation {
        return Err(format!(
            "an abbreviation such as {last} can stand for several zones; \
             write an offset such as +01:00, or a name such as Europe/Paris"
        ));
    } else {
        return Ok(None);
    };
    words.pop();
    Ok(Some(zone))
}

/// It takes two words in "9:30 pm".
fn take_time(words: &mut Vec<&str>) -> Option<Time> {
    (1..=words.len().min(2)).find_map(|count| {
        let rest = words.len() - count;
        let text = words[rest..].concat();
        let time = TIME_FORMS.iter().find_map(|form| Time::strptime(form, &text).ok())?;
        words.truncate(rest);
        Some(time)
    })
}

fn date(text: &str) -> Result<Date, String> {
    let numbers: Vec<&str> = text.split(['/', '.', '-']).collect();
    let is_numeric = numbers.len() == 3 && numbers.iter().all(|number| number.parse::<u16>().is_ok());
    if is_numeric && numbers[0].len() < 4 {
        return Err(format!("{text} could have the day or the month first; write it as YYYY-MM-DD"));
    }
    match DATE_FORMS.iter().find_map(|form| Date::strptime(form, text).ok()) {
        Some(date) if date.year() >= 1000 => Ok(date),
        Some(_) => Err(format!("{text} has no century; write the year in full")),
        None if is_numeric => Err(format!("there is no day {text}")),
        None => Err(EXPECTED.to_owned()),
    }
}

fn in_zone(date: Date, time: Option<Time>, zone: &TimeZone, purpose: Purpose) -> Result<Timestamp, String> {
    let Some(time) = time else {
        let edge = if purpose == Purpose::Until { Time::MAX } else { Time::MIN };
        return zone.to_timestamp(date.to_datetime(edge)).map_err(explain);
    };
    let local = date.to_datetime(time);
    match zone.to_ambiguous_timestamp(local).offset() {
        AmbiguousOffset::Unambiguous { .. } => zone.to_timestamp(local).map_err(explain),
        AmbiguousOffset::Gap { before, after } => {
            Err(format!("the clocks skip {local}, going from {before} to {after}; add one of these offsets"))
        }
        AmbiguousOffset::Fold { before, after } => Err(format!(
            "the clocks show {local} twice, at {before} and at {after}; add one of these offsets"
        )),
    }
}

fn explain(error: jiff::Error) -> String {
    error.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at_noon_in_paris(text: &str, purpose: Purpose) -> Result<String, String> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").map_err(explain)?;
        let now = "2030-01-30T11:00Z".parse::<Timestamp>().map_err(explain)?.to_zoned_datetime(zone);
        parse(text, purpose, &now).map(|moment| moment.to_string())
    }

    #[test]
    fn many_spellings_mean_one_moment() {
        for text in [
            "2030-01-31T08:00:00Z",
            "2030-01-31T09:00+01:00",
            "2030-01-31 09:00",
            "2030-01-31 9:00:00.000",
            "2030-01-31 08:00 UTC",
            "2030-01-31 03:00:00 -0500",
            "2030/1/31 9:00 AM",
            "31 Jan 2030 09:00",
            "January 31, 2030 at 9am",
            "Thu, 31 Jan 2030 08:00:00 GMT",
            "Tomorrow 9 am",
            "in 21 hours",
            "+21h",
            "21h",
            "@1896076800",
        ] {
            assert_eq!(at_noon_in_paris(text, Purpose::Due).as_deref(), Ok("2030-01-31T08:00:00Z"), "{text}");
        }
    }

    #[test]
    fn what_is_left_out_depends_on_the_purpose() {
        for (text, purpose, expected) in [
            ("2h", Purpose::Since, "2030-01-30T09:00:00Z"),
            ("2h ago", Purpose::Until, "2030-01-30T09:00:00Z"),
            ("10:00:00", Purpose::Since, "2030-01-30T09:00:00Z"),
            ("9:30pm", Purpose::Due, "2030-01-30T20:30:00Z"),
            ("12am", Purpose::Since, "2030-01-29T23:00:00Z"),
            ("yesterday", Purpose::Since, "2030-01-28T23:00:00Z"),
            ("2030-01-29", Purpose::Until, "2030-01-29T22:59:59.999999999Z"),
        ] {
            assert_eq!(at_noon_in_paris(text, purpose).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn what_is_unclear_is_refused_with_its_cause() {
        for (text, cause) in [
            ("01/02/2030 09:00", "the day or the month first"),
            ("30-01-31", "the day or the month first"),
            ("31 Jan 30", "no century"),
            ("2030-02-30 09:00", "there is no day"),
            ("2030-03-31 02:30", "the clocks skip"),
            ("2030-10-27 02:30", "twice"),
            ("31 Jan 2030 09:00 IST", "several zones"),
            ("09:00", "has passed today"),
            ("1896076800", "has no unit"),
            ("@1896076800000", "milliseconds"),
            ("soon", "expected a time"),
            ("", "expected a time"),
        ] {
            let outcome = at_noon_in_paris(text, Purpose::Due);
            assert!(outcome.as_ref().is_err_and(|problem| problem.contains(cause)), "{text}: {outcome:?}");
        }
    }
}
