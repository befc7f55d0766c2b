//! Files of blocks in order of ids, with a directory at the end. Id tables and packs have this form.

use restante_wal::disk::Directory;

use super::blobs::{Blob, BlobFile, BlobWriter, Desk, FileKind, Image};
use super::{ledger, pack};
use crate::format::codec::{Decoded, codec_for_struct};
use crate::model::error::{Error, Result};

/// A block's last id, offset and length. The width is fixed, so a directory is searched as it is stored.
const DIRECTORY_ENTRY_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct BlockFile {
    pub(super) file: BlobFile,
    pub(super) directory: Blob,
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

/// The blocks from the first that may hold the id, each with its last id.
pub(super) fn blocks_from(directory: &[u8], id: u64) -> impl Iterator<Item = (Blob, u64)> {
    let (entries, _) = directory.as_chunks();
    entries[entries.partition_point(|entry| block_and_last_id(entry).1 < id)..].iter().map(block_and_last_id)
}

/// Works a damaged directory out from the blocks. Later ids are led to the first that is damaged too, if one is.
pub(super) fn rebuild_directory(image: &Image<'_>, kind: FileKind, end: u32) -> Vec<u8> {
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
