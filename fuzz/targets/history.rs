//! A history file. The parts are chunks and their filters in turn, and the last is the directory.
//!
//! Unless the first byte is odd, the chunks are compressed here.
#![no_main]

use restante_fuzz::image::{self, SLOT_BYTES};
use restante_fuzz::parts::{self, numbers, varints};
use restante_fuzz::rescue;
use restante_fuzz::specimen::SETTLED;

restante_fuzz::target!(seeds, run);

fn newest_file() -> usize {
    SETTLED.files.iter().rposition(|file| file.kind() == "history").expect("it has history")
}

fn seeds() -> Vec<Vec<u8>> {
    let stored = &SETTLED.files[newest_file()].blobs;
    let mut directory = numbers(stored.values().last().expect("it has a directory"));
    let (mut blobs, mut at) = (Vec::new(), 1);
    for _ in 0..directory[0] {
        // The places of the chunk and of its filter, which has one block. Then the gist, with its ranges of ids.
        for place in [at, at + 2] {
            blobs.push(stored[&directory[place]].clone());
            directory[place..place + 2].copy_from_slice(&[(blobs.len() as u64 - 1) * SLOT_BYTES, SLOT_BYTES]);
        }
        at += 11 + 2 * directory[at + 7] as usize;
    }
    blobs.push(varints(&directory));
    let as_stored = parts::join(&[1], &blobs);
    chunks(&mut blobs).for_each(|chunk| *chunk = image::decompress(chunk));
    vec![as_stored, parts::join(&[0], &blobs)]
}

fn chunks(blobs: &mut [Vec<u8>]) -> impl Iterator<Item = &mut Vec<u8>> {
    let before_the_directory = blobs.len() - 1;
    blobs[..before_the_directory].iter_mut().step_by(2)
}

fn run(input: &[u8]) -> bool {
    let Some((is_as_stored, rest)) = input.split_first() else { return false };
    let (mut image, mut blobs) =
        (SETTLED.clone(), Vec::from_iter(parts::split(rest).into_iter().map(<[u8]>::to_vec)));
    chunks(&mut blobs).filter(|_| is_as_stored & 1 == 0).for_each(|chunk| *chunk = image::compress(chunk));
    image.replace(newest_file(), blobs);

    let subject = rescue::then_open(image.disk()).expect("an open reads no history");
    subject.trace();
    // Upkeep reads the directory, to add to the file.
    let queue = subject.store.queue("jobs").expect("the specimen has it");
    let tagged = (0..3).map(|_| restante::Message::new("").label("x".repeat(200)));
    assert!(subject.answer(queue.send_batch(tagged)).is_some(), "bad history must not stop the queues");
    subject.compact();
    subject.close()
}
