//! All that a store shows, as text. What is unset or zero is left out.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display, Write};
use std::time::SystemTime;

use restante::{Browse, Find, QueueStats, Store, StoredMessage, Story, Subject, TraceEvent, Value};

use crate::support::*;

struct Line(String);

impl Line {
    fn with(mut self, name: &str, value: Option<impl Display>) -> Line {
        value.iter().for_each(|value| write!(self.0, ", {name} {value}").unwrap());
        self
    }

    fn debug(self, name: &str, value: Option<impl Debug>) -> Line {
        self.with(name, value.map(|value| format!("{value:?}")))
    }

    fn time(self, name: &str, time: Option<SystemTime>) -> Line {
        self.with(name, time.map(moment))
    }

    fn counts<'a>(self, counts: impl IntoIterator<Item = (&'a str, u64)>) -> Line {
        counts.into_iter().fold(self, |line, (name, count)| line.with(name, (count > 0).then_some(count)))
    }

    fn flags<const N: usize>(mut self, flags: [(&str, bool); N]) -> Line {
        flags.iter().filter(|(_, is_set)| *is_set).for_each(|(name, _)| write!(self.0, ", {name}").unwrap());
        self
    }

    fn end(self) -> String {
        self.0 + "\n"
    }
}

/// Since the fixtures began. Only a salvage, which goes by the real clock, has left an earlier time.
fn moment(time: SystemTime) -> String {
    time.duration_since(born()).map_or("the salvage".to_owned(), |since| format!("{since:?}"))
}

fn bytes(bytes: &[u8]) -> String {
    match bytes {
        [first, ..] if bytes.len() > 99 && bytes.iter().all(|byte| byte == first) => {
            format!("{} times '{}'", bytes.len(), first.escape_ascii())
        }
        _ => format!("\"{}\"", bytes.escape_ascii()),
    }
}

fn value(value: &Value) -> String {
    match value {
        Value::Time(time) => match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(since) => format!("{since:?} after 1970"),
            Err(before) => format!("{:?} before 1970", before.duration()),
        },
        Value::Bytes(own) => format!("bytes {}", bytes(own)),
        other => format!("{other:?}"),
    }
}

fn queue_line(stats: &QueueStats) -> String {
    let own = [("entered", stats.entered), ("bytes", stats.bytes), ("sessions", stats.sessions)];
    let mishaps =
        [("refused", stats.refused), ("duplicates", stats.duplicates), ("failures", stats.failed_deliveries)];
    Line(format!("{} {}", stats.kind, stats.name))
        .counts(own.into_iter().chain(stats.held.counts()).chain(stats.left.counts()).chain(mishaps))
        .debug("oldest", stats.oldest_age.filter(|age| *age < HOUR))
        .debug("sends paused for", stats.sends_paused.then_some(stats.sends_paused_for))
        .debug("deliveries paused for", stats.deliveries_paused.then_some(stats.deliveries_paused_for))
        .end()
}

fn message_line(message: &StoredMessage) -> String {
    let (tally, dead, journaled) = (message.tally(), message.dead_lettered(), message.journaled());
    let line = Line(format!("  {} {} {}", message.id(), message.state(), bytes(message.body())))
        .with("priority", Some(message.priority()))
        .time("sent at", Some(message.sent_at()))
        .time("due at", message.due_at())
        .time("expires at", message.expires_at())
        .debug("ttl", message.ttl())
        .debug("lock", message.lock())
        .with("locked by", message.locked_by())
        .debug("for", message.lock_left())
        .flags([
            ("express", message.is_express()),
            ("wants journal", message.wants_journal()),
            ("copy", message.is_copy()),
            ("transactional", message.is_transactional()),
            ("discardable", message.is_discardable()),
            ("authenticated", message.is_authenticated()),
            ("encrypted", message.is_encrypted()),
        ])
        .counts([
            ("failures", message.failed_deliveries().into()),
            ("deliveries", tally.deliveries.into()),
            ("releases", tally.releases.into()),
            ("expired locks", tally.expired_locks.into()),
            ("dead-letterings", tally.dead_letterings.into()),
            ("revivals", tally.revivals.into()),
        ])
        .debug("note", message.note())
        .with("to", message.destination())
        .with(
            "dead as",
            dead.map(|dead| format!("{} in {:?} at {}", dead.reason, dead.queue, moment(dead.time))),
        )
        .debug("described", dead.map(|dead| dead.description).filter(|text| !text.is_empty()))
        .with(
            "taken by",
            journaled
                .map(|entry| format!("{} from {} at {}", entry.receiver, entry.queue, moment(entry.time))),
        )
        .with("label", message.label())
        .with("message id", message.message_id())
        .with("correlation id", message.correlation_id())
        .with("reply to", message.reply_to())
        .with("content type", message.content_type())
        .with("session", message.session_id())
        .with("header", message.header().map(|header| bytes(header)));
    message.properties().fold(line, |line, (name, own)| line.with(name, Some(value(own)))).end()
}

fn held(store: &Store, queue: &str) -> Vec<StoredMessage> {
    let page = store.queue(queue).unwrap().browse(Browse::new()).done();
    assert!(page.next.is_none());
    page.messages
}

/// The queues with their counters, rules and messages, and the keys.
pub fn contents(store: &Store) -> String {
    let mut text = String::new();
    for stats in store.stats().done().queues {
        text += &queue_line(&stats);
        for (name, filter) in store.queue(&stats.name).unwrap().rules().unwrap_or_default() {
            writeln!(text, "  rule {name}: {filter}").unwrap();
        }
        text.extend(held(store, &stats.name).iter().map(message_line));
    }
    store
        .keys()
        .scan("")
        .done()
        .fold(text, |text, (key, value)| text + &format!("key {} is {}\n", bytes(&key), bytes(&value)))
}

fn event_line(event: &TraceEvent) -> String {
    Line(format!("  {}: {} in {:?}", moment(event.time), event.cause, event.queue))
        .with("by", event.by.as_ref())
        .with("count", Some(event.count).filter(|count| *count != 1))
        .with("now", event.state)
        .with("to", event.moved_to.as_ref())
        .with("delivery", event.delivery)
        .with("priority", event.priority)
        .debug("ttl", event.ttl)
        .time("due at", event.due_at)
        .flags([("express", event.express), ("transactional", event.transactional)])
        .with("reason", event.reason.as_ref())
        .with("refusal", event.refusal)
        .debug("detail", event.detail.as_ref())
        .end()
}

pub fn stories(store: &Store, find: Find) -> Vec<Story> {
    let trace = store.trace(find.limit(1000)).done();
    assert!(trace.damage.is_empty() && !trace.more, "{trace}");
    trace.stories
}

/// The stories of the messages that have the label or are held, and of the sends with it that were refused.
pub fn traces(store: &Store, label: &str, queues: &[&str]) -> String {
    let (mut by_id, mut others) = (BTreeMap::new(), Vec::new());
    let all_held = store.stats().done().queues.into_iter().flat_map(|stats| held(store, &stats.name));
    let finds = all_held.map(|message| Find::id(message.id())).chain([Find::label(label)]);
    for story in
        finds.chain(queues.iter().map(|name| Find::queue(name))).flat_map(|find| stories(store, find))
    {
        match story.subject {
            Subject::Message(id) => {
                assert!(by_id.insert(id, story.clone()).is_none_or(|before| before == story))
            }
            _ => others.push(story),
        }
    }
    let tell = |story: Story| {
        let head = Line(format!("{:?}", story.subject))
            .with("label", story.label.filter(|own| own != label))
            .with("message id", story.message_id)
            .with("correlation id", story.correlation_id);
        head.end() + &String::from_iter(story.events.iter().map(event_line))
    };
    by_id.into_values().chain(others).map(tell).collect()
}
