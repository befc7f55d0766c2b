//! Guessing which cold bodies are wanted next.
//!
//! Receives that go through the ids in order, from one queue or from thousands in turn, have the
//! following ids read. Otherwise a queue that is received from again has its own next entries read.
//! Either window doubles while the guess holds.

use std::collections::VecDeque;
use std::ops::Range;

use super::turn::Turn;
use crate::model::entry::{Entry, Key, Place};
use crate::model::queue::QueueId;
use crate::model::stored::StoredMessage;
use crate::storage::Class;
use crate::table::Table;

const STREAMS_MAX: usize = 16;
/// Ids this close to the last ones count as being in order.
const NEAR_IDS: u64 = 16;
const WINDOW_BYTES_MIN: u64 = 64 << 10;
/// What a message costs in the cache beyond its own bytes, if it is read by itself.
const MESSAGE_OVERHEAD_BYTES: u64 = 160;

/// Bodies that are worth reading before anybody asks.
pub(super) struct Guess {
    pub(super) what: Guessed,
    pub(super) class: Class,
    pub(super) bytes: u64,
}

pub(super) enum Guessed {
    Ids(Range<u64>),
    /// A snapshot of a queue's ready entries, and how many of them to skip and to take.
    Entries(Table<Entry>, Key, Range<usize>),
}

/// How far ahead of a run of receives the reading is, in messages.
#[derive(Default)]
struct Window {
    ahead: u64,
    bytes: u64,
}

impl Window {
    /// Notes that messages were taken, and gives those to read next, counted from the last one taken.
    fn advance(&mut self, messages: u64, message_bytes: u64, bytes_max: u64) -> Option<Range<u64>> {
        self.ahead = self.ahead.saturating_sub(messages);
        if self.ahead * message_bytes > self.bytes / 2 {
            return None;
        }
        self.bytes = (2 * self.bytes.max(messages * message_bytes)).max(WINDOW_BYTES_MIN).min(bytes_max);
        let end = (self.bytes / message_bytes).max(self.ahead);
        Some(std::mem::replace(&mut self.ahead, end)..end).filter(|range| !range.is_empty())
    }
}

pub(super) struct ReadAhead {
    /// For all windows together.
    bytes_max: u64,
    last_id: u64,
    in_order: Window,
    /// The most recently used comes last.
    streams: VecDeque<(QueueId, Window)>,
}

impl ReadAhead {
    pub(super) fn new(cache_bytes: usize) -> ReadAhead {
        ReadAhead {
            bytes_max: cache_bytes as u64 / 2,
            last_id: u64::MAX / 2,
            in_order: Window::default(),
            streams: VecDeque::new(),
        }
    }
}

impl Turn<'_> {
    /// Notes a receive of cold messages, which are still in their ready place.
    pub(super) fn read_ahead(&mut self, taken: &[StoredMessage]) {
        let (Some(first), Some(last)) = (taken.first(), taken.last()) else { return };
        let messages = taken.len() as u64;
        let message_bytes =
            taken.iter().map(|message| u64::from(message.entry.bytes)).sum::<u64>() / messages + 16;
        let core = &mut *self.core;
        let ahead = &mut core.read_ahead;
        let before = std::mem::replace(&mut ahead.last_id, last.entry.id);
        let dense = last.entry.id.wrapping_sub(first.entry.id) < 2 * messages;

        let (what, count) = if dense && first.entry.id.abs_diff(before) <= NEAR_IDS {
            let passed = last.entry.id.saturating_sub(before);
            let Some(next) = ahead.in_order.advance(passed, message_bytes, ahead.bytes_max) else {
                return;
            };
            (
                Guessed::Ids(last.entry.id + 1 + next.start..last.entry.id + 1 + next.end),
                next.end - next.start,
            )
        } else {
            ahead.in_order = Window::default();
            let known = ahead.streams.iter().position(|(queue, _)| *queue == last.queue.id);
            let Some((queue, mut window)) = known.and_then(|index| ahead.streams.remove(index)) else {
                ahead.streams.drain(..usize::from(ahead.streams.len() == STREAMS_MAX));
                return ahead.streams.push_back((last.queue.id, Window::default()));
            };
            let active = 1 + ahead.streams.iter().filter(|(_, other)| other.ahead > 0).count() as u64;
            let next = window.advance(
                messages,
                message_bytes + MESSAGE_OVERHEAD_BYTES,
                ahead.bytes_max / active.max(2),
            );
            ahead.streams.push_back((queue, window));
            let Some((next, view)) = next.zip(core.state.held.families.view(queue)) else { return };
            let ready = view.place(Place::Ready).clone();
            (
                Guessed::Entries(ready, last.entry.key().successor(), next.start as usize..next.end as usize),
                next.end - next.start,
            )
        };
        let guess = Guess { what, class: Class::of(last.queue.id), bytes: 2 * count * message_bytes };
        self.later(move |driver| driver.fetch_ahead(guess));
    }
}
