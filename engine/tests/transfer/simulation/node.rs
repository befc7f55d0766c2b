//! A machine that crashes, and the network between two.

use fastrand::Rng;
use restante::simulation::{self, Fault, SimulatedDisk};

use crate::support::*;

pub struct Node {
    pub store: Store,
    pub crashes: u64,
    disk: SimulatedDisk,
    options: Options,
    chance: Rng,
    is_reliable: bool,
}

impl Node {
    pub fn new(mut chance: Rng, clock: &ManualClock) -> Node {
        let cache_bytes = [0, 256 << 10][chance.usize(..2)];
        let options = Options::new().segment_bytes(64 << 10).cache_bytes(cache_bytes).clock(clock.clone());
        let disk = SimulatedDisk::new(chance.u64(..));
        let store = simulation::open(&options, &disk).unwrap();
        Node { store, crashes: 0, disk, options, chance, is_reliable: true }
    }

    fn fault(&mut self) -> Fault {
        if self.chance.u8(..3) == 0 { Fault::Kill } else { Fault::PowerCut }
    }

    /// From now on a fault strikes at a random I/O of each life, even in its recovery.
    pub fn begin_faults(&mut self) {
        self.is_reliable = false;
        let fault = self.fault();
        self.disk.plan(self.chance.u64(..400), fault);
    }

    pub fn end_faults(&mut self) {
        self.is_reliable = true;
        self.crash();
    }

    pub fn crash(&mut self) {
        loop {
            let fault = self.fault();
            (self.disk, self.crashes) = (self.disk.restart(fault), self.crashes + 1);
            if !self.is_reliable {
                self.begin_faults();
            }
            let opened = simulation::open(&self.options, &self.disk);
            if let Some(store) =
                self.explained(opened.and_then(|store| simulation::tick(&store).map(|()| store)))
            {
                self.store = store;
                return;
            }
        }
    }

    fn explained<T>(&self, result: Result<T>) -> Option<T> {
        result
            .inspect_err(|error| assert!(self.disk.has_crashed(), "a failure without a fault: {error}"))
            .ok()
    }

    /// The result, unless the machine crashes first. Either way it is running afterwards.
    pub fn attempt<T>(&mut self, work: impl FnOnce(&Store) -> Result<T>) -> Option<T> {
        let result = self.explained(work(&self.store));
        // A cut just after a reply finds out whether that waited for the disk.
        if self.disk.has_crashed() || (!self.is_reliable && self.chance.u8(..80) == 0) {
            self.crash();
        }
        result
    }
}

/// Waits for a call, which may have lined up for a new segment.
pub fn answer<T>(store: &Store, pending: Pending<T>) -> Result<T> {
    if simulation::has_line(store) {
        simulation::tick(store)?;
    }
    pending.wait()
}

/// One direction of the network.
#[derive(Default)]
pub struct Wire {
    pub packets: Vec<Vec<u8>>,
    /// Copies that turn up much later.
    strays: Vec<Vec<u8>>,
}

impl Wire {
    /// What arrives next, where `trouble` in a hundred packets are lost, and as many repeated.
    pub fn arrivals(&mut self, chance: &mut Rng, trouble: u8) -> Vec<Vec<u8>> {
        if trouble == 0 {
            return std::mem::take(&mut self.packets);
        }
        let mut arrivals = Vec::new();
        for _ in 0..chance.usize(1..16).min(self.packets.len()) {
            let overtakes = chance.u8(..100) < trouble;
            let packet = self.packets.remove(if overtakes { chance.usize(..self.packets.len()) } else { 0 });
            if chance.u8(..100) < trouble {
                if chance.bool() { &mut self.packets } else { &mut self.strays }.push(packet.clone());
            }
            if chance.u8(..100) >= trouble {
                arrivals.push(packet);
            }
        }
        if !self.strays.is_empty() && chance.bool() {
            arrivals.push(self.strays.swap_remove(chance.usize(..self.strays.len())));
        }
        arrivals
    }

    pub fn release_strays(&mut self) {
        self.packets.append(&mut self.strays);
    }
}
