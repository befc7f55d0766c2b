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
/// Where each field begins, and the last ends. The manifest's go up to the end of its first segment's entry.
const MANIFEST_FIELDS: [usize; 16] = [0, 8, 12, 16, 24, 40, 48, 56, 60, 64, 68, 72, 76, 84, 88, 92];
const FRAME_FIELDS: [usize; 9] = [0, 4, 8, 16, 24, 32, 36, 40, FRAME_HEADER_BYTES];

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

/// A kind of header, and the place of a field in it.
pub type Field = (&'static str, Range<usize>);

/// The headers of records and blobs go by the kind of their file.
pub fn fields() -> Vec<Field> {
    let of_header = |header: &'static str| {
        let bounds: &[usize] = match header {
            "manifest" => &MANIFEST_FIELDS,
            "frame" => &FRAME_FIELDS,
            _ => &[0, 4, HEADER_BYTES],
        };
        bounds.windows(2).map(move |pair| (header, pair[0]..pair[1]))
    };
    KINDS.into_iter().chain(["frame"]).flat_map(of_header).collect()
}

struct Target {
    name: String,
    size: usize,
    /// Those that are known to be in use.
    stretches: Vec<Range<usize>>,
    /// The kind of each, and where it begins.
    headers: Vec<(&'static str, usize)>,
}

impl Target {
    fn new(name: String, bytes: &[u8], records: Vec<usize>) -> Target {
        let kind = KINDS.into_iter().find(|kind| name.ends_with(kind)).unwrap();
        let (mut stretches, mut headers) = (Vec::new(), Vec::new());
        let starts = match kind {
            "manifest" => {
                (stretches, headers) = (vec![0..24, 24..92, 92..24 + length_at(bytes, 16)], vec![(kind, 0)]);
                Vec::new()
            }
            "segment" => records,
            _ => blob_starts(bytes).collect(),
        };
        for start in starts {
            let payload = start + HEADER_BYTES..start + HEADER_BYTES + length_at(bytes, start);
            stretches.extend([start..payload.start, payload]);
            headers.push((kind, start));
            if start % 4096 == FRAME_HEADER_BYTES && bytes[start - FRAME_HEADER_BYTES..].starts_with(b"RSfr")
            {
                stretches.push(start - FRAME_HEADER_BYTES..start);
                headers.push(("frame", start - FRAME_HEADER_BYTES));
            }
        }
        Target { name, size: bytes.len(), stretches, headers }
    }
}

/// The files of a store.
pub struct Targets(Vec<Target>);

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
            let starts = starts.collect();
            Target::new(name, &bytes, starts)
        };
        Targets(files(disk).into_iter().map(target).collect())
    }

    /// Flips a bit of the field in one of the headers of its kind, if there is any.
    pub fn strike_field(&self, disk: &SimulatedDisk, (kind, field): &Field, rng: &mut Rng) -> Option<Blow> {
        let headers =
            self.0.iter().flat_map(|target| target.headers.iter().map(move |header| (target, header)));
        let (target, (_, start)) = rng.choice(Vec::from_iter(headers.filter(|(_, (of, _))| of == kind)))?;
        Some(Blow::deal(disk, Harm::Flip, (&target.name, start + rng.usize(field.clone())), true, rng))
    }

    pub fn strike(&self, disk: &SimulatedDisk, rng: &mut Rng) -> Blow {
        let Target { name, size, stretches, .. } = loop {
            // The log has the most to go wrong.
            let kind = KINDS.get(rng.usize(..2 * KINDS.len())).unwrap_or(&"segment");
            if let Some(target) =
                rng.choice(Vec::from_iter(self.0.iter().filter(|target| target.name.ends_with(kind))))
            {
                break target;
            }
        };
        let aimed =
            rng.choice(stretches).filter(|_| rng.u8(..8) > 0).map(|stretch| rng.usize(stretch.clone()));
        let offset = aimed.unwrap_or_else(|| rng.usize(..*size));
        let harm =
            [Harm::BadSector, Harm::Cut, Harm::Delete].get(rng.usize(..10)).copied().unwrap_or(Harm::Flip);
        Blow::deal(disk, harm, (name, offset), aimed.is_some(), rng)
    }
}

impl Blow {
    fn deal(
        disk: &SimulatedDisk,
        harm: Harm,
        (file, offset): (&str, usize),
        is_aimed: bool,
        rng: &mut Rng,
    ) -> Blow {
        match harm {
            Harm::Flip => disk.edit(file, |bytes| bytes[offset] ^= 1 << rng.u8(..8)),
            Harm::BadSector => disk.spoil(file, offset, true),
            Harm::Cut => disk.edit(file, |bytes| bytes.truncate(offset)),
            Harm::Delete => disk.remove(file).unwrap(),
        }
        let may_be_stale = file.ends_with("checkpoint") || file.ends_with("history");
        let hits_data = is_aimed && (harm == Harm::Delete || !may_be_stale);
        Blow { harm, file: file.to_owned(), offset, hits_data }
    }
}

fn length_at(bytes: &[u8], offset: usize) -> usize {
    bytes[offset..].first_chunk().map_or(0, |length| u32::from_le_bytes(*length) as usize)
}

fn blob_starts(bytes: &[u8]) -> impl Iterator<Item = usize> {
    let next = |start: &usize| {
        let end = start + HEADER_BYTES + length_at(bytes, *start);
        let is_padded = bytes[end..end.next_multiple_of(4096)].iter().all(|byte| *byte == 0);
        Some(if is_padded { end.next_multiple_of(4096) } else { end }).filter(|next| *next < bytes.len())
    };
    std::iter::successors(Some(0), next)
}
