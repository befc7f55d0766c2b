//! Reading records: by position here, and frame by frame in `frames`.

pub(crate) mod frames;

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use crate::disk::{BLOCK_BYTES, Directory, Extent, Gather};
use crate::format::manifest::{Manifest, Segment};
use crate::format::record::{self, RECORD_HEADER_BYTES};
use crate::segments::Listing;
use crate::write::Group;
use crate::{Error, Position, Result};

/// Reads durable records by their positions. Each is checked, against its place too.
///
/// It owns a buffer, so keep one for each thread that reads.
pub struct Reader {
    gather: Gather,
    listing: Arc<Listing>,
    group: Arc<Group>,
}

impl fmt::Debug for Reader {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Reader").field("directory", self.gather.directory()).finish_non_exhaustive()
    }
}

impl Reader {
    pub(crate) fn new(directory: Directory, listing: Arc<Listing>, group: Arc<Group>) -> Reader {
        Reader { gather: Gather::new(directory), listing, group }
    }

    /// The payload of the record at `position`.
    pub fn read(&mut self, position: Position) -> Result<Bytes> {
        let (durable, manifest) = (self.group.durable(), self.listing.current());
        let (segment, header) = locate(&manifest, durable, position, 0)?;
        // Most records end in the block where their header does.
        let to_block_end = (header.offset + u64::from(header.bytes)).next_multiple_of(BLOCK_BYTES as u64);
        let guess = Extent { bytes: (to_block_end - header.offset) as u32, ..header };
        let directory = self.gather.directory().clone();
        let mut read = || {
            let mut bytes = self.gather.read_one(guess)?;
            if record::payload(bytes).is_none() {
                let length = record::claimed_length(bytes).unwrap_or(u32::MAX);
                let (_, whole) = locate(&manifest, durable, position, length).map_err(|_| {
                    directory.damaged(header.file, header.offset, "a record runs past the end")
                })?;
                bytes = self.gather.read_one(whole)?;
            }
            let verified = record::verify(bytes, position.offset(), segment.salt);
            let (payload, _) = verified.ok_or_else(|| bad_checksum(&directory, segment, position))?;
            Ok(Bytes::copy_from_slice(payload))
        };
        read().map_err(|error| unless_released(&self.listing, position, error))
    }

    /// Reads records whose payloads' lengths are known, with few requests and many of them in flight.
    ///
    /// `visit` gets the index and the payload of each. Positions in order take the fewest requests.
    pub fn read_many(&mut self, records: &[(Position, u32)], mut visit: impl FnMut(usize, Result<&[u8]>)) {
        let (durable, manifest) = (self.group.durable(), self.listing.current());
        let mut located = Vec::with_capacity(records.len());
        let mut extents = Vec::with_capacity(records.len());
        for (index, &(position, length)) in records.iter().enumerate() {
            match locate(&manifest, durable, position, length) {
                Ok((segment, extent)) => {
                    located.push((index, segment));
                    extents.push(extent);
                }
                Err(error) => visit(index, Err(error)),
            }
        }
        let directory = self.gather.directory().clone();
        self.gather.read(&extents, |which, bytes| {
            let (index, segment) = located[which];
            let position = records[index].0;
            // The large error type stays off the path of a good record.
            match bytes.as_ref().ok().and_then(|bytes| record::verify(bytes, position.offset(), segment.salt))
            {
                Some((payload, _)) => visit(index, Ok(payload)),
                None => {
                    let error = bytes.err().unwrap_or_else(|| bad_checksum(&directory, segment, position));
                    visit(index, Err(unless_released(&self.listing, position, error)));
                }
            }
        });
    }
}

fn locate(
    manifest: &Manifest,
    durable: Position,
    position: Position,
    length: u32,
) -> Result<(&Segment, Extent)> {
    let located = manifest.segment(position.segment()).and_then(|segment| {
        let bytes = length.checked_add(RECORD_HEADER_BYTES as u32)?;
        let end = position.offset().checked_add(bytes)?;
        let extent = Extent { file: segment.file_name(), offset: position.offset().into(), bytes };
        (end <= segment.capacity && segment.position(end) <= durable).then_some((segment, extent))
    });
    located.ok_or(Error::OutOfRange { position })
}

#[cold]
fn bad_checksum(directory: &Directory, segment: &Segment, position: Position) -> Error {
    directory.damaged(segment.file_name(), position.offset().into(), "a record fails its checksum")
}

/// A segment that was released during the read may hold anything by now, and that is not damage.
fn unless_released(listing: &Listing, position: Position, error: Error) -> Error {
    if listing.current().segment(position.segment()).is_some() {
        error
    } else {
        Error::OutOfRange { position }
    }
}
