//! A store on a simulated disk and a manual clock, and the ways in which a scenario is interrupted.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};
use std::time::{Duration, SystemTime};

use restante::simulation::{self, Fault, SimulatedDisk};
pub use restante::{
    Browse, DeadLetterReason, Delivery, Error, ManualClock, Message, MessageState, Options, Pending, Queue,
    QueueOptions, QueueStats, QuotaUnit, Receive, Receiver, Requirement, Settlement, Store, StoredMessage,
    Traffic,
};
use restante::{Cause, Find, Story, Trace};

use crate::gate::Gates;
pub use crate::waiting::eventually;

pub const NOW: Duration = Duration::ZERO;
pub const FOR_EVER: Duration = Duration::MAX;
pub const HOUR: Duration = seconds(3600);
pub const YEAR: Duration = seconds(365 * 24 * 3600);
pub const NOTHING: [&str; 0] = [];
const SEGMENT_BYTES: u32 = 64 << 10;
/// The clock is read rounded down, so a deadline lies this much later, and is never early.
pub const TICK: Duration = Duration::from_millis(1);
/// How late a timer may be.
const TIMER_SLACK: Duration = Duration::from_millis(10);

pub const fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Asserts that a result is an error that matches the pattern.
macro_rules! assert_fails {
    ($result:expr, $($pattern:tt)+) => {
        match $result {
            Err(error) => assert!(matches!(&error, $($pattern)+), "another error: {error:?}"),
            Ok(value) => panic!("no error, but {value:?}"),
        }
    };
}
pub(crate) use assert_fails;

/// What befalls a store at each [`World::interrupt`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Plain,
    /// The bodies move into packs, and there is no cache to serve them.
    Compaction,
    Reopen,
    PowerCut,
    /// So the state comes from a checkpoint, where the other restarts replay it.
    CompactionAndPowerCut,
}

pub fn each_way(scenario: impl Fn(&mut World)) {
    in_ways(&[Way::Plain, Way::Compaction, Way::Reopen, Way::PowerCut, Way::CompactionAndPowerCut], scenario);
}

/// For scenarios whose locks, receivers or express messages must outlast the interruption.
pub fn each_way_without_restart(scenario: impl Fn(&mut World)) {
    in_ways(&[Way::Plain, Way::Compaction], scenario);
}

pub fn each_restart(scenario: impl Fn(&mut World)) {
    in_ways(&[Way::Reopen, Way::PowerCut, Way::CompactionAndPowerCut], scenario);
}

pub fn in_ways(ways: &[Way], scenario: impl Fn(&mut World)) {
    for &way in ways {
        println!("{way:?}");
        let mut world = World::new(way);
        scenario(&mut world);
        world.check_accounts();
        assert_eq!(world.take_reports(), NOTHING);
    }
}

pub struct World {
    pub store: Store,
    pub clock: ManualClock,
    pub disk: SimulatedDisk,
    pub gates: Gates,
    /// For the next open.
    pub options: Options,
    pub way: Way,
    reports: Arc<Mutex<Vec<String>>>,
}

impl World {
    pub fn new(way: Way) -> World {
        let options = Options::new().segment_bytes(SEGMENT_BYTES);
        let cold = matches!(way, Way::Compaction | Way::CompactionAndPowerCut);
        World::with(way, if cold { options.cache_bytes(0) } else { options })
    }

    pub fn with(way: Way, options: Options) -> World {
        let clock = ManualClock::new(SystemTime::UNIX_EPOCH + seconds(1_800_000_000));
        let reports = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&reports);
        let options =
            options.clock(clock.clone()).on_error(move |error| sink.lock().unwrap().push(error.to_string()));
        let (disk, gates) = (SimulatedDisk::new(way as u64), Gates::default());
        let store = simulation::open_on(&options, gates.before(&disk)).unwrap();
        World { store, clock, disk, gates, options, way, reports }
    }

    /// Creates "orders", the queue that most scenarios are about.
    pub fn create(&self, options: QueueOptions) -> Queue {
        self.create_named("orders", options)
    }

    pub fn create_named(&self, name: &str, options: QueueOptions) -> Queue {
        self.store.create_queue(name, options).wait().unwrap()
    }

    /// Creates "orders" with these messages, and gives their ids too.
    pub fn filled<const N: usize>(&self, options: QueueOptions, bodies: [&str; N]) -> (Queue, [u64; N]) {
        let queue = self.create(options);
        let ids = bodies.map(|body| send(&queue, message(body)));
        (queue, ids)
    }

    pub fn queue(&self, name: &str) -> Queue {
        self.store.queue(name).unwrap()
    }

    /// Interrupts the store in this world's way, and gives a handle to "orders" that works afterwards.
    pub fn interrupt(&mut self) -> Queue {
        self.interrupt_store();
        self.queue("orders")
    }

    pub fn interrupt_store(&mut self) {
        if matches!(self.way, Way::Compaction | Way::CompactionAndPowerCut) {
            self.compact();
        }
        match self.way {
            Way::Plain | Way::Compaction => {}
            Way::Reopen => self.reopen(),
            Way::PowerCut | Way::CompactionAndPowerCut => self.cut_power(),
        }
        self.check_accounts();
    }

    pub fn reopen(&mut self) {
        self.store.close().unwrap();
        self.open();
    }

    pub fn cut_power(&mut self) {
        self.cut_power_and(|| {});
    }

    /// `afterwards` runs once nothing can reach the disk any more.
    pub fn cut_power_and(&mut self, afterwards: impl FnOnce()) {
        let reports = self.reports.lock().unwrap().len();
        self.disk = self.disk.restart(Fault::PowerCut);
        afterwards();
        // It only ends the dead store's threads, and what they have to say is of no interest.
        let _ = self.store.close();
        self.reports.lock().unwrap().truncate(reports);
        self.open();
    }

    /// Stops the store, by a power cut or a close, and opens it again after something has befallen the clock.
    pub fn restart_after(&mut self, crash: bool, meanwhile: impl FnOnce(&ManualClock)) {
        let clock = self.clock.clone();
        if crash {
            return self.cut_power_and(|| meanwhile(&clock));
        }
        self.store.close().unwrap();
        meanwhile(&clock);
        self.open();
    }

    fn open(&mut self) {
        self.store = simulation::open_on(&self.options, self.gates.before(&self.disk)).unwrap();
    }

    fn compact(&self) {
        let churn = self.create_named("churn", QueueOptions::new());
        for _ in 0..6 {
            send(&churn, Message::new(vec![0; SEGMENT_BYTES as usize / 2]));
            churn.purge().wait().unwrap();
        }
        churn.delete().wait().unwrap();
        self.store.compact().wait().unwrap();
        let stats = self.store.stats().wait().unwrap();
        let held = || stats.queues.iter().map(|queue| queue.held);
        // A segment stays as it is while a damaged message lives in it.
        let movable = held().any(|held| held.total() > 0) && held().all(|held| held.damaged == 0);
        let packs = stats.disk.queue_packs + stats.disk.journal_packs + stats.disk.dead_letter_packs;
        assert!(packs > 0 || !movable, "nothing was compacted: {:?}", stats.disk);
    }

    /// What the store has told its error hook since the last call.
    pub fn take_reports(&self) -> Vec<String> {
        std::mem::take(&mut self.reports.lock().unwrap())
    }

    fn check_accounts(&self) {
        for queue in self.store.stats().wait().unwrap().queues {
            assert_eq!(queue.entered, queue.held.total() + queue.left.total(), "{queue:?}");
        }
    }

    /// Lets so much time pass that a timer of this length must have fired.
    pub fn outlast(&self, duration: Duration) {
        self.clock.advance(duration + TIMER_SLACK);
    }

    /// Asserts that `has_happened` turns true after this time, and not before.
    #[track_caller]
    pub fn assert_takes(&self, duration: Duration, has_happened: impl Fn() -> bool) {
        self.clock.advance(duration - TICK);
        assert!(!has_happened(), "it happened early");
        self.outlast(TICK);
        assert!(has_happened(), "it did not happen in time");
    }
}

pub fn defaults() -> QueueOptions {
    QueueOptions::new()
}

pub fn message(body: &str) -> Message {
    Message::new(body.to_owned())
}

#[track_caller]
pub fn send(queue: &Queue, message: Message) -> u64 {
    queue.send(message).wait().unwrap().id
}

pub fn text(message: &StoredMessage) -> String {
    String::from_utf8(message.body().to_vec()).unwrap()
}

pub fn texts(deliveries: &[Delivery]) -> Vec<String> {
    deliveries.iter().map(|delivery| text(delivery)).collect()
}

#[track_caller]
pub fn stats(queue: &Queue) -> QueueStats {
    queue.stats().wait().unwrap()
}

#[track_caller]
pub fn peek_id(queue: &Queue, id: u64) -> StoredMessage {
    queue.peek_id(id).wait().unwrap()
}

#[track_caller]
pub fn next(receiver: &Receiver) -> Delivery {
    receiver.receive(NOW).wait().unwrap().expect("a message is ready")
}

/// Locks the next message, for a receiver named "worker" that lives as long as the delivery.
#[track_caller]
pub fn take(queue: &Queue) -> Delivery {
    next(&queue.receiver("worker"))
}

#[track_caller]
pub fn take_id(queue: &Queue, id: u64) -> Delivery {
    queue.receiver("worker").receive_id(queue, id, Receive::new()).wait().unwrap()
}

/// Takes the next message and settles it.
#[track_caller]
pub fn settle(queue: &Queue, settlement: Settlement) {
    take(queue).settle(settlement).wait().unwrap();
}

/// Receives and completes all that is ready, and gives the bodies.
#[track_caller]
pub fn drain(queue: &Queue) -> Vec<String> {
    let deliveries = queue.receiver("drain").receive_batch(usize::MAX, NOW).wait().unwrap();
    for completed in deliveries.iter().map(Delivery::complete).collect::<Vec<_>>() {
        completed.wait().unwrap();
    }
    texts(&deliveries)
}

#[track_caller]
pub fn trace(world: &World, find: impl Into<Find>) -> Trace {
    let trace = world.store.trace(find).wait().unwrap();
    assert!(trace.damage.is_empty(), "{trace}");
    trace
}

/// The one story that a search finds.
#[track_caller]
pub fn story(world: &World, find: impl Into<Find>) -> Story {
    let mut trace = trace(world, find);
    assert_eq!(trace.stories.len(), 1, "{trace}");
    trace.stories.remove(0)
}

pub fn causes(story: &Story) -> Vec<Cause> {
    story.events.iter().map(|event| event.cause).collect()
}

/// Polls once. If the result has come, it is lost.
pub fn is_waiting<T>(pending: &mut Pending<T>) -> bool {
    Pin::new(pending).poll(&mut Context::from_waker(Waker::noop())).is_pending()
}

/// The result of a call that must end without further help.
#[track_caller]
pub fn outcome<T>(mut pending: Pending<T>) -> restante::Result<T> {
    let mut result = None;
    eventually(|| {
        if let std::task::Poll::Ready(ready) =
            Pin::new(&mut pending).poll(&mut Context::from_waker(Waker::noop()))
        {
            result = Some(ready);
        }
        result.is_some()
    });
    result.unwrap()
}
