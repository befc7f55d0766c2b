//! One harm to one file, aimed so that every kind of file and every field of a header gets its share.

use std::ops::{ControlFlow, Range};

use fastrand::Rng;
use restante::simulation::{self, Disk, SimulatedDisk};

use crate::support::*;

pub const KINDS: [&str; 8] =
    ["manifest", "segment", "checkpoint", "history", "ids", "queued", "deadletters", "journal"];
const FRAME_HEADER_BYTES: usize = 44;
/// Of a record, and of a blob.
const HEADER_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    Flip,
    BadSector,
    Cut,
    Delete,
}

#[derive(Debug)]
pub struct Blow {
    pub harm: Harm,
    pub file: String,
    pub offset: usize,
    /// Whether it surely hits bytes that are in use, and not padding, a spare file or a stale page.
    pub hits_data: bool,
}

/// The files of a store, each with the headers and the other stretches that are known to be in use.
pub struct Targets(Vec<(String, usize, Vec<Range<usize>>)>);

impl Targets {
    pub fn of(disk: &SimulatedDisk) -> Targets {
        let mut records = Vec::new();
        let note = |entry: restante::Result<restante::LogEntry>| {
            records.push(entry.map(|entry| (entry.file, entry.offset as usize)).unwrap());
            ControlFlow::Continue(())
        };
        simulation::files(disk.clone()).dump(note).unwrap();
        records.dedup();
        let target = |(name, bytes): (String, Vec<u8>)| {
            let starts = records.iter().filter(|(file, _)| file.ends_with(&name)).map(|(_, offset)| *offset);
            let stretches = match name.rsplit_once('.').unwrap().1 {
                "manifest" => vec![0..24, 24..92, 92..24 + length_at(&bytes, 16)],
                "segment" => starts.flat_map(|start| of_record(&bytes, start)).collect(),
                _ => blob_starts(&bytes).flat_map(|start| of_record(&bytes, start)).collect(),
            };
            (name, bytes.len(), stretches)
        };
        Targets(files(disk).into_iter().map(target).collect())
    }

    pub fn strike(&self, disk: &SimulatedDisk, rng: &mut Rng) -> Blow {
        let (file, size, stretches) = loop {
            // The log has the most to go wrong.
            let kind = KINDS.get(rng.usize(..2 * KINDS.len())).unwrap_or(&"segment");
            if let Some(target) =
                rng.choice(Vec::from_iter(self.0.iter().filter(|(name, ..)| name.ends_with(kind))))
            {
                break target;
            }
        };
        let aimed =
            rng.choice(stretches).filter(|_| rng.u8(..8) > 0).map(|stretch| rng.usize(stretch.clone()));
        let offset = aimed.unwrap_or_else(|| rng.usize(..*size));
        let harm =
            [Harm::BadSector, Harm::Cut, Harm::Delete].get(rng.usize(..10)).copied().unwrap_or(Harm::Flip);
        match harm {
            Harm::Flip => disk.edit(file, |bytes| bytes[offset] ^= 1 << rng.u8(..8)),
            Harm::BadSector => disk.spoil(file, offset, true),
            Harm::Cut => disk.edit(file, |bytes| bytes.truncate(offset)),
            Harm::Delete => disk.remove(file).unwrap(),
        }
        let may_be_stale = file.ends_with("checkpoint") || file.ends_with("history");
        let hits_data = aimed.is_some() && (harm == Harm::Delete || !may_be_stale);
        Blow { harm, file: file.clone(), offset, hits_data }
    }
}

fn length_at(bytes: &[u8], offset: usize) -> usize {
    bytes[offset..].first_chunk().map_or(0, |length| u32::from_le_bytes(*length) as usize)
}

fn of_record(bytes: &[u8], start: usize) -> impl Iterator<Item = Range<usize>> {
    let is_first =
        start % 4096 == FRAME_HEADER_BYTES && bytes[start - FRAME_HEADER_BYTES..].starts_with(b"RSfr");
    let payload = start + HEADER_BYTES..start + HEADER_BYTES + length_at(bytes, start);
    [start..payload.start, payload].into_iter().chain(is_first.then(|| start - FRAME_HEADER_BYTES..start))
}

fn blob_starts(bytes: &[u8]) -> impl Iterator<Item = usize> {
    let next = |start: &usize| {
        let end = start + HEADER_BYTES + length_at(bytes, *start);
        let is_padded = bytes[end..end.next_multiple_of(4096)].iter().all(|byte| *byte == 0);
        Some(if is_padded { end.next_multiple_of(4096) } else { end }).filter(|next| *next < bytes.len())
    };
    std::iter::successors(Some(0), next)
}
