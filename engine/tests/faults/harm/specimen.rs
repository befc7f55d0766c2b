//! A seeded store with every kind of file and event, and all that it holds.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use restante::simulation::{self, Fault, SimulatedDisk};
use restante::{
    Browse, Bytes, Filter, ManualClock, Message, MessageState, Options, Queue, QueueOptions, Receive,
    Redrive, Sent, Store,
};

use crate::support::*;

/// By queue and id. A damaged message has no body.
pub type Holdings = BTreeMap<(String, u64), Option<Bytes>>;

pub const BATCH_MAX: usize = 6;
/// In 2096, so that nothing is due or too old for a store that is opened on the real clock.
const BORN: Duration = Duration::from_secs(4_000_000_000);

/// On a clock that stands at a moment after every specimen has grown.
pub fn later() -> Options {
    small().clock(ManualClock::new(SystemTime::UNIX_EPOCH + BORN + Duration::from_secs(1)))
}

pub struct Specimen {
    pub disk: SimulatedDisk,
    /// Of every message that was ever sent.
    pub bodies: BTreeMap<u64, Bytes>,
    pub holdings: Holdings,
    /// By queue, in the order of delivery.
    pub ready: BTreeMap<String, Vec<u64>>,
    pub keys: Vec<(Bytes, Bytes)>,
}

impl Specimen {
    /// An odd seed ends in a power cut, once the idle log has vouched for its last frame.
    pub fn grow(seed: u64) -> Specimen {
        fastrand::seed(seed);
        let clock = ManualClock::new(SystemTime::UNIX_EPOCH + BORN);
        let rig = Rig::open(SimulatedDisk::seeded(seed), small().clock(clock.clone()), Threads::Without);
        let mut grower = Grower { rig: rig.unwrap(), bodies: BTreeMap::new() };
        grower.declare();
        for step in 0..230 {
            grower.step(step);
            clock.advance(Duration::from_millis(1));
            if step % 8 == 0 && step < 180 {
                grower.rig.breathe();
            }
        }
        let Grower { rig, bodies } = grower;
        simulation::tick(&rig.store).unwrap();
        let disk = rig.disk.restart(Fault::PowerCut);
        drop(rig);
        let disk = if seed % 2 == 1 {
            disk
        } else {
            Rig::open(disk, later().segment_bytes(32 << 20), Threads::Without).unwrap().close()
        };
        let store = simulation::open(&later(), &disk.duplicate(0)).unwrap();
        Specimen { holdings: holdings(&store), ready: ready(&store), keys: keys(&store), disk, bodies }
    }
}

pub fn holdings(store: &Store) -> Holdings {
    simulation::tick(store).unwrap();
    let mut holdings = Holdings::new();
    for stats in store.stats().wait().unwrap().queues {
        assert_eq!(stats.entered, stats.held.total() + stats.left.total(), "{}", stats.name);
        let (queue, mut next) = (store.queue(&stats.name).unwrap(), Some(Browse::new().max_messages(1000)));
        while let Some(browse) = next {
            let page = queue.browse(browse).wait().unwrap();
            for message in &page.messages {
                let body = (message.state() != MessageState::Damaged).then(|| message.body().clone());
                holdings.insert((stats.name.clone(), message.id()), body);
            }
            next = page.next;
        }
    }
    holdings
}

fn ready(store: &Store) -> BTreeMap<String, Vec<u64>> {
    let of_queue = |name: String| {
        let page = store.queue(&name).unwrap().browse(Browse::new().max_messages(65_536)).wait().unwrap();
        assert!(page.next.is_none());
        let ready = page.messages.iter().filter(|message| message.state() == MessageState::Ready);
        (name, ready.map(|message| message.id()).collect())
    };
    let queues = store.stats().wait().unwrap().queues.into_iter().filter(|stats| stats.held.ready > 0);
    queues.map(|stats| of_queue(stats.name)).collect()
}

pub fn keys(store: &Store) -> Vec<(Bytes, Bytes)> {
    store.keys().scan("").wait().unwrap().collect()
}

/// Completes all that a queue with sessions delivers, and gives the ids.
pub fn drain_sessions(queue: &Queue) -> BTreeSet<u64> {
    let mut ids = BTreeSet::new();
    while let Some(session) = queue.accept_next_session("test", Receive::new()).wait().unwrap() {
        let deliveries = session.receive_batch(100, Receive::new()).wait().unwrap();
        assert!(!deliveries.is_empty(), "session {} is free, and delivers nothing", session.id());
        ids.extend(deliveries.iter().map(|delivery| delivery.id()));
        deliveries.iter().for_each(|delivery| delivery.complete().wait().unwrap());
    }
    ids
}

struct Grower {
    rig: Rig,
    bodies: BTreeMap<u64, Bytes>,
}

impl Grower {
    fn declare(&self) {
        let (store, new) = (&self.rig.store, QueueOptions::new);
        let queues = [
            ("orders", new().journal(true).duplicate_window(Duration::from_hours(1000))),
            ("chat", new().sessions(true)),
            ("onward", new().forward_to("news")),
        ];
        queues
            .into_iter()
            .for_each(|(name, options)| drop(store.create_queue(name, options).wait().unwrap()));
        let news = store.create_topic("news", new()).wait().unwrap();
        news.subscribe("all", None, new()).wait().unwrap();
        news.subscribe("some", Filter::sql("x > 1").unwrap(), new()).wait().unwrap();
    }

    fn step(&mut self, step: usize) {
        let rig = &self.rig;
        let (orders, temporary) = (rig.queue("orders"), format!("temporary-{}", fastrand::u8(..2)));
        match fastrand::u8(..20) {
            0..4 => self.send("orders", step),
            4 => self.send("news", step),
            5 => self.send("onward", step),
            6..8 => self.send("chat", step),
            8..10 => self.send(&temporary, step),
            10..12 => self.settle(&orders),
            12 => self.settle(&rig.queue("news/all")),
            13 => drop(rig.wait(orders.dead_letters().redrive(Redrive::all().first(1)))),
            14 => drop(rig.wait(rig.queue(&temporary).purge())),
            15 => drop(rig.wait(rig.queue(&temporary).delete())),
            16 if step.is_multiple_of(2) => drop(drain_sessions(&rig.queue("chat"))),
            16 | 17 => self.pass_on(&orders, &temporary),
            _ if step < 180 => {
                // Few enough of these stay for compaction to be worth it, or else a segment's worth.
                let queue = rig.queue(if step.is_multiple_of(7) { "kept" } else { "passing" });
                self.bodies.extend(rig.send(&queue, 5, 9000));
                rig.drain(&rig.queue("passing"), 10);
            }
            _ => {}
        }
    }

    fn send(&mut self, name: &str, step: usize) {
        let bodies =
            Vec::from_iter((0..fastrand::usize(1..=BATCH_MAX)).map(|_| noise(fastrand::usize(16..500))));
        let delay = if name == "orders" && step.is_multiple_of(5) {
            Duration::from_hours(1000)
        } else {
            Duration::ZERO
        };
        let messages = bodies.iter().enumerate().map(|(index, body)| {
            let message = Message::new(body.clone()).message_id(format!("{step}-{index}")).delay(delay);
            message
                .priority(fastrand::u32(..3))
                .property("x", fastrand::i64(..4))
                .session_id(format!("s{}", fastrand::u8(..3)))
        });
        let sent = self.rig.wait(self.rig.queue(name).send_batch(messages)).unwrap();
        self.bodies.extend(sent.iter().map(|Sent { id, .. }| *id).zip(bodies));
    }

    fn settle(&self, queue: &Queue) {
        for delivery in self.rig.lock(queue, 3) {
            let settled = match fastrand::u8(..6) {
                0 => delivery.dead_letter("test", ""),
                1 => delivery.defer(),
                2 => delivery.abandon(),
                _ => delivery.complete(),
            };
            self.rig.wait(settled).unwrap();
        }
    }

    fn pass_on(&mut self, from: &Queue, to: &str) {
        let (mut transaction, body, deliveries) =
            (self.rig.store.transaction(), noise(50), self.rig.lock(from, 1));
        deliveries.iter().for_each(|delivery| transaction.complete(delivery.token()));
        transaction.send(&self.rig.queue(to), Message::new(body.clone()));
        transaction.put([fastrand::u8(..4)], &body);
        self.bodies.insert(self.rig.wait(transaction.commit()).unwrap()[0].id, body);
    }
}
