//! How a seed chooses faults. Every simulation has them chosen here.
//!
//! A life of the process has a recovery and then work. Either may end in a crash, with other faults before it.

use std::io::ErrorKind;

use fastrand::Rng;

use super::drive::Plan;
use super::fault::{Fault, Io};

/// All but the crashes.
pub(super) const MISHAPS: [Fault; 8] = [
    Fault::Error(ErrorKind::Other),
    Fault::FailedWrite,
    Fault::ShortWrite,
    Fault::MisdirectedWrite,
    Fault::FailedSync,
    Fault::FailedRead,
    Fault::WrongRead,
    Fault::FullDisk,
];
/// About how many changes to the disk a recovery makes, and how many reads.
const RECOVERY_CHANGES: u64 = 16;
const RECOVERY_READS: u64 = 10;
/// The most changes that a life's work makes. Short lives give many crashes, and long ones deep states.
const WORK_CHANGES: [u64; 8] = [4, 4, 10, 10, 10, 30, 30, 150];

#[derive(Clone)]
pub(super) struct Hazards {
    chance: Rng,
    /// Each seed has only some, so that none is always hidden behind another.
    mishaps: Vec<Fault>,
    work_changes: u64,
}

impl Hazards {
    pub(super) fn new(mut chance: Rng) -> Hazards {
        let mishaps = MISHAPS.into_iter().filter(|_| chance.bool()).collect();
        Hazards { mishaps, work_changes: WORK_CHANGES[chance.usize(..WORK_CHANGES.len())], chance }
    }

    pub(super) fn crash(&mut self) -> Fault {
        if self.chance.u8(..4) == 0 { Fault::Kill } else { Fault::PowerCut }
    }

    pub(super) fn for_recovery(&mut self) -> Vec<Plan> {
        let crash = (self.chance.u8(..3) == 0).then(|| self.crash_within(RECOVERY_CHANGES));
        let mishap = self.mishap_within(RECOVERY_CHANGES, RECOVERY_READS).filter(|_| self.chance.bool());
        crash.into_iter().chain(mishap).collect()
    }

    pub(super) fn for_work(&mut self) -> Vec<Plan> {
        let crash = self.crash_within(self.work_changes);
        let mut plans = vec![crash];
        for _ in 0..self.chance.u8(..3) {
            let mishap = self.mishap_within(crash.passes + 1, crash.passes / 2 + 1);
            // Two reads in a row that go wrong are damage, and so are both copies of anything.
            let is_like = |one: Fault, other: Fault| one == other || (is_bad_read(one) && is_bad_read(other));
            let is_new = |new: &Plan| !plans.iter().any(|plan| is_like(plan.fault, new.fault));
            plans.extend(mishap.filter(is_new));
        }
        plans
    }

    /// A crash in a read leaves the same disk as one before the next change.
    fn crash_within(&mut self, changes: u64) -> Plan {
        Plan { fault: self.crash(), passes: self.chance.u64(..changes), only_changes: true }
    }

    fn mishap_within(&mut self, changes: u64, reads: u64) -> Option<Plan> {
        let fault = *self.chance.choice(&self.mishaps)?;
        let within = match fault {
            Fault::Error(_) => changes + 2 * reads,
            Fault::FailedRead | Fault::WrongRead => reads,
            _ => changes.div_ceil(3),
        };
        Some(Plan { fault, passes: self.chance.u64(..within), only_changes: false })
    }
}

fn is_bad_read(fault: Fault) -> bool {
    fault.can_befall(Io::Read) && !fault.can_befall(Io::Look)
}
