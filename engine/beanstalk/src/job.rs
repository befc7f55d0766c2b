//! A job as a message.

use std::time::Duration;

use restante::{Bytes, Message, Queue, Settlement, StoredMessage, SubQueue, Value};

use crate::command::{Put, is_tube_name};

/// The store knows when a job is due, and `stats-job` wants the delay that was last asked for. A put
/// leaves that in this property, and a release in the message's note.
const DELAY_PROPERTY: &str = "delay";
const DELAY_NOTE: (&str, &str) = ("released with a delay of ", " s");

/// Jobs are the more urgent the lower their number, and messages the higher. It converts either way.
pub(crate) fn flip(priority: u32) -> u32 {
    u32::MAX - priority
}

pub(crate) fn seconds(seconds: u32) -> Duration {
    Duration::from_secs(seconds.into())
}

pub(crate) fn message(put: Put, body: Bytes) -> Message {
    let message = Message::new(body).priority(flip(put.priority)).lock(seconds(put.ttr_seconds.max(1)));
    match put.delay_seconds {
        0 => message,
        delay => message.delay(seconds(delay)).property(DELAY_PROPERTY, delay),
    }
}

pub(crate) fn release(priority: u32, delay_seconds: u32, delay_seconds_before: u32) -> Settlement {
    let release = Settlement::release().priority(flip(priority)).delay(seconds(delay_seconds));
    if delay_seconds == delay_seconds_before {
        return release;
    }
    release.note(format!("{}{delay_seconds}{}", DELAY_NOTE.0, DELAY_NOTE.1))
}

pub(crate) fn bury(priority: u32) -> Settlement {
    Settlement::dead_letter("buried", "").priority(flip(priority))
}

pub(crate) fn delay_seconds(message: &StoredMessage) -> u32 {
    let of_release = || message.note()?.strip_prefix(DELAY_NOTE.0)?.strip_suffix(DELAY_NOTE.1)?.parse().ok();
    let of_put = || match message.property(DELAY_PROPERTY)? {
        Value::Integer(delay) => u32::try_from(*delay).ok(),
        _ => None,
    };
    of_release().or_else(of_put).unwrap_or(0)
}

/// A queue that has jobs of a tube: its own, or its buried ones.
pub(crate) struct Whereabouts {
    pub(crate) queue: Queue,
}

impl Whereabouts {
    /// Nothing for a journal, or for a queue whose name no client could say.
    pub(crate) fn of(queue: Queue) -> Option<Whereabouts> {
        let place = Whereabouts { queue };
        let has_jobs =
            SubQueue::parse(place.queue.name()).is_none_or(|(_, sub)| sub == SubQueue::DeadLetters);
        (has_jobs && is_tube_name(place.tube())).then_some(place)
    }

    pub(crate) fn tube(&self) -> &str {
        self.queue.belongs_to().unwrap_or(self.queue.name())
    }

    pub(crate) fn is_buried(&self) -> bool {
        self.queue.belongs_to().is_some()
    }
}
