//! Files of blocks in order of ids, with a directory at the end. Id tables and packs have this form.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use restante_wal::disk::{Directory, Gather};
use rustc_hash::FxHashMap;

use super::blobs::{Blob, BlobFile, BlobWriter, Desk, FileKind, Image};
use super::{ledger, pack, squeeze};
use crate::format::codec::{Decoded, codec_for_struct};
use crate::model::error::{Error, Result};

/// A block's last id, offset and length. The width is fixed, so a directory is searched as it is stored.
const DIRECTORY_ENTRY_BYTES: usize = 16;
const CACHE_ENTRY_BYTES: usize = 96;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct BlockFile {
    pub(super) file: BlobFile,
    directory: Blob,
}

codec_for_struct!(BlockFile { file, directory });

pub(super) struct BlockWriter {
    blobs: BlobWriter,
    directory: Vec<u8>,
}

impl BlockWriter {
    pub(super) fn new(kind: FileKind, desk: &mut dyn Desk) -> BlockWriter {
        BlockWriter { blobs: BlobWriter::new(kind, desk), directory: Vec::new() }
    }

    pub(super) fn push(&mut self, last_id: u64, write: impl FnOnce(&mut Vec<u8>)) {
        let blob = self.blobs.push(write);
        self.directory.extend(directory_entry(blob, last_id));
    }

    pub(super) fn spill(&mut self, desk: &mut dyn Desk) -> Result<()> {
        self.blobs.spill(desk)
    }

    pub(super) fn finish(mut self, desk: &mut dyn Desk) -> Result<BlockFile> {
        let directory = self.blobs.push(|out| out.extend_from_slice(&self.directory));
        Ok(BlockFile { file: self.blobs.finish(desk)?, directory })
    }
}

fn directory_entry(blob: Blob, last_id: u64) -> [u8; DIRECTORY_ENTRY_BYTES] {
    (u128::from(blob.bytes) << 96 | u128::from(blob.offset) << 64 | u128::from(last_id)).to_le_bytes()
}

fn block_and_last_id(entry: &[u8; DIRECTORY_ENTRY_BYTES]) -> (Blob, u64) {
    let bits = u128::from_le_bytes(*entry);
    (Blob { offset: (bits >> 64) as u32, bytes: (bits >> 96) as u32 }, bits as u64)
}

/// The first block that may hold the id, and that block's last id.
fn find_block(directory: &[u8], id: u64) -> Option<(Blob, u64)> {
    let (entries, _) = directory.as_chunks();
    entries.get(entries.partition_point(|entry| block_and_last_id(entry).1 < id)).map(block_and_last_id)
}

/// Works a damaged directory out from the blocks. Later ids are led to the first that is damaged too, if one is.
fn rebuild_directory(image: &Image<'_>, kind: FileKind, end: u32) -> Vec<u8> {
    let (mut directory, mut offset) = (Vec::new(), 0);
    for (blob, block) in image.sound_blobs() {
        let last_id = if kind == FileKind::Ids { ledger::last_id_in(block) } else { pack::last_id_in(block) };
        let Some(last_id) = last_id.ok().filter(|_| blob.offset == offset && offset < end) else { break };
        directory.extend(directory_entry(blob, last_id));
        offset += blob.bytes;
    }
    if offset < end {
        directory.extend(directory_entry(Blob { offset, bytes: 1 }, u64::MAX));
    }
    directory
}

impl BlockFile {
    /// Shows `visit` each block that is whole, and gives the damage.
    pub(super) fn for_each_block(
        &self,
        directory: &Directory,
        mut visit: impl FnMut(&[u8]) -> Decoded<()>,
    ) -> Result<Vec<Error>> {
        let image = match Image::read(directory, self.file) {
            Err(error) if error.is_damage() => return Ok(vec![error]),
            image => image?,
        };
        let mut damage = Vec::from_iter(image.fault.clone());
        let entries = image.blob(self.directory.offset).map(<[u8]>::to_vec).unwrap_or_else(|error| {
            damage.push(error);
            rebuild_directory(&image, self.file.kind, self.directory.offset)
        });
        for (Blob { offset, .. }, _) in entries.as_chunks().0.iter().map(block_and_last_id) {
            let visited =
                image.blob(offset).and_then(|block| visit(block).map_err(|bad| image.malformed(offset, bad)));
            damage.extend(visited.err());
        }
        Ok(damage)
    }
}

/// Checked and decompressed blobs, of which the oldest go first.
struct BlobCache {
    blobs: FxHashMap<(u32, u32), Bytes>,
    order: VecDeque<(u32, u32)>,
    bytes: usize,
    bytes_max: usize,
}

impl BlobCache {
    fn get(&self, file: &BlobFile, blob: Blob) -> Option<&Bytes> {
        self.blobs.get(&(file.number, blob.offset))
    }

    fn insert(&mut self, file: &BlobFile, blob: Blob, payload: Bytes) {
        if self.get(file, blob).is_some() || payload.len() > self.bytes_max / 2 {
            return;
        }
        self.bytes += payload.len() + CACHE_ENTRY_BYTES;
        self.blobs.insert((file.number, blob.offset), payload);
        self.order.push_back((file.number, blob.offset));
        while self.bytes > self.bytes_max
            && let Some(oldest) = self.order.pop_front().and_then(|key| self.blobs.remove(&key))
        {
            self.bytes -= oldest.len() + CACHE_ENTRY_BYTES;
        }
    }
}

/// Reads blocks through a bounded cache.
pub(super) struct BlockReader {
    gather: Gather,
    cache: BlobCache,
    /// Damage that cost nothing, for the host to hear of.
    pub(super) got_round: Vec<Error>,
}

impl BlockReader {
    pub(super) fn new(directory: Directory, cache_bytes: usize) -> BlockReader {
        let cache = BlobCache {
            blobs: FxHashMap::default(),
            order: VecDeque::new(),
            bytes: 0,
            bytes_max: cache_bytes,
        };
        BlockReader { gather: Gather::new(directory), cache, got_round: Vec::new() }
    }

    /// Shows `visit` the block for each stretch of `ids`, and gives `fail` those that it cannot.
    ///
    /// `files` says which file each range of the ascending `ids` is to be looked for in.
    pub(super) fn read(
        &mut self,
        files: &[(&BlockFile, Range<usize>)],
        ids: &[u64],
        mut visit: impl FnMut(usize, Range<usize>, &[u8]) -> Decoded<()>,
        mut fail: impl FnMut(Range<usize>, Error),
    ) {
        let mut blocks = Vec::new();
        let mut stretches = Vec::new();
        let directories: Vec<_> = files.iter().map(|(file, _)| (&file.file, file.directory)).collect();
        self.load(&directories, false, |index, directory| {
            let mut rest = files[index].1.clone();
            match directory {
                Ok(directory) => {
                    while let Some((blob, last_id)) =
                        rest.clone().next().and_then(|at| find_block(directory, ids[at]))
                    {
                        let end = rest.start + ids[rest.clone()].partition_point(|id| *id <= last_id).max(1);
                        blocks.push((&files[index].0.file, blob));
                        stretches.push((index, rest.start..end));
                        rest.start = end;
                    }
                }
                Err(error) => fail(rest, error),
            }
        });
        let directory = self.gather.directory().clone();
        self.load(&blocks, true, |which, block| {
            let ((index, stretch), (file, blob)) = (stretches[which].clone(), blocks[which]);
            let damaged = |problem| directory.damaged(file.name(), blob.offset.into(), problem).into();
            if let Err(error) =
                block.and_then(|block| visit(index, stretch.clone(), block).map_err(|bad| damaged(bad.0)))
            {
                fail(stretch, error);
            }
        });
    }

    fn load(
        &mut self,
        blobs: &[(&BlobFile, Blob)],
        are_blocks: bool,
        mut visit: impl FnMut(usize, Result<&[u8]>),
    ) {
        let mut missing = Vec::new();
        for (index, (file, blob)) in blobs.iter().enumerate() {
            match self.cache.get(file, *blob) {
                Some(payload) => visit(index, Ok(payload)),
                None => missing.push(index),
            }
        }
        let extents: Vec<_> = missing.iter().map(|&index| blobs[index].0.extent(blobs[index].1)).collect();
        let directory = self.gather.directory().clone();
        self.gather.read(&extents, |which, bytes| {
            let (file, blob) = blobs[missing[which]];
            let payload =
                bytes.map_err(Error::from).and_then(|bytes| file.verify(&directory, blob.offset, bytes));
            let payload = payload.and_then(|payload| match file.kind {
                FileKind::Queued | FileKind::Journal | FileKind::DeadLetters if are_blocks => {
                    squeeze::decompress(payload)
                        .map_err(|bad| directory.damaged(file.name(), blob.offset.into(), bad.0).into())
                }
                _ => Ok(Bytes::copy_from_slice(payload)),
            });
            let payload = match payload {
                Err(error @ Error::Damaged { .. }) if !are_blocks => {
                    Image::read(&directory, *file).map(|image| {
                        self.got_round.push(error);
                        rebuild_directory(&image, file.kind, blob.offset).into()
                    })
                }
                other => other,
            };
            visit(missing[which], payload.as_deref().map_err(Error::clone));
            if let Ok(payload) = payload {
                self.cache.insert(file, blob, payload);
            }
        });
    }
}
