//! The history on disk: compressed chunks with their filters, in files that only grow, and go oldest first.
//!
//! What is too little for a chunk stays in memory, and is saved with each checkpoint. So the history
//! through a checkpoint is safe before any segment below it is reused.

mod archive;
mod scribe;
mod transcription;

use std::sync::Arc;

use bytes::Bytes;
use restante_wal::Position;

pub(crate) use self::archive::Archive;
pub(super) use self::scribe::{Bounds, Scribe};
pub(super) use self::transcription::Transcription;
use super::blobs::{Blob, BlobFile};
use crate::format::clue::Gist;
use crate::format::codec::codec_for_struct;
use crate::model::time::Millis;

/// A search decompresses and reads a chunk in about a millisecond.
pub(crate) const CHUNK_BYTES: usize = 256 << 10;

/// The files of the history.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Shelf {
    /// The events of the log before this are in the volumes, or forgotten.
    pub(super) saved: Position,
    /// Oldest first.
    volumes: Vec<Volume>,
    pub(super) horizon: Option<Horizon>,
}

/// The latest time and the highest id in what has been forgotten.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Horizon {
    pub(crate) time: Millis,
    pub(crate) id: u64,
}

#[derive(Clone, Debug, PartialEq)]
struct Volume {
    file: BlobFile,
    /// Its list of chunks. Each append ends with a new one.
    directory: Blob,
    first_time: Millis,
    last: Horizon,
}

#[derive(Clone, Debug)]
struct Chunk {
    blob: Blob,
    /// The first block of its filter. The others follow it, and have the same size.
    filter: Blob,
    filter_blocks: u32,
    gist: Gist,
}

codec_for_struct!(Shelf { saved, volumes, horizon });
codec_for_struct!(Horizon { time, id });
codec_for_struct!(Volume { file, directory, first_time, last });
codec_for_struct!(Chunk { blob, filter, filter_blocks, gist });

impl Shelf {
    pub(super) fn files(&self) -> impl Iterator<Item = &BlobFile> {
        self.volumes.iter().map(|volume| &volume.file)
    }

    pub(super) fn highest_id(&self) -> u64 {
        let ends = self.volumes.iter().map(|volume| volume.last).chain(self.horizon);
        ends.map(|end| end.id).max().unwrap_or(0)
    }
}

impl Horizon {
    fn max(self, other: Horizon) -> Horizon {
        Horizon { time: self.time.max(other.time), id: self.id.max(other.id) }
    }
}

/// The pieces of the history that are in no volume yet, each with where in the log it ends.
#[derive(Clone, Default)]
pub(crate) struct Recent(Arc<Vec<(Position, Bytes)>>);

impl Recent {
    pub(crate) fn push(&mut self, end: Position, piece: Vec<u8>) {
        if !piece.is_empty() {
            Arc::make_mut(&mut self.0).push((end, piece.into()));
        }
    }

    pub(super) fn forget_through(&mut self, saved: Position) {
        if self.0.first().is_some_and(|(end, _)| *end <= saved) {
            Arc::make_mut(&mut self.0).retain(|(end, _)| *end > saved);
        }
    }

    pub(super) fn pieces(&self) -> impl DoubleEndedIterator<Item = &[u8]> + ExactSizeIterator {
        self.0.iter().map(|(_, piece)| &piece[..])
    }

    pub(super) fn bytes(&self) -> usize {
        self.pieces().map(<[u8]>::len).sum()
    }
}
