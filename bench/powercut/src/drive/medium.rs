//! What the drive holds, and what a power cut leaves of it.

use std::ops::Range;

const SECTOR_BYTES: usize = 512;

/// A power cut to come.
pub struct Cut {
    /// It comes with this write, counted from 1. The write reaches the cache and is never answered.
    pub at_write: u32,
    /// The chance of each sector that was written since the last flush to survive.
    pub survival: f64,
    /// Picks the survivors.
    pub seed: u64,
    /// Is called at the cut, before any request has failed.
    pub witness: Box<dyn FnOnce() + Send>,
}

/// A write since the last flush, and the bytes that it replaced.
struct Cached {
    offset: usize,
    other: Vec<u8>,
}

pub(super) struct Medium {
    /// As reads see it, with the cached writes in place.
    image: Vec<u8>,
    cache: Vec<Cached>,
    cut: Option<Cut>,
    pub(super) is_powered: bool,
}

impl Medium {
    /// It takes memory only as it is written.
    pub(super) fn new(bytes: usize) -> Medium {
        Medium { image: vec![0; bytes], cache: Vec::new(), cut: None, is_powered: true }
    }

    pub(super) fn bytes(&self) -> usize {
        self.image.len()
    }

    pub(super) fn plan(&mut self, cut: Cut) {
        self.cut = Some(cut);
    }

    pub(super) fn read(&self, range: Range<usize>) -> Option<&[u8]> {
        self.image.get(range).filter(|_| self.is_powered)
    }

    /// Says whether the write succeeded. A loop device writes only whole sectors.
    pub(super) fn write(&mut self, offset: usize, bytes: &[u8]) -> bool {
        let range = offset..offset + bytes.len();
        let Some(other) = self.read(range.clone()).map(<[u8]>::to_vec) else { return false };
        self.cache.push(Cached { offset, other });
        self.image[range].copy_from_slice(bytes);
        if let Some(cut) = self.cut.take_if(|cut| {
            cut.at_write = cut.at_write.saturating_sub(1);
            cut.at_write == 0
        }) {
            self.lose_power(cut);
        }
        self.is_powered
    }

    /// Says whether the flush succeeded.
    pub(super) fn flush(&mut self) -> bool {
        self.cache.clear();
        self.is_powered
    }

    /// Goes back to the last flush and writes the survivors again, so a sector may keep any of its versions.
    fn lose_power(&mut self, cut: Cut) {
        (cut.witness)();
        self.is_powered = false;
        for Cached { offset, other } in self.cache.iter_mut().rev() {
            self.image[*offset..][..other.len()].swap_with_slice(other);
        }
        let mut chance = fastrand::Rng::with_seed(cut.seed);
        for Cached { offset, other: written } in self.cache.drain(..) {
            let sectors = self.image[offset..][..written.len()].chunks_mut(SECTOR_BYTES);
            for (sector, bytes) in sectors.zip(written.chunks(SECTOR_BYTES)) {
                if chance.f64() < cut.survival {
                    sector.copy_from_slice(bytes);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    const BYTES: usize = 64 * SECTOR_BYTES;

    /// Fills the medium with ones and flushes, then with twos, threes and fours, and cuts at the threes.
    fn versions_left(survival: f64) -> BTreeSet<u8> {
        let mut medium = Medium::new(BYTES);
        assert!(medium.write(0, &[1; BYTES]) && medium.flush());
        medium.plan(Cut { at_write: 2, survival, seed: 1, witness: Box::new(|| ()) });
        assert!(medium.write(0, &[2; BYTES]));
        assert_eq!(medium.read(0..BYTES), Some(&[2; BYTES][..]));
        assert!(!medium.write(0, &[3; BYTES]) && !medium.write(0, &[4; BYTES]) && !medium.flush());
        assert_eq!(medium.read(0..BYTES), None);

        medium.is_powered = true;
        let sectors = medium.read(0..BYTES).unwrap().chunks(SECTOR_BYTES);
        sectors
            .inspect(|sector| assert_eq!(**sector, [sector[0]; SECTOR_BYTES]))
            .map(|sector| sector[0])
            .collect()
    }

    #[test]
    fn a_cut_leaves_each_sector_whole_in_any_version_since_the_flush_and_none_later() {
        assert_eq!(versions_left(0.0), [1].into());
        assert_eq!(versions_left(0.5), [1, 2, 3].into());
        assert_eq!(versions_left(1.0), [3].into());
    }
}
