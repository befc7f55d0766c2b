//! What a simulated drive holds, and what of it a power cut may take back.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;

pub(super) const SECTOR_BYTES: usize = 512;

#[derive(Clone, Default)]
pub(super) struct Contents {
    /// As they would be if every write had landed in its place.
    pub(super) bytes: Vec<u8>,
    /// By offset, the sectors that hold something else, because a write was misdirected.
    pub(super) harmed: BTreeMap<usize, [u8; SECTOR_BYTES]>,
    /// Offsets that cannot be read until they are written again.
    pub(super) spoiled: Vec<usize>,
    /// Each open handle has a share, which keeps a file that is removed.
    pub(super) handles: Arc<()>,
    durable_size: usize,
    /// For each write that is only in the cache, oldest first: its offset, and what it replaced.
    cached: Vec<(usize, [u8; SECTOR_BYTES])>,
}

impl Contents {
    pub(super) fn extend_to(&mut self, size: usize) {
        self.bytes.resize(size.max(self.bytes.len()), 0);
    }

    /// Fills as much of the buffer as lies in the file, and says how much.
    pub(super) fn read(&self, buffer: &mut [u8], offset: usize) -> usize {
        let rest = self.bytes.get(offset..).unwrap_or_default();
        let filled = rest.len().min(buffer.len());
        buffer[..filled].copy_from_slice(&rest[..filled]);
        for (at, sector) in self.harmed.range(offset..offset + filled) {
            buffer[at - offset..][..SECTOR_BYTES].copy_from_slice(sector);
        }
        filled
    }

    /// Has the file show other bytes than it should, as far as they lie within it.
    pub(super) fn harm(&mut self, bytes: &[u8], offset: usize) {
        for (at, sector) in (offset..).step_by(SECTOR_BYTES).zip(bytes.as_chunks().0) {
            self.harmed.remove(&at);
            if self.bytes.get(at..at + SECTOR_BYTES).is_some_and(|right| right != sector) {
                self.harmed.insert(at, *sector);
            }
        }
    }

    pub(super) fn is_harmed_in(&self, range: Range<usize>) -> bool {
        self.harmed.range(range).next().is_some()
    }

    /// Writes the sectors whose index `lands`.
    pub(super) fn write_cached(&mut self, bytes: &[u8], offset: usize, mut lands: impl FnMut(usize) -> bool) {
        for (index, sector) in bytes.chunks(SECTOR_BYTES).enumerate().filter(|(index, _)| lands(*index)) {
            let offset = offset + index * SECTOR_BYTES;
            self.extend_to(offset + SECTOR_BYTES);
            self.spoiled.retain(|spoiled| !(offset..offset + SECTOR_BYTES).contains(spoiled));
            self.harmed.remove(&offset);
            let place = &mut self.bytes[offset..offset + SECTOR_BYTES];
            if place != sector {
                self.cached.push((offset, (&*place).try_into().expect("it is one sector long")));
                place.copy_from_slice(sector);
            }
        }
    }

    /// Like a write through the drive's cache, this does nothing for other cached sectors.
    pub(super) fn write_durably(&mut self, bytes: &[u8], offset: usize) {
        let range = offset..offset + bytes.len();
        self.extend_to(range.end);
        self.durable_size = self.durable_size.max(range.end);
        self.cached.retain(|(offset, _)| !range.contains(offset));
        self.spoiled.retain(|offset| !range.contains(offset));
        self.harmed.retain(|offset, _| !range.contains(offset));
        self.bytes[range].copy_from_slice(bytes);
    }

    pub(super) fn sync(&mut self) {
        self.cached.clear();
        self.durable_size = self.bytes.len();
    }

    pub(super) fn is_durable(&self) -> bool {
        self.cached.is_empty() && self.durable_size == self.bytes.len()
    }

    /// Says whether it lost some sectors and kept others.
    pub(super) fn lose_cached(&mut self, lose: &mut impl FnMut() -> bool) -> bool {
        let (cached, mut lost) = (self.cached.len(), 0);
        for (offset, before) in self.cached.drain(..).rev().filter(|_| lose()) {
            self.bytes[offset..offset + SECTOR_BYTES].copy_from_slice(&before);
            lost += 1;
        }
        if lose() {
            self.bytes.truncate(self.durable_size);
            self.harmed.split_off(&self.durable_size);
        }
        self.sync();
        (1..cached).contains(&lost)
    }
}

#[derive(Clone, Default)]
pub(super) struct Medium {
    /// Shared until they change, so that a copy of the drive costs little.
    pub(super) files: BTreeMap<u64, Arc<Contents>>,
    pub(super) names: BTreeMap<String, u64>,
    durable_names: BTreeMap<String, u64>,
    files_made: u64,
}

impl Medium {
    pub(super) fn create(&mut self, name: &str) -> u64 {
        self.files_made += 1;
        self.files.insert(self.files_made, Arc::default());
        self.names.insert(name.to_owned(), self.files_made);
        self.files_made
    }

    pub(super) fn sync_names(&mut self) {
        self.durable_names.clone_from(&self.names);
        self.files.retain(|file, contents| {
            Arc::strong_count(&contents.handles) > 1 || self.names.values().any(|named| named == file)
        });
    }

    pub(super) fn used_bytes(&self) -> u64 {
        self.names.values().map(|file| self.files[file].bytes.len() as u64).sum()
    }

    /// Each unflushed sector, length and name is kept or lost by chance, at odds that vary by cut.
    ///
    /// Says whether it tore a write.
    pub(super) fn cut_power(&mut self, chance: &mut Rng) -> bool {
        let share_lost = [1.0, 0.5, 0.5, 0.05, 0.0][chance.usize(..5)];
        self.lose_unflushed(|| chance.f64() < share_lost)
    }

    /// The same, where `lose` decides each time.
    pub(super) fn lose_unflushed(&mut self, mut lose: impl FnMut() -> bool) -> bool {
        let mut has_torn = false;
        for contents in self.files.values_mut().filter(|contents| !contents.is_durable()) {
            has_torn |= Arc::make_mut(contents).lose_cached(&mut lose);
        }
        self.names.retain(|name, file| self.durable_names.get(name) == Some(file) || !lose());
        for (name, file) in &self.durable_names {
            if !self.names.contains_key(name) && lose() {
                self.names.insert(name.clone(), *file);
            }
        }
        self.sync_names();
        has_torn
    }
}
