//! A store's files, taken apart by `docs/format.md` and put together again with valid checksums.
//!
//! It uses none of the product's encoders. The salts and the UUID are fixed, so that an input means
//! the same in every process.

mod blobs;
mod frames;

use std::ops::Range;

use restante::simulation::SimulatedDisk;

pub use self::blobs::{BlobFile, SLOT_BYTES, compress, decompress};
pub use self::frames::{Frame, Segment};
use crate::parts::{numbers, u32_at, u64_at, varints};

pub const UUID: [u8; 16] = [7; 16];
const VERSION: u32 = 1;
const MANIFESTS: [&str; 2] = ["00000001.manifest", "00000002.manifest"];
/// Where a manifest's list of segments begins, and what each takes.
const SEGMENTS_AT: usize = 68;
const LISTING_BYTES: usize = 24;
/// A file in the root is a tag, a number, a salt and a length.
const FILE_NUMBERS: usize = 4;

#[derive(Clone, Default)]
pub struct Image {
    pub epoch: u64,
    pub segments: Vec<Segment>,
    /// The root, which consists of varints.
    pub root: Vec<u64>,
    pub files: Vec<BlobFile>,
}

/// A checkpoint in the root.
struct Checkpoint {
    segment: u32,
    offset: u32,
    files: Range<usize>,
}

impl Image {
    /// What a crash would leave of a sound store, without its spare files.
    pub fn read(disk: &SimulatedDisk) -> Image {
        let manifest = disk.edit(MANIFESTS[0], |bytes| bytes.clone());
        let root_at = SEGMENTS_AT + LISTING_BYTES * u32_at(&manifest, 64) as usize;
        let listings = manifest[SEGMENTS_AT..root_at].chunks(LISTING_BYTES);
        let segments = listings.map(|listing| Segment::read(disk, listing)).collect();
        let (mut root, mut files) =
            (numbers(root_of(&manifest[24..][..u64_at(&manifest, 16) as usize])), Vec::new());
        for mut file in disk.names().iter().filter_map(|name| BlobFile::named(disk, name)) {
            let places = file.places_in(&root);
            file.read_blobs(disk, root[places[0] + 2] as u32);
            places.into_iter().for_each(|place| root[place + 2] = file.salt().into());
            files.push(file);
        }
        Image { epoch: u64_at(&manifest, 48), segments, root, files }
    }

    pub fn disk(&self) -> SimulatedDisk {
        let (disk, body) = self.disk_and_manifest();
        write_manifest(&disk, &body);
        disk
    }

    /// A disk that lacks only the manifest, and the body for that.
    pub fn disk_and_manifest(&self) -> (SimulatedDisk, Vec<u8>) {
        let (disk, mut last_frame) = (SimulatedDisk::new(0), 0);
        self.files.iter().for_each(|file| file.write(&disk));
        let listings =
            Vec::from_iter(self.segments.iter().flat_map(|segment| segment.write(&disk, &mut last_frame)));
        let (generation, closed, count) = (1u64, 0u32, self.segments.len() as u32);
        let counters = [generation, self.epoch].map(u64::to_le_bytes).concat();
        let fields = [last_frame, closed, count].map(u32::to_le_bytes).concat();
        (disk, [&UUID[..], &counters, &fields, &listings, &varints(&self.root)].concat())
    }

    fn newest_checkpoint(&self) -> Checkpoint {
        let (mut newest, mut at) = (Checkpoint { segment: 0, offset: 0, files: 0..0 }, 3);
        for _ in 0..self.root.get(2).copied().unwrap_or(0) {
            let files = at + 3..at + 3 + (FILE_NUMBERS + 1) * self.root[at + 2] as usize;
            newest = Checkpoint { segment: self.root[at] as u32, offset: self.root[at + 1] as u32, files };
            at = newest.files.end + 2;
        }
        newest
    }

    /// The index of the file with the newest checkpoint's outline.
    pub fn outline_file(&self) -> usize {
        let place = self.newest_checkpoint().files.end - (FILE_NUMBERS + 1);
        self.files.iter().position(|file| file.number == self.root[place + 1]).expect("it has a checkpoint")
    }

    /// Removes the frames that an open would replay, and gives them.
    pub fn take_tail(&mut self) -> Vec<Frame> {
        let (Checkpoint { segment: number, offset, .. }, mut tail) = (self.newest_checkpoint(), Vec::new());
        for segment in self.segments.iter_mut().filter(|segment| segment.number >= number) {
            let from = if segment.number == number { offset } else { 0 };
            let kept = segment.offsets().take_while(|offset| *offset < from).count();
            tail.extend(segment.frames.drain(kept..));
        }
        self.segments.retain(|segment| segment.number <= number);
        tail
    }

    /// Adds a segment with these frames to the log.
    pub fn add_segment(&mut self, frames: Vec<Frame>) {
        let number = self.segments.last().map_or(1, |newest| newest.number + 1);
        self.segments.push(Segment { number, frames });
    }

    /// Gives a file other blobs, each in its slot. The root then leads to the last as the directory or outline.
    pub fn replace(&mut self, file: usize, payloads: Vec<Vec<u8>>) {
        let file = &mut self.files[file];
        let places = file.places_in(&self.root);
        let last = file.fill_slots(payloads);
        for place in places {
            self.root[place + 3] = file.length;
            // A checkpoint's file is followed by how much of it is in use.
            let blob = place + FILE_NUMBERS + usize::from(file.kind() == "checkpoint");
            self.root[blob..blob + 2].copy_from_slice(&last);
        }
    }
}

/// The root in a manifest's body. Empty if the body ends before it.
pub fn root_of(body: &[u8]) -> &[u8] {
    let segments = body.get(..SEGMENTS_AT - 24).map_or(0, |fields| u32_at(fields, 40) as usize);
    body.get(SEGMENTS_AT - 24 + LISTING_BYTES * segments..).unwrap_or_default()
}

pub fn write_manifest(disk: &SimulatedDisk, body: &[u8]) {
    let checked = [&VERSION.to_le_bytes()[..], &(body.len() as u64).to_le_bytes(), body].concat();
    let mut manifest = [&b"restante"[..], &crc32c::crc32c(&checked).to_le_bytes(), &checked].concat();
    manifest.resize(manifest.len().next_multiple_of(16 << 10), 0);
    MANIFESTS.iter().for_each(|name| disk.edit(name, |bytes| bytes.clone_from(&manifest)));
}
