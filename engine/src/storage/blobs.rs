//! Files of checksummed blobs, each written once. Checkpoints, id tables, packs and the history are made of them.

use restante_wal::disk::{Access, BLOCK_BYTES, Buffer, Directory, Extent, FileName, OpenFile};

use crate::format::codec::{Malformed, codec_for_enum, codec_for_struct};
use crate::model::error::{Error, Result};

pub(super) const BLOB_HEADER_BYTES: u32 = 8;
/// A commit that queues behind one write of this size hardly notices.
const WRITE_BYTES: usize = 256 << 10;
const GATHERED_BYTES_MAX: usize = 2 * WRITE_BYTES;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum FileKind {
    Checkpoint,
    Ids,
    Queued,
    Journal,
    DeadLetters,
    History,
}

codec_for_enum!(FileKind { 0 => Checkpoint, 1 => Ids, 2 => Queued, 3 => Journal, 4 => DeadLetters, 5 => History });

impl FileKind {
    /// In the order of their tags.
    pub(super) const ALL: [FileKind; 6] = [
        FileKind::Checkpoint,
        FileKind::Ids,
        FileKind::Queued,
        FileKind::Journal,
        FileKind::DeadLetters,
        FileKind::History,
    ];

    pub(super) fn extension(self) -> &'static str {
        match self {
            FileKind::Checkpoint => "checkpoint",
            FileKind::Ids => "ids",
            FileKind::Queued => "queued",
            FileKind::Journal => "journal",
            FileKind::DeadLetters => "deadletters",
            FileKind::History => "history",
        }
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

    /// The error for bad bytes at that offset.
    pub(super) fn damaged(&self, directory: &Directory, offset: u32, problem: &'static str) -> Error {
        directory.damaged(self.name(), offset.into(), problem).into()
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
        verified.ok_or_else(|| self.damaged(directory, offset, "a block fails its checksum"))
    }
}

/// A whole file in memory, as far as it could be read.
pub(super) struct Image<'a> {
    directory: &'a Directory,
    file: BlobFile,
    bytes: Buffer,
    /// Why some of it is missing, or stands as zeros.
    pub(super) fault: Option<Error>,
}

impl Image<'_> {
    pub(super) fn read(directory: &Directory, file: BlobFile) -> Result<Image<'_>> {
        let open = directory.open(file.name(), Access::Read)?;
        // One block more than the file has is enough to show that it ends too early.
        let size = file.bytes.min(open.size()? + 1) as usize;
        let mut bytes = Buffer::new(size.next_multiple_of(BLOCK_BYTES));
        let fault = open.read_past_damage(&mut bytes, 0)?.map(Error::from);
        Ok(Image { directory, file, bytes, fault })
    }

    /// The payload of the blob at that offset.
    pub(super) fn blob(&self, offset: u32) -> Result<&[u8]> {
        let bytes = self.bytes.get(offset as usize..).unwrap_or_default();
        self.file.verify(self.directory, offset, bytes).map_err(|error| self.fault.clone().unwrap_or(error))
    }

    /// The blobs that can be found without a list of them. Each follows another, or begins a block.
    pub(super) fn sound_blobs(&self) -> impl Iterator<Item = (Blob, &[u8])> {
        let mut next = 0;
        std::iter::from_fn(move || {
            while let Some(offset) = u32::try_from(next).ok().filter(|_| next < self.bytes.len()) {
                if let Ok(payload) = self.blob(offset) {
                    next += BLOB_HEADER_BYTES as usize + payload.len();
                    return Some((Blob { offset, bytes: BLOB_HEADER_BYTES + payload.len() as u32 }, payload));
                }
                next = (next + 1).next_multiple_of(BLOCK_BYTES);
            }
            None
        })
    }

    pub(super) fn malformed(&self, offset: u32, bad: Malformed) -> Error {
        self.file.damaged(self.directory, offset, bad.0)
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

/// A file that is being written. Its blobs gather in memory until they are spilled.
pub(super) struct BlobWriter {
    /// Its length is what has been spilled.
    file: BlobFile,
    open: Option<OpenFile>,
    gathered: Vec<u8>,
}

impl BlobWriter {
    pub(super) fn new(kind: FileKind, desk: &mut dyn Desk) -> BlobWriter {
        let number = desk.next_file_number();
        let salt = desk.directory().salt() as u32;
        BlobWriter { file: BlobFile { kind, number, salt, bytes: 0 }, open: None, gathered: Vec::new() }
    }

    /// Goes on at the end of a file. What it has stays as it is, so a crash harms none of that.
    pub(super) fn resume(file: BlobFile, directory: &Directory) -> Result<BlobWriter> {
        Ok(BlobWriter { file, open: Some(directory.open(file.name(), Access::Write)?), gathered: Vec::new() })
    }

    pub(super) fn number(&self) -> u32 {
        self.file.number
    }

    pub(super) fn len(&self) -> usize {
        self.file.bytes as usize + self.gathered.len()
    }

    /// Adds a blob whose payload is what `write` appends.
    pub(super) fn push(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Blob {
        let (offset, start) = (self.len() as u32, self.gathered.len());
        self.gathered.extend_from_slice(&[0; BLOB_HEADER_BYTES as usize]);
        write(&mut self.gathered);
        assert!(u32::try_from(self.len()).is_ok(), "a file of blobs stays under 4 GiB");
        let (header, payload) = self.gathered[start..].split_at_mut(BLOB_HEADER_BYTES as usize);
        let checksum = self.file.checksum(offset, payload);
        header.copy_from_slice(&(u64::from(checksum) << 32 | payload.len() as u64).to_le_bytes());
        Blob { offset, bytes: (self.gathered.len() - start) as u32 }
    }

    /// Writes what has gathered if that is much, so that a large file takes little memory.
    pub(super) fn spill(&mut self, desk: &mut dyn Desk) -> Result<()> {
        if self.gathered.len() >= GATHERED_BYTES_MAX { self.write_blocks(desk).map(drop) } else { Ok(()) }
    }

    /// Writes the rest and flushes the file. The caller flushes the directory before it publishes the file.
    pub(super) fn finish(mut self, desk: &mut dyn Desk) -> Result<BlobFile> {
        self.gathered.resize(self.gathered.len().next_multiple_of(BLOCK_BYTES), 0);
        self.write_blocks(desk)?.sync()?;
        Ok(self.file)
    }

    fn write_blocks(&mut self, desk: &mut dyn Desk) -> Result<&OpenFile> {
        let bytes = self.gathered.len() / BLOCK_BYTES * BLOCK_BYTES;
        let file = match self.open.take() {
            Some(file) => file,
            None => with_space(desk, |directory| directory.open(self.file.name(), Access::Create))?,
        };
        with_space(desk, |_| file.allocate(self.file.bytes + bytes as u64))?;
        let mut buffer = Buffer::new(WRITE_BYTES.min(bytes));
        for chunk in self.gathered[..bytes].chunks(WRITE_BYTES) {
            buffer[..chunk.len()].copy_from_slice(chunk);
            file.write_at(&buffer[..chunk.len()], self.file.bytes)?;
            self.file.bytes += chunk.len() as u64;
            desk.pause()?;
        }
        self.gathered.drain(..bytes);
        Ok(self.open.insert(file))
    }
}

/// Tries a call again for as long as the disk is full and the reserve can give way.
fn with_space<T>(desk: &mut dyn Desk, call: impl Fn(&Directory) -> restante_wal::Result<T>) -> Result<T> {
    loop {
        match call(desk.directory()) {
            Err(error) if error.is_disk_full() && desk.free_space() => {}
            other => return Ok(other?),
        }
    }
}
