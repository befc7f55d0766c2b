//! What `stats --json` prints. Queues are keyed by name, so that `.queues.orders.ready` finds a count.

use restante::{QueueOptions, QueueStats, StoreStats};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::moment::timestamp;
use crate::setup::{Setup, Setups};
use crate::units::show_duration;

#[derive(Serialize)]
struct All<'a> {
    #[serde(flatten)]
    figures: Value,
    queues: Queues<'a>,
}

/// Each is written before the next is made: as a `Value`, one takes kilobytes.
struct Queues<'a>(&'a [QueueStats], &'a Setups);

impl Serialize for Queues<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Queues(queues, setups) = self;
        serializer
            .collect_map(queues.iter().map(|queue| (&queue.name, of_queue(queue, setups.get(&queue.name)))))
    }
}

pub fn stats<'a>(stats: &'a StoreStats, setups: &'a Setups, in_use: bool) -> impl Serialize {
    let figures = json!({
        "disk": Value::from_iter(stats.disk.counts().chain([("total", stats.disk.total())])),
        "as_of": timestamp(stats.as_of),
        "in_use": in_use,
        "history_since": stats.history_since.map(timestamp),
        "state_bytes": stats.state_bytes,
        "direct_io": stats.direct_io,
        "io_uring": stats.io_uring,
        "cut_bytes": stats.cut_bytes,
        "background_error": stats.background_error.as_ref().map(ToString::to_string),
    });
    All { figures, queues: Queues(&stats.queues, setups) }
}

fn of_queue(queue: &QueueStats, setup: Option<&Setup>) -> Value {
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
    if let Some(Setup { options, rules }) = setup {
        members.insert("options".to_owned(), of_options(options));
        if let Some(rules) = rules {
            let rules = rules.iter().map(|(name, filter)| (name.as_str(), filter.to_string()));
            members.insert("rules".to_owned(), rules.collect());
        }
    }
    members.into()
}

/// The keys are the flags of `create` and `create-topic`.
pub fn of_options(options: &QueueOptions) -> Value {
    json!({
        "lock": show_duration(options.lock),
        "max_deliveries": options.max_deliveries,
        "backoff": show_duration(options.backoff),
        "max_backoff": show_duration(options.max_backoff),
        "order_by_id": options.order_by_id,
        "ttl": options.ttl.map(show_duration),
        "discard_expired": options.discard_expired,
        "duplicate_window": options.duplicate_window.map(show_duration),
        "transactions": options.transactions.to_string(),
        "require_authenticated": options.require_authenticated,
        "require_encrypted": options.require_encrypted,
        "sessions": options.sessions,
        "forward_to": options.forward_to,
        "unmatched": options.unmatched.to_string(),
        "skip_full": options.skip_full,
        "max_messages": options.max_messages,
        "max_bytes": options.max_bytes,
        "when_full": options.when_full.to_string(),
        "journal": options.journal,
        "journal_max_age": options.journal_retention.max_age.map(show_duration),
        "journal_max_bytes": options.journal_retention.max_bytes,
        "dead_letter_max_age": options.dead_letter_retention.max_age.map(show_duration),
        "dead_letter_max_bytes": options.dead_letter_retention.max_bytes,
    })
}
