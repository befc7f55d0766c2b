//! The encoders and the evaluation of filters, which the fuzzer cannot reach by itself. Not a stable API.

use crate::filter::Facts;
use crate::filter::router::Router;
use crate::format::codec::Decoded;
use crate::format::event::{self, Signed};
use crate::model::queue::QueueId;
pub use crate::storage::root_round_trips;
use crate::{Filter, Message};

/// Whether the events of a record are the same once encoded and decoded again. `None` if it has none.
pub fn events_round_trip(record: &[u8]) -> Option<bool> {
    let decode = |record: &[u8]| {
        let (time, events) = event::decode(record).ok()??;
        Some((time, events.collect::<Decoded<Vec<Signed>>>().ok().filter(|events| !events.is_empty())?))
    };
    let ((time, events), mut encoded) = (decode(record)?, Vec::new());
    events.iter().for_each(|(event, by)| event::encode(event, by.as_deref(), time, &mut encoded));
    Some(decode(&encoded) == Some((time, events)))
}

/// Whether a filter matches a message, or `None` if it fails: by itself, and through a topic's index.
pub fn verdicts(filter: &Filter, message: &Message) -> [Option<bool>; 2] {
    let (metadata, body) = (message.metadata.as_deref(), str::from_utf8(&message.body).ok());
    let (facts, mut router) = (Facts { metadata, priority: message.terms.priority, body }, Router::default());
    router.set_rule(QueueId::STORE, "rule".into(), Some(filter.clone()));
    let routed =
        router.route(&facts).first().map_or(Some(false), |route| route.failure.is_none().then_some(true));
    [filter.matches(&facts).ok(), routed]
}
