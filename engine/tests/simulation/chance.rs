//! The choices that all workloads make.

use std::sync::LazyLock;

use fastrand::Rng;
use restante::Bytes;

/// Bodies are slices of this. It compresses to about half.
pub static NOISE: LazyLock<Bytes> = LazyLock::new(|| {
    let mut chance = Rng::with_seed(0);
    (0..256 << 10).map(|_| chance.u8(..16)).collect()
});

pub fn pick<T: Copy>(chance: &mut Rng, actions: &[(u32, T)]) -> T {
    let mut lot = chance.u32(..actions.iter().map(|(weight, _)| weight).sum::<u32>());
    actions.iter().find(|(weight, _)| lot.checked_sub(*weight).map(|rest| lot = rest).is_none()).unwrap().1
}

pub fn one_in(chance: &mut Rng, odds: u32) -> bool {
    chance.u32(..odds) == 0
}
