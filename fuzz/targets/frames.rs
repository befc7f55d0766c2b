//! A segment, through the log's recovery, its reader, and the scan that goes on past damage.
//!
//! The input is where the manifest says that the log ends, where to replay from, and then frames.
#![no_main]

use std::sync::Arc;

use restante::simulation::SimulatedDisk;
use restante_fuzz::image::{self, Frame, Image, Segment};
use restante_fuzz::parts::{self, u32_at};
use restante_fuzz::specimen::YOUNG;
use restante_wal::{Batch, Error, Finding, Inspection, Options, Position, Recovery};

restante_fuzz::target!(seeds, run);

const HEAD_BYTES: usize = 10;

type Records = Vec<(Position, Vec<u8>)>;

fn seeds() -> Vec<Vec<u8>> {
    let frames = YOUNG.segments.iter().flat_map(|segment| &segment.frames);
    let frames = Vec::from_iter(frames.map(|frame| Frame::of(YOUNG.epoch, frame.payloads()).0));
    let head = |index: usize| [index as u8 % 5, u8::from(index % 5 == 4), 0, 0, 0, 0, 0, 16, 0, 0];
    frames.chunks(4).enumerate().map(|(index, frames)| parts::join(&head(index), frames)).collect()
}

fn run(input: &[u8]) -> bool {
    let Some((head, rest)) = input.split_first_chunk::<HEAD_BYTES>() else { return false };
    let segment =
        Segment { number: 1, frames: parts::split(rest).into_iter().map(Frame::from_part).collect() };
    let (recorded_frames, is_closed, from) = (usize::from(head[0]), head[1] & 1, u32_at(head, 6));
    let disk = lay_out(&segment, recorded_frames, is_closed, u32_at(head, 2));

    let (written, sifted) = (records_of(&segment, segment.frames.len()), sift(&disk, Position::new(1, 0)));
    sift(&disk, Position::new(1, from));
    let Ok(mut recovery) = recover(&disk) else { return false };
    let from_the_middle = replay(&mut recovery, Position::new(1, from)).unwrap_or_default();
    let whole = replay(&mut recovery, Position::ZERO);
    let mut replayed = from_the_middle.iter().chain(whole.iter().flatten());
    assert!(replayed.all(|record| written.contains(record)), "a record was never written");
    let Ok(whole) = whole else {
        assert!(sifted.is_none_or(|(_, is_damaged)| is_damaged), "the scan has missed damage: {whole:?}");
        return false;
    };
    let (sifted, _) = sifted.expect("a log that replays can be scanned");
    assert!(sifted.starts_with(&whole), "the scan has missed a record");
    let sound = segment.frames.iter().take_while(|frame| frame.is_sound(YOUNG.epoch)).count();
    assert!(is_closed == 1 || whole.starts_with(&records_of(&segment, sound)), "a sound frame was cut");
    go_on(&disk, recovery, whole, from);
    true
}

/// The manifest knows of only the first frames, and has its `end` XORed with `skew`.
fn lay_out(segment: &Segment, recorded_frames: usize, is_closed: u8, skew: u32) -> SimulatedDisk {
    let image = |frames: &[Frame]| {
        let segments = vec![Segment { frames: frames.to_vec(), ..*segment }];
        Image { epoch: YOUNG.epoch, segments, ..Image::default() }.disk_and_manifest()
    };
    let (disk, whole) = image(&segment.frames);
    let (_, mut body) = image(&segment.frames[..recorded_frames.min(segment.frames.len())]);
    let (closed, capacity, end) = (36, 60, 64);
    body[closed] = is_closed;
    body[capacity..end].copy_from_slice(&whole[capacity..end]);
    let skewed = u32_at(&body, end) ^ skew;
    body[end..].copy_from_slice(&skewed.to_le_bytes());
    image::write_manifest(&disk, &body);
    disk
}

fn records_of(segment: &Segment, frames: usize) -> Records {
    let placed = segment.frames.iter().zip(segment.offsets()).take(frames).flat_map(|(frame, offset)| {
        frame.records().map(move |(at, payload)| (Position::new(1, offset + at as u32), payload.to_vec()))
    });
    placed.collect()
}

fn recover(disk: &SimulatedDisk) -> Result<Recovery, Error> {
    Options::new().background(false).segment_bytes(16 << 10).recover_on(Arc::new(disk.clone()))
}

fn replay(recovery: &mut Recovery, from: Position) -> Result<Records, Error> {
    let mut records = Records::new();
    let visit = |position, payload: &[u8]| {
        records.push((position, payload.to_vec()));
        Ok(())
    };
    recovery.replay(from, visit).map(|()| records)
}

/// The records that a scan finds, and whether it finds damage.
fn sift(disk: &SimulatedDisk, from: Position) -> Option<(Records, bool)> {
    let (mut records, mut is_damaged) = (Records::new(), false);
    let visit = |finding: Finding<'_>| {
        match finding {
            Finding::Record(position, payload) => records.push((position, payload.to_vec())),
            Finding::Damage { lost, .. } => {
                assert!(lost.start <= lost.end, "{lost:?} is no range");
                is_damaged = true;
            }
        }
        Ok::<_, Error>(())
    };
    Inspection::begin(Arc::new(disk.clone())).ok()?.scan(from, visit).ok()?;
    assert!(records.is_sorted_by(|one, next| one.0 < next.0), "the scan goes back");
    Some((records, is_damaged))
}

/// What was replayed can be read, and is there again with what is appended to it.
fn go_on(disk: &SimulatedDisk, recovery: Recovery, mut records: Records, anywhere: u32) {
    let log = recovery.finish().expect("a log that replays opens");
    let mut reader = log.reader();
    drop(reader.read(Position::new(1, anywhere)));
    let wanted = Vec::from_iter(records.iter().map(|(position, payload)| (*position, payload.len() as u32)));
    reader.read_many(&wanted, |index, payload| assert_eq!(payload.ok(), Some(&records[index].1[..])));
    for (position, payload) in records.iter().take(8) {
        assert_eq!(reader.read(*position).ok().as_deref(), Some(&payload[..]));
    }
    let mut batch = Batch::new();
    batch.push(b"more");
    records.push((log.append(&batch).expect("it takes an append").start, b"more".to_vec()));
    log.close().expect("it closes");
    let again = recover(disk).and_then(|mut recovery| replay(&mut recovery, Position::ZERO));
    assert!(again.expect("it opens again") == records, "the second replay differs");
}
