//! What a process attempts, is told and finds, as lines of JSON in a file that no cut touches.
//!
//! An attempt is noted before the call and its outcome after it, so the order of the lines is an order in time.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// A numbered message in a queue, or a number as the value of a key. No number is sent twice.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Item(pub String, pub u64);

impl fmt::Display for Item {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "number {} in {}", self.1, self.0)
    }
}

/// What one call does, all or none.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Change {
    pub removes: Vec<Item>,
    /// The sends come first, in the order of their ids.
    pub adds: Vec<Item>,
    /// A receive-and-delete: from which queue, and how many at most. Only its answer says which.
    pub takes: Option<(String, usize)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Outcome {
    Confirmed {
        ids: Vec<u64>,
        taken: Vec<Item>,
    },
    /// The error says that it surely did not happen.
    Refused,
}

/// All that a store holds.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Contents {
    /// A read-only open recovers nothing: the locks of a crashed process are still there.
    pub is_read_only: bool,
    pub held: Vec<Held>,
    /// How many messages have ever entered each queue, by its own count.
    pub entered: BTreeMap<String, u64>,
    pub had_torn_tail: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Held {
    pub item: Item,
    /// A key has none.
    pub id: Option<u64>,
    pub is_locked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Chore {
    Checkpoint,
    Compaction,
    Recycling,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Note {
    Opening,
    Found(Contents),
    /// With the call's number. Without an outcome it may have happened or not.
    Attempt(u64, Change),
    Outcome(u64, Outcome),
    Closing,
    Chore(Chore),
    /// An error that only a cut excuses.
    Trouble(String),
    /// One that nothing excuses.
    Fault(String),
    /// The drive's own note.
    Cut,
}

#[derive(Clone)]
pub struct Notes(Arc<Mutex<File>>);

impl Notes {
    pub fn open(path: &Path) -> Result<Notes> {
        let file = File::options().create(true).append(true).open(path);
        Ok(Notes(Arc::new(Mutex::new(file.with_context(|| format!("cannot open {}", path.display()))?))))
    }

    /// One write at a time, so a kill can tear only the last line.
    pub fn add(&self, note: &Note) {
        let line = serde_json::to_string(note).expect("a note is plain data") + "\n";
        if let Err(error) = self.0.lock().write_all(line.as_bytes()) {
            eprintln!("cannot keep notes: {error}");
            std::process::abort();
        }
    }

    pub fn add_error(&self, error: &anyhow::Error) {
        let is_of_disk = match error.downcast_ref::<restante::Error>() {
            Some(error) => !matches!(error, restante::Error::Internal { .. }),
            None => error.is::<std::io::Error>(),
        };
        self.add(&if is_of_disk { Note::Trouble } else { Note::Fault }(error.to_string()));
    }
}

pub fn read(path: &Path) -> Result<Vec<Note>> {
    let bytes = fs::read(path)?;
    let lines = bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n"));
    lines.map(|line| Ok(serde_json::from_slice(line)?)).collect()
}
