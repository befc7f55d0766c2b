//! Reading the fixtures by `docs/format.md` alone, with none of the product's decoders.

use crc32c::{crc32c, crc32c_append};

use crate::support::*;

pub const MANIFESTS: [&str; 2] = ["00000001.manifest", "00000002.manifest"];

fn u32_at(bytes: &[u8], offset: usize) -> u32 {
    u32::from_le_bytes(*bytes[offset..].first_chunk().unwrap())
}

fn u64_at(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(*bytes[offset..].first_chunk().unwrap())
}

fn take_varint(bytes: &mut &[u8]) -> u64 {
    let digits = bytes.split_off(..=bytes.iter().position(|digit| *digit < 0x80).unwrap()).unwrap();
    digits.iter().rev().fold(0, |high, digit| high << 7 | u64::from(digit & 0x7F))
}

pub struct Segment {
    pub number: u32,
    pub file: String,
    salt: u64,
    capacity: usize,
    end: usize,
}

pub struct Checkpoint {
    /// A segment and an offset.
    pub position: (u32, u64),
    pub files: usize,
}

pub struct Manifest {
    pub uuid: [u8; 16],
    epoch: u64,
    is_closed: bool,
    pub segments: Vec<Segment>,
    /// Where the root begins in the file.
    pub root_offset: usize,
    root: Vec<u8>,
}

/// Gives a manifest that was edited its checksum.
pub fn seal_manifest(bytes: &mut [u8]) {
    let checksum = crc32c(&bytes[12..24 + u64_at(bytes, 16) as usize]);
    bytes[8..12].copy_from_slice(&checksum.to_le_bytes());
}

impl Manifest {
    pub fn of(files: &Files) -> Manifest {
        let file = &files[MANIFESTS[0]];
        let bytes = &file[..24 + u64_at(file, 16) as usize];
        assert_eq!(
            (&bytes[..8], u32_at(bytes, 8), u32_at(bytes, 12)),
            (&b"restante"[..], crc32c(&bytes[12..]), 1)
        );
        assert!(files[MANIFESTS[1]].starts_with(bytes));
        let root_offset = 68 + 24 * u32_at(bytes, 64) as usize;
        let segment = |listing: &[u8]| Segment {
            number: u32_at(listing, 0),
            file: format!("{:08}.segment", u32_at(listing, 4)),
            salt: u64_at(listing, 8),
            capacity: u32_at(listing, 16) as usize,
            end: u32_at(listing, 20) as usize,
        };
        Manifest {
            uuid: *bytes[24..].first_chunk().unwrap(),
            epoch: u64_at(bytes, 48),
            is_closed: u32_at(bytes, 60) == 1,
            segments: bytes[68..root_offset].chunks(24).map(segment).collect(),
            root_offset,
            root: bytes[root_offset..].to_vec(),
        }
    }

    /// Oldest first.
    pub fn checkpoints(&self) -> Vec<Checkpoint> {
        let mut root = &self.root[..];
        let [version, _next_file_number, count] = [(); 3].map(|()| take_varint(&mut root));
        assert_eq!(version, 1);
        let checkpoint = |_| {
            let [segment, offset, files] = [(); 3].map(|()| take_varint(&mut root));
            // Five numbers for each file, and two for the outline.
            (0..5 * files + 2).for_each(|_| _ = take_varint(&mut root));
            Checkpoint { position: (segment as u32, offset), files: files as usize }
        };
        (0..count).map(checkpoint).collect()
    }
}

/// Checks the frame at that offset against the checksum of the one before, and gives its records and its end.
fn frame<'a>(
    file: &'a [u8],
    segment: &Segment,
    offset: usize,
    previous: &mut u32,
) -> Option<(Vec<&'a [u8]>, usize)> {
    let header = file.get(offset..offset + 44).filter(|header| header.starts_with(b"RSfr"))?;
    let position = u64::from(segment.number) << 32 | offset as u64;
    assert_eq!(u32_at(header, 4), crc32c_append(crc32c(&segment.salt.to_le_bytes()), &header[8..]));
    assert!(u64_at(header, 8) == position && u64_at(header, 24) <= position);
    assert_eq!(u32_at(header, 40), std::mem::replace(previous, u32_at(header, 4)));
    let (mut at, end) = (offset + 44, offset + 44 + u32_at(header, 32) as usize);
    let (mut records, mut checksums) = (Vec::new(), Vec::new());
    while at < end {
        let length = u32_at(file, at);
        let payload = &file[at + 8..][..length as usize];
        let mask = (segment.salt ^ ((at as u64) << 32 | u64::from(length)))
            .wrapping_mul(0x9E37_79B9_7F4A_7C15)
            >> 32;
        assert_eq!(u32_at(file, at + 4), crc32c(payload) ^ mask as u32);
        checksums.extend(crc32c(payload).to_le_bytes());
        records.push(payload);
        at += 8 + payload.len();
    }
    assert_eq!((at, u32_at(header, 36)), (end, crc32c(&checksums)));
    Some((records, end))
}

#[test]
fn the_manifest_the_frames_and_the_records_are_as_the_manual_says() {
    let files = load("logged");
    let (manifest, mut records, mut previous) = (Manifest::of(&files), Vec::new(), 0);
    assert!(!manifest.is_closed && manifest.epoch == 5);
    for segment in &manifest.segments {
        let (file, mut end) = (&files[&segment.file], 0_usize);
        assert_eq!(file.len(), segment.capacity);
        while let Some((more, frame_end)) = frame(file, segment, end.next_multiple_of(4096), &mut previous) {
            records.extend(more);
            end = frame_end;
        }
        assert!(end == segment.end || std::ptr::eq(segment, manifest.segments.last().unwrap()));
    }

    let with_label = b"\x01\x01\x04kept\0\0\0\0\0\0\0completed last";
    assert!(records.contains(&&with_label[..]));
    let mut event = records[records.iter().position(|record| *record == b"\0sent last").unwrap() + 1];
    let head = u64_at(event.split_off(..8).unwrap(), 0);
    assert_eq!((head & 0xFF, head >> 8), (2, BORN_MILLIS + 136_000));
    let [tag, queue, _first_id] = [(); 3].map(|()| take_varint(&mut event));
    assert_eq!((tag, queue & 3), (0, 0));
    // Priority 3 and no other terms, no time to live, no remark, one size of 9, and no name.
    assert_eq!(event, [3, 0, 0, 0, 0, 0, 0, 1, 9, 0]);
}
