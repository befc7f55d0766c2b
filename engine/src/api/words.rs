//! Traces and losses in words, with times in the system's zone.

use std::fmt::{self, Display, Formatter, Write};
use std::time::SystemTime;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use crate::model::queue::{OUTGOING_PREFIX, Role};
use crate::model::time::span;
use crate::{
    Cause, DeadLetterReason, Loss, MessageState, Refusal, Story, Subject, Trace, TraceEvent, Whereabouts,
};

/// Somebody's text, which must not pass for a line of the trace or a command to a terminal.
struct Text<'a>(&'a str);

impl Display for Text<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|letter| match letter {
            // Line separators, and what changes the direction of the text.
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => write!(out, "{}", letter.escape_default()),
            _ if letter.is_control() => write!(out, "{}", letter.escape_default()),
            _ => out.write_char(letter),
        })
    }
}

fn local(time: SystemTime) -> ZonedDateTime {
    Timestamp::try_from(time).unwrap_or(Timestamp::MAX).to_zoned_datetime(TimeZone::system())
}

fn moment(time: SystemTime) -> String {
    local(time).strftime("%Y-%m-%d %H:%M:%S%.3f").to_string()
}

struct Narrator<'a> {
    trace: &'a Trace,
}

impl Display for Trace {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let narrator = Narrator { trace: self };
        let mut paragraphs = Vec::new();
        if self.more {
            paragraphs.push("There are earlier ones too: raise the limit, or narrow the time.".to_owned());
        }
        paragraphs.extend(self.stories.iter().map(|story| narrator.story(story)));
        paragraphs.extend(narrator.caveats());
        out.write_str(&paragraphs.join("\n\n"))
    }
}

impl Narrator<'_> {
    fn story(&self, story: &Story) -> String {
        let mut lines = vec![self.headline(story)];
        let (is_queue, mut day) =
            (matches!(story.subject, Subject::Queue(_)), local(self.trace.as_of).date());
        let has_beginning = story.events.first().is_some_and(|first| first.cause == Cause::Sent);
        if let Some(since) = self.trace.history_since
            && (matches!(story.subject, Subject::Message(_)) && !has_beginning
                || is_queue && !self.trace.more)
        {
            lines.push(format!("  The history has ended: it goes back to {}.", moment(since)));
        }
        let mut omitted = story.omitted_events;
        let has_copies = story.events.iter().any(makes_a_copy);
        // In one message's story, its copies say all that its leaving the topic would.
        for event in story.events.iter().filter(|event| is_queue || event.cause != Cause::Distributed) {
            if event.cause != Cause::Sent && omitted > 0 {
                lines.push(format!("  ({} events are left out)", std::mem::take(&mut omitted)));
            }
            let time = local(event.time);
            if std::mem::replace(&mut day, time.date()) != time.date() {
                lines.push(format!("  On {day}:"));
            }
            let what = if is_queue {
                of_many(event)
            } else if has_copies && !names_its_queue(event.cause) {
                format!("in {}: {}", Text(&event.queue), self.of_one(event))
            } else {
                self.of_one(event)
            };
            lines.push(format!("  {}  {what}", time.strftime("%H:%M:%S%.3f")));
        }
        lines.join("\n")
    }

    fn headline(&self, story: &Story) -> String {
        let name = [&story.message_id, &story.label, &story.correlation_id].into_iter().flatten().next();
        let name = name.map(|name| format!(" (\"{}\")", Text(name))).unwrap_or_default();
        match &story.subject {
            Subject::Message(id) if story.held.is_empty() => format!("Message {id}{name} is in no queue."),
            Subject::Message(id) => {
                let places: Vec<_> = story.held.iter().map(|place| self.place(place)).collect();
                format!("Message {id}{name} is in {}.", places.join("; and in "))
            }
            Subject::UnusedId(id) => format!(
                "No message has the id {id}: it has not been given, or a crash took its send before that reached the disk."
            ),
            Subject::Refused => format!("A message{name} was never stored."),
            Subject::Queue(name) if story.events.is_empty() => {
                format!("Nothing is on record for {}.", Text(name))
            }
            Subject::Queue(name) => format!("Queue {}:", Text(name)),
        }
    }

    fn place(&self, place: &Whereabouts) -> String {
        let state = match (place.state, &place.locked_by, place.due_at) {
            (MessageState::Ready, ..) => String::new(),
            (_, Some(holder), _) => format!(", locked by {}", Text(holder)),
            (_, _, Some(due)) => format!(", scheduled for {}", moment(due)),
            (MessageState::Awaiting, ..) => ", awaiting the other machine's last word".to_owned(),
            (state, ..) => format!(", {state}"),
        };
        format!("{}{state}", Text(&place.queue))
    }

    fn of_one(&self, event: &TraceEvent) -> String {
        let mut text = verb(event);
        match (event.cause, event.ttl) {
            _ if event.queue.starts_with(OUTGOING_PREFIX) => {}
            (Cause::Expired, Some(ttl)) => text += &format!(": its time to live of {} had passed", span(ttl)),
            (Cause::Expired, None) => text += ": its time to live had passed",
            _ => {}
        }
        let delivery = event.delivery.filter(|_| event.cause == Cause::Delivered);
        let parts = [
            delivery.map(|count| format!(" ({} delivery)", ordinal(count))),
            event.priority.map(|priority| format!(", priority {priority}")),
            event.express.then(|| ", express".to_owned()),
            event.transactional.then(|| ", in a transaction".to_owned()),
            event.due_at.map(|due| format!(", scheduled for {}", moment(due))),
            (matches!(event.cause, Cause::Refused | Cause::Duplicate) && event.count > 1)
                .then(|| format!(" ({} times)", event.count)),
            outcome(event),
        ];
        text.extend(parts.into_iter().flatten());
        text
    }

    fn caveats(&self) -> Vec<String> {
        let (trace, mut caveats) = (self.trace, Vec::new());
        if trace.stories.is_empty() {
            caveats.push(match trace.history_since {
                Some(since) => format!(
                    "No such message was found. The history has ended: it goes back to {}.",
                    moment(since)
                ),
                None => {
                    "No such message was found. The history goes back to when the store was made.".to_owned()
                }
            });
        }
        if trace.unlisted_sends > 0 {
            caveats.push(format!(
                "{} refused or duplicate sends came too fast to be listed.",
                trace.unlisted_sends
            ));
        }
        let unread =
            |error: &crate::Error| format!("A part of the history is missing: {}", Text(&error.to_string()));
        caveats.extend(trace.damage.iter().map(unread));
        caveats
    }
}

/// Whether the message may be in several queues from then on, so that its events must say in which.
fn makes_a_copy(event: &TraceEvent) -> bool {
    let is_journal = event.moved_to.as_deref().is_some_and(|target| Role::parse(target).1 == Role::Journal);
    matches!(event.cause, Cause::Copied | Cause::FilterFailed) && !is_journal
}

fn names_its_queue(cause: Cause) -> bool {
    use Cause::*;
    matches!(cause, Sent | Duplicate | Refused | Evicted | Trimmed | Purged | QueueDeleted)
        || matches!(cause, Copied | Skipped | Unmatched | FilterFailed | Forwarded | NotForwarded)
}

/// What happened, and who did it.
fn verb(event: &TraceEvent) -> String {
    // What is sent to a list passes through the store's own queue, which has no name.
    let queue = Text(if event.queue.is_empty() { "a list of queues" } else { &event.queue });
    let target = Text(event.moved_to.as_deref().unwrap_or_default());
    let machine = Text(event.queue.strip_prefix(OUTGOING_PREFIX).unwrap_or("the other machine"));
    let by = event.by.as_deref().map(|by| format!(" by {}", Text(by))).unwrap_or_default();
    let receiver = Text(event.by.as_deref().unwrap_or("its receiver"));
    match event.cause {
        Cause::Sent => match &event.detail {
            Some(destination) => format!("sent to {} on {machine}{by}", Text(destination)),
            None => format!("sent to {queue}{by}"),
        },
        Cause::Duplicate if event.moved_to.is_some() => {
            format!("taken for a duplicate by {target}, and not stored there")
        }
        Cause::Duplicate => format!("sent again to {queue}{by}; taken for a duplicate, and not stored"),
        Cause::Refused => {
            format!("sent to {queue}{by}, and refused: {}", event.refusal.map_or("", Refusal::in_words))
        }
        Cause::Delivered if event.queue.starts_with(OUTGOING_PREFIX) => {
            format!("handed to the broker for {machine}")
        }
        Cause::Delivered => format!("delivered to {receiver}"),
        Cause::Renewed => format!("lock renewed{by}"),
        Cause::Taken => format!("received and deleted{by}"),
        Cause::Aborted => "given back: the transaction that received it was not committed".to_owned(),
        Cause::LockExpired => "lock expired".to_owned(),
        Cause::ReceiverDropped => format!("given back: {receiver} went away without settling it"),
        Cause::ReceiverClosed => format!("given back: {receiver} was closed"),
        Cause::NotHandedOver => {
            format!("given back: {receiver} gave up the receive before it saw the message")
        }
        Cause::StoreClosed => "given back: the store was closed".to_owned(),
        Cause::Crash => "given back: the store had crashed".to_owned(),
        Cause::Due if event.by.is_some() => format!("made ready{by}"),
        Cause::Due => "became ready".to_owned(),
        Cause::Expired => "expired".to_owned(),
        Cause::ExpressDiscarded => "discarded: it was express, and the store was opened again".to_owned(),
        Cause::Damaged => "set aside: its stored bytes are damaged".to_owned(),
        Cause::Lost => "lost: its stored bytes were damaged, and a salvage left it out".to_owned(),
        Cause::Salvaged => "set aside by a salvage".to_owned(),
        Cause::Evicted => format!("discarded to make room under the quota of {queue}"),
        Cause::Trimmed => format!("discarded by the retention of {queue}"),
        Cause::Purged => format!("purged from {queue}{by}"),
        Cause::Copied => format!("copied to {target}"),
        Cause::Distributed => format!("passed on from {queue}"),
        Cause::Skipped => format!("not copied to {target}, which was full"),
        Cause::Unmatched => format!("matched no subscription of {queue}"),
        Cause::FilterFailed => format!("copied to {target}"),
        Cause::Forwarded => format!("forwarded from {queue} to {target}"),
        Cause::NotForwarded => format!("stopped in {target}"),
        Cause::Accepted => format!("accepted by {machine}"),
        Cause::Confirmed => format!("received on {machine}"),
        Cause::Returned => format!("turned down by {machine}"),
        Cause::QueueCreated => format!("created{by}"),
        Cause::QueueChanged => format!("changed{by}"),
        Cause::QueueDeleted => format!("discarded when {queue} was deleted{by}"),
        Cause::Completed
        | Cause::Abandoned
        | Cause::Released
        | Cause::Rejected
        | Cause::Deferred
        | Cause::Removed
        | Cause::Redriven => format!("{}{by}", event.cause),
    }
}

/// Where the message went, and what was said about it.
fn outcome(event: &TraceEvent) -> Option<String> {
    let detail = event.detail.as_deref().map(|detail| format!(" ({})", Text(detail))).unwrap_or_default();
    Some(match (&event.reason, &event.moved_to) {
        _ if matches!(
            event.cause,
            Cause::Sent | Cause::Duplicate | Cause::Copied | Cause::Skipped | Cause::Forwarded
        ) =>
        {
            return None;
        }
        _ if matches!(event.cause, Cause::FilterFailed | Cause::NotForwarded) => detail,
        (Some(DeadLetterReason::Expired | DeadLetterReason::Unmatched), _) => "; dead-lettered".to_owned(),
        (Some(reason), None) => format!("; discarded: {reason}{detail}"),
        (Some(reason), _) => format!("; dead-lettered: {}{detail}", Text(&reason.to_string())),
        (None, Some(target)) => format!("; moved to {}", Text(target)),
        (None, None) if matches!(event.cause, Cause::Expired | Cause::Unmatched | Cause::Returned) => {
            "; discarded".to_owned()
        }
        (None, None) => detail,
    })
}

fn of_many(event: &TraceEvent) -> String {
    let what = format!("{}{}", verb(event), outcome(event).unwrap_or_default());
    match event.count {
        0 if event.cause == Cause::QueueDeleted => what.replacen("discarded when ", "", 1),
        0 => what,
        1 => format!("1 message {what}"),
        count => format!("{count} messages {what}"),
    }
}

fn ordinal(count: u32) -> String {
    let ending = match (count % 100, count % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    };
    format!("{count}{ending}")
}

impl Display for Loss {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Loss::Messages { queue, ids } if ids.start() == ids.end() => {
                write!(out, "message {} of {}", ids.start(), Text(queue))
            }
            Loss::Messages { queue, ids } => {
                write!(out, "messages {} to {} of {}", ids.start(), ids.end(), Text(queue))
            }
            Loss::Changes { after, before, ids } => {
                let bound =
                    |word, time: &Option<SystemTime>| time.map(|time| format!(" {word} {}", moment(time)));
                let bounds = [bound("from", after), bound("up to", before)];
                write!(out, "a stretch of the log{}", String::from_iter(bounds.into_iter().flatten()))?;
                match ids.end - ids.start {
                    0 => write!(out, ", which had no sends"),
                    1 => write!(out, ", with the send of message {}", ids.start),
                    _ => write!(out, ", with any sends that got ids from {} to {}", ids.start, ids.end - 1),
                }
            }
            Loss::History { until } => write!(out, "a part of the history before {}", moment(*until)),
        }
    }
}
