//! A process on the store. Each open begins with an inventory, and many threads then work until a close.

pub mod body;
mod chores;
mod inventory;
mod roles;

use std::path::Path;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use restante::{Error, Options, QueueOptions, Sent, Store};

pub use self::chores::Chores;
use self::roles::{JOURNALED, QUEUES, ROLES, Worker};
use crate::notes::{Change, Contents, Item, Note, Notes, Outcome};

/// Small, so that a few milliseconds of work fill one.
const SEGMENT_BYTES: [u32; 4] = [64 << 10, 64 << 10, 128 << 10, 512 << 10];
/// The small one sends most reads to the drive.
const CACHE_BYTES: [usize; 2] = [64 << 10, 64 << 20];
/// The most steps between an open and a close.
const STEPS_MAX: [i64; 2] = [200, 3000];

pub struct Writer<'a> {
    folder: &'a Path,
    notes: Notes,
    /// For calls, messages and values alike.
    next_number: AtomicU64,
}

impl Writer<'_> {
    /// No two writers of a store may have the same `serial`.
    pub fn new(folder: &Path, notes: Notes, serial: u32) -> Writer<'_> {
        Writer { folder, notes, next_number: (u64::from(serial) * 1_000_000_000).into() }
    }

    /// Opens, works and closes until something fails, so a cut can meet any of the three.
    pub fn keep_working(&self, chance: &mut Rng) -> Result<()> {
        loop {
            let steps_max = STEPS_MAX[chance.usize(..STEPS_MAX.len())];
            self.visit(chance.i64(1..steps_max), chance)?;
        }
    }

    /// Opens the store, takes the inventory, works for that many steps, and closes.
    pub fn visit(&self, steps: i64, chance: &mut Rng) -> Result<()> {
        let store = self.options(chance).open(self.folder)?;
        self.notes.add(&Note::Found(inventory::take(&store, false)?));
        if steps > 0 {
            self.work(&store, steps, chance)?;
        }
        self.notes.add(&Note::Closing);
        Ok(store.close()?)
    }

    /// Takes the inventory, and leaves the recovery to the next process.
    pub fn peek(&self, chance: &mut Rng) -> Result<()> {
        let contents = match self.options(chance).read_only(true).open(self.folder) {
            // A cut may come before there is a store. The notes show whether there should be one.
            Err(Error::StoreNotFound { .. }) => Contents { is_read_only: true, ..Contents::default() },
            opened => inventory::take(&opened?, true)?,
        };
        self.notes.add(&Note::Found(contents));
        Ok(())
    }

    fn options(&self, chance: &mut Rng) -> Options {
        self.notes.add(&Note::Opening);
        let notes = self.notes.clone();
        Options::new()
            .segment_bytes(SEGMENT_BYTES[chance.usize(..SEGMENT_BYTES.len())])
            .cache_bytes(CACHE_BYTES[chance.usize(..CACHE_BYTES.len())])
            .on_error(move |error| notes.add_error(&error.clone().into()))
    }

    fn work(&self, store: &Store, steps: i64, chance: &mut Rng) -> Result<()> {
        for name in QUEUES {
            // Nothing may move a message but a call in the notes, however many crashes find it locked.
            let options = QueueOptions::new().max_deliveries(None).lock(Duration::MAX);
            store.create_queue(name, options.journal(name == JOURNALED)).wait()?;
        }
        let steps_left = &AtomicI64::new(steps);
        thread::scope(|scope| {
            let threads = ROLES.map(|role| {
                let mut worker = Worker { writer: self, store, chance: chance.fork() };
                scope.spawn(move || {
                    while steps_left.fetch_sub(1, Relaxed) > 0 {
                        worker.step(role).inspect_err(|error| {
                            self.notes.add_error(error);
                            steps_left.store(0, Relaxed);
                        })?;
                    }
                    Ok(())
                })
            });
            threads.into_iter().try_for_each(|thread| thread.join().expect("a worker does not panic"))
        })
    }

    fn number(&self) -> u64 {
        self.next_number.fetch_add(1, Relaxed)
    }

    /// Comes before the call, and gives that a number.
    fn attempt(&self, change: Change) -> u64 {
        let call = self.number();
        self.notes.add(&Note::Attempt(call, change));
        call
    }

    /// Notes the call's answer: the ids of its sends, and what it received and deleted.
    fn conclude(&self, call: u64, answer: restante::Result<(Vec<Sent>, Vec<Item>)>) -> Result<()> {
        let (sent, taken) = answer.inspect_err(|error| {
            if !error.may_have_happened() {
                self.notes.add(&Note::Outcome(call, Outcome::Refused));
            }
        })?;
        let ids = sent.iter().map(|sent| sent.id).collect();
        self.notes.add(&Note::Outcome(call, Outcome::Confirmed { ids, taken }));
        Ok(())
    }
}
