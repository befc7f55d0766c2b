//! A message as it is sent, and as a queue holds it.

use std::time::Duration;

use restante::{Bytes, MessageState};

/// All messages but a few have this label, so that one search gives their stories.
pub const LABEL: &str = "all";
/// What metadata takes beyond its texts, each of which has a byte for its length.
const METADATA_BYTES: usize = 8;

/// The clock counts whole milliseconds and a timer is never early, so it waits for the next.
pub fn after(start: Duration, span: Duration) -> Duration {
    start + span + Duration::from_millis(1)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    #[default]
    Ready,
    Scheduled(Duration),
    Deferred,
}

#[derive(Clone, Copy, Debug)]
pub struct Lock {
    /// Counts the deliveries of the whole run.
    pub delivery: u64,
    pub receiver: usize,
    pub(super) until: Duration,
    /// A receive-and-delete may have handed it over.
    pub(super) taken: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Due {
    #[default]
    Now,
    After(Duration),
    At(Duration),
}

/// What the sender says.
#[derive(Clone, Debug, Default)]
pub struct Draft {
    pub body: Bytes,
    pub priority: u32,
    pub labelled: bool,
    /// Only with the label.
    pub message_id: Option<&'static str>,
    pub express: bool,
    pub source_journal: bool,
    pub discardable: bool,
    pub transactional: bool,
    pub authenticated: bool,
    pub encrypted: bool,
    pub ttl: Option<Duration>,
    pub due: Due,
}

impl Draft {
    pub fn bytes(&self) -> u64 {
        let metadata = METADATA_BYTES + 1 + LABEL.len() + self.message_id.map_or(0, |id| 1 + id.len());
        (self.body.len() + if self.labelled { metadata } else { 0 }) as u64
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Suspicion {
    #[default]
    None,
    /// A crash found it locked, and no receiver has dealt with it since.
    Crashed,
    Suspect,
}

#[derive(Clone, Debug, Default)]
pub struct Message {
    pub id: u64,
    pub sent: Draft,
    pub priority: u32,
    pub failures: u32,
    pub note: Option<String>,
    pub expires: Option<Duration>,
    pub suspicion: Suspicion,
    /// While it is locked: where it was locked from.
    pub place: Place,
    pub lock: Option<Lock>,
    pub arrival: u64,
    /// The step that must be durable before it is delivered: its arrival, or its last failure.
    pub rests_on: usize,
}

impl Message {
    pub fn state(&self) -> MessageState {
        match self.place {
            _ if self.lock.is_some() => MessageState::Locked,
            Place::Ready => MessageState::Ready,
            Place::Scheduled(_) => MessageState::Scheduled,
            Place::Deferred => MessageState::Deferred,
        }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.state() == MessageState::Ready
    }

    pub fn is_suspect(&self) -> bool {
        self.suspicion == Suspicion::Suspect
    }
}
