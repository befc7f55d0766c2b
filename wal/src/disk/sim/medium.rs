//! What a simulated drive holds, and what of it a power cut may take back.

use std::collections::BTreeMap;

use fastrand::Rng;

pub(super) const SECTOR_BYTES: usize = 512;

#[derive(Clone, Default)]
pub(super) struct Contents {
    pub(super) bytes: Vec<u8>,
    /// Offsets that cannot be read until they are written again.
    pub(super) spoiled: Vec<usize>,
    durable_size: usize,
    /// For each write that is only in the cache, oldest first: its offset, and what it replaced.
    cached: Vec<(usize, [u8; SECTOR_BYTES])>,
}

impl Contents {
    pub(super) fn extend_to(&mut self, size: usize) {
        self.bytes.resize(size.max(self.bytes.len()), 0);
    }

    pub(super) fn write_cached(&mut self, sector: &[u8], offset: usize) {
        self.extend_to(offset + SECTOR_BYTES);
        self.spoiled.retain(|spoiled| !(offset..offset + SECTOR_BYTES).contains(spoiled));
        let place = &mut self.bytes[offset..offset + SECTOR_BYTES];
        self.cached.push((offset, (&*place).try_into().expect("it is one sector long")));
        place.copy_from_slice(sector);
    }

    /// Like a write through the drive's cache, this does nothing for other cached sectors.
    pub(super) fn write_durably(&mut self, bytes: &[u8], offset: usize) {
        let range = offset..offset + bytes.len();
        self.extend_to(range.end);
        self.durable_size = self.durable_size.max(range.end);
        self.cached.retain(|(offset, _)| !range.contains(offset));
        self.spoiled.retain(|offset| !range.contains(offset));
        self.bytes[range].copy_from_slice(bytes);
    }

    pub(super) fn sync(&mut self) {
        self.cached.clear();
        self.durable_size = self.bytes.len();
    }

    pub(super) fn lose_cached(&mut self, lose: &mut impl FnMut() -> bool) {
        for (offset, before) in self.cached.drain(..).rev() {
            if lose() {
                self.bytes[offset..offset + SECTOR_BYTES].copy_from_slice(&before);
            }
        }
        if lose() {
            self.bytes.truncate(self.durable_size);
        }
        self.sync();
    }
}

#[derive(Clone, Default)]
pub(super) struct Medium {
    pub(super) files: BTreeMap<u64, Contents>,
    pub(super) names: BTreeMap<String, u64>,
    durable_names: BTreeMap<String, u64>,
    files_made: u64,
}

impl Medium {
    pub(super) fn create(&mut self, name: &str) -> u64 {
        self.files_made += 1;
        self.files.insert(self.files_made, Contents::default());
        self.names.insert(name.to_owned(), self.files_made);
        self.files_made
    }

    pub(super) fn sync_names(&mut self) {
        self.durable_names.clone_from(&self.names);
        self.files.retain(|file, _| self.names.values().any(|named| named == file));
    }

    pub(super) fn used_bytes(&self) -> u64 {
        self.names.values().map(|file| self.files[file].bytes.len() as u64).sum()
    }

    /// Each unflushed sector, length and name is kept or lost by chance, at odds that vary by cut.
    pub(super) fn cut_power(&mut self, chance: &mut Rng) {
        let share_lost = [1.0, 0.5, 0.5, 0.05, 0.0][chance.usize(..5)];
        let mut lose = || chance.f64() < share_lost;
        self.files.values_mut().for_each(|contents| contents.lose_cached(&mut lose));
        self.names.retain(|name, file| self.durable_names.get(name) == Some(file) || !lose());
        for (name, file) in &self.durable_names {
            if !self.names.contains_key(name) && lose() {
                self.names.insert(name.clone(), *file);
            }
        }
        self.sync_names();
    }
}
