//! Segments and their frames.

use restante::simulation::SimulatedDisk;
use restante_wal::disk::BLOCK_BYTES;
use restante_wal::{Position, RECORD_HEADER_BYTES};

use crate::parts::{u32_at, u64_at};

const HEADER_BYTES: usize = 44;
const MAGIC: [u8; 4] = *b"RSfr";
const CAPACITY_MIN: usize = 64 << 10;
const SALT: u64 = 0x5A17;

// The fields of a header.
const CHECKSUM: usize = 4;
const POSITION: usize = 8;
const EPOCH: usize = 16;
const DURABLE: usize = 24;
const RECORDS_BYTES: usize = 32;
const RECORDS_CRC: usize = 36;
const PREVIOUS: usize = 40;

/// A frame in which each field that follows from the rest is XORed with its right value. So zeros
/// there make it valid, and the fuzzer can still make any of them wrong.
#[derive(Clone)]
pub struct Frame(pub Vec<u8>);

impl Frame {
    pub fn of<'a>(epoch: u64, records: impl IntoIterator<Item = &'a [u8]>) -> Frame {
        let mut bytes = vec![0; HEADER_BYTES];
        xor(&mut bytes, EPOCH, epoch.to_le_bytes());
        for record in records {
            bytes.extend((record.len() as u64).to_le_bytes());
            bytes.extend(record);
        }
        Frame(bytes)
    }

    /// Any bytes, with zeros added if they are too few for a header.
    pub fn from_part(part: &[u8]) -> Frame {
        let mut bytes = part.to_vec();
        bytes.resize(part.len().max(HEADER_BYTES), 0);
        Frame(bytes)
    }

    /// The place and the payload of each record, as far as their lengths fit.
    pub fn records(&self) -> impl Iterator<Item = (usize, &[u8])> {
        let mut next = HEADER_BYTES;
        std::iter::from_fn(move || {
            let rest = self.0.get(next + RECORD_HEADER_BYTES..)?;
            let (at, payload) = (next, rest.get(..u32_at(&self.0, next) as usize)?);
            next += RECORD_HEADER_BYTES + payload.len();
            Some((at, payload))
        })
    }

    pub fn payloads(&self) -> impl Iterator<Item = &[u8]> {
        self.records().map(|(_, payload)| payload)
    }

    /// Whether it is just as a writer of that epoch would have made it.
    pub fn is_sound(&self, epoch: u64) -> bool {
        self.0 == Frame::of(epoch, self.payloads()).0
    }

    /// Writes the frame into its place, and gives its checksum.
    fn seal(&self, place: &mut [u8], [position, durable]: [Position; 2], previous: u32) -> u32 {
        place.copy_from_slice(&self.0);
        let mut crcs = Vec::new();
        for (at, payload) in self.records() {
            let (crc, offset) = (crc32c::crc32c(payload), u64::from(position.offset()) + at as u64);
            let mask =
                (SALT ^ (offset << 32 | payload.len() as u64)).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
            xor(place, at + 4, (crc ^ mask as u32).to_le_bytes());
            crcs.extend(crc.to_le_bytes());
        }
        xor(place, 0, MAGIC);
        xor(place, POSITION, u64::from(position).to_le_bytes());
        xor(place, DURABLE, u64::from(durable).to_le_bytes());
        xor(place, RECORDS_BYTES, ((self.0.len() - HEADER_BYTES) as u32).to_le_bytes());
        xor(place, RECORDS_CRC, crc32c::crc32c(&crcs).to_le_bytes());
        xor(place, PREVIOUS, previous.to_le_bytes());
        let checksum =
            crc32c::crc32c_append(crc32c::crc32c(&SALT.to_le_bytes()), &place[POSITION..HEADER_BYTES]);
        xor(place, CHECKSUM, checksum.to_le_bytes());
        checksum
    }
}

fn xor<const N: usize>(bytes: &mut [u8], at: usize, value: [u8; N]) {
    bytes[at..].iter_mut().zip(value).for_each(|(byte, value)| *byte ^= value);
}

#[derive(Clone)]
pub struct Segment {
    pub number: u32,
    pub frames: Vec<Frame>,
}

impl Segment {
    /// The segment that a manifest lists in this way.
    pub(super) fn read(disk: &SimulatedDisk, listing: &[u8]) -> Segment {
        let (number, mut frames, mut offset) = (u32_at(listing, 0), Vec::new(), 0);
        let file = disk.edit(&file_name(u32_at(listing, 4)), |bytes| bytes.clone());
        while offset < file.len()
            && u64_at(&file, offset + POSITION) == Position::new(number, offset as u32).into()
        {
            let sealed = Frame(
                file[offset..][..HEADER_BYTES + u32_at(&file, offset + RECORDS_BYTES) as usize].to_vec(),
            );
            frames.push(Frame::of(u64_at(&sealed.0, EPOCH), sealed.payloads()));
            offset += sealed.0.len().next_multiple_of(BLOCK_BYTES);
        }
        Segment { number, frames }
    }

    /// Where each frame begins.
    pub fn offsets(&self) -> impl Iterator<Item = u32> {
        self.frames.iter().scan(0, |next, frame| {
            Some(std::mem::replace(next, *next + frame.0.len().next_multiple_of(BLOCK_BYTES) as u32))
        })
    }

    /// Writes its file, and gives its listing for the manifest.
    pub(super) fn write(&self, disk: &SimulatedDisk, last_frame: &mut u32) -> Vec<u8> {
        let (mut file, mut end) = (vec![0; CAPACITY_MIN], Position::new(self.number, 0));
        for (frame, offset) in self.frames.iter().zip(self.offsets()) {
            let (position, range) =
                (Position::new(self.number, offset), offset as usize..offset as usize + frame.0.len());
            file.resize(file.len().max(range.end.next_multiple_of(BLOCK_BYTES)), 0);
            *last_frame = frame.seal(&mut file[range], [position, end], *last_frame);
            end = position.advanced(frame.0.len() as u32);
        }
        let sizes = [file.len() as u32, end.offset()].map(u32::to_le_bytes).concat();
        disk.edit(&file_name(self.number), |bytes| *bytes = file);
        [&[self.number; 2].map(u32::to_le_bytes).concat()[..], &SALT.to_le_bytes(), &sizes].concat()
    }
}

fn file_name(number: u32) -> String {
    format!("{number:08}.segment")
}
