//! What `stats --json` prints. Queues are keyed by name, so that `.queues.orders.ready` finds a count.

use anyhow::Result;
use restante::{QueueOptions, QueueStats, Store, StoreStats, WhenFull};
use serde_json::{Map, Value, json};

use crate::units::show_duration;

pub fn stats(store: &Store, stats: &StoreStats) -> Result<Value> {
    let mut queues: Value = stats.queues.iter().map(|queue| (queue.name.as_str(), of_queue(queue))).collect();
    for queue in store.queues()? {
        queues[queue.name()]["options"] = of_options(&queue.options()?);
    }
    let mut all = json!({
        "disk": Value::from_iter(stats.disk.counts().chain([("total", stats.disk.total())])),
        "state_bytes": stats.state_bytes,
        "direct_io": stats.direct_io,
        "io_uring": stats.io_uring,
        "cut_bytes": stats.cut_bytes,
        "background_error": stats.background_error.as_ref().map(ToString::to_string),
    });
    all["queues"] = queues;
    Ok(all)
}

fn of_queue(queue: &QueueStats) -> Value {
    let totals = [
        ("entered", queue.entered),
        ("held", queue.held.total()),
        ("left", queue.left.total()),
        ("bytes", queue.bytes),
    ];
    let counts = queue.held.counts().chain(queue.left.counts()).chain(totals);
    let mut members: Map<_, _> = counts.map(|(name, count)| (name.to_owned(), count.into())).collect();
    members.insert("sends_paused".to_owned(), queue.sends_paused.into());
    members.insert("deliveries_paused".to_owned(), queue.deliveries_paused.into());
    members.into()
}

/// The keys are the flags of `create`.
fn of_options(options: &QueueOptions) -> Value {
    json!({
        "lock": show_duration(options.lock),
        "max_deliveries": options.max_deliveries,
        "backoff": show_duration(options.backoff),
        "backoff_max": show_duration(options.backoff_max),
        "order_by_id": options.order_by_id,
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
