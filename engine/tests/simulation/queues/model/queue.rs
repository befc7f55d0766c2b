//! One queue: its order, and what it lets in.

use std::collections::BTreeMap;
use std::time::Duration;

use restante::{QueueOptions, Transactions, WhenFull};

use super::message::{Draft, Message, Place, after};

/// A message id that was accepted.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    pub id: u64,
    pub until: Duration,
    pub express: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Queue {
    /// `None` for dead letters and journals.
    pub options: Option<QueueOptions>,
    /// Tells it from an earlier queue of the same name.
    pub born: u64,
    pub messages: Vec<Message>,
    pub entered: u64,
    pub left: BTreeMap<&'static str, u64>,
    pub(super) claims: BTreeMap<&'static str, Claim>,
}

impl Queue {
    /// As a browse lists them, which for ready ones is the order of delivery.
    pub fn in_order(&self) -> Vec<&Message> {
        let mut messages: Vec<_> = self.messages.iter().collect();
        messages.sort_by_key(|message| {
            let by_id = self.options.as_ref().is_some_and(|options| options.order_by_id);
            let turn = if by_id { message.id } else { message.arrival };
            let urgency = if self.options.is_some() { !message.priority } else { 0 };
            match (message.lock, message.place) {
                (None, Place::Ready) => (0, Place::Ready, urgency, turn),
                (Some(lock), _) => (1, Place::Ready, 0, lock.delivery),
                (None, place) => (2, place, 0, turn),
            }
        });
        messages
    }

    pub(super) fn ids_where(&self, chosen: impl Fn(&Message) -> bool) -> Vec<u64> {
        self.in_order().into_iter().filter(|message| chosen(message)).map(|message| message.id).collect()
    }

    pub(super) fn ready(&self, count: usize) -> Vec<u64> {
        self.ids_where(Message::is_ready).into_iter().take(count).collect()
    }

    /// What a receive gets. A suspect goes alone, and only while no other is out.
    pub fn next(&self, count: usize) -> Vec<u64> {
        let ready = Vec::from_iter(self.in_order().into_iter().filter(|held| held.is_ready()).take(count));
        let count = match ready.iter().position(|held| held.is_suspect()) {
            Some(0) => {
                usize::from(!self.messages.iter().any(|held| held.is_suspect() && held.lock.is_some()))
            }
            first_suspect => first_suspect.unwrap_or(count),
        };
        ready.iter().take(count).map(|held| held.id).collect()
    }

    pub fn bytes(&self) -> u64 {
        self.messages.iter().map(|message| message.sent.bytes()).sum()
    }

    /// When a message expires here, if its time counts from `start`.
    pub(super) fn expiry(&self, draft: &Draft, start: Duration) -> Option<Duration> {
        let of_queue = self.options.as_ref()?.ttl;
        draft.ttl.into_iter().chain(of_queue).min().map(|ttl| after(start, ttl))
    }

    /// `leaving` are the deliveries that the same call takes out of their queues.
    pub(super) fn admit(&self, drafts: &[&Draft], leaving: &[u64]) -> Result<(), &'static str> {
        let options = self.options.as_ref().unwrap();
        if !drafts.iter().all(|draft| matches(options, draft)) {
            return Err("Mismatch");
        }
        let stays = |held: &&Message| held.lock.is_none_or(|lock| !leaving.contains(&lock.delivery));
        let staying = self.messages.iter().filter(stays);
        let sizes: Vec<u64> = if options.when_full == WhenFull::DiscardOldest {
            let largest = drafts.iter().map(|draft| draft.bytes()).max();
            staying.filter(|held| held.lock.is_some()).map(|held| held.sent.bytes()).chain(largest).collect()
        } else {
            staying.map(|held| &held.sent).chain(drafts.iter().copied()).map(Draft::bytes).collect()
        };
        if drafts.is_empty() || fits(options, sizes.len(), sizes.iter().sum()) {
            Ok(())
        } else {
            Err("QueueFull")
        }
    }

    /// The message that gives way, if the queue is past its quota.
    pub(super) fn victim(&self) -> Option<u64> {
        if fits(self.options.as_ref()?, self.messages.len(), self.bytes()) {
            return None;
        }
        let unlocked = self.in_order().into_iter().filter(|held| held.lock.is_none());
        let (ready, parked): (Vec<_>, Vec<_>) = unlocked.partition(|held| held.is_ready());
        let first_ready = ready.into_iter().min_by_key(|held| held.priority);
        parked.into_iter().chain(first_ready).min_by_key(|held| (held.priority, held.id)).map(|held| held.id)
    }
}

fn matches(options: &QueueOptions, draft: &Draft) -> bool {
    let wrong_way = if draft.transactional { Transactions::Forbidden } else { Transactions::Required };
    options.transactions != wrong_way
        && (draft.authenticated || !options.require_authenticated)
        && (draft.encrypted || !options.require_encrypted)
}

fn fits(options: &QueueOptions, messages: usize, bytes: u64) -> bool {
    options.max_messages.is_none_or(|max| messages as u64 <= max)
        && options.max_bytes.is_none_or(|max| bytes <= max)
}
