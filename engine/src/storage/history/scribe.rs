//! Adding to the history, and keeping it within its bounds.

use restante_wal::Position;
use restante_wal::disk::Gather;

use super::archive::read_directory;
use super::{CHUNK_BYTES, Chunk, Horizon, Recent, Shelf, Volume};
use crate::format::clue;
use crate::format::codec::Codec;
use crate::model::error::{Error, Result};
use crate::model::options::Retention;
use crate::model::time::{self, Millis, NEVER};
use crate::storage::blobs::{BlobWriter, Desk, FileKind};
use crate::storage::squeeze::Squeezer;

const BYTES_DEFAULT: u64 = 1 << 30;
const AGE_DEFAULT: Millis = 30 * 24 * 3_600_000;
/// The history goes a volume at a time, so each is a small share of its bounds.
const VOLUMES_MIN: u64 = 16;
const VOLUME_BYTES_MAX: u64 = 32 << 20;
/// Each append writes the list of them again.
const VOLUME_CHUNKS_MAX: usize = 256;

const CHUNKS_WAITING_MAX: usize = 4;

/// How much history is kept.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    bytes: u64,
    age: Millis,
    /// What is saved at a time, and what stays on a full disk, are in proportion to this.
    segment_bytes: u64,
}

impl Bounds {
    pub(crate) fn new(
        retention: Option<Retention>,
        disk_bytes_max: Option<u64>,
        segment_bytes: u64,
    ) -> Bounds {
        let (bytes, age) = retention.map_or((BYTES_DEFAULT, AGE_DEFAULT), |retention| {
            (retention.max_bytes.unwrap_or(u64::MAX), retention.max_age.map_or(NEVER, time::millis))
        });
        Bounds { bytes: bytes.min(disk_bytes_max.map_or(u64::MAX, |limit| limit / 16)), age, segment_bytes }
    }

    fn chunk_bytes(self) -> usize {
        CHUNK_BYTES.min(self.segment_bytes as usize / 128)
    }
}

/// A change to the shelf. The caller publishes it, which removes the files that it has dropped.
pub(crate) struct Scribe<'a> {
    pub(in crate::storage) shelf: &'a mut Shelf,
    pub(in crate::storage) bounds: Bounds,
    /// The present time, and the highest id that has been given.
    pub(in crate::storage) now: Horizon,
}

impl Scribe<'_> {
    /// Saves the pieces, which end at `end`, if they are enough for a chunk. A failure changes nothing.
    pub(in crate::storage) fn save(
        &mut self,
        (recent, end): (&Recent, Position),
        may_resume: bool,
        desk: &mut dyn Desk,
    ) -> Result<()> {
        if recent.bytes() >= self.bounds.chunk_bytes() {
            let before = self.shelf.clone();
            self.append(recent, may_resume, desk).inspect_err(|_| *self.shelf = before)?;
            self.shelf.saved = end;
        }
        Ok(())
    }

    /// Makes room for pieces that a full disk did not take, once they are too many to wait. Says whether it did.
    pub(in crate::storage) fn give_way(&mut self, (recent, end): (&Recent, Position)) -> bool {
        if recent.bytes() < CHUNKS_WAITING_MAX * self.bounds.chunk_bytes() {
            return false;
        } else if self.shelf.volumes.is_empty() {
            self.forget_all(recent);
            self.shelf.saved = end;
        }
        self.drop_oldest(self.shelf.volumes.len().div_ceil(2));
        true
    }

    fn append(&mut self, recent: &Recent, may_resume: bool, desk: &mut dyn Desk) -> Result<()> {
        if self.bounds.bytes == 0 {
            self.forget_all(recent);
            return Ok(());
        }
        let (mut pieces, mut squeezer) = (recent.pieces().peekable(), Squeezer::new()?);
        while pieces.peek().is_some() {
            let (mut writer, mut chunks) = self.open_volume(may_resume, desk);
            loop {
                let mut chunk = Vec::new();
                while let Some(piece) = pieces.next_if(|_| chunk.len() < CHUNK_BYTES) {
                    chunk.extend_from_slice(piece);
                }
                chunks.push(write_chunk(&chunk, &mut squeezer, &mut writer)?);
                writer.spill(desk)?;
                if pieces.peek().is_none() || self.is_full(writer.len() as u64, &chunks) {
                    break;
                }
            }
            let directory = writer.push(|out| chunks.encode(out));
            let gists = || chunks.iter().map(|chunk| &chunk.gist);
            let ends = gists().map(|gist| Horizon { time: gist.last_time, id: gist.last_id() });
            let (first_time, last) = (
                gists().map(|gist| gist.first_time).min().unwrap_or(0),
                ends.fold(Horizon::default(), Horizon::max),
            );
            let file = writer.finish(desk)?;
            if self.shelf.volumes.pop_if(|volume| volume.file.number == file.number).is_none() {
                desk.directory().sync()?;
            }
            self.shelf.volumes.push(Volume { file, directory, first_time, last });
        }
        Ok(())
    }

    /// The newest volume if it has room and can be read, or else a new one.
    fn open_volume(&self, may_resume: bool, desk: &mut dyn Desk) -> (BlobWriter, Vec<Chunk>) {
        let resumed = self.shelf.volumes.last().filter(|_| may_resume).and_then(|volume| {
            let chunks = read_directory(&mut Gather::new(desk.directory().clone()), volume).ok()?;
            let has_room = !self.is_full(volume.file.bytes, &chunks);
            Some((has_room.then(|| BlobWriter::resume(volume.file, desk.directory()).ok())??, chunks))
        });
        resumed.unwrap_or_else(|| (BlobWriter::new(FileKind::History, desk), Vec::new()))
    }

    fn is_full(&self, bytes: u64, chunks: &[Chunk]) -> bool {
        let age = chunks.first().map_or(0, |first| self.now.time.saturating_sub(first.gist.last_time));
        bytes >= VOLUME_BYTES_MAX.min(self.bounds.bytes / VOLUMES_MIN)
            || age > self.bounds.age / VOLUMES_MIN
            || chunks.len() >= VOLUME_CHUNKS_MAX
    }

    /// Drops the volumes that lie beyond the bounds.
    pub(in crate::storage) fn trim(&mut self) {
        let mut bytes: u64 = self.shelf.files().map(|file| file.bytes).sum();
        while let Some(oldest) = self.shelf.volumes.first()
            && (bytes > self.bounds.bytes || self.now.time.saturating_sub(oldest.last.time) > self.bounds.age)
        {
            bytes -= oldest.file.bytes;
            self.drop_oldest(1);
        }
    }

    /// Gives up the older half for want of space, unless it is small. Says whether it did.
    pub(in crate::storage) fn halve_if_large(&mut self) -> bool {
        let is_large = self.shelf.files().map(|file| file.bytes).sum::<u64>() > self.bounds.segment_bytes / 8;
        let count = if is_large { self.shelf.volumes.len().div_ceil(2) } else { 0 };
        self.drop_oldest(count);
        count > 0
    }

    /// The history has no gaps, so what is older than a piece that cannot be saved goes with it.
    fn forget_all(&mut self, recent: &Recent) {
        self.drop_oldest(self.shelf.volumes.len());
        // After a step back of the clock, the pieces tell of times that are yet to come.
        let times = recent.pieces().filter_map(|piece| Some(clue::index(piece).ok()?.0.last_time));
        let end = Horizon { time: times.fold(self.now.time, Millis::max), ..self.now };
        self.shelf.horizon = Some(self.shelf.horizon.unwrap_or_default().max(end));
    }

    fn drop_oldest(&mut self, count: usize) {
        for volume in self.shelf.volumes.drain(..count) {
            self.shelf.horizon = Some(self.shelf.horizon.unwrap_or_default().max(volume.last));
        }
    }
}

pub(super) fn write_chunk(chunk: &[u8], squeezer: &mut Squeezer, writer: &mut BlobWriter) -> Result<Chunk> {
    let (gist, filter) = clue::index(chunk)
        .map_err(|bad| Error::Internal { problem: format!("the history cannot be read back: {}", bad.0) })?;
    let blob = writer.push(squeezer.compress(chunk)?);
    let blocks: Vec<_> = filter.iter().map(|block| writer.push(|out| out.extend_from_slice(block))).collect();
    Ok(Chunk { blob, filter: blocks[0], filter_blocks: blocks.len() as u32, gist })
}
