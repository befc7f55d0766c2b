//! Checking the history's files chunk by chunk, and copying what is whole into another store.

use restante_wal::Position;
use restante_wal::disk::Directory;

use super::scribe::write_chunk;
use super::{Chunk, Horizon, Shelf, Volume};
use crate::format::clue;
use crate::format::codec::{Codec, Input, Malformed};
use crate::model::error::{Error, Result};
use crate::storage::blobs::{BlobWriter, Desk, FileKind, Image};
use crate::storage::squeeze::{self, Squeezer};

struct Transcript {
    original: Volume,
    copy: Option<Volume>,
    damage: Vec<Error>,
    has_lost_chunks: bool,
}

/// The volumes that have been read, so that a later shelf costs only what has changed.
#[derive(Default)]
pub(in crate::storage) struct Transcription(Vec<Transcript>);

impl Transcription {
    /// Catches up with a shelf, and gives its damage. It copies if there is a desk.
    pub(in crate::storage) fn follow(
        &mut self,
        shelf: &Shelf,
        directory: &Directory,
        mut desk: Option<&mut dyn Desk>,
        progress: &dyn Fn(u64),
    ) -> Result<Vec<Error>> {
        self.0.retain(|done| done.damage.is_empty() && shelf.volumes.contains(&done.original));
        for (index, volume) in shelf.volumes.iter().enumerate() {
            if self.0.get(index).is_none_or(|done| done.original != *volume) {
                let desk = desk.as_mut().map(|desk| &mut **desk as &mut dyn Desk);
                self.0.insert(index, transcribe(volume, directory, desk)?);
                progress(volume.file.bytes);
            }
        }
        Ok(self.0.iter().flat_map(|done| done.damage.clone()).collect())
    }

    /// The end of the last volume that has lost something.
    pub(in crate::storage) fn whole_since(&self) -> Option<Horizon> {
        self.0.iter().filter(|done| done.has_lost_chunks).map(|done| done.original.last).reduce(Horizon::max)
    }

    /// The copy of `shelf`, for a log that starts anew. It claims to be whole only past `gap`.
    pub(in crate::storage) fn into_shelf(self, shelf: &Shelf, gap: Option<Horizon>) -> Shelf {
        let horizon = [shelf.horizon, gap, self.whole_since()].into_iter().flatten().reduce(Horizon::max);
        Shelf {
            saved: Position::ZERO,
            volumes: self.0.into_iter().filter_map(|done| done.copy).collect(),
            horizon,
        }
    }
}

/// A chunk that is whole.
enum Salvaged<'a> {
    /// With its compressed block, and the blocks of its filter.
    AsItWas(Chunk, &'a [u8], Vec<&'a [u8]>),
    /// Only its contents.
    Bare(bytes::Bytes),
}

fn transcribe(volume: &Volume, directory: &Directory, desk: Option<&mut dyn Desk>) -> Result<Transcript> {
    let mut done =
        Transcript { original: volume.clone(), copy: None, damage: Vec::new(), has_lost_chunks: true };
    let image = match Image::read(directory, volume.file) {
        Err(error) if error.is_damage() => return Ok(Transcript { damage: vec![error], ..done }),
        image => image?,
    };
    done.damage.extend(image.fault.clone());
    let offset = volume.directory.offset;
    let listed = image
        .blob(offset)
        .and_then(|list| Input(list).whole::<Vec<Chunk>>().map_err(|bad| image.malformed(offset, bad)));
    let chunks: Vec<_> = match listed {
        Ok(listed) => {
            let count = listed.len();
            let chunks =
                Vec::from_iter(listed.into_iter().filter_map(|chunk| check(&image, chunk, &mut done.damage)));
            done.has_lost_chunks = chunks.len() < count;
            chunks
        }
        Err(error) => {
            done.damage.push(error);
            image.sound_blobs().filter_map(|(_, block)| bare(block)).collect()
        }
    };
    if let Some(desk) = desk.filter(|_| !chunks.is_empty()) {
        done.copy = Some(write(volume, chunks, desk)?);
    }
    Ok(done)
}

fn check<'a>(image: &'a Image<'_>, chunk: Chunk, damage: &mut Vec<Error>) -> Option<Salvaged<'a>> {
    let block = image.blob(chunk.blob.offset).map_err(|error| damage.push(error)).ok()?;
    let offsets = (0..chunk.filter_blocks)
        .map(|index| chunk.filter.offset.wrapping_add(index.wrapping_mul(chunk.filter.bytes.max(1))));
    match offsets.map(|offset| image.blob(offset)).collect::<Result<Vec<_>>>() {
        // A copy lays the blocks back to back, and they are found there by the size of the first.
        Ok(filter) if !filter.is_empty() && filter.iter().all(|part| part.len() == filter[0].len()) => {
            Some(Salvaged::AsItWas(chunk, block, filter))
        }
        other => {
            let misshapen = || image.malformed(chunk.blob.offset, Malformed("a chunk's filter is misshapen"));
            damage.push(other.err().unwrap_or_else(misshapen));
            bare(block)
        }
    }
}

fn bare<'a>(block: &[u8]) -> Option<Salvaged<'a>> {
    squeeze::decompress(block)
        .ok()
        .filter(|contents| !contents.is_empty() && clue::index(contents).is_ok())
        .map(Salvaged::Bare)
}

fn write(volume: &Volume, salvaged: Vec<Salvaged<'_>>, desk: &mut dyn Desk) -> Result<Volume> {
    let (mut writer, mut squeezer) = (BlobWriter::new(FileKind::History, desk), Squeezer::new()?);
    let mut chunks = Vec::new();
    for chunk in salvaged {
        chunks.push(match chunk {
            Salvaged::AsItWas(chunk, block, filter) => {
                let mut push = |payload: &[u8]| writer.push(|out| out.extend_from_slice(payload));
                let (blob, filter) = (push(block), Vec::from_iter(filter.into_iter().map(push)));
                Chunk { blob, filter: filter[0], ..chunk }
            }
            Salvaged::Bare(contents) => write_chunk(&contents, &mut squeezer, &mut writer)?,
        });
        writer.spill(desk)?;
    }
    let directory = writer.push(|out| chunks.encode(out));
    Ok(Volume { file: writer.finish(desk)?, directory, ..volume.clone() })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use restante_wal::disk::SimulatedDisk;

    use super::*;

    impl Desk for Directory {
        fn directory(&self) -> &Directory {
            self
        }

        fn next_file_number(&mut self) -> u32 {
            1
        }

        fn pause(&mut self) -> Result<()> {
            Ok(())
        }

        fn free_space(&mut self) -> bool {
            false
        }
    }

    #[test]
    fn a_filter_with_no_blocks_or_uneven_ones_is_damage_though_every_checksum_holds() {
        for (filter_blocks, is_sound) in [(0, false), (1, true), (2, false)] {
            let mut desk = Directory::new(Arc::new(SimulatedDisk::new(0)));
            let mut writer = BlobWriter::new(FileKind::History, &mut desk);
            let [blob, filter, _] = [9, 8, 7].map(|bytes| writer.push(|out| out.extend(vec![1; bytes])));
            let chunks = vec![Chunk { blob, filter, filter_blocks, gist: Default::default() }];
            let directory = writer.push(|out| chunks.encode(out));
            let file = writer.finish(&mut desk).expect("the disk works");
            let volume = Volume { file, directory, first_time: 0, last: Horizon::default() };
            let done = transcribe(&volume, &desk, None).expect("the disk works");
            assert_eq!((!done.has_lost_chunks, done.damage.is_empty()), (is_sound, is_sound));
        }
    }
}
