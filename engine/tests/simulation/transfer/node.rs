//! A machine that crashes, and the network between two.

use fastrand::Rng;
use restante::{ManualClock, Store, simulation};
use restante_wal::disk::sim::Trial;

use crate::chance::one_in;
use crate::machine::{Machine, Outcome};

pub struct Node {
    pub store: Store,
    pub crashes: u64,
    pub machine: Machine,
    clock: ManualClock,
    chance: Rng,
    is_reliable: bool,
}

impl Node {
    pub fn new(trial: &mut Trial, clock: &ManualClock) -> Node {
        let (mut chance, machine, clock) = (trial.chance.fork(), Machine::new(trial.disk()), clock.clone());
        machine.disk.crash_at_harm();
        let store = simulation::open(&machine.options(&mut chance).clock(clock.clone()), &machine.disk);
        Node { store: store.unwrap(), crashes: 0, machine, clock, chance, is_reliable: true }
    }

    /// From now on each life has its faults, even in its recovery.
    pub fn begin_faults(&mut self) {
        self.is_reliable = false;
        self.machine.disk.endanger_work();
    }

    pub fn end_faults(&mut self) {
        self.is_reliable = true;
        self.crash();
    }

    fn crash(&mut self) {
        loop {
            self.machine.crash();
            self.crashes += 1;
            match self.open() {
                Ok(()) => return,
                Err(struck) => self.machine.explain(&struck),
            }
        }
    }

    fn open(&mut self) -> Outcome {
        let disk = self.machine.disk.clone();
        if self.is_reliable {
            disk.calm()
        } else {
            disk.endanger_recovery()
        }
        self.store =
            simulation::open(&self.machine.options(&mut self.chance).clock(self.clock.clone()), &disk)?;
        disk.end_recovery();
        simulation::tick(&self.store)?;
        if !self.is_reliable {
            disk.endanger_work();
        }
        Ok(())
    }

    /// The result, unless a fault comes first, which ends in a crash. Either way it is running afterwards.
    pub fn attempt<T>(&mut self, work: impl FnOnce(&Store) -> Outcome<T>) -> Option<T> {
        let result = work(&self.store).inspect_err(|struck| self.machine.explain(struck)).ok();
        // A cut just after a reply finds out whether that waited for the disk.
        let is_cut = !self.is_reliable && one_in(&mut self.chance, 80);
        if result.is_none() || is_cut || self.machine.disk.has_crashed() {
            self.crash();
        }
        result
    }

    pub fn tick(&mut self) {
        let crashes = self.crashes;
        self.attempt(|store| Ok(simulation::tick(store)?));
        if self.crashes == crashes && one_in(&mut self.chance, 4) {
            // A store that has stopped shows that at the next call.
            let _ = self.machine.assert_replays_to(&self.store);
        }
    }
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
