//! The newest checkpoint. Each part is a page, and the last is the outline.
//!
//! The first byte picks whether there is a log to replay on top of it.
#![no_main]

use std::collections::BTreeMap;

use restante_fuzz::exercise;
use restante_fuzz::image::{self, SLOT_BYTES};
use restante_fuzz::parts::{self, take_varint, varints};
use restante_fuzz::specimen::{OLD, SETTLED};

restante_fuzz::target!(seeds, run);

/// The numbers in an outline before the history that is in no file.
const OUTLINE_NUMBERS: usize = 9;

fn seeds() -> Vec<Vec<u8>> {
    let (mut blobs, outline) = pages_in_slots();
    blobs.push(outline.clone());
    let mut seeds = vec![parts::join(&[0], &blobs), parts::join(&[1], &blobs)];
    blobs.pop();
    blobs.push(with_history(&outline));
    seeds.push(parts::join(&[0], &blobs));
    seeds
}

/// The pages of the real checkpoint, and its outline with their addresses changed to their slots.
fn pages_in_slots() -> (Vec<Vec<u8>>, Vec<u8>) {
    let files = OLD.files.iter().filter(|file| file.kind() == "checkpoint");
    let addressed =
        files.flat_map(|file| file.blobs.iter().map(|(offset, page)| (file.number << 32 | offset, page)));
    let (known, file) = (BTreeMap::from_iter(addressed), &OLD.files[OLD.outline_file()]);
    let mut rest = &file.blobs.values().last().expect("it has an outline")[..];
    let (mut pages, mut outline) = (Vec::new(), Vec::new());
    while !rest.is_empty() {
        // An address is too long to turn up by chance, so it shows where a table is: after its count.
        if !take_delta(&mut { rest }, 0).is_some_and(|address| known.contains_key(&address)) {
            outline.extend(rest.split_off_first());
            continue;
        }
        let (mut address, mut step) = (0, file.number << 32 | (pages.len() as u64 * SLOT_BYTES));
        for _ in 0..*outline.last().expect("a table has a count") {
            address = take_delta(&mut rest, address).expect("the table is whole");
            pages.push(known[&address].clone());
            outline.extend(varints(&[2 * std::mem::replace(&mut step, SLOT_BYTES)]));
        }
    }
    (pages, outline)
}

fn take_delta(bytes: &mut &[u8], from: u64) -> Option<u64> {
    take_varint(bytes).map(|folded| from.wrapping_add((folded >> 1) ^ (folded & 1).wrapping_neg()))
}

/// The real one has none, since its round had just saved it.
fn with_history(mut outline: &[u8]) -> Vec<u8> {
    let numbers = Vec::from_iter((0..OUTLINE_NUMBERS).filter_map(|_| take_varint(&mut outline)));
    assert_eq!(take_varint(&mut outline), Some(0));
    let history = OLD.files.iter().find(|file| file.kind() == "history").expect("it has history");
    let chunk = image::decompress(&history.blobs[&0]);
    [&varints(&numbers), &varints(&[chunk.len() as u64]), &chunk, outline].concat()
}

fn run(input: &[u8]) -> bool {
    let Some((replays, rest)) = input.split_first() else { return false };
    let mut image = if replays & 1 == 1 { OLD.clone() } else { SETTLED.clone() };
    image.replace(image.outline_file(), parts::split(rest).into_iter().map(<[u8]>::to_vec).collect());
    exercise::everything(image.disk())
}
