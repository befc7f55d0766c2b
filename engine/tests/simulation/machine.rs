//! What all simulations of the engine share: a machine that crashes, and the errors that its faults explain.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use restante::simulation::{self, Fault, SimulatedDisk};
use restante::{Error, Options, Pending, Store};
use restante_wal::disk::sim::Symptom;

use crate::harm;

/// Far more rounds of upkeep than it takes to free all that can be.
const ROUNDS_MAX: usize = 50;

/// A fault has reached a caller, so this life of the store is over.
#[derive(Debug)]
pub enum Struck {
    Failed(Error),
    /// A call waits for a segment, where the model cannot follow the work that would give it one.
    HeldUp,
    /// A look has shown a message as damaged.
    ShownDamaged,
    /// A receive has set a message aside. The model knows no such state, so the seed's run is over too.
    SetAside,
    /// With its history gone, the store looks like several states of the model. That too ends the run.
    Undecidable,
}

pub type Outcome<T = ()> = Result<T, Struck>;

impl From<Error> for Struck {
    fn from(error: Error) -> Struck {
        assert!(is_failure(&error), "no fault may lead to this: {error}");
        Struck::Failed(error)
    }
}

fn symptom(error: &Error) -> Option<Symptom> {
    match error {
        Error::Unconfirmed { cause, .. } | Error::Stopped { cause, .. } => symptom(cause),
        Error::Io { cause, .. } if cause.kind() == std::io::ErrorKind::QuotaExceeded => {
            Some(Symptom::NoSpace)
        }
        Error::Io { .. } => Some(Symptom::Failure),
        Error::StoreFull { .. } => Some(Symptom::NoSpace),
        Error::Damaged { .. } => Some(Symptom::Damage),
        Error::MessageDamaged { .. } => Some(Symptom::LostBody),
        _ => None,
    }
}

/// Whether it is a fault's doing, and no refusal by the rules.
pub fn is_failure(error: &Error) -> bool {
    symptom(error).is_some()
}

/// Does what the store's threads would for the calls that wait for a segment.
pub fn serve_line(store: &Store) -> Outcome {
    for round in 0..ROUNDS_MAX {
        if !simulation::has_line(store) {
            return Ok(());
        } else if round > 0 {
            // Its failure is reported, and the calls hear of it if it stands in their way.
            let _ = simulation::upkeep(store, || {});
        }
        simulation::tick(store)?;
    }
    panic!("a call waits for ever");
}

pub fn answer<T>(store: &Store, pending: Pending<T>) -> Outcome<T> {
    serve_line(store)?;
    Ok(pending.wait()?)
}

pub struct Machine {
    pub disk: SimulatedDisk,
    pub disk_bytes_max: Option<u64>,
    had_lacked_space: bool,
    /// The failures of this life that no call was there to return.
    reported: Arc<Mutex<Vec<Error>>>,
}

impl Machine {
    pub fn new(disk: SimulatedDisk) -> Machine {
        Machine { disk, disk_bytes_max: None, had_lacked_space: false, reported: Arc::default() }
    }

    /// What another process would find, on a drive of its own. The cache is as it was.
    pub fn fork(&self, seed: u64) -> Machine {
        Machine { disk: self.disk.duplicate(seed), reported: Arc::default(), ..*self }
    }

    /// They differ from one open to the next.
    pub fn options(&self, chance: &mut Rng) -> Options {
        let reported = Arc::clone(&self.reported);
        Options::new()
            .segment_bytes([64 << 10, 64 << 10, 96 << 10][chance.usize(..3)])
            .cache_bytes([0, 16 << 10, 256 << 10][chance.usize(..3)])
            .max_disk_bytes(self.disk_bytes_max)
            .on_error(move |error| reported.lock().unwrap().push(error.clone()))
    }

    pub fn reported(&self) -> Vec<Error> {
        self.reported.lock().unwrap().clone()
    }

    /// Nothing else is a reason to forget history here.
    pub fn has_lacked_space(&self) -> bool {
        self.had_lacked_space || self.disk_bytes_max.is_some() || self.disk.explains(Symptom::NoSpace)
    }

    fn explains(&self, symptom: Symptom) -> bool {
        self.disk.explains(symptom) || (symptom == Symptom::NoSpace && self.disk_bytes_max.is_some())
    }

    /// Checks that a fault of this life may lead to it.
    #[track_caller]
    pub fn explain(&self, struck: &Struck) {
        let is_explained = match struck {
            Struck::Failed(error) => symptom(error).is_some_and(|symptom| self.explains(symptom)),
            Struck::HeldUp => self.explains(Symptom::Failure) || self.explains(Symptom::NoSpace),
            Struck::Undecidable => self.has_lacked_space(),
            Struck::ShownDamaged | Struck::SetAside => self.explains(Symptom::LostBody),
        };
        assert!(is_explained, "no fault explains {struck:?}");
    }

    /// Ends the process, unless a fault has done so. What a misdirected write has left is judged and then healed.
    pub fn crash(&mut self) {
        self.end_life(SimulatedDisk::crash);
        if !self.disk.harmed_names().is_empty() {
            harm::judge(&self.disk);
            self.disk.heal();
        }
    }

    /// Ends the process for good, which spares the run a close. It counts as no crash.
    pub fn switch_off(&mut self) {
        self.end_life(|disk| disk.restart(Fault::Kill));
    }

    fn end_life(&mut self, restart: impl FnOnce(&SimulatedDisk) -> SimulatedDisk) {
        let failures =
            self.reported().into_iter().filter(|error| !matches!(error, Error::TriggerFailed { .. }));
        failures.for_each(|error| self.explain(&Struck::Failed(error)));
        self.had_lacked_space = self.has_lacked_space();
        (self.disk, self.reported) = (restart(&self.disk), Arc::default());
    }

    /// For when all is durable.
    pub fn assert_replays_to(&self, store: &Store) -> Outcome {
        let live = simulation::describe(store)?;
        let replayed = simulation::describe_replayed(&self.disk.healed()).unwrap();
        assert_eq!(replayed, live, "a replay differs from the live state");
        self.disk.count("replays compared with the live state");
        Ok(())
    }
}
