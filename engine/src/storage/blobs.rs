//! Files of checksummed blobs, written once. Checkpoints, id tables and packs are all made of them.

use std::hash::{BuildHasher, RandomState};

use restante_wal::disk::{Access, BLOCK_BYTES, Buffer, Directory, Extent, FileName};

use crate::format::codec::{codec_for_enum, codec_for_struct};
use crate::model::error::Result;

pub(super) const BLOB_HEADER_BYTES: u32 = 8;
/// A commit that queues behind one write of this size hardly notices.
const WRITE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum FileKind {
    Checkpoint,
    Ids,
    Queued,
    Journal,
    DeadLetters,
}

codec_for_enum!(FileKind { 0 => Checkpoint, 1 => Ids, 2 => Queued, 3 => Journal, 4 => DeadLetters });

impl FileKind {
    pub(super) const ALL: [FileKind; 5] =
        [FileKind::Checkpoint, FileKind::Ids, FileKind::Queued, FileKind::Journal, FileKind::DeadLetters];

    pub(super) fn extension(self) -> &'static str {
        ["checkpoint", "ids", "queued", "journal", "deadletters"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct BlobFile {
    pub(super) kind: FileKind,
    pub(super) number: u32,
    /// Mixed into each checksum, so that another file in its place does not pass.
    salt: u32,
    pub(super) bytes: u64,
}

codec_for_struct!(BlobFile { kind, number, salt, bytes });

/// Where in its file a blob is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Blob {
    pub(super) offset: u32,
    /// With its header.
    pub(super) bytes: u32,
}

codec_for_struct!(Blob { offset, bytes });

impl BlobFile {
    pub(super) fn name(&self) -> FileName {
        FileName { kind: self.kind.extension(), number: self.number }
    }

    /// What to read for a blob, cut down to the file so that no bad length makes a large buffer.
    pub(super) fn extent(&self, blob: Blob) -> Extent {
        let bytes = u64::from(blob.bytes).min(self.bytes.saturating_sub(blob.offset.into())) as u32;
        Extent { file: self.name(), offset: blob.offset.into(), bytes }
    }

    fn checksum(&self, offset: u32, payload: &[u8]) -> u32 {
        crc32c::crc32c_append(self.salt ^ offset, payload)
    }

    /// The payload of the blob that `bytes` starts with, which was read from `offset`.
    pub(super) fn verify<'a>(&self, directory: &Directory, offset: u32, bytes: &'a [u8]) -> Result<&'a [u8]> {
        let verified = bytes.split_first_chunk().and_then(|(header, rest)| {
            let header = u64::from_le_bytes(*header);
            let payload = rest.get(..header as u32 as usize)?;
            (self.checksum(offset, payload) == (header >> 32) as u32).then_some(payload)
        });
        verified
            .ok_or_else(|| directory.damaged(self.name(), offset.into(), "a block fails its checksum").into())
    }
}

/// What background work needs in order to write files.
pub(super) trait Desk {
    fn directory(&self) -> &Directory;

    /// A number that no file of this run has had.
    fn next_file_number(&mut self) -> u32;

    /// Lets commits through between two steps. It fails if the work is to be given up.
    fn pause(&mut self) -> Result<()>;

    /// Gives up some of the reserve because the disk is full, and says whether there was any.
    fn free_space(&mut self) -> bool;
}

/// A file that is being put together in memory.
pub(super) struct BlobWriter {
    file: BlobFile,
    bytes: Vec<u8>,
}

impl BlobWriter {
    pub(super) fn new(kind: FileKind, desk: &mut dyn Desk) -> BlobWriter {
        let number = desk.next_file_number();
        let salt = RandomState::new().hash_one(number) as u32;
        BlobWriter { file: BlobFile { kind, number, salt, bytes: 0 }, bytes: Vec::new() }
    }

    pub(super) fn number(&self) -> u32 {
        self.file.number
    }

    pub(super) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Adds a blob whose payload is what `write` appends.
    pub(super) fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Blob {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&[0; BLOB_HEADER_BYTES as usize]);
        write(&mut self.bytes);
        assert!(u32::try_from(self.bytes.len()).is_ok(), "a file of blobs stays under 4 GiB");
        let (header, payload) = self.bytes[start..].split_at_mut(BLOB_HEADER_BYTES as usize);
        let checksum = self.file.checksum(start as u32, payload);
        header.copy_from_slice(&(u64::from(checksum) << 32 | payload.len() as u64).to_le_bytes());
        Blob { offset: start as u32, bytes: (self.bytes.len() - start) as u32 }
    }

    /// Writes the file and flushes it. The caller flushes the directory before it publishes the file.
    pub(super) fn finish(mut self, desk: &mut dyn Desk) -> Result<BlobFile> {
        self.bytes.resize(self.bytes.len().next_multiple_of(BLOCK_BYTES), 0);
        self.file.bytes = self.bytes.len() as u64;
        let file = loop {
            let created = desk.directory().open(self.file.name(), Access::Create);
            match created.and_then(|file| file.allocate(self.file.bytes).map(|()| file)) {
                Err(error) if error.is_disk_full() && desk.free_space() => {}
                other => break other?,
            }
        };
        let mut buffer = Buffer::new(WRITE_BYTES.min(self.bytes.len()));
        for (index, chunk) in self.bytes.chunks(WRITE_BYTES).enumerate() {
            buffer[..chunk.len()].copy_from_slice(chunk);
            file.write_at(&buffer[..chunk.len()], (index * WRITE_BYTES) as u64)?;
            desk.pause()?;
        }
        file.sync()?;
        Ok(self.file)
    }
}
