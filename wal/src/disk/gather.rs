//! Reading many byte ranges with few requests: neighbours are joined, and the rest go out together.

use std::ops::Range;
use std::sync::Arc;

use super::directory::OPEN_FILES_MAX;
use super::{BLOCK_BYTES, Buffer, Directory, FileName, OpenFile, Read};
use crate::{Error, Result};

/// Reading through a gap this long costs about as much as one more request.
const GAP_BYTES_MAX: u64 = 16 << 10;
const REQUEST_BYTES_MAX: u64 = 1 << 20;
const WAVE_BYTES_MAX: usize = 4 << 20;

/// A range of bytes in a file. It need not be aligned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Extent {
    /// The file.
    pub file: FileName,
    /// Where the range begins.
    pub offset: u64,
    /// Its length.
    pub bytes: u32,
}

impl Extent {
    fn blocks(&self) -> Range<u64> {
        let block = BLOCK_BYTES as u64;
        self.offset / block * block..(self.offset + u64::from(self.bytes)).next_multiple_of(block)
    }
}

/// Neighbouring extents that one read serves.
struct Request {
    blocks: Range<u64>,
    extents: Range<usize>,
}

impl Request {
    fn starting_at(first: usize, extents: &[Extent]) -> Request {
        let mut request = Request { blocks: extents[first].blocks(), extents: first..first + 1 };
        for extent in &extents[first + 1..] {
            let blocks = extent.blocks();
            let near = (request.blocks.start..=request.blocks.end + GAP_BYTES_MAX).contains(&blocks.start);
            if extent.file != extents[first].file
                || !near
                || blocks.end - request.blocks.start > REQUEST_BYTES_MAX
            {
                break;
            }
            request.blocks.end = request.blocks.end.max(blocks.end);
            request.extents.end += 1;
        }
        request
    }

    fn bytes(&self) -> usize {
        (self.blocks.end - self.blocks.start) as usize
    }
}

/// Reads extents of a directory's files, through a buffer of its own.
pub struct Gather {
    directory: Directory,
    buffer: Buffer,
}

impl Gather {
    /// A reader for the files in `directory`.
    pub fn new(directory: Directory) -> Gather {
        Gather { directory, buffer: Buffer::new(BLOCK_BYTES) }
    }

    /// The directory that it reads.
    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    /// Reads one extent.
    pub fn read_one(&mut self, extent: Extent) -> Result<&[u8]> {
        let file = self.file_with(extent)?;
        let blocks = extent.blocks();
        let bytes = (blocks.end - blocks.start) as usize;
        self.fit_buffer(bytes);
        let buffer = &mut self.buffer[..bytes];
        let filled =
            file.file.read_at(buffer, blocks.start).map_err(|cause| file.unreadable(blocks.start, cause))?;
        cut_out(&file, &buffer[..filled], blocks.start, &extent)
    }

    /// Reads the extents, and calls `visit` with the index and the bytes of each, in order.
    /// Sorted extents take the fewest requests.
    pub fn read(&mut self, extents: &[Extent], mut visit: impl FnMut(usize, Result<&[u8]>)) {
        let mut next = 0;
        while next < extents.len() {
            let (mut wave, mut wave_bytes, mut files) = (Vec::new(), 0, 0);
            while next < extents.len() && files < OPEN_FILES_MAX {
                let request = Request::starting_at(next, extents);
                if !wave.is_empty() && wave_bytes + request.bytes() > WAVE_BYTES_MAX {
                    break;
                }
                files += usize::from(wave.is_empty() || extents[next].file != extents[next - 1].file);
                let file = self.file_with(extents[next]);
                wave_bytes += if file.is_ok() { request.bytes() } else { 0 };
                next = request.extents.end;
                wave.push((request, file));
            }
            self.fit_buffer(wave_bytes);
            self.read_wave(&wave, extents, &mut visit);
        }
    }

    /// An outsized extent may come from a bad length, and gets no buffer unless the file has that much.
    fn file_with(&self, extent: Extent) -> Result<Arc<OpenFile>> {
        let file = self.directory.reader(extent.file)?;
        let size = (extent.bytes as usize > WAVE_BYTES_MAX).then(|| file.size()).transpose()?;
        match size.filter(|size| *size < extent.offset + u64::from(extent.bytes)) {
            Some(size) => Err(file.shortened(size)),
            None => Ok(file),
        }
    }

    /// Grows the buffer as needed, but does not keep one that was made for an outsized extent.
    fn fit_buffer(&mut self, bytes: usize) {
        if self.buffer.len() < bytes || self.buffer.len() > WAVE_BYTES_MAX.max(2 * bytes) {
            self.buffer = Buffer::new(bytes.next_power_of_two());
        }
    }

    fn read_wave(
        &mut self,
        wave: &[(Request, Result<Arc<OpenFile>>)],
        extents: &[Extent],
        visit: &mut impl FnMut(usize, Result<&[u8]>),
    ) {
        let mut free = &mut self.buffer[..];
        let mut reads = Vec::with_capacity(wave.len());
        for (request, file) in wave {
            let Ok(file) = file else { continue };
            let buffer = free.split_off_mut(..request.bytes()).expect("the buffer was sized for the wave");
            reads.push(Read { file: &*file.file, offset: request.blocks.start, buffer, result: Ok(0) });
        }
        self.directory.disk.read_many(&mut reads);

        let mut reads = reads.into_iter();
        for (request, file) in wave {
            let outcome = file.as_ref().map_err(Clone::clone).and_then(|file| {
                let read = reads.next().expect("each file that opened has a read");
                let filled = read.result.map_err(|cause| file.unreadable(read.offset, cause))?;
                Ok((file, &read.buffer[..filled]))
            });
            for index in request.extents.clone() {
                match &outcome {
                    Ok((file, bytes)) => {
                        visit(index, cut_out(file, bytes, request.blocks.start, &extents[index]))
                    }
                    // One bad sector fails the whole request, and must not take its neighbours along.
                    Err(Error::Damaged { .. }) if request.extents.len() > 1 => {
                        visit(index, Gather::new(self.directory.clone()).read_one(extents[index]));
                    }
                    Err(error) => visit(index, Err(error.clone())),
                }
            }
        }
    }
}

#[inline]
fn cut_out<'a>(file: &OpenFile, bytes: &'a [u8], bytes_offset: u64, extent: &Extent) -> Result<&'a [u8]> {
    let start = (extent.offset - bytes_offset) as usize;
    bytes
        .get(start..start + extent.bytes as usize)
        .ok_or_else(|| file.shortened(bytes_offset + bytes.len() as u64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::disk::SimulatedDisk;

    #[test]
    fn a_length_beyond_the_file_gets_no_buffer() {
        let (disk, file) = (SimulatedDisk::new(0), FileName { kind: "data", number: 1 });
        disk.edit(&file.to_string(), |bytes| bytes.resize(BLOCK_BYTES, 0));
        let mut gather = Gather::new(Directory::new(Arc::new(disk)));
        let extent = Extent { file, offset: 0, bytes: u32::MAX };
        assert!(matches!(gather.read_one(extent), Err(Error::Damaged { .. })));
        gather.read(&[extent], |_, read| assert!(matches!(read, Err(Error::Damaged { .. }))));
        assert_eq!(gather.buffer.len(), BLOCK_BYTES);
    }
}
