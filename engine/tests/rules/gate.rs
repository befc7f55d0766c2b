//! A disk whose reads or writes can be held up, to catch a call at a known stage.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex};

use restante::simulation::SimulatedDisk;

use crate::watched::{Io, Watched};

#[derive(Debug, Default)]
pub struct Gate {
    shut: Mutex<bool>,
    opened: Condvar,
    passes: AtomicU64,
}

/// Opens the gate when it is dropped, so that a failed test can still close its store.
pub struct Stall(Arc<Gate>);

impl Gate {
    pub fn stall(self: &Arc<Gate>) -> Stall {
        *self.shut.lock().unwrap() = true;
        Stall(Arc::clone(self))
    }

    pub fn passes(&self) -> u64 {
        self.passes.load(Relaxed)
    }

    fn pass(&self) {
        self.passes.fetch_add(1, Relaxed);
        drop(self.opened.wait_while(self.shut.lock().unwrap(), |shut| *shut).unwrap());
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        *self.0.shut.lock().unwrap() = false;
        self.0.opened.notify_all();
    }
}

#[derive(Clone, Debug, Default)]
pub struct Gates {
    pub reads: Arc<Gate>,
    pub writes: Arc<Gate>,
}

impl Gates {
    pub fn before(&self, disk: &SimulatedDisk) -> Watched {
        let gates = self.clone();
        Watched::new(disk, move |_, io| {
            match io {
                Io::Read(_) => gates.reads.pass(),
                Io::Write(_) => gates.writes.pass(),
                Io::Sync => {}
            }
            Ok(())
        })
    }
}
