//! What the fuzz targets share: a small store to start from, a way to give changed bytes valid
//! checksums, and a way to use a store that has opened on them.

pub mod exercise;
pub mod image;
pub mod parts;
pub mod rescue;
pub mod specimen;

use std::fs;
use std::path::Path;

use rustix::process::{Resource, Rlimit, setrlimit};

/// The largest that a length on disk may ask for is a block of 256 MiB. The rest is for libFuzzer and its corpus.
const MEMORY_BYTES_MAX: u64 = 768 << 20;

/// Declares a target by its seeds, and by a function that says whether the product took an input as sound.
#[macro_export]
macro_rules! target {
    ($seeds:expr, $run:expr) => {
        libfuzzer_sys::fuzz_target!(
            init: $crate::prepare(env!("CARGO_BIN_NAME"), $seeds(), $run),
            |input: &[u8]| { $run(input); }
        );
    };
}

/// Limits the process's memory, and puts the seeds into the target's corpus.
pub fn prepare(target: &str, seeds: Vec<Vec<u8>>, run: fn(&[u8]) -> bool) {
    // libFuzzer's own limit on an allocation needs a sanitizer, and would not see the buffers that are mapped.
    let limit = Some(MEMORY_BYTES_MAX);
    setrlimit(Resource::Data, Rlimit { current: limit, maximum: limit }).expect("a limit can be lowered");
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).expect("the corpus can be made");
    assert!(!seeds.is_empty(), "the specimen has nothing for this target");
    for (index, seed) in seeds.iter().enumerate() {
        // Otherwise a change of the format could leave a target to fuzz nothing but a checksum.
        assert!(run(seed), "seed {index} is not taken as sound");
        fs::write(corpus.join(format!("seed-{index}")), seed).expect("the corpus can be written");
    }
}
