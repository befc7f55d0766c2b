//! The calls that a seed picks to make of a log, and what the faults may make of them.

use fastrand::Rng;
use restante_wal::disk::SimulatedDisk;
use restante_wal::disk::sim::Symptom;
use restante_wal::{Error, Log, Result};

use crate::model::Model;
use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Step {
    Append,
    Commit,
    Publish,
    Maintain,
    Read,
    Reopen,
}

impl Step {
    pub fn pick(chance: &mut Rng) -> Step {
        match chance.u8(..24) {
            0..10 => Step::Append,
            10..17 => Step::Commit,
            17..19 => Step::Publish,
            19..21 => Step::Maintain,
            21..23 => Step::Read,
            _ => Step::Reopen,
        }
    }

    pub fn take(self, log: &Log, model: &mut Model, chance: &mut Rng) -> Result<()> {
        match self {
            Step::Append => model.append(log, (0..chance.u8(1..4)).map(|_| random_payload(chance)).collect()),
            Step::Commit => model.commit(log),
            Step::Publish => {
                let mut release: Vec<u32> = log.segments().iter().map(|segment| segment.number).collect();
                release.pop();
                release.retain(|_| chance.bool());
                // Longer than a sector, so that it can tear, and at times long enough to grow the files.
                let bytes = if chance.u8(..4) == 0 { 9000 } else { chance.usize(600..2000) };
                model.publish(log, payload(chance.u64(..), bytes), &release)
            }
            Step::Maintain => log.maintain(),
            Step::Read => model.read(log, chance),
            Step::Reopen => model.close(log),
        }
    }
}

pub fn random_payload(chance: &mut Rng) -> Vec<u8> {
    let bytes = match chance.u8(..16) {
        0 => 0,
        1 => SEGMENT_BYTES as usize + chance.usize(..4096),
        // Alone in a frame, this ends on a block boundary.
        2 | 3 => 4096 - FRAME_HEADER_BYTES - 8,
        4..10 => chance.usize(..6000),
        _ => chance.usize(..200),
    };
    payload(chance.u64(..), bytes)
}

fn symptom(error: &Error) -> Symptom {
    match error {
        Error::Unconfirmed { cause, .. } | Error::Stopped { cause, .. } => symptom(cause),
        Error::Io { .. } => Symptom::Failure,
        Error::Damaged { .. } => Symptom::Damage,
        _ => panic!("no fault may lead to this: {error}"),
    }
}

/// The value, unless a fault has failed the call.
pub fn explained<T>(disk: &SimulatedDisk, outcome: Result<T>) -> Option<T> {
    outcome.inspect_err(|error| assert!(disk.explains(symptom(error)), "no fault explains: {error}")).ok()
}
