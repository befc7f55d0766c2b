//! What `verify`, `backup`, `salvage` and `dump` print with `--json`.

use restante::{Error, LogEntry, Loss, Report};
use serde_json::{Value, json};

use super::shown::text_or_base64;
use crate::moment::timestamp;

pub fn report(report: &Report) -> Value {
    json!({
        "sound": report.is_sound(),
        "messages": report.messages,
        "bytes": report.bytes,
        "as_of": timestamp(report.as_of),
        "damage": Value::from_iter(report.damage.iter().map(of_damage)),
        "losses": Value::from_iter(report.losses.iter().map(of_loss)),
        "dead_lettered": report.dead_lettered,
        "stand_ins": report.stand_ins,
        "cut_bytes": report.cut_bytes,
    })
}

fn of_damage(error: &Error) -> Value {
    let (file, offset) = match error {
        Error::Damaged { path, offset, .. } => (Some(path), Some(offset)),
        Error::Missing { path, .. } => (Some(path), None),
        _ => (None, None),
    };
    json!({ "file": file.map(|file| file.to_string_lossy()), "offset": offset, "text": error.to_string() })
}

fn of_loss(loss: &Loss) -> Value {
    let mut value = match loss {
        Loss::Messages { queue, ids, .. } => {
            json!({ "kind": "messages", "queue": queue, "first_id": ids.start(), "last_id": ids.end() })
        }
        Loss::Changes { after, before, ids, .. } => json!({
            "kind": "changes",
            "after": after.map(timestamp),
            "before": before.map(timestamp),
            "first_id": ids.clone().next(),
            "last_id": ids.clone().next_back(),
        }),
        Loss::History { until, .. } => json!({ "kind": "history", "until": timestamp(*until) }),
        _ => json!({ "kind": "other" }),
    };
    value["text"] = loss.to_string().into();
    value
}

pub fn log_entry(entry: &LogEntry) -> Value {
    let (body, body_base64) = text_or_base64(entry.body.as_deref());
    json!({
        "file": entry.file.to_string_lossy(),
        "offset": entry.offset,
        "time": entry.time.map(timestamp),
        "kind": entry.kind,
        "text": entry.text,
        "body": body,
        "body_base64": body_base64,
    })
}
