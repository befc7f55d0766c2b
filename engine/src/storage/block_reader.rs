//! Finding the blocks of ids in id tables and packs, and reading them through a bounded cache.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;
use restante_wal::disk::{Directory, Gather};
use rustc_hash::FxHashMap;

use super::blobs::{Blob, BlobFile, FileKind, Image};
use super::blocks::{BlockFile, blocks_from, rebuild_directory};
use super::squeeze;
use crate::format::codec::Decoded;
use crate::model::error::{Error, Result};

const CACHE_ENTRY_BYTES: usize = 96;
/// The blocks of an id table are so small that this many more come at the cost of one read.
const ID_BLOCKS_AHEAD: usize = 15;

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

    pub(super) fn directory(&self) -> &Directory {
        self.gather.directory()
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
        let (mut directories, mut blocks, mut stretches) = (Vec::new(), Vec::new(), Vec::new());
        let wanted: Vec<_> = files.iter().map(|(file, _)| (&file.file, file.directory)).collect();
        self.load(&wanted, false, |index, directory| match directory {
            Ok(directory) => directories.push((index, directory.clone())),
            Err(error) => fail(files[index].1.clone(), error),
        });
        for (index, directory) in directories {
            let (file, mut rest) = (&files[index].0.file, files[index].1.clone());
            while !rest.is_empty() {
                let mut following = blocks_from(&directory, ids[rest.start]);
                let Some((blob, last_id)) = following.next() else { break };
                let end = rest.start + ids[rest.clone()].partition_point(|id| *id <= last_id).max(1);
                blocks.push((file, blob));
                stretches.push((index, rest.start..end));
                rest.start = end;
                if file.kind == FileKind::Ids && self.cache.get(file, blob).is_none() {
                    // They are read for no id, so what is wrong with them fails none.
                    let is_unwanted = |last_id| ids[rest.clone()].first().is_none_or(|id| *id > last_id);
                    for (blob, _) in
                        following.take(ID_BLOCKS_AHEAD).take_while(|(_, last_id)| is_unwanted(*last_id))
                    {
                        blocks.push((file, blob));
                        stretches.push((index, end..end));
                    }
                }
            }
        }
        let directory = self.gather.directory().clone();
        self.load(&blocks, true, |which, block| {
            let ((index, stretch), (file, blob)) = (stretches[which].clone(), blocks[which]);
            let damaged = |problem| file.damaged(&directory, blob.offset, problem);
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
        mut visit: impl FnMut(usize, Result<&Bytes>),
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
                    squeeze::decompress(payload).map_err(|bad| file.damaged(&directory, blob.offset, bad.0))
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
            visit(missing[which], payload.as_ref().map_err(Error::clone));
            if let Ok(payload) = payload {
                self.cache.insert(file, blob, payload);
            }
        });
    }
}
