//! Records: a length, a checksum and a payload.
//!
//! The costly part of the checksum, the CRC of the payload, is computed by the caller outside any
//! lock. Appending only XORs it with a mask of the record's place, so a record read by itself still
//! proves that it is the one that was written there.

use std::sync::LazyLock;

use bytes::Bytes;

use super::Salt;

/// What a record takes beyond its payload. A record's successor in a batch is this much, and the
/// payload's length, further on.
pub const RECORD_HEADER_BYTES: usize = 8;

/// The most that one append takes, record headers included.
pub const BATCH_BYTES_MAX: usize = 1 << 30;

/// A head is often one byte that tells the kind of record, and a call for it would cost as much as for 200.
static CRC_OF_BYTE: LazyLock<[u32; 256]> =
    LazyLock::new(|| std::array::from_fn(|byte| crc32c::crc32c(&[byte as u8])));

/// Records that enter the log together, or not at all.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    bytes: Vec<u8>,
}

impl Batch {
    /// An empty batch.
    pub const fn new() -> Batch {
        Batch { bytes: Vec::new() }
    }

    /// An empty batch with room for `bytes`, record headers included.
    pub fn with_capacity(bytes: usize) -> Batch {
        Batch { bytes: Vec::with_capacity(bytes) }
    }

    /// Adds a record.
    #[inline]
    pub fn push(&mut self, payload: &[u8]) {
        self.push_joined(&[], payload);
    }

    /// Adds a record whose payload is `head` followed by `tail`.
    #[inline(always)]
    pub fn push_joined(&mut self, head: &[u8], tail: &[u8]) {
        // The sources are read, and not the copy: they are better aligned, and no store has to land first.
        let head_crc = match head {
            [] => 0,
            [byte] => CRC_OF_BYTE[usize::from(*byte)],
            _ => crc32c::crc32c(head),
        };
        let checksum = crc32c::crc32c_append(head_crc, tail);
        // A length that does not fit is in a batch that `append` refuses.
        let header = Header { length: (head.len() + tail.len()) as u32, checksum };
        self.bytes.extend_from_slice(&header.encode());
        self.bytes.extend_from_slice(head);
        self.bytes.extend_from_slice(tail);
    }

    /// Adds a record whose payload is what `write` appends, which spares a copy.
    #[doc(hidden)]
    pub fn with_written<E>(mut self, write: impl FnOnce(Vec<u8>) -> Result<Vec<u8>, E>) -> Result<Batch, E> {
        self.bytes.extend_from_slice(&[0; RECORD_HEADER_BYTES]);
        let (start, mut bytes) = (self.bytes.len(), write(self.bytes)?);
        let (before, payload) = bytes.split_at_mut(start);
        let header = Header { length: payload.len() as u32, checksum: crc32c::crc32c(payload) };
        before[start - RECORD_HEADER_BYTES..].copy_from_slice(&header.encode());
        Ok(Batch { bytes })
    }

    /// The size of the records, headers included.
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// Whether it has no record.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Removes the records and keeps the memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
    }

    /// The payload of each record.
    pub fn payloads(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || {
            let payload = payload(rest)?;
            rest = &rest[RECORD_HEADER_BYTES + payload.len()..];
            Some(payload)
        })
    }

    /// Keeps only the records whose index is `kept`.
    #[doc(hidden)]
    pub fn retain(&mut self, mut kept: impl FnMut(usize) -> bool) {
        let (mut from, mut to) = (0, 0);
        for index in 0.. {
            let Some(payload) = payload(&self.bytes[from..]) else { break };
            let end = from + RECORD_HEADER_BYTES + payload.len();
            if kept(index) {
                self.bytes.copy_within(from..end, to);
                to += end - from;
            }
            from = end;
        }
        self.bytes.truncate(to);
    }

    /// The records, each a header and its payload.
    #[inline]
    #[doc(hidden)]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The same as [`Batch::as_bytes`], without a copy.
    #[doc(hidden)]
    pub fn into_bytes(self) -> Bytes {
        self.bytes.into()
    }

    /// Copies the records to `place`, which lies at `offset` in its segment, and adds their CRCs to `crcs`.
    #[inline]
    pub(crate) fn copy_to(&self, place: &mut [u8], offset: u32, salt: Salt, crcs: &mut Vec<u8>) {
        place.copy_from_slice(&self.bytes);
        let mut at = 0;
        while let Some(mut header) = Header::decode(&self.bytes[at..]) {
            crcs.extend_from_slice(&header.checksum.to_le_bytes());
            header.checksum ^= mask(salt, offset + at as u32, header.length);
            place[at..at + RECORD_HEADER_BYTES].copy_from_slice(&header.encode());
            at += RECORD_HEADER_BYTES + header.length as usize;
        }
    }
}

struct Header {
    length: u32,
    checksum: u32,
}

impl Header {
    #[inline]
    fn encode(&self) -> [u8; RECORD_HEADER_BYTES] {
        (u64::from(self.checksum) << 32 | u64::from(self.length)).to_le_bytes()
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Option<Header> {
        let bits = u64::from_le_bytes(*bytes.first_chunk()?);
        Some(Header { length: bits as u32, checksum: (bits >> 32) as u32 })
    }
}

#[inline]
fn mask(salt: Salt, offset: u32, length: u32) -> u32 {
    let place = u64::from(offset) << 32 | u64::from(length);
    ((salt.0 ^ place).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as u32
}

/// The length of the payload that the header at the start of `bytes` claims.
pub(crate) fn claimed_length(bytes: &[u8]) -> Option<u32> {
    Header::decode(bytes).map(|header| header.length)
}

/// The payload of the record at the start of `bytes`, unchecked.
pub(crate) fn payload(bytes: &[u8]) -> Option<&[u8]> {
    bytes.get(RECORD_HEADER_BYTES..)?.get(..claimed_length(bytes)? as usize)
}

/// The payload and its CRC, if `bytes` starts with the record that was written at `offset`.
#[inline]
pub(crate) fn verify(bytes: &[u8], offset: u32, salt: Salt) -> Option<(&[u8], u32)> {
    let (header, payload) = (Header::decode(bytes)?, payload(bytes)?);
    let crc = crc32c::crc32c(payload);
    (header.checksum == crc ^ mask(salt, offset, header.length)).then_some((payload, crc))
}
