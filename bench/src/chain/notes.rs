//! The file of confirmed commits: eight bytes for each message, its number and the queue that it reached.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};

pub struct Notes(File);

impl Notes {
    pub fn open(path: &Path) -> Result<Notes> {
        let file = File::options().create(true).append(true).open(path);
        Ok(Notes(file.with_context(|| format!("cannot open {}", path.display()))?))
    }

    /// One appending write, so that threads do not mix. A kill cuts it only at a page, between two notes.
    pub fn confirm(&self, numbers: &[u32], place: u32) -> Result<()> {
        let words = numbers.iter().flat_map(|number| [*number, place]);
        Ok((&self.0).write_all(&words.flat_map(u32::to_le_bytes).collect::<Vec<_>>())?)
    }
}

/// Each note as a number and a place. A run that was cut before it made the file has confirmed nothing.
pub fn read(path: &Path) -> Result<Vec<(u32, u32)>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        read => read.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let (notes, _) = bytes.as_chunks::<4>().0.as_chunks();
    Ok(notes
        .iter()
        .map(|[number, place]| (u32::from_le_bytes(*number), u32::from_le_bytes(*place)))
        .collect())
}
