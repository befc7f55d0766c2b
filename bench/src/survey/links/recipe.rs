//! The messages, queue options and filters of each feature, which are the same in every interface.

use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use restante::{Filter, Message, QueueOptions};

use crate::survey::cases::{
    Feature, NAME_BYTES, PRIORITIES, PROPERTIES, PROPERTY_TEXT, SUBSCRIPTIONS, property_name,
};

/// Where clients send, if that is not where they receive.
pub const INBOX: &str = "inbox";
pub const DELAY: Duration = Duration::from_millis(5);
pub const TIME_TO_LIVE: Duration = Duration::from_hours(1);

static PROPERTY_NAMES: LazyLock<Vec<String>> = LazyLock::new(|| (0..PROPERTIES).map(property_name).collect());

pub fn message(body: &Bytes, feature: Feature, names: &mut Names, session_id: &str) -> Message {
    let message = Message::new(body.clone());
    match feature {
        Feature::Properties => {
            PROPERTY_NAMES.chunks(2).zip(0_i64..).fold(message, |message, (pair, number)| {
                message.property(&pair[0], number).property(&pair[1], PROPERTY_TEXT)
            })
        }
        Feature::Priorities => message.priority(fastrand::u32(..PRIORITIES)),
        Feature::Schedule => message.delay(DELAY),
        Feature::TimeToLive => message.ttl(TIME_TO_LIVE),
        Feature::Duplicates => message.message_id(names.next()),
        Feature::Topic => message.property(&PROPERTY_NAMES[0], fastrand::i64(0..SUBSCRIPTIONS as i64)),
        Feature::Sessions => message.session_id(session_id),
        Feature::Express => message.express(),
        _ => message,
    }
}

/// Of the queues that clients receive from.
pub fn queue_options(feature: Feature) -> QueueOptions {
    let plain = QueueOptions::new();
    match feature {
        Feature::Abandon => plain.max_deliveries(None),
        Feature::Backoff => plain.max_deliveries(None).backoff(DELAY),
        // The program has no other way to make a dead letter.
        Feature::DeadLetter => plain.max_deliveries(1),
        Feature::Duplicates => plain.duplicate_window(Duration::from_mins(10)),
        Feature::Journal => plain.journal(true),
        Feature::Sessions => plain.sessions(true),
        _ => plain,
    }
}

/// Of the subscription that takes the messages whose `field` is `number`. A range has no index.
pub fn filter(field: &str, number: usize) -> restante::Result<Filter> {
    Filter::sql(&format!("{field} >= {number} AND {field} < {}", number + 1))
}

/// Names that never repeat, and that are in no order.
pub struct Names(u64);

impl Names {
    pub fn of(client: usize) -> Names {
        Names((client as u64) << 48)
    }

    pub fn next(&mut self) -> String {
        self.0 += 1;
        format!("{:0NAME_BYTES$x}", self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }
}
