//! What `stats --json` prints. Queues are keyed by name, so that `.queues.orders.ready` finds a count.

use restante::{QueueOptions, QueueStats, StoreStats, Transactions, Unmatched, WhenFull};
use serde_json::{Map, Value, json};

use crate::moment::timestamp;
use crate::setup::Setups;
use crate::units::show_duration;

pub fn stats(stats: &StoreStats, setups: &Setups, read_only: bool) -> Value {
    let mut queues: Value = stats.queues.iter().map(|queue| (queue.name.as_str(), of_queue(queue))).collect();
    for (name, setup) in setups {
        queues[name]["options"] = of_options(&setup.options);
        if let Some(rules) = &setup.rules {
            queues[name]["rules"] =
                rules.iter().map(|(name, filter)| (name.as_str(), filter.to_string())).collect();
        }
    }
    let mut all = json!({
        "disk": Value::from_iter(stats.disk.counts().chain([("total", stats.disk.total())])),
        "as_of": timestamp(stats.as_of),
        "read_only": read_only,
        "history_since": stats.history_since.map(timestamp),
        "state_bytes": stats.state_bytes,
        "direct_io": stats.direct_io,
        "io_uring": stats.io_uring,
        "cut_bytes": stats.cut_bytes,
        "background_error": stats.background_error.as_ref().map(ToString::to_string),
    });
    all["queues"] = queues;
    all
}

fn of_queue(queue: &QueueStats) -> Value {
    let totals = [
        ("entered", queue.entered),
        ("held", queue.held.total()),
        ("left", queue.left.total()),
        ("bytes", queue.bytes),
        ("refused", queue.refused),
        ("duplicates", queue.duplicates),
        ("failed_deliveries", queue.failed_deliveries),
        ("sessions", queue.sessions),
    ];
    let counts = queue.held.counts().chain(queue.left.counts()).chain(totals);
    let mut members: Map<_, _> = counts.map(|(name, count)| (name.to_owned(), count.into())).collect();
    let by_priority = queue.ready_by_priority.iter().map(|(priority, count)| (priority.to_string(), *count));
    members.insert("kind".to_owned(), queue.kind.to_string().into());
    members.insert("ready_by_priority".to_owned(), by_priority.collect());
    members.insert(
        "oldest_age_seconds".to_owned(),
        queue.oldest_age.map(|age| age.as_millis() as f64 / 1e3).into(),
    );
    members.insert("sends_paused".to_owned(), queue.sends_paused.into());
    members.insert("deliveries_paused".to_owned(), queue.deliveries_paused.into());
    members.into()
}

/// The keys are the flags of `create` and `create-topic`.
fn of_options(options: &QueueOptions) -> Value {
    json!({
        "lock": show_duration(options.lock),
        "max_deliveries": options.max_deliveries,
        "backoff": show_duration(options.backoff),
        "max_backoff": show_duration(options.max_backoff),
        "order_by_id": options.order_by_id,
        "ttl": options.ttl.map(show_duration),
        "discard_expired": options.discard_expired,
        "duplicate_window": options.duplicate_window.map(show_duration),
        "transactions": match options.transactions {
            Transactions::Allowed => "allowed",
            Transactions::Required => "required",
            Transactions::Forbidden => "forbidden",
            _ => "unknown",
        },
        "require_authenticated": options.require_authenticated,
        "require_encrypted": options.require_encrypted,
        "sessions": options.sessions,
        "forward_to": options.forward_to,
        "unmatched": match options.unmatched {
            Unmatched::Refuse => "refuse",
            Unmatched::DeadLetter => "dead-letter",
            Unmatched::Discard => "discard",
            _ => "unknown",
        },
        "skip_full": options.skip_full,
        "max_messages": options.max_messages,
        "max_bytes": options.max_bytes,
        "when_full": match options.when_full {
            WhenFull::Refuse => "refuse",
            WhenFull::DiscardOldest => "discard-oldest",
            _ => "unknown",
        },
        "journal": options.journal,
        "journal_max_age": options.journal_retention.max_age.map(show_duration),
        "journal_max_bytes": options.journal_retention.max_bytes,
        "dead_letter_max_age": options.dead_letter_retention.max_age.map(show_duration),
        "dead_letter_max_bytes": options.dead_letter_retention.max_bytes,
    })
}
