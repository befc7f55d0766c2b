//! What `trace --json` prints. Every key is always there, as `null` where it does not apply.

use restante::{Story, Subject, Trace, TraceEvent, Whereabouts};
use serde_json::{Value, json};

use crate::moment::timestamp;
use crate::units::show_duration;

pub fn trace(trace: &Trace, in_use: bool) -> Value {
    json!({
        "stories": Value::from_iter(trace.stories.iter().map(of_story)),
        "more": trace.more,
        "as_of": timestamp(trace.as_of),
        "in_use": in_use,
        "history_since": trace.history_since.map(timestamp),
        "unlisted_sends": trace.unlisted_sends,
        "damage": Value::from_iter(trace.damage.iter().map(ToString::to_string)),
    })
}

fn of_story(story: &Story) -> Value {
    let (subject, id, queue) = match &story.subject {
        Subject::Message(id) => ("message", Some(id), None),
        Subject::UnusedId(id) => ("unused-id", Some(id), None),
        Subject::Refused => ("refused", None, None),
        Subject::Queue(name) => ("queue", None, Some(name)),
        _ => ("unknown", None, None),
    };
    json!({
        "subject": subject,
        "id": id,
        "queue": queue,
        "label": story.label,
        "message_id": story.message_id,
        "correlation_id": story.correlation_id,
        "held": Value::from_iter(story.held.iter().map(of_place)),
        "events": Value::from_iter(story.events.iter().map(of_event)),
        "omitted_events": story.omitted_events,
    })
}

fn of_place(place: &Whereabouts) -> Value {
    json!({
        "queue": place.queue,
        "state": place.state.to_string(),
        "locked_by": place.locked_by,
        "due_at": place.due_at.map(timestamp),
    })
}

fn of_event(event: &TraceEvent) -> Value {
    json!({
        "time": timestamp(event.time),
        "cause": event.cause.to_string(),
        "queue": event.queue,
        "by": event.by,
        "count": event.count,
        "state": event.state.map(|state| state.to_string()),
        "moved_to": event.moved_to,
        "delivery_count": event.delivery,
        "priority": event.priority,
        "ttl": event.ttl.map(show_duration),
        "due_at": event.due_at.map(timestamp),
        "express": event.express,
        "transactional": event.transactional,
        "reason": event.reason.as_ref().map(ToString::to_string),
        "refusal": event.refusal.map(|refusal| refusal.to_string()),
        "detail": event.detail,
    })
}
