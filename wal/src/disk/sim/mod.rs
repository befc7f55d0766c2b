//! The simulated twin of the disk, and the one way in which simulations choose faults and run seeds.
//!
//! For this project's own tests. Not a stable API.

mod drive;
mod fault;
mod file;
mod harm;
mod hazards;
mod medium;
mod memory;
mod seeds;
mod tally;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fmt, io};

use fastrand::Rng;

use self::drive::{Drive, Plan, dead};
use self::fault::Io;
pub use self::fault::{Fault, Symptom};
use self::file::SimulatedFile;
pub use self::harm::HarmedTail;
pub(super) use self::memory::Mapped;
pub use self::memory::buffer_bytes_max;
pub use self::seeds::{Simulation, Trial, Trying, Watchdog, at_every_io};
use self::tally::{CRASHES, IN_RECOVERY};
use super::{Access, Disk, File, IoPath};
use crate::sync::unpoisoned;

/// A directory in memory, on a drive that keeps only what it was told to flush.
///
/// One seed decides what each crash loses. It panics on I/O that O_DIRECT would refuse.
#[derive(Clone)]
pub struct SimulatedDisk {
    drive: Arc<Mutex<Drive>>,
    life: u64,
}

impl SimulatedDisk {
    /// An empty directory.
    pub fn new(seed: u64) -> SimulatedDisk {
        SimulatedDisk::on(Drive::new(seed))
    }

    /// The same, but salts and identities follow from the seed too, so that the files repeat byte for byte.
    pub fn seeded(seed: u64) -> SimulatedDisk {
        SimulatedDisk::on(Drive { entropy: Some(Rng::with_seed(seed).fork()), ..Drive::new(seed) })
    }

    fn on(drive: Drive) -> SimulatedDisk {
        SimulatedDisk { life: drive.life, drive: Arc::new(Mutex::new(drive)) }
    }

    /// Lets `operations` more pass of those that `fault` can befall, and has it befall the next.
    pub fn plan(&self, operations: u64, fault: Fault) {
        self.drive().planned = vec![Plan { fault, passes: operations, only_changes: false }];
    }

    /// Whether a planned fault has yet to strike.
    pub fn fault_is_planned(&self) -> bool {
        !self.drive().planned.is_empty()
    }

    /// Has the seed plan the faults for the open that comes next. There may be none.
    pub fn endanger_recovery(&self) {
        let mut drive = self.drive();
        (drive.planned, drive.is_recovering) = (drive.hazards.for_recovery(), true);
    }

    /// Has the seed plan the faults for the rest of this life. The last is a crash.
    pub fn endanger_work(&self) {
        let mut drive = self.drive();
        let mut plans = drive.hazards.for_work();
        plans.retain(|plan| plan.fault != Fault::MisdirectedWrite || !drive.struck.contains(&plan.fault));
        (drive.planned, drive.is_recovering) = (plans, false);
    }

    /// Says that the open has returned, so that a later crash is not counted as one inside it.
    pub fn end_recovery(&self) {
        let mut drive = self.drive();
        drive.is_recovering &= drive.life != self.life;
    }

    /// Drops the faults that are planned, and frees a disk that one has filled.
    pub fn calm(&self) {
        let mut drive = self.drive();
        (drive.planned, drive.squeeze) = (Vec::new(), None);
    }

    /// Whether a fault since the last restart may lead to this.
    pub fn explains(&self, symptom: Symptom) -> bool {
        self.drive().struck.iter().any(|fault| fault.may_lead_to(symptom))
    }

    /// Adds one to a total of the simulation that this disk is in.
    pub fn count(&self, what: &'static str) {
        self.drive().count(what);
    }

    /// A restart by a power cut or a kill, as the seed has it, which counts towards the totals.
    #[must_use]
    pub fn crash(&self) -> SimulatedDisk {
        let mut drive = self.drive();
        let planned = drive.struck.iter().copied().find(|fault| fault.is_crash());
        let fault = planned.unwrap_or_else(|| drive.hazards.crash());
        let in_recovery = std::mem::take(&mut drive.is_recovering).then_some(IN_RECOVERY);
        [CRASHES, fault.name()].into_iter().chain(in_recovery).for_each(|what| drive.count(what));
        drop(drive);
        self.restart(fault)
    }

    /// How many operations there have been.
    pub fn operations(&self) -> u64 {
        self.drive().operations
    }

    /// Whether this handle's process has died.
    pub fn has_crashed(&self) -> bool {
        self.drive().life != self.life
    }

    /// Ends this handle's process with `fault`, unless it has died already, and gives a handle for the next.
    #[must_use]
    pub fn restart(&self, fault: Fault) -> SimulatedDisk {
        let mut drive = self.drive();
        if drive.life == self.life {
            drive.strike(fault);
        }
        drive.planned.clear();
        drive.struck = Vec::from_iter(drive.squeeze.map(|_| Fault::FullDisk));
        SimulatedDisk { drive: Arc::clone(&self.drive), life: drive.life }
    }

    /// A separate drive in the same state, cache and all, that nobody has locked.
    #[must_use]
    pub fn duplicate(&self, seed: u64) -> SimulatedDisk {
        SimulatedDisk::on(Drive {
            chance: Rng::with_seed(seed),
            locked: false,
            planned: Vec::new(),
            crashes_at_harm: false,
            squeeze: None,
            tally: None,
            ..self.drive().clone()
        })
    }

    /// A duplicate after the worst power cut, which keeps nothing that was not flushed.
    #[must_use]
    pub fn only_flushed(&self) -> SimulatedDisk {
        let flushed = self.duplicate(0);
        flushed.drive().medium.lose_unflushed(|| true);
        flushed
    }

    /// Refuses to let the files grow beyond this many bytes in all.
    pub fn set_capacity(&self, bytes: u64) {
        self.drive().capacity_bytes = bytes;
    }

    /// The size of all files together.
    pub fn used_bytes(&self) -> u64 {
        self.drive().medium.used_bytes()
    }

    /// The most that they have ever taken.
    pub fn peak_bytes(&self) -> u64 {
        self.drive().peak_bytes
    }

    /// The names of the files.
    pub fn names(&self) -> Vec<String> {
        self.drive().medium.names.keys().cloned().collect()
    }

    /// Reads or changes a file behind its owner's back, durably. Makes the file if there is none.
    pub fn edit<T>(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let medium = &mut self.drive().medium;
        let file = medium.names.get(name).copied().unwrap_or_else(|| medium.create(name));
        medium.sync_names();
        let contents = Arc::make_mut(medium.files.entry(file).or_default());
        let result = edit(&mut contents.bytes);
        contents.sync();
        result
    }

    /// Makes a sector of a file fail every read with EIO, until it is written again or `spoiled` is false.
    pub fn spoil(&self, name: &str, offset: usize, spoiled: bool) {
        let medium = &mut self.drive().medium;
        let contents = medium.names.get(name).and_then(|file| medium.files.get_mut(file));
        let contents = Arc::make_mut(contents.expect("the file exists"));
        contents.spoiled.retain(|other| *other != offset);
        contents.spoiled.extend(spoiled.then_some(offset));
    }

    fn drive(&self) -> MutexGuard<'_, Drive> {
        unpoisoned(self.drive.lock())
    }

    fn alive(&self) -> io::Result<MutexGuard<'_, Drive>> {
        Some(self.drive()).filter(|drive| drive.life == self.life).ok_or_else(dead)
    }

    fn operate(&self, io: Io) -> io::Result<MutexGuard<'_, Drive>> {
        let mut drive = self.alive()?;
        let fault = drive.begin(io);
        drive.end(fault)?;
        Ok(drive)
    }
}

impl fmt::Debug for SimulatedDisk {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("SimulatedDisk").field("life", &self.life).finish_non_exhaustive()
    }
}

impl Disk for SimulatedDisk {
    fn path(&self) -> &Path {
        Path::new("simulated")
    }

    fn make(&self) -> io::Result<()> {
        self.operate(Io::Look).map(drop)
    }

    fn lock(&self) -> io::Result<Option<Box<dyn Send + Sync>>> {
        let was_locked = std::mem::replace(&mut self.operate(Io::Look)?.locked, true);
        Ok((!was_locked).then(|| Box::new(SimulatedLock(self.clone())) as _))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.operate(Io::Look)?.medium.names.keys().cloned().collect())
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Box<dyn File>> {
        let medium = &mut self.operate(if access == Access::Create { Io::Reshape } else { Io::Look })?.medium;
        let file = match access {
            Access::Create => medium.create(name),
            _ => *medium.names.get(name).ok_or(io::ErrorKind::NotFound)?,
        };
        let _share = Arc::clone(&medium.files[&file].handles);
        Ok(Box::new(SimulatedFile { disk: self.clone(), file, access, _share }))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.operate(Io::Reshape)?
            .medium
            .names
            .remove(name)
            .map(drop)
            .ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn sync(&self) -> io::Result<()> {
        self.operate(Io::Sync)?.medium.sync_names();
        Ok(())
    }

    fn io_path(&self) -> IoPath {
        IoPath::default()
    }

    fn random(&self) -> u128 {
        self.drive().entropy.as_mut().map_or_else(super::random, |entropy| entropy.u128(..))
    }
}

struct SimulatedLock(SimulatedDisk);

impl Drop for SimulatedLock {
    fn drop(&mut self) {
        if let Ok(mut drive) = self.0.alive() {
            drive.locked = false;
        }
    }
}
