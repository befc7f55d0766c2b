//! Compressed blocks: the size of the contents, and one zstd frame.

use bytes::Bytes;
use zstd::bulk::Compressor;

use crate::format::codec::{Codec, Decoded, Input, Malformed};
use crate::model::error::{Error, Result};
use crate::model::limits::BATCH_BYTES_MAX;

const ZSTD_LEVEL: i32 = 1;

fn zstd_failed(error: std::io::Error) -> Error {
    Error::Internal { problem: format!("zstd failed: {error}") }
}

pub(super) struct Squeezer(Compressor<'static>);

impl Squeezer {
    pub(super) fn new() -> Result<Squeezer> {
        Compressor::new(ZSTD_LEVEL).map(Squeezer).map_err(zstd_failed)
    }

    /// Gives what writes the block.
    pub(super) fn compress(&mut self, contents: &[u8]) -> Result<impl FnOnce(&mut Vec<u8>) + use<>> {
        let (bytes, frame) = (contents.len() as u64, self.0.compress(contents).map_err(zstd_failed)?);
        Ok(move |out: &mut Vec<u8>| {
            bytes.encode(out);
            out.extend_from_slice(&frame);
        })
    }
}

pub(super) fn decompress(block: &[u8]) -> Decoded<Bytes> {
    const BAD: Malformed = Malformed("a block does not decompress");
    let mut input = Input(block);
    let bytes = usize::try_from(input.varint()?).ok().filter(|bytes| *bytes <= BATCH_BYTES_MAX).ok_or(BAD)?;
    // Bytes of another kind may begin with any number, so the frame must agree before memory is taken.
    if zstd::zstd_safe::get_frame_content_size(input.0).ok() != Some(Some(bytes as u64)) {
        return Err(BAD);
    }
    let contents = zstd::bulk::decompress(input.0, bytes).map_err(|_| BAD)?;
    if contents.len() == bytes { Ok(contents.into()) } else { Err(BAD) }
}
