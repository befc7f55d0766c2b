//! What the tests share: a small store on a simulated disk, with or without its threads.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use restante::simulation::{self, Fault, SimulatedDisk};
use restante::{
    Browse, Bytes, Delivery, DiskStats, Error, Message, Options, Pending, Queue, QueueOptions, Receive,
    Result, Store,
};

pub use crate::waiting::eventually;

pub const SEGMENT_BYTES: u64 = 64 << 10;

/// Ids and bodies.
pub type Contents = Vec<(u64, Bytes)>;

/// Small segments, and no cache to hide what the files hold.
pub fn small() -> Options {
    Options::new().segment_bytes(SEGMENT_BYTES as u32).cache_bytes(0)
}

/// Bytes that do not compress.
pub fn noise(bytes: usize) -> Bytes {
    let mut body = vec![0; bytes];
    fastrand::fill(&mut body);
    body.into()
}

/// What `on_error` was told.
#[derive(Clone, Default)]
pub struct Reports(Arc<Mutex<Vec<Error>>>);

impl Reports {
    pub fn hook(&self, options: Options) -> Options {
        let reports = self.clone();
        options.on_error(move |error| reports.0.lock().unwrap().push(error.clone()))
    }

    pub fn any(&self, chosen: impl Fn(&Error) -> bool) -> bool {
        self.0.lock().unwrap().iter().any(chosen)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Threads {
    With,
    Without,
}

pub struct Rig {
    pub store: Store,
    pub disk: SimulatedDisk,
    pub reports: Reports,
    options: Options,
    threads: Threads,
}

impl Rig {
    pub fn new() -> Rig {
        Rig::open(SimulatedDisk::new(0), small(), Threads::Without).unwrap()
    }

    pub fn open(disk: SimulatedDisk, options: Options, threads: Threads) -> Result<Rig> {
        let reports = Reports::default();
        let options = reports.hook(options);
        let store = match threads {
            Threads::With => simulation::open_on(&options, disk.clone()),
            Threads::Without => simulation::open(&options, &disk),
        };
        Ok(Rig { store: store?, disk, reports, options, threads })
    }

    /// Opens it again after a power cut.
    #[track_caller]
    pub fn crash(self) -> Rig {
        let Rig { store, disk, options, threads, .. } = self;
        let disk = disk.restart(Fault::PowerCut);
        drop(store);
        Rig::open(disk, options, threads).unwrap()
    }

    pub fn close(self) -> SimulatedDisk {
        self.store.close().unwrap();
        self.disk
    }

    /// Gives the background its turn, if it has no threads to take it.
    pub fn breathe(&self) {
        if self.threads == Threads::Without {
            // A failure of either is reported, and shows in the calls that follow.
            let _ = simulation::upkeep(&self.store, || ());
            let _ = simulation::tick(&self.store);
        }
    }

    #[track_caller]
    pub fn wait<T>(&self, pending: Pending<T>) -> Result<T> {
        eventually(|| {
            !simulation::has_line(&self.store) || (self.breathe(), !simulation::has_line(&self.store)).1
        });
        pending.wait()
    }

    /// The queue with that name, which is made if there is none.
    pub fn queue(&self, name: &str) -> Queue {
        self.store
            .queue(name)
            .or_else(|_| self.wait(self.store.create_queue(name, QueueOptions::new())))
            .unwrap()
    }

    pub fn try_send(&self, queue: &Queue, count: usize, bytes: usize) -> Result<Contents> {
        let bodies = Vec::from_iter((0..count).map(|_| noise(bytes)));
        let sent = self.wait(queue.send_batch(bodies.iter().cloned().map(Message::new)))?;
        Ok(sent.iter().map(|sent| sent.id).zip(bodies).collect())
    }

    #[track_caller]
    pub fn send(&self, queue: &Queue, count: usize, bytes: usize) -> Contents {
        self.try_send(queue, count, bytes).unwrap()
    }

    #[track_caller]
    pub fn lock(&self, queue: &Queue, count: usize) -> Vec<Delivery> {
        self.wait(queue.receiver("test").receive_batch(count, Receive::new().lock(Duration::MAX))).unwrap()
    }

    /// Receives and completes until the queue is empty.
    #[track_caller]
    pub fn drain(&self, queue: &Queue, batch: usize) -> Contents {
        let mut drained = Vec::new();
        loop {
            let deliveries = self.lock(queue, batch);
            if deliveries.is_empty() {
                return drained;
            }
            drained.extend(deliveries.iter().map(|delivery| (delivery.id(), delivery.body().clone())));
            let completed = self.wait(self.store.complete_batch(deliveries.iter().map(Delivery::token)));
            completed.unwrap_or_else(|error| panic!("after {} messages: {error}", drained.len()));
        }
    }

    /// Sends and completes about this many segments' worth.
    pub fn pass_segments(&self, segments: usize) {
        let passing = self.queue("passing");
        for _ in 0..segments {
            self.send(&passing, 6, 10_000);
            self.drain(&passing, 10);
            self.breathe();
        }
    }

    pub fn compact(&self) {
        self.store.compact().wait().unwrap();
    }

    pub fn space(&self) -> DiskStats {
        self.wait(self.store.stats()).unwrap().disk
    }
}

pub fn contents(queue: &Queue) -> Contents {
    let (mut contents, mut next) = (Vec::new(), Some(Browse::new().max_messages(1000)));
    while let Some(browse) = next {
        let page = queue.browse(browse).wait().unwrap();
        contents.extend(page.messages.iter().map(|message| (message.id(), message.body().clone())));
        next = page.next;
    }
    contents
}

/// Compares without printing the bodies.
#[track_caller]
pub fn assert_same(found: &[(u64, Bytes)], expected: &[(u64, Bytes)]) {
    let outline =
        |contents: &[(u64, Bytes)]| Vec::from_iter(contents.iter().map(|(id, body)| (*id, body.len())));
    assert_eq!(outline(found), outline(expected));
    assert!(found == expected, "the bodies differ");
}

pub fn names(disk: &SimulatedDisk, extension: &str) -> Vec<String> {
    disk.names().into_iter().filter(|name| name.ends_with(extension)).collect()
}

pub fn files(disk: &SimulatedDisk) -> BTreeMap<String, Vec<u8>> {
    disk.names().into_iter().map(|name| (name.clone(), disk.edit(&name, |bytes| bytes.clone()))).collect()
}

/// Where in a file the first bytes of a body are. Noise is stored as it is, even in a pack.
pub fn find(file: &[u8], body: &[u8]) -> Option<usize> {
    file.windows(16).position(|window| window == &body[..16])
}
