//! The records that an open replays: bodies and events, decoded and applied.
//!
//! The first byte picks whether they follow a checkpoint or begin the log, and each part is a record.
#![no_main]

use std::sync::LazyLock;

use restante::fuzzing;
use restante_fuzz::image::{Frame, Image};
use restante_fuzz::specimen::{OLD, YOUNG};
use restante_fuzz::{exercise, parts};

restante_fuzz::target!(seeds, run);

const EVENT_RECORD: u8 = 2;

/// Each store without the log that it would replay, and that log.
static BASES: LazyLock<[(Image, Vec<Frame>); 2]> = LazyLock::new(|| {
    [YOUNG.clone(), OLD.clone()].map(|mut image| {
        let tail = image.take_tail();
        (image, tail)
    })
});

/// A change to a record mostly spoils those after it, so the seeds end at each record of events in turn.
fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (base, (_, tail)) in BASES.iter().enumerate() {
        let records = Vec::from_iter(tail.iter().flat_map(Frame::payloads).map(<[u8]>::to_vec));
        let ends = (0..records.len()).filter(|last| records[*last][0] == EVENT_RECORD);
        seeds.extend(ends.map(|last| parts::join(&[base as u8], &records[..=last])));
    }
    seeds
}

fn run(input: &[u8]) -> bool {
    let Some((base, rest)) = input.split_first() else { return false };
    let (mut image, records) = (BASES[usize::from(base & 1)].0.clone(), parts::split(rest));
    assert!(records.iter().all(|record| fuzzing::events_round_trip(record) != Some(false)));
    image.add_segment(vec![Frame::of(image.epoch, records)]);
    exercise::everything(image.disk())
}
