//! Searching the history.

use std::ops::RangeInclusive;

use restante_wal::disk::{Directory, Gather};

use super::{Chunk, Horizon, Volume};
use crate::format::clue::{Clue, Lead, Query};
use crate::format::codec::{Decoded, Input};
use crate::model::error::{Error, Result};
use crate::model::time::Millis;
use crate::storage::blobs::{Blob, BlobFile};
use crate::storage::{Locations, squeeze};

/// The history as of one moment.
pub(crate) struct Archive<'a> {
    locations: &'a Locations,
    gather: Gather,
    /// By volume, once it has been read.
    directories: Vec<Option<Vec<Chunk>>>,
    /// What could not be read. A search goes on without it.
    pub(crate) failures: Vec<Error>,
}

pub(super) fn read_directory(gather: &mut Gather, volume: &Volume) -> Result<Vec<Chunk>> {
    read_blob(gather, &volume.file, volume.directory, |payload| Input(payload).whole())
}

fn read_blob<T>(
    gather: &mut Gather,
    file: &BlobFile,
    blob: Blob,
    decode: impl FnOnce(&[u8]) -> Decoded<T>,
) -> Result<T> {
    let directory = gather.directory().clone();
    let payload = file.verify(&directory, blob.offset, gather.read_one(file.extent(blob))?)?;
    decode(payload).map_err(|bad| file.damaged(&directory, blob.offset, bad.0))
}

impl<'a> Archive<'a> {
    pub(crate) fn new(directory: &Directory, locations: &'a Locations) -> Archive<'a> {
        let directories = vec![None; locations.catalog.history.volumes.len()];
        Archive { locations, gather: Gather::new(directory.clone()), directories, failures: Vec::new() }
    }

    /// Shows `read` each chunk that may concern the query with its number, the latest first, while it wants more.
    pub(crate) fn search(&mut self, query: &Query<'_>, read: &mut dyn FnMut(u64, &[u8]) -> Decoded<bool>) {
        let volumes = &self.locations.catalog.history.volumes;
        let number = |volume: usize, chunk: usize| (volume as u64) << 32 | chunk as u64;
        for (index, piece) in self.locations.recent.pieces().enumerate().rev() {
            match read(number(volumes.len(), index), piece) {
                Ok(true) => {}
                Ok(false) => return,
                Err(bad) => {
                    self.fail(Error::Internal { problem: format!("the history in memory is bad: {}", bad.0) })
                }
            }
        }
        for (index, volume) in
            volumes.iter().enumerate().rev().filter(|(_, volume)| volume.may_concern(query))
        {
            for (chunk, blob) in self.candidates(index, query).into_iter().rev() {
                let decode = |payload: &[u8]| read(number(index, chunk), &squeeze::decompress(payload)?);
                match read_blob(&mut self.gather, &volume.file, blob, decode) {
                    Ok(true) => {}
                    Ok(false) => return,
                    Err(error) => self.fail(error),
                }
            }
        }
    }

    /// How many sends were only counted, in the chunks that reach into those times.
    pub(crate) fn unlisted_sends(&mut self, times: &RangeInclusive<Millis>) -> u64 {
        let recent =
            self.locations.recent.pieces().filter_map(|piece| crate::format::clue::index(piece).ok());
        let mut gists: Vec<_> = recent.map(|(gist, _)| gist).collect();
        for index in 0..self.directories.len() {
            gists.extend(self.directory(index).iter().map(|chunk| chunk.gist.clone()));
        }
        gists
            .iter()
            .filter(|gist| gist.overlaps(times))
            .fold(0, |sum, gist| gist.unlisted_sends.saturating_add(sum))
    }

    fn directory(&mut self, volume: usize) -> &[Chunk] {
        if self.directories[volume].is_none() {
            let read = read_directory(&mut self.gather, &self.locations.catalog.history.volumes[volume]);
            self.directories[volume] = Some(read.map_err(|error| self.fail(error)).unwrap_or_default());
        }
        self.directories[volume].as_deref().unwrap_or_default()
    }

    /// The chunks of a volume that their gists and filters do not rule out, each with its index.
    fn candidates(&mut self, volume: usize, query: &Query<'_>) -> Vec<(usize, Blob)> {
        let file = self.locations.catalog.history.volumes[volume].file;
        let (mut found, mut probes) = (Vec::new(), Vec::new());
        for (index, chunk) in
            self.directory(volume).iter().enumerate().filter(|(_, chunk)| chunk.gist.overlaps(&query.times))
        {
            match chunk.gist.lead(&query.clues) {
                Lead::Read => found.push((index, chunk.blob)),
                Lead::Probe(own) => probes.extend(own.into_iter().map(|probe| {
                    let skipped = probe.block(chunk.filter_blocks).wrapping_mul(chunk.filter.bytes);
                    (
                        Blob { offset: chunk.filter.offset.wrapping_add(skipped), ..chunk.filter },
                        probe,
                        (index, chunk.blob),
                    )
                })),
            }
        }
        probes.sort_unstable_by_key(|(block, ..)| block.offset);
        let blocks: Vec<_> = probes.chunk_by(|one, next| one.0 == next.0).collect();
        let extents: Vec<_> = blocks.iter().map(|probes| file.extent(probes[0].0)).collect();
        let directory = self.gather.directory().clone();
        self.gather.read(&extents, |which, bytes| {
            let (block, _, chunk) = blocks[which][0];
            // A filter that cannot be read rules nothing out.
            let filter = bytes.ok().and_then(|bytes| file.verify(&directory, block.offset, bytes).ok());
            let may_have =
                filter.is_none_or(|filter| blocks[which].iter().any(|(_, probe, _)| probe.is_in(filter)));
            found.extend(may_have.then_some(chunk));
        });
        found.sort_unstable_by_key(|(index, _)| *index);
        found.dedup();
        found
    }

    fn fail(&mut self, error: Error) {
        if !self.failures.iter().any(|known| known.to_string() == error.to_string()) {
            self.failures.push(error);
        }
    }
}

impl Volume {
    fn may_concern(&self, query: &Query<'_>) -> bool {
        let Horizon { time: last_time, id: last_id } = self.last;
        let is_later = |clue: &Clue<'_>| matches!(clue, Clue::Id(id) if *id > last_id);
        self.first_time <= *query.times.end()
            && *query.times.start() <= last_time
            && !query.clues.iter().all(is_later)
    }
}
