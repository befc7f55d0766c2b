//! Notes the store's checkpoints, compactions and recycling, from the events that it logs.

use std::collections::HashSet;
use std::fmt;

use parking_lot::Mutex;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::notes::{Chore, Note, Notes};

pub struct Chores {
    notes: Notes,
    /// A file that becomes a segment for the second time was recycled. That misses those of earlier processes.
    segment_files: Mutex<HashSet<String>>,
}

impl Chores {
    pub fn new(notes: Notes) -> Chores {
        Chores { notes, segment_files: Mutex::default() }
    }
}

impl Subscriber for Chores {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event()
    }

    fn event(&self, event: &Event<'_>) {
        let (mut message, mut file) = (String::new(), String::new());
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "message" => message = format!("{value:?}"),
            "file" => file = format!("{value:?}"),
            _ => {}
        });
        let chore = match message.as_str() {
            "wrote a checkpoint" => Chore::Checkpoint,
            "compacted" => Chore::Compaction,
            "opened a segment" if !self.segment_files.lock().insert(file) => Chore::Recycling,
            _ => return,
        };
        self.notes.add(&Note::Chore(chore));
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
