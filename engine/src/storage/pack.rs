//! Packs: the survivors of sparse segments, in independent zstd blocks.
//!
//! A block's contents are, for each message, the difference of its id from the one before, and its
//! record with a length in front.

use restante_wal::disk::Directory;

use super::blobs::Desk;
use super::blocks::{BlockFile, BlockWriter};
use super::catalog::Class;
use super::squeeze::{self, Squeezer};
use crate::format::codec::{Decoded, Input, codec_for_struct, put_bytes, put_delta};
use crate::model::error::{Error, Result};

/// Reading one message costs a block, so they are as small as still compresses well.
const BLOCK_BYTES: usize = 32 << 10;

/// In the place of a damaged record. No real one is empty.
pub(super) const GIVEN_UP: &[u8] = &[];
const LEFT_OUT: &str = "compaction left out a body that had failed its checksum";

/// What a read of such a one gives.
pub(super) fn given_up(directory: &Directory, pack: &BlockFile) -> Error {
    pack.file.damaged(directory, 0, LEFT_OUT)
}

pub(super) fn is_given_up(error: &Error) -> bool {
    matches!(error, Error::Damaged { problem: LEFT_OUT, .. })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Pack {
    pub(super) blocks: BlockFile,
    pub(super) contents: Fingerprint,
}

/// Stands for a set of messages, so that a pack which is still exactly right need not be rewritten.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Fingerprint {
    pub(super) messages: u64,
    pub(super) bytes: u64,
    id_hash: u64,
}

codec_for_struct!(Pack { blocks, contents });
codec_for_struct!(Fingerprint { messages, bytes, id_hash });

impl Fingerprint {
    pub(super) fn add(&mut self, id: u64, bytes: u32) {
        // Two rounds of multiplying and folding, so that sums of different ids do not line up.
        let fold = |value: u64| {
            let product = u128::from(value) * 0x9E37_79B9_7F4A_7C15;
            (product >> 64) as u64 ^ product as u64
        };
        self.id_hash = self.id_hash.wrapping_add(fold(fold(id) ^ 0xA5A5_A5A5_5A5A_5A5A));
        (self.messages, self.bytes) = (self.messages + 1, self.bytes + u64::from(bytes));
    }
}

pub(super) struct PackWriter {
    blocks: BlockWriter,
    squeezer: Squeezer,
    block: Vec<u8>,
    last_id: u64,
}

impl PackWriter {
    pub(super) fn new(class: Class, desk: &mut dyn Desk) -> Result<PackWriter> {
        Ok(PackWriter {
            blocks: BlockWriter::new(class.file_kind(), desk),
            squeezer: Squeezer::new()?,
            block: Vec::new(),
            last_id: 0,
        })
    }

    /// Ids must ascend.
    pub(super) fn push(&mut self, id: u64, record: &[u8], desk: &mut dyn Desk) -> Result<()> {
        if self.block.len() + record.len() > BLOCK_BYTES {
            self.end_block()?;
            self.blocks.spill(desk)?;
        }
        let before = if self.block.is_empty() { 0 } else { self.last_id };
        put_delta(&mut self.block, before, id);
        put_bytes(&mut self.block, record);
        self.last_id = id;
        Ok(())
    }

    fn end_block(&mut self) -> Result<()> {
        if !self.block.is_empty() {
            self.blocks.push(self.last_id, self.squeezer.compress(&self.block)?);
            self.block.clear();
        }
        Ok(())
    }

    pub(super) fn finish(mut self, contents: Fingerprint, desk: &mut dyn Desk) -> Result<Pack> {
        self.end_block()?;
        Ok(Pack { blocks: self.blocks.finish(desk)?, contents })
    }
}

pub(super) fn last_id_in(block: &[u8]) -> Decoded<u64> {
    let mut last_id = 0;
    for_each_record(&squeeze::decompress(block)?, |id, _| last_id = id).map(|()| last_id)
}

/// Shows `visit` the id and the record of each message in a block's contents.
pub(super) fn for_each_record(contents: &[u8], mut visit: impl FnMut(u64, &[u8])) -> Decoded<()> {
    let (mut input, mut id) = (Input(contents), 0);
    while !input.is_empty() {
        id = input.delta(id)?;
        visit(id, input.bytes()?);
    }
    Ok(())
}
