//! Notes of sends that stored nothing, on their way to the log.
//!
//! A flood of refusals must not fill the disk. So each second has an allowance for notes that list
//! a message, and beyond it the messages are only counted, in one note for each queue and outcome.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::turn::Turn;
use crate::model::note::{NOTE_PERIOD, Note, Outcome, Tags};
use crate::model::queue::{QueueId, QueueRef};
use crate::model::time::{Millis, NEVER};

const ALLOWANCE_BYTES: usize = 128 << 10;
const NOTE_OVERHEAD_BYTES: usize = 24;

#[derive(Default)]
pub(super) struct Notes {
    /// Each with its sender's name.
    listed: Vec<(Note, Option<Arc<str>>)>,
    counted: FxHashMap<(QueueId, Outcome), Note>,
    spent_bytes: usize,
    period_ends: Millis,
    /// When those that wait are to be written.
    due: Option<Millis>,
}

impl Notes {
    pub(super) fn due(&self) -> Millis {
        self.due.unwrap_or(NEVER)
    }
}

impl Turn<'_> {
    pub(super) fn note(
        &mut self,
        queue: &QueueRef,
        by: Option<&Arc<str>>,
        outcome: Outcome,
        tags: Tags<&str>,
    ) {
        let (notes, now) = (&mut self.core.notes, self.now);
        if notes.period_ends <= now.steady && notes.listed.is_empty() {
            (notes.spent_bytes, notes.period_ends) = (0, now.steady + NOTE_PERIOD);
        }
        let note = |outcome, tags| Note {
            queue: queue.id,
            name: Arc::clone(&queue.name),
            at: now.wall,
            outcome,
            count: 0,
            tags,
        };
        let has_allowance = notes.spent_bytes < ALLOWANCE_BYTES;
        let is_the_same = |(last, sender): &(Note, Option<Arc<str>>)| {
            (last.queue, last.outcome, last.at, sender.as_ref()) == (queue.id, outcome, now.wall, by)
                && last.name == queue.name
                && last.tags.as_ref().map(Tags::borrowed) == Some(tags)
        };
        if has_allowance && !notes.listed.last().is_some_and(is_the_same) {
            notes.spent_bytes +=
                NOTE_OVERHEAD_BYTES + queue.name.len() + by.map_or(0, |by| by.len()) + tags.bytes();
            notes.listed.push((note(outcome, Some(tags.to_owned())), by.cloned()));
        }
        match notes.listed.last_mut().filter(|_| has_allowance) {
            Some((last, _)) => last.count += 1,
            None => {
                let outcome = outcome.unlisted();
                notes.counted.entry((queue.id, outcome)).or_insert_with(|| note(outcome, None)).count += 1;
            }
        }
        if notes.due.is_none() {
            notes.due = Some(now.steady + NOTE_PERIOD);
            if now.steady + NOTE_PERIOD < self.core.timer_due.steady {
                self.ring_timer();
            }
        }
    }

    /// Emits the notes that list a message, for a call that is known to have room.
    pub(super) fn write_listed_notes(&mut self) {
        for (note, by) in std::mem::take(&mut self.core.notes.listed) {
            self.step_by(by.as_ref()).note(note);
        }
        if self.core.notes.counted.is_empty() {
            self.core.notes.due = None;
        }
    }

    /// Emits all the notes that wait, if there is room.
    pub(crate) fn write_notes(&mut self) {
        if self.core.notes.due.is_none() {
            return;
        } else if !matches!(self.room_to_settle(), Ok(true)) {
            self.core.notes.due = Some(self.now.steady + NOTE_PERIOD);
            return;
        }
        self.write_all_notes();
    }

    pub(super) fn write_all_notes(&mut self) {
        let counted = std::mem::take(&mut self.core.notes.counted);
        self.write_listed_notes();
        counted.into_values().for_each(|note| self.step().note(note));
    }
}
