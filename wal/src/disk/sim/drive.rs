//! The state behind all handles of a simulated disk: which fault strikes when, and what it does.

use std::io;
use std::sync::Arc;

use fastrand::Rng;

use super::fault::{Fault, Io};
use super::hazards::Hazards;
use super::medium::{Contents, Medium};
use super::tally::{TORN, Tally};

/// How long a disk stays full at most, in operations, and how much of it may be left.
const FULL_OPERATIONS_MAX: u64 = 1500;
const FULL_SLACK_BYTES: [u64; 4] = [0, 0, 8 << 10, 100 << 10];

#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub(super) fault: Fault,
    /// How many of the operations that it can befall are yet to pass.
    pub(super) passes: u64,
    pub(super) only_changes: bool,
}

#[derive(Clone)]
pub(super) struct Drive {
    pub(super) medium: Medium,
    pub(super) chance: Rng,
    pub(super) hazards: Hazards,
    /// Handles from an earlier life belong to a dead process.
    pub(super) life: u64,
    pub(super) locked: bool,
    pub(super) operations: u64,
    pub(super) planned: Vec<Plan>,
    /// The faults since the last restart.
    pub(super) struck: Vec<Fault>,
    pub(super) is_recovering: bool,
    pub(super) crashes_at_harm: bool,
    pub(super) capacity_bytes: u64,
    /// A lower capacity, and the operation that it lasts to.
    pub(super) squeeze: Option<(u64, u64)>,
    pub(super) peak_bytes: u64,
    /// Where salts and identities come from, in a run that must repeat.
    pub(super) entropy: Option<Rng>,
    pub(super) tally: Option<Arc<Tally>>,
}

impl Drive {
    pub(super) fn new(seed: u64) -> Drive {
        Drive {
            medium: Medium::default(),
            chance: Rng::with_seed(seed),
            hazards: Hazards::new(Rng::with_seed(!seed)),
            life: 0,
            locked: false,
            operations: 0,
            planned: Vec::new(),
            struck: Vec::new(),
            is_recovering: false,
            crashes_at_harm: false,
            capacity_bytes: u64::MAX,
            squeeze: None,
            peak_bytes: 0,
            entropy: None,
            tally: None,
        }
    }

    pub(super) fn count(&self, what: &'static str) {
        self.tally.iter().for_each(|tally| tally.count(what));
    }

    /// Counts an operation, and gives the fault that befalls it.
    pub(super) fn begin(&mut self, io: Io) -> Option<Fault> {
        self.operations += 1;
        self.squeeze.take_if(|(_, until)| *until < self.operations);
        let mut due = None;
        self.planned.retain_mut(|plan| {
            if !plan.fault.can_befall(io) || (plan.only_changes && matches!(io, Io::Read | Io::Look)) {
                return true;
            } else if plan.passes == 0 && due.is_none() {
                due = Some(plan.fault);
                return false;
            }
            plan.passes = plan.passes.saturating_sub(1);
            true
        });
        let fault = due?;
        if !fault.is_crash() {
            self.struck.push(fault);
            self.count(fault.name());
        }
        if fault == Fault::FullDisk {
            let slack_bytes = FULL_SLACK_BYTES[self.chance.usize(..FULL_SLACK_BYTES.len())];
            let until = self.operations + self.chance.u64(..FULL_OPERATIONS_MAX);
            self.squeeze = Some((self.medium.used_bytes() + slack_bytes, until));
            return None;
        }
        Some(fault)
    }

    /// Gives the error of an operation that the fault fails.
    pub(super) fn strike(&mut self, fault: Fault) -> io::Error {
        match fault {
            Fault::PowerCut if self.medium.cut_power(&mut self.chance) => self.count(TORN),
            Fault::PowerCut | Fault::Kill => {}
            Fault::Error(kind) => return kind.into(),
            Fault::ShortWrite => return io::Error::from_raw_os_error(libc::ENOSPC),
            _ => return io::Error::from_raw_os_error(libc::EIO),
        }
        self.struck.push(fault);
        self.life += 1;
        self.locked = false;
        dead()
    }

    pub(super) fn end(&mut self, fault: Option<Fault>) -> io::Result<()> {
        fault.map_or(Ok(()), |fault| Err(self.strike(fault)))
    }

    pub(super) fn contents(&self, file: u64) -> io::Result<&Contents> {
        self.medium.files.get(&file).map(Arc::as_ref).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    pub(super) fn contents_mut(&mut self, file: u64) -> io::Result<&mut Contents> {
        self.medium.files.get_mut(&file).map(Arc::make_mut).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    pub(super) fn check_space(&mut self, file: u64, size: usize) -> io::Result<()> {
        let growth = size.saturating_sub(self.contents(file)?.bytes.len()) as u64;
        let needed_bytes = if growth > 0 { self.medium.used_bytes() + growth } else { 0 };
        if needed_bytes > self.squeeze.map_or(self.capacity_bytes, |(bytes, _)| bytes) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.peak_bytes = self.peak_bytes.max(needed_bytes);
        Ok(())
    }
}

pub(super) fn dead() -> io::Error {
    io::Error::other("the simulated machine has crashed")
}
