//! Two stores without threads, on simulated disks and one manual clock.

use std::time::{Duration, SystemTime};

use restante::simulation::{self, Fault, SimulatedDisk};
pub use restante::*;

pub const NOW: Duration = Duration::ZERO;
pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const DAY: Duration = Duration::from_secs(24 * 3600);
pub const NOTHING: [&str; 0] = [];
const SEGMENT_BYTES: u32 = 64 << 10;

pub fn new_clock() -> ManualClock {
    ManualClock::new(SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000))
}

/// What befalls both stores at each [`Pair::interrupt`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Plain,
    Reopen,
    PowerCut,
    CompactionAndPowerCut,
}

pub fn each_way(scenario: impl Fn(&mut Pair)) {
    for way in [Way::Plain, Way::Reopen, Way::PowerCut, Way::CompactionAndPowerCut] {
        println!("{way:?}");
        let mut pair = Pair::new(way);
        scenario(&mut pair);
        check_accounts(&pair.shop.store);
        check_accounts(&pair.depot.store);
    }
}

pub fn check_accounts(store: &Store) {
    for queue in store.stats().wait().unwrap().queues {
        assert_eq!(queue.entered, queue.held.total() + queue.left.total(), "{queue:?}");
    }
}

pub struct Machine {
    pub store: Store,
    disk: SimulatedDisk,
    options: Options,
}

impl Machine {
    pub fn new(clock: &ManualClock) -> Machine {
        let options = Options::new().segment_bytes(SEGMENT_BYTES).cache_bytes(0).clock(clock.clone());
        let disk = SimulatedDisk::new(0);
        Machine { store: simulation::open(&options, &disk).unwrap(), disk, options }
    }

    pub fn interrupt(&mut self, way: Way) {
        if way == Way::CompactionAndPowerCut {
            self.compact();
        }
        match way {
            Way::Plain => return,
            Way::Reopen => self.store.close().unwrap(),
            _ => self.disk = self.disk.restart(Fault::PowerCut),
        }
        self.store = simulation::open(&self.options, &self.disk).unwrap();
        self.tick();
    }

    /// What a snapshot of its machine would start as.
    pub fn copy(&self) -> Machine {
        let disk = self.disk.duplicate(1);
        Machine {
            store: simulation::open(&self.options, &disk).unwrap(),
            disk,
            options: self.options.clone(),
        }
    }

    fn compact(&self) {
        let churn = self.create("churn", QueueOptions::new());
        for _ in 0..6 {
            send(&churn, Message::new(vec![0; SEGMENT_BYTES as usize / 2]));
            churn.purge().wait().unwrap();
            self.tick();
        }
        churn.delete().wait().unwrap();
        self.store.compact().wait().unwrap();
    }

    pub fn tick(&self) {
        simulation::tick(&self.store).unwrap();
    }

    pub fn create(&self, name: &str, options: QueueOptions) -> Queue {
        self.store.create_queue(name, options).wait().unwrap()
    }

    pub fn queue(&self, name: &str) -> Queue {
        self.store.queue(name).unwrap()
    }

    pub fn set(&self, options: TransferOptions) {
        self.store.set_transfer_options(options).wait().unwrap();
    }

    pub fn outgoing(&self, machine: &str) -> Outgoing {
        self.store.outgoing(machine).wait().unwrap()
    }

    /// The one story that a search finds.
    #[track_caller]
    pub fn story(&self, find: impl Into<Find>) -> Story {
        let mut trace = self.store.trace(find).wait().unwrap();
        assert_eq!((trace.stories.len(), trace.damage.len()), (1, 0), "{trace}");
        println!("{trace}");
        trace.stories.remove(0)
    }
}

/// The shop sends to the depot, which has the queue "orders".
pub struct Pair {
    pub shop: Machine,
    pub depot: Machine,
    pub clock: ManualClock,
    pub outgoing: Outgoing,
    pub incoming: Incoming,
    way: Way,
}

impl Pair {
    pub fn new(way: Way) -> Pair {
        let clock = new_clock();
        let (shop, depot) = (Machine::new(&clock), Machine::new(&clock));
        depot.set(TransferOptions::new().names(["depot"]));
        depot.create("orders", QueueOptions::new());
        let incoming = depot.store.incoming(shop.store.uuid()).wait().unwrap();
        Pair { outgoing: shop.outgoing("depot"), incoming, shop, depot, clock, way }
    }

    pub fn interrupt(&mut self) {
        if self.way != Way::Plain {
            self.shop.interrupt(self.way);
            self.depot.interrupt(self.way);
            self.reconnect();
        }
    }

    pub fn reconnect(&mut self) {
        self.outgoing = self.shop.outgoing("depot");
        self.incoming = self.depot.store.incoming(self.shop.store.uuid()).wait().unwrap();
    }

    /// Lets so much time pass that a timer of this length must have fired.
    pub fn outlast(&self, duration: Duration) {
        self.clock.advance(duration + Duration::from_millis(10));
        self.shop.tick();
        self.depot.tick();
    }

    pub fn orders(&self) -> Queue {
        self.depot.queue("orders")
    }

    pub fn send(&self, queue: &str, message: Message) -> u64 {
        send(&self.outgoing.to(queue).unwrap(), message)
    }

    /// Sends in a transaction.
    pub fn commit(&self, queue: &str, message: Message) -> u64 {
        let mut transaction = self.shop.store.transaction();
        transaction.send(&self.outgoing.to(queue).unwrap(), message);
        transaction.commit().wait().unwrap()[0].id
    }

    pub fn envelopes(&self) -> Vec<Envelope> {
        self.outgoing.take(100, NOW).wait().unwrap()
    }

    pub fn second_receipts(&self) -> Vec<Receipt> {
        self.depot.tick();
        self.incoming.take(100, NOW).wait().unwrap()
    }

    pub fn accept(&self, envelopes: &[Envelope]) -> Vec<Receipt> {
        let carried = envelopes.iter().map(|envelope| Envelope::from_bytes(&envelope.to_bytes()).unwrap());
        self.depot.store.accept(carried).wait().unwrap()
    }

    pub fn acknowledge(&self, receipts: &[Receipt]) -> Vec<Envelope> {
        let carried = receipts.iter().map(|receipt| Receipt::from_bytes(&receipt.to_bytes()).unwrap());
        self.shop.store.acknowledge(carried).wait().unwrap()
    }

    /// Carries the envelopes there and their receipts back.
    pub fn carry(&self) -> Vec<Verdict> {
        let receipts = self.accept(&self.envelopes());
        assert_eq!(self.acknowledge(&receipts), []);
        verdicts(&receipts)
    }

    /// Carries the second receipts back and the thanks there.
    pub fn carry_back(&self) -> Vec<Verdict> {
        let receipts = self.second_receipts();
        assert_eq!(self.accept(&self.acknowledge(&receipts)), []);
        verdicts(&receipts)
    }

    pub fn outgoing_stats(&self) -> QueueStats {
        stats(self.outgoing.queue())
    }

    pub fn incoming_stats(&self) -> QueueStats {
        incoming_stats(&self.depot.store)
    }

    #[track_caller]
    pub fn assert_settled(&self) {
        assert_eq!(self.outgoing_stats().held, Held::default());
        assert_eq!(self.incoming_stats().held, Held::default());
    }

    pub fn dead_letters(&self) -> Vec<(String, DeadLetterReason)> {
        reasons(&self.shop.store.dead_letters())
    }

    pub fn transactional_dead_letters(&self) -> Vec<(String, DeadLetterReason)> {
        reasons(&self.shop.store.transactional_dead_letters())
    }
}

pub fn incoming_stats(store: &Store) -> QueueStats {
    store.stats().wait().unwrap().queues.into_iter().find(|queue| queue.kind == QueueKind::Incoming).unwrap()
}

/// A message with its text as body and as label.
pub fn message(text: &str) -> Message {
    Message::new(text.to_owned()).label(text)
}

#[track_caller]
pub fn send(queue: &Queue, message: Message) -> u64 {
    queue.send(message).wait().unwrap().id
}

pub fn stats(queue: &Queue) -> QueueStats {
    queue.stats().wait().unwrap()
}

pub fn verdicts(receipts: &[Receipt]) -> Vec<Verdict> {
    receipts.iter().map(Receipt::verdict).collect()
}

pub fn causes(story: &Story) -> Vec<Cause> {
    story.events.iter().map(|event| event.cause).collect()
}

pub fn text(message: &StoredMessage) -> String {
    String::from_utf8(message.body().to_vec()).unwrap()
}

/// The ready messages.
pub fn browse(queue: &Queue) -> Result<Vec<StoredMessage>> {
    let (mut messages, mut next) = (Vec::new(), Some(Browse::new()));
    while let Some(browse) = next {
        let page = queue.browse(browse).wait()?;
        messages.extend(page.messages);
        next = page.next;
    }
    Ok(messages)
}

pub fn bodies(queue: &Queue) -> Vec<String> {
    browse(queue).unwrap().iter().map(text).collect()
}

pub fn reasons(queue: &Queue) -> Vec<(String, DeadLetterReason)> {
    let explained =
        |message: &StoredMessage| (text(message), message.dead_lettered().unwrap().reason.clone());
    browse(queue).unwrap().iter().map(explained).collect()
}

pub fn refused(text: &str, refusal: Refusal) -> (String, DeadLetterReason) {
    (text.to_owned(), DeadLetterReason::Refused(refusal))
}

#[track_caller]
pub fn take(queue: &Queue) -> Delivery {
    queue.receiver("worker").receive(NOW).wait().unwrap().expect("a message is ready")
}

/// Receives and completes all that is ready, and gives the bodies.
pub fn drain(queue: &Queue) -> Vec<String> {
    let deliveries = queue.receiver("worker").receive_batch(usize::MAX, NOW).wait().unwrap();
    deliveries.iter().for_each(|delivery| delivery.complete().wait().unwrap());
    deliveries.iter().map(|delivery| text(delivery)).collect()
}
