//! A pack or an id table. Each part is a block, and the last is the directory.
//!
//! The first byte picks the file. Unless its highest bit is set, a pack's blocks are compressed here.
#![no_main]

use restante_fuzz::image::{self, SLOT_BYTES};
use restante_fuzz::parts;
use restante_fuzz::rescue;
use restante_fuzz::specimen::SETTLED;

restante_fuzz::target!(seeds, run);

const AS_STORED: u8 = 0x80;
const KINDS: [&str; 4] = ["ids", "queued", "deadletters", "journal"];

fn files() -> Vec<usize> {
    (0..SETTLED.files.len()).filter(|file| KINDS.contains(&SETTLED.files[*file].kind())).collect()
}

fn seeds() -> Vec<Vec<u8>> {
    assert!(KINDS.iter().all(|kind| SETTLED.files.iter().any(|file| file.kind() == *kind)));
    let mut seeds = Vec::new();
    for (choice, file) in (0..).zip(files().into_iter().map(|file| &SETTLED.files[file])) {
        let mut blobs = Vec::from_iter(file.blobs.values().cloned());
        let (directory, blocks) = blobs.split_last_mut().expect("it has a directory");
        for (slot, entry) in (0..).zip(directory.chunks_mut(16)) {
            entry[8..].copy_from_slice(&((SLOT_BYTES << 32) | (slot * SLOT_BYTES)).to_le_bytes());
        }
        let contents = blocks.iter().filter(|_| file.kind() != "ids").map(|block| image::decompress(block));
        let contents = Vec::from_iter(contents.chain([directory.clone()]));
        seeds.extend((contents.len() > 1).then(|| parts::join(&[choice], &contents)));
        seeds.push(parts::join(&[choice | AS_STORED], &blobs));
    }
    seeds
}

fn run(input: &[u8]) -> bool {
    let Some((choice, rest)) = input.split_first() else { return false };
    let (mut image, files) = (SETTLED.clone(), files());
    let file = files[usize::from(choice & !AS_STORED) % files.len()];
    let mut blobs = Vec::from_iter(parts::split(rest).into_iter().map(<[u8]>::to_vec));
    if choice & AS_STORED == 0 && image.files[file].kind() != "ids" {
        blobs.iter_mut().rev().skip(1).for_each(|block| *block = image::compress(block));
    }
    image.replace(file, blobs);

    let subject = rescue::then_open(image.disk()).expect("an open reads no body");
    subject.look();
    subject.work();
    subject.age();
    subject.close()
}
