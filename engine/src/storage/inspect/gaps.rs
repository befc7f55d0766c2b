//! The stretches of the log whose events are lost: when they lay, and which ids they can have used.

use crate::format::event::Signed;
use crate::model::event::Event;
use crate::model::report::Loss;
use crate::model::time::{self, Millis};
use crate::state::Snapshot;
use crate::storage::history::Horizon;

/// A lost byte stands for fewer ids than this: a frame of 4 KiB can skip a reservation and make the next.
const IDS_PER_BYTE: u64 = 64;
const IDS_PER_GAP: u64 = 1 << 18;

struct Gap {
    after: Option<Millis>,
    before: Option<Millis>,
    first_id: u64,
    /// Known from the first event after it that has an id.
    end_id: Option<u64>,
    bytes: u64,
}

#[derive(Default)]
pub(super) struct Gaps {
    gaps: Vec<Gap>,
    /// Of the last command.
    time: Option<Millis>,
}

impl Gaps {
    pub(super) fn open(&mut self, bytes: u64, held: &Snapshot) {
        match self.gaps.last_mut().filter(|gap| gap.before.is_none()) {
            Some(gap) => gap.bytes += bytes,
            None => self.gaps.push(Gap {
                after: self.time,
                before: None,
                first_id: held.next_id,
                end_id: None,
                bytes,
            }),
        }
    }

    pub(super) fn note_command(&mut self, time: Millis, events: &[Signed]) {
        self.time = Some(time);
        let next_id = events.iter().find_map(|(event, _)| match event {
            Event::Store(store) => Some(store.first_id),
            Event::Epoch(epoch) => Some(epoch.next_id),
            _ => None,
        });
        for gap in self.gaps.iter_mut().rev().take_while(|gap| gap.end_id.is_none()) {
            (gap.before, gap.end_id) = (gap.before.or(Some(time)), next_id);
        }
    }

    /// An id above all that may have been given out, although a reservation may be lost.
    pub(super) fn unused_id(&self, known_id: u64) -> u64 {
        let open = self.gaps.iter().filter(|gap| gap.end_id.is_none());
        let hidden: u64 = open.map(|gap| gap.bytes * IDS_PER_BYTE).sum();
        known_id.saturating_add(hidden + IDS_PER_GAP)
    }

    pub(super) fn losses(&self, unused_id: u64) -> impl Iterator<Item = Loss> {
        self.gaps.iter().map(move |gap| Loss::Changes {
            after: gap.after.map(time::system_time),
            before: gap.before.map(time::system_time),
            ids: gap.first_id..gap.end_id.unwrap_or(unused_id).max(gap.first_id),
        })
    }

    /// From where on the history is whole.
    pub(super) fn horizon(&self, unused_id: u64, now: Millis) -> Option<Horizon> {
        let last = self.gaps.last()?;
        Some(Horizon {
            time: last.before.unwrap_or(now),
            id: last.end_id.unwrap_or(unused_id).saturating_sub(1),
        })
    }
}
