//! Memory that direct I/O accepts.

use std::alloc::{Layout, handle_alloc_error};
use std::ops::{Deref, DerefMut};

use memmap2::MmapMut;

use super::{BLOCK_BYTES, platform};

/// Zeroed, page-aligned memory, a whole number of blocks long. It is mapped from no file.
pub struct Buffer {
    map: MmapMut,
    #[cfg(feature = "simulation")]
    _counted: super::sim::Mapped,
}

impl Buffer {
    /// A buffer of at least `bytes`. Pages cost memory only once they are touched.
    pub fn new(bytes: usize) -> Buffer {
        let bytes = bytes.max(1).next_multiple_of(BLOCK_BYTES);
        let Ok(map) = MmapMut::map_anon(bytes) else {
            handle_alloc_error(Layout::from_size_align(bytes, BLOCK_BYTES).unwrap_or(Layout::new::<u8>()))
        };
        platform::advise(&map);
        Buffer {
            map,
            #[cfg(feature = "simulation")]
            _counted: super::sim::Mapped::new(bytes),
        }
    }

    /// A buffer that begins with a copy of `bytes`.
    pub fn copy_of(bytes: &[u8]) -> Buffer {
        let mut buffer = Buffer::new(bytes.len());
        buffer[..bytes.len()].copy_from_slice(bytes);
        buffer
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.map
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.map
    }
}
