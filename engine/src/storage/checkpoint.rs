//! Saving and loading the state. A checkpoint writes the pages that have changed, and an outline
//! with everything else and the address of each page.
//!
//! Checkpoints take turns in two lines, and share pages only within one. So the two that a store
//! keeps have no byte in common, and either makes up for any damage to the other.

use std::collections::BTreeMap;

use restante_wal::Position;
use restante_wal::disk::Directory;

use super::blobs::{BLOB_HEADER_BYTES, BlobFile, BlobWriter, Desk, FileKind, Image};
use super::catalog::Checkpoint;
use super::history::Recent;
use super::ledger::{Ledger, SegmentLedger};
use crate::format::codec::{Codec, Input, Malformed, codec_for_struct, put_delta, put_varint};
use crate::model::error::{Error, Result};
use crate::model::queue::Role;
use crate::model::time::Now;
use crate::state::{Families, Family, Hold, Queue, Snapshot};
use crate::table::{Row, Table};

const FILE_BYTES_MAX: usize = 32 << 20;
/// About what a page takes beyond its packed rows: a header and its first row.
const PAGE_OVERHEAD_BYTES: u64 = BLOB_HEADER_BYTES as u64 + 24;

codec_for_struct!(Hold { name, locks, first_serial });

/// The plain numbers of a queue in the order of the outline, borrowed to be saved or to be loaded.
macro_rules! counters {
    (&$queue:ident) => { counters!(@each [&] $queue) };
    (&mut $queue:ident) => { counters!(@each [&mut] $queue) };
    (@each [$($borrow:tt)+] $queue:ident) => {[
        $($borrow)+ $queue.next_arrival,
        $($borrow)+ $queue.highest_id,
        $($borrow)+ $queue.entered,
        $($borrow)+ $queue.refused,
        $($borrow)+ $queue.duplicates,
        $($borrow)+ $queue.failed_deliveries,
        $($borrow)+ $queue.contents.express,
        $($borrow)+ $queue.contents.locked_suspects,
    ]};
}

/// The line that the next checkpoint belongs to.
#[derive(Clone)]
pub(super) struct Line {
    number: usize,
    latest: Checkpoint,
}

impl Line {
    /// A loaded checkpoint counts as one of line 0, and nobody knows where the other has its pages.
    pub(super) fn after_load() -> Line {
        Line { number: 1, latest: Checkpoint::default() }
    }

    /// Goes over to the other line, of which that is the latest checkpoint.
    pub(super) fn switch(&mut self, latest: Checkpoint) {
        *self = Line { number: 1 - self.number, latest };
    }
}

/// Saves the state, leaving pages where the line has them if their file is still mostly in use.
///
/// Pages in a file under `shared_bytes_min` are written again, which keeps files few.
pub(super) fn save(
    (held, ledger, recent, position): (&Snapshot, &Ledger, &Recent, Position),
    Line { number: line, latest: before }: &Line,
    shared_bytes_min: u64,
    desk: &mut dyn Desk,
) -> Result<Checkpoint> {
    let shared =
        before.files.iter().filter(|(file, used)| file.bytes >= shared_bytes_min && 2 * used >= file.bytes);
    let mut saver = Saver {
        files: shared.map(|(file, _)| (file.number, (*file, 0))).collect(),
        writer: BlobWriter::new(FileKind::Checkpoint, desk),
        outline: Vec::new(),
        line: *line,
        desk,
    };
    let Snapshot {
        epoch, opened_id, clocks, next_id, reserved_id, next_family, next_serial, applied, ..
    } = *held;
    for number in [
        epoch,
        opened_id,
        clocks.wall,
        clocks.steady,
        next_id,
        reserved_id,
        next_family,
        next_serial,
        applied,
    ] {
        number.encode(&mut saver.outline);
    }
    put_varint(&mut saver.outline, recent.bytes() as u64);
    recent.pieces().for_each(|piece| saver.outline.extend_from_slice(piece));
    put_varint(&mut saver.outline, ledger.segments.len() as u64);
    for segment in &ledger.segments {
        segment.segment.encode(&mut saver.outline);
        saver.table(&segment.table)?;
    }
    for (id, family) in held.families.iter() {
        id.encode(&mut saver.outline);
        family.definition.encode(&mut saver.outline);
        for member in Role::ALL.map(|role| family.member(role)) {
            member.is_some().encode(&mut saver.outline);
            member.map_or(Ok(()), |queue| saver.queue(queue))?;
        }
    }
    let Saver { mut files, mut writer, outline, desk, .. } = saver;
    files.retain(|_, (_, used)| *used > 0);
    let used = writer.len() as u64;
    let outline = writer.push(|out| out.extend_from_slice(&outline));
    let files = files.into_values().chain([(writer.finish(desk)?, used)]).collect();
    Ok(Checkpoint { position, files, outline })
}

struct Saver<'a> {
    /// The finished files that pages may stay in, by number.
    files: BTreeMap<u32, (BlobFile, u64)>,
    writer: BlobWriter,
    outline: Vec<u8>,
    line: usize,
    desk: &'a mut dyn Desk,
}

impl Saver<'_> {
    fn queue(&mut self, queue: &Queue) -> Result<()> {
        counters!(&queue).into_iter().for_each(|number| number.encode(&mut self.outline));
        queue.left.encode(&mut self.outline);
        queue.contents.holds.encode(&mut self.outline);
        queue.contents.places.iter().try_for_each(|place| self.table(place))?;
        self.table(&queue.contents.index)?;
        self.table(&queue.extras.claims)?;
        self.table(&queue.extras.values)
    }

    fn table<R: Row>(&mut self, table: &Table<R>) -> Result<()> {
        let pages = table.pages();
        put_varint(&mut self.outline, pages.len() as u64);
        let mut before = 0;
        for page in pages {
            if let Some((_, used)) = self.files.get_mut(&((page.address(self.line) >> 32) as u32)) {
                *used += page.encoded_bytes() as u64 + PAGE_OVERHEAD_BYTES;
            } else {
                if self.writer.len() >= FILE_BYTES_MAX {
                    let full =
                        std::mem::replace(&mut self.writer, BlobWriter::new(FileKind::Checkpoint, self.desk));
                    let file = full.finish(self.desk)?;
                    self.files.insert(file.number, (file, file.bytes));
                }
                let blob = self.writer.push(|out| page.encode(out));
                page.set_address(self.line, u64::from(self.writer.number()) << 32 | u64::from(blob.offset));
                self.writer.spill(self.desk)?;
            }
            put_delta(&mut self.outline, before, page.address(self.line));
            before = page.address(self.line);
        }
        Ok(())
    }
}

enum Unloadable {
    Failed(Error),
    Malformed(Malformed),
}

impl From<Malformed> for Unloadable {
    fn from(malformed: Malformed) -> Unloadable {
        Unloadable::Malformed(malformed)
    }
}

#[derive(Default)]
pub(super) struct Loaded {
    pub(super) held: Snapshot,
    pub(super) ledger: Ledger,
    /// The history that was in no volume yet.
    pub(super) recent: Vec<u8>,
}

pub(super) fn load(directory: &Directory, checkpoint: &Checkpoint) -> Result<Loaded> {
    let Some((last, _)) = checkpoint.files.last() else { return Ok(Default::default()) };
    let mut files = BTreeMap::new();
    for (file, _) in &checkpoint.files {
        files.insert(file.number, Image::read(directory, *file)?);
    }
    let loader = Loader { files };
    let outline = loader.blob(u64::from(last.number) << 32 | u64::from(checkpoint.outline.offset));
    let loaded = outline.and_then(|outline| loader.outline(&mut Input(outline), checkpoint.position));
    loaded.map_err(|unloadable| match unloadable {
        Unloadable::Failed(error) => error,
        Unloadable::Malformed(bad) => last.damaged(directory, checkpoint.outline.offset, bad.0),
    })
}

struct Loader<'a> {
    files: BTreeMap<u32, Image<'a>>,
}

impl Loader<'_> {
    fn blob(&self, address: u64) -> Result<&[u8], Unloadable> {
        let image = self.files.get(&((address >> 32) as u32)).ok_or(Malformed("a page is in no file"))?;
        image.blob(address as u32).map_err(Unloadable::Failed)
    }

    fn outline(&self, input: &mut Input<'_>, position: Position) -> Result<Loaded, Unloadable> {
        let mut held = Snapshot {
            families: Families::default(),
            epoch: input.get()?,
            opened_id: input.get()?,
            clocks: Now { wall: input.get()?, steady: input.get()? },
            next_id: input.get()?,
            reserved_id: input.get()?,
            next_family: input.get()?,
            next_serial: input.get()?,
            applied: input.get()?,
        };
        let (recent, mut ledger) = (input.bytes()?.to_vec(), Ledger::default());
        for _ in 0..input.count()? {
            ledger.segments.push(SegmentLedger { segment: input.get()?, table: self.table(input)? });
        }
        while !input.is_empty() {
            let (id, mut family) = (input.get()?, Family::new(input.get()?));
            for role in Role::ALL {
                if input.get()? {
                    self.queue(input, family.member_mut(role))?;
                }
            }
            held.families.insert(id, family);
        }
        held.check()?;
        ledger.check(position.segment(), held.next_id)?;
        Ok(Loaded { held, ledger, recent })
    }

    fn queue(&self, input: &mut Input<'_>, queue: &mut Queue) -> Result<(), Unloadable> {
        for number in counters!(&mut queue) {
            *number = input.get()?;
        }
        (queue.left, queue.contents.holds) = input.get()?;
        for place in &mut queue.contents.places {
            *place = self.table(input)?;
        }
        queue.contents.index = self.table(input)?;
        queue.extras.claims = self.table(input)?;
        queue.extras.values = self.table(input)?;
        Ok(())
    }

    fn table<R: Row>(&self, input: &mut Input<'_>) -> Result<Table<R>, Unloadable> {
        let mut address = 0;
        Table::from_pages((0..input.count()?).map(|_| {
            address = input.delta(address)?;
            Ok((self.blob(address)?, address))
        }))
    }
}
