//! The cases of the survey, as data: each is one work, in one shape, through one interface.

use std::time::Duration;

use crate::bodies::Content;

/// What is done to a message besides sending, receiving and completing it.
#[derive(Clone, Copy, PartialEq)]
pub enum Feature {
    Plain,
    /// [`PROPERTIES`] of them, numbers and texts in turn.
    Properties,
    /// Each message has one of [`PRIORITIES`], at random.
    Priorities,
    /// Every other message is abandoned once, which is a third of the deliveries.
    Abandon,
    /// The same, and it comes again after a few milliseconds. A stock keeps receivers busy meanwhile.
    Backoff,
    /// Each lock is renewed once.
    Renew,
    /// One transaction sends, and another receives and completes.
    Transaction,
    ReceiveAndDelete,
    /// Each message is due a few milliseconds after its send. A stock keeps receivers busy meanwhile.
    Schedule,
    TimeToLive,
    /// Each message has a new message id.
    Duplicates,
    /// Each message is dead-lettered, redriven, and received again.
    DeadLetter,
    Journal,
    /// Each message is deferred, and received again by id.
    Defer,
    /// A peek, or a browse of a batch, comes before each receive.
    Peek,
    /// A put, a get and a delete, in place of the three calls for a message.
    Keys,
    /// Each message matches the range filter of one among [`SUBSCRIPTIONS`].
    Topic,
    Forward,
    /// Each send is a new session, which is accepted and closed.
    Sessions,
    /// A retrieving trigger sends each body on to the queue that is received from.
    Trigger,
    /// The sender carries envelopes and receipts between two stores, as bytes.
    Transfer,
    Express,
}

pub const PRIORITIES: u32 = 1_000_000;
pub const PROPERTIES: usize = 32;
pub const PROPERTY_TEXT: &str = "twelve bytes";
pub const SUBSCRIPTIONS: usize = 16;
/// The length of a message id, a session id or a key.
pub const NAME_BYTES: usize = 16;

pub fn queue_name(number: usize) -> String {
    format!("orders-{number}")
}

pub fn property_name(number: usize) -> String {
    format!("property_{number:02}")
}

impl Feature {
    /// The bytes that a message carries beside its body. The floor and the peers add them to theirs.
    pub fn extra_bytes(self) -> usize {
        match self {
            Feature::Properties => {
                PROPERTIES * property_name(0).len()
                    + PROPERTIES / 2 * (size_of::<i64>() + PROPERTY_TEXT.len())
            }
            Feature::Priorities => size_of::<u32>(),
            Feature::Schedule | Feature::TimeToLive => size_of::<u64>(),
            Feature::Duplicates | Feature::Sessions | Feature::Keys => NAME_BYTES,
            Feature::Topic => property_name(0).len() + size_of::<i64>(),
            _ => 0,
        }
    }

    /// How many messages of a client's batch go back after their first delivery.
    pub fn given_back(self, batch_size: usize, turn: usize) -> usize {
        match self {
            Feature::Abandon | Feature::Backoff => (batch_size + turn % 2) / 2,
            Feature::DeadLetter | Feature::Defer => batch_size,
            _ => 0,
        }
    }

    /// Whether a server offers it only through the options of a queue.
    pub fn is_beyond_beanstalkd(self) -> bool {
        use Feature::*;
        matches!(self, TimeToLive | Journal | Topic | Forward)
    }

    /// Whether the peers, which are ranges of keys with atomic batches, do the same work.
    fn has_peers(self) -> bool {
        use Feature::*;
        matches!(self, Plain | Properties | Abandon | Transaction | ReceiveAndDelete | Keys)
    }
}

/// What the clients do while they are timed.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    /// Each sends, receives and completes, over and over.
    Cycle,
    /// Half of them send, and the others wait for messages and complete them.
    Split,
    /// They receive and complete the stock.
    Drain,
    /// The same, after a reopening with the page cache dropped.
    ColdDrain,
}

#[derive(Clone, Copy)]
pub struct Work {
    pub feature: Feature,
    pub flow: Flow,
    pub content: Content,
    pub body_bytes: usize,
    pub queues: usize,
    /// How many messages are sent before the clock starts.
    pub stock: usize,
    /// The kernel refuses io_uring and O_DIRECT.
    pub refused: bool,
}

const PLAIN: Work = Work {
    feature: Feature::Plain,
    flow: Flow::Cycle,
    content: Content::Random,
    body_bytes: 256,
    queues: 1,
    stock: 0,
    refused: false,
};
const COLD: Work = Work { flow: Flow::ColdDrain, stock: 400_000, ..PLAIN };

const fn with(feature: Feature) -> Work {
    Work { feature, ..PLAIN }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Interface {
    Blocking,
    Async,
    Cli,
    Server,
    Replicated,
}

use Interface::{Async, Blocking, Cli, Replicated, Server};

impl Interface {
    fn offers(self, work: Work) -> bool {
        use Feature::*;
        match (self, work.feature) {
            (Blocking | Async, _) => true,
            // A server's trigger runs a program, which cannot send in the trigger's transaction.
            (_, ReceiveAndDelete | Trigger | Transfer) => false,
            // One process writes at a time. The next begins cold, and discards what was express.
            (Cli, Plain) => !matches!(work.flow, Flow::Split | Flow::Drain),
            (Cli, feature) => !matches!(feature, Backoff | Renew | Defer | Keys | Express),
            (Server, feature) => !matches!(
                feature,
                Properties | Backoff | Transaction | Duplicates | Keys | Sessions | Express
            ),
            (Replicated, feature) => feature != Sessions,
        }
    }
}

/// Each runs through every interface that offers it.
const WORKS: &[(&str, Work)] = &[
    ("plain", PLAIN),
    ("empty", Work { body_bytes: 0, ..PLAIN }),
    ("40-bytes", Work { body_bytes: 40, ..PLAIN }),
    ("8-mib", Work { body_bytes: 8 << 20, ..PLAIN }),
    ("text", Work { content: Content::Text, body_bytes: 4096, ..PLAIN }),
    ("properties", with(Feature::Properties)),
    ("queues", Work { queues: 100_000, ..PLAIN }),
    ("priorities", with(Feature::Priorities)),
    // The bodies are small, so that a million fit in the cache and the floor need not read them.
    (
        "priority-backlog",
        Work { flow: Flow::Drain, stock: 1_000_000, body_bytes: 16, ..with(Feature::Priorities) },
    ),
    ("warm", Work { flow: Flow::Drain, stock: 200_000, ..PLAIN }),
    ("cold", COLD),
    ("split", Work { flow: Flow::Split, ..PLAIN }),
    ("abandon", with(Feature::Abandon)),
    ("backoff", Work { stock: 40_000, ..with(Feature::Backoff) }),
    ("renew", with(Feature::Renew)),
    ("refused", Work { refused: true, ..PLAIN }),
    ("refused-cold", Work { refused: true, ..COLD }),
    ("transaction", with(Feature::Transaction)),
    ("receive-and-delete", with(Feature::ReceiveAndDelete)),
    ("schedule", Work { stock: 40_000, ..with(Feature::Schedule) }),
    ("time-to-live", with(Feature::TimeToLive)),
    ("duplicates", with(Feature::Duplicates)),
    ("dead-letter", with(Feature::DeadLetter)),
    ("journal", with(Feature::Journal)),
    ("defer", with(Feature::Defer)),
    ("peek", with(Feature::Peek)),
    ("keys", with(Feature::Keys)),
    ("topic", with(Feature::Topic)),
    ("forward", with(Feature::Forward)),
    ("sessions", with(Feature::Sessions)),
    ("trigger", with(Feature::Trigger)),
    ("transfer", with(Feature::Transfer)),
    ("express", with(Feature::Express)),
];

#[derive(Clone, Copy)]
pub struct Shape {
    name: &'static str,
    pub clients: usize,
    pub batch_size: usize,
}

const SINGLE: Shape = Shape { name: "single", clients: 8, batch_size: 1 };
const BATCH: Shape = Shape { name: "batch", clients: 2, batch_size: 100 };
/// The program makes its own batches of what it reads and prints.
const STREAM: Shape = Shape { name: "batch", clients: 1, batch_size: 1000 };

/// The interfaces of a line are held against the same runs of the floor and the peers.
const LINEUPS: &[(&[Interface], Shape)] = &[
    (&[Blocking, Async], SINGLE),
    (&[Blocking, Async], BATCH),
    (&[Cli], STREAM),
    (&[Server], SINGLE),
    (&[Server], BATCH),
    (&[Replicated], SINGLE),
    (&[Replicated], BATCH),
];

/// Large bodies make for smaller batches, and then for fewer clients.
const BATCH_BYTES_MAX: usize = 16 << 20;
const IN_FLIGHT_BYTES_MAX: usize = 32 << 20;
/// The shortest that a server knows. It takes a large stock to keep its workers busy meanwhile.
pub const JOB_DELAY_SECONDS: u32 = 1;
const SERVER_SCHEDULE_STOCK: usize = 400_000;

/// The cases that share a floor and peers.
#[derive(Clone)]
pub struct Trial {
    work_name: &'static str,
    pub work: Work,
    pub shape: Shape,
    pub interfaces: Vec<Interface>,
    /// What counts of messages and queues are divided by.
    pub scale: usize,
}

impl Trial {
    pub fn name(&self, interface: Interface) -> String {
        let interface = match interface {
            Blocking => "blocking",
            Async => "async",
            Cli => "cli",
            Server => "server",
            Replicated => "replicated",
        };
        format!("{interface}/{}/{}", self.work_name, self.shape.name)
    }

    /// The numbers of the queues that a client takes its turns at, in no order.
    pub fn queues_of(&self, client: usize) -> Vec<usize> {
        let mut share: Vec<_> =
            (client % self.work.queues..self.work.queues).step_by(self.shape.clients).collect();
        fastrand::shuffle(&mut share);
        share
    }

    /// How long the clients work before the clock starts, if it then runs for `duration`.
    pub fn warm_up(&self, duration: Duration) -> Duration {
        match self.work.flow {
            // It would use up the stock, and warm what should be cold.
            Flow::Drain | Flow::ColdDrain => Duration::ZERO,
            // Until the stock has fallen due.
            _ if has_delayed_jobs(&self.interfaces, self.work) => {
                Duration::from_secs(JOB_DELAY_SECONDS.into())
            }
            Flow::Cycle | Flow::Split => duration / 2,
        }
    }

    pub fn has_beanstalkd(&self) -> bool {
        self.interfaces[0] == Server && !self.work.feature.is_beyond_beanstalkd()
    }

    pub fn has_library_peers(&self) -> bool {
        matches!(self.interfaces[0], Blocking | Async) && self.work.feature.has_peers()
    }
}

fn has_delayed_jobs(interfaces: &[Interface], work: Work) -> bool {
    interfaces == [Server] && work.feature == Feature::Schedule
}

/// Whether `pattern` begins the name, or begins what follows one of its slashes.
pub fn is_chosen_by(name: &str, pattern: &str) -> bool {
    format!("/{name}").contains(&format!("/{pattern}"))
}

pub fn all(scale: usize) -> impl Iterator<Item = Trial> {
    WORKS.iter().flat_map(move |&(work_name, work)| {
        let lineups = LINEUPS.iter().filter(move |(line, _)| line[0].offers(work));
        lineups.map(move |&(interfaces, shape)| {
            let batch_size = shape.batch_size.min(BATCH_BYTES_MAX / work.body_bytes.max(1));
            let clients = shape.clients.min(IN_FLIGHT_BYTES_MAX / (batch_size * work.body_bytes).max(1));
            let stock = if has_delayed_jobs(interfaces, work) { SERVER_SCHEDULE_STOCK } else { work.stock };
            let flow =
                if interfaces == [Cli] && work.flow == Flow::Drain { Flow::ColdDrain } else { work.flow };
            let work =
                Work { flow, stock: stock.div_ceil(scale), queues: work.queues.div_ceil(scale), ..work };
            let shape = Shape { clients, batch_size, ..shape };
            Trial { work_name, work, shape, interfaces: interfaces.to_vec(), scale }
        })
    })
}
