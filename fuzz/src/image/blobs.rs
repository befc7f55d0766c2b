//! Files of blobs: checkpoints, id tables, packs and the history.

use std::collections::BTreeMap;

use restante::simulation::SimulatedDisk;
use restante_wal::disk::BLOCK_BYTES;

use crate::parts::{take_varint, u32_at, varints};

/// The blobs of an input lie this far apart, so that one can change its size and the others keep their places.
pub const SLOT_BYTES: u64 = 2048;
const HEADER_BYTES: usize = 8;
/// In the order of their tags.
const KINDS: [&str; 6] = ["checkpoint", "ids", "queued", "journal", "deadletters", "history"];

#[derive(Clone)]
pub struct BlobFile {
    tag: usize,
    pub number: u64,
    pub(super) length: u64,
    /// The payloads, by offset.
    pub blobs: BTreeMap<u64, Vec<u8>>,
}

impl BlobFile {
    /// The file of that name without its blobs, if it is of such a kind.
    pub(super) fn named(disk: &SimulatedDisk, name: &str) -> Option<BlobFile> {
        let (number, kind) = name.split_once('.')?;
        let (tag, number) = (KINDS.iter().position(|known| *known == kind)?, number.parse().ok()?);
        Some(BlobFile {
            tag,
            number,
            length: disk.edit(name, |bytes| bytes.len() as u64),
            blobs: BTreeMap::new(),
        })
    }

    pub fn kind(&self) -> &'static str {
        KINDS[self.tag]
    }

    fn name(&self) -> String {
        format!("{:08}.{}", self.number, self.kind())
    }

    pub(super) fn salt(&self) -> u32 {
        self.number as u32
    }

    /// Where the root names it.
    pub(super) fn places_in(&self, root: &[u64]) -> Vec<usize> {
        let is_it = |[tag, number, _, length]: [u64; 4]| {
            (tag, number, length) == (self.tag as u64, self.number, self.length)
        };
        root.array_windows().enumerate().filter(|(_, file)| is_it(**file)).map(|(place, _)| place).collect()
    }

    pub(super) fn read_blobs(&mut self, disk: &SimulatedDisk, salt: u32) {
        let (file, mut offset) = (disk.edit(&self.name(), |bytes| bytes.clone()), 0);
        while offset + HEADER_BYTES <= file.len() {
            let payload = file[offset + HEADER_BYTES..].get(..u32_at(&file, offset) as usize);
            match payload.filter(|payload| checksum(salt, offset, payload) == u32_at(&file, offset + 4)) {
                Some(payload) => {
                    self.blobs.insert(offset as u64, payload.to_vec());
                    offset += HEADER_BYTES + payload.len();
                }
                None => offset = (offset + 1).next_multiple_of(BLOCK_BYTES),
            }
        }
    }

    /// Gives the offset and the size of the last, which alone may outgrow its slot.
    pub(super) fn fill_slots(&mut self, mut payloads: Vec<Vec<u8>>) -> [u64; 2] {
        let (last, others) = payloads.split_last_mut().expect("an input has a part");
        others.iter_mut().for_each(|payload| payload.truncate(SLOT_BYTES as usize - HEADER_BYTES));
        let [offset, bytes] = [others.len() as u64 * SLOT_BYTES, (HEADER_BYTES + last.len()) as u64];
        self.length = (offset + bytes).next_multiple_of(BLOCK_BYTES as u64);
        self.blobs = (0..).step_by(SLOT_BYTES as usize).zip(payloads).collect();
        [offset, bytes]
    }

    pub(super) fn write(&self, disk: &SimulatedDisk) {
        let mut file = vec![0; self.length as usize];
        for (&offset, payload) in &self.blobs {
            let header = [payload.len() as u32, checksum(self.salt(), offset as usize, payload)];
            let blob = [header.map(u32::to_le_bytes).as_flattened(), payload].concat();
            file[offset as usize..][..blob.len()].copy_from_slice(&blob);
        }
        disk.edit(&self.name(), |bytes| *bytes = file);
    }
}

fn checksum(salt: u32, offset: usize, payload: &[u8]) -> u32 {
    crc32c::crc32c_append(salt ^ offset as u32, payload)
}

/// A block of a pack, or a chunk of the history.
pub fn compress(contents: &[u8]) -> Vec<u8> {
    [varints(&[contents.len() as u64]), zstd::bulk::compress(contents, 1).expect("anything compresses")]
        .concat()
}

pub fn decompress(mut block: &[u8]) -> Vec<u8> {
    let bytes = take_varint(&mut block).expect("the block is sound");
    zstd::bulk::decompress(block, bytes as usize).expect("the block is sound")
}
