//! One client: its commands are carried out in order, and answered in order.

mod inspecting;
mod producing;
mod reserving;
mod settling;
mod working;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use restante::{Error, Pending, Receiver, Sent, Store, StoredMessage};

use self::settling::{Settling, Verdict};
use crate::command::{self, Command, Unreadable};
use crate::job::Whereabouts;
use crate::reservations::Reservations;
use crate::stats::Totals;
use crate::tubes::{DEFAULT_TUBE, Reference, Tubes};
use crate::wire::{BUFFER_BYTES, End, Wire};

/// What the connections together may hold for commands that are answered together, and the most for one.
const SHARES_BYTES: u64 = 16 << 20;
const SHARE_BYTES_MAX: u64 = 1 << 20;
/// Each command takes memory beyond its bytes, and more together would gain little.
const PUTS_MAX: usize = 4096;
const RESERVES_MAX: usize = 256;

/// What all connections have in common.
pub(crate) struct Shared {
    pub(crate) store: Store,
    pub(crate) tubes: Tubes,
    pub(crate) totals: Totals,
    pub(crate) job_bytes_max: u32,
    pub(crate) may_block: bool,
}

impl Shared {
    fn share_bytes(&self) -> u64 {
        let connections = self.totals.connections.load(Relaxed).max(1);
        (SHARES_BYTES / connections).clamp(BUFFER_BYTES as u64, SHARE_BYTES_MAX)
    }

    /// A lone client has nobody to share a flush with, and a write on this thread spares two hand-overs.
    /// [`let_others_join`] must come first, so that a new client is held up by one flush at most.
    async fn confirm<T>(&self, change: Pending<T>) -> Result<T, Error> {
        if self.may_block && self.totals.connections.load(Relaxed) == 1 {
            change.wait()
        } else {
            change.await
        }
    }
}

/// Why a command was not carried out.
enum Failure {
    /// The client is told this word.
    Refused(&'static str),
    Store(Error),
    Ended(End),
}

const NOT_FOUND: Failure = Failure::Refused("NOT_FOUND");

type Outcome<T = ()> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::Store(error)
    }
}

impl From<End> for Failure {
    fn from(end: End) -> Failure {
        Failure::Ended(end)
    }
}

/// The protocol's nearest word for an error of the store.
fn word_for(error: &Error, client: &str) -> &'static str {
    let word = match error {
        Error::MessageNotFound { .. }
        | Error::QueueNotFound { .. }
        | Error::MessageLocked { .. }
        | Error::LockLost { .. } => return "NOT_FOUND",
        Error::QueueFull { .. } | Error::StoreFull { .. } | Error::LimitExceeded { .. } => "OUT_OF_MEMORY",
        Error::Paused { .. } => "DRAINING",
        _ => {
            tracing::warn!(client, %error, "answered INTERNAL_ERROR");
            return "INTERNAL_ERROR";
        }
    };
    tracing::debug!(client, %error, "answered {word}");
    word
}

/// Lets the other connections that have a command make their calls first, since the first to wait starts the flush.
async fn let_others_join() {
    tokio::task::yield_now().await;
}

/// Adds one to a count for as long as it lives.
struct Counted<'a>(&'a AtomicU64);

impl Counted<'_> {
    fn among(count: &AtomicU64) -> Counted<'_> {
        count.fetch_add(1, Relaxed);
        Counted(count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

struct Connection<'a> {
    shared: &'a Shared,
    /// Under the client's name.
    store: Store,
    wire: Wire,
    receiver: Receiver,
    used: Reference,
    watched: IndexMap<String, Reference>,
    reservations: Reservations,
    // Commands of one kind that came one behind the other are answered together, so three of these four are empty.
    /// All are to the tube that is used.
    puts: Vec<Pending<Sent>>,
    /// Deletes, releases and buries, by job.
    settlings: IndexMap<u64, Settling>,
    /// How long each reserve may wait.
    reserves: Vec<Duration>,
    /// The jobs that `reserve-job` has named.
    claims: IndexSet<u64>,
    as_producer: Option<Counted<'a>>,
    as_worker: Option<Counted<'a>>,
}

pub(crate) async fn serve(shared: &Shared, mut wire: Wire, client: &str, is_welcome: bool) {
    let store = shared.store.acting_as(client);
    let enter = || shared.tubes.enter(&store, DEFAULT_TUBE);
    let entered = match is_welcome {
        true => {
            async { Ok((enter().await?, enter().await?)) }.await.map_err(|error| word_for(&error, client))
        }
        false => Err("OUT_OF_MEMORY"),
    };
    let (used, watched) = match entered {
        Ok(references) => references,
        Err(word) => {
            tracing::warn!(client, is_over_the_limit = !is_welcome, "turned a connection away");
            wire.say(word, &[]);
            let _ = wire.flush().await;
            return;
        }
    };
    let _connected = Counted::among(&shared.totals.connections);
    shared.totals.connections_ever.fetch_add(1, Relaxed);
    used.counts.using.fetch_add(1, Relaxed);
    watched.counts.watching.fetch_add(1, Relaxed);
    let mut connection = Connection {
        receiver: watched.queue.receiver(client),
        watched: IndexMap::from([(DEFAULT_TUBE.to_owned(), watched)]),
        reservations: Reservations::default(),
        puts: Vec::new(),
        settlings: IndexMap::new(),
        reserves: Vec::new(),
        claims: IndexSet::new(),
        as_producer: None,
        as_worker: None,
        shared,
        store,
        wire,
        used,
    };
    tracing::debug!(client, "connected");
    let Err(end) = connection.run().await;
    tracing::debug!(client, ?end, "disconnected");
    connection.finish(end).await;
}

impl Connection<'_> {
    async fn run(&mut self) -> Result<std::convert::Infallible, End> {
        loop {
            let Some(line) = self.wire.take_line() else {
                self.fill().await?;
                continue;
            };
            tracing::trace!(client = self.receiver.name(), line = %line.escape_ascii());
            let outcome = match command::parse(&line) {
                Ok((place, command)) => {
                    self.shared.totals.commands[place].fetch_add(1, Relaxed);
                    self.carry_out(command).await
                }
                Err(Unreadable::Unknown) => Err(Failure::Refused("UNKNOWN_COMMAND")),
                Err(Unreadable::BadFormat) => Err(Failure::Refused("BAD_FORMAT")),
            };
            if let Err(failure) = outcome {
                self.answer_earlier().await?;
                self.answer_failure(failure)?;
            }
            // Commands that are answered at once would otherwise keep the thread from other connections.
            tokio::task::coop::consume_budget().await;
            if self.wire.is_output_full() {
                self.answer_earlier().await?;
                self.wire.flush().await?;
            }
        }
    }

    /// Takes in what else has arrived. If that is nothing, it answers all that has been asked, and waits for more.
    async fn fill(&mut self) -> Result<(), End> {
        if self.wire.fill_at_once(self.shared.share_bytes()) {
            return Ok(());
        }
        self.answer_earlier().await?;
        self.wire.flush().await?;
        self.wire.fill().await
    }

    async fn answer_earlier(&mut self) -> Result<(), End> {
        self.answer_puts().await;
        self.answer_settlings().await?;
        self.answer_reserves().await?;
        self.answer_claims().await
    }

    fn answer_failure(&mut self, failure: Failure) -> Result<(), End> {
        match failure {
            Failure::Refused(word) => self.wire.say(word, &[]),
            Failure::Store(error) => self.wire.say(word_for(&error, self.receiver.name()), &[]),
            Failure::Ended(end) => return Err(end),
        }
        Ok(())
    }

    /// Whether the command can be answered together with those that have no answer yet.
    fn joins_earlier(&self, command: Command<'_>) -> bool {
        match command {
            Command::Put(_) => (1..PUTS_MAX).contains(&self.puts.len()),
            Command::Delete(id) | Command::Release { id, .. } | Command::Bury { id, .. } => {
                !self.settlings.is_empty() && self.is_free_to_settle(id)
            }
            Command::Reserve { .. } => (1..RESERVES_MAX).contains(&self.reserves.len()),
            Command::ReserveJob(id) => {
                (1..RESERVES_MAX).contains(&self.claims.len()) && !self.claims.contains(&id)
            }
            _ => false,
        }
    }

    async fn carry_out(&mut self, command: Command<'_>) -> Outcome {
        if !self.joins_earlier(command) {
            self.answer_earlier().await?;
        }
        match command {
            Command::Put(put) => self.put(put).await,
            Command::Use(name) => self.use_tube(name).await,
            Command::Watch(name) => self.watch(name).await,
            Command::Ignore(name) => self.ignore(name).await,
            Command::Reserve { timeout_seconds } => self.reserve(timeout_seconds),
            Command::ReserveJob(id) => self.claim(id),
            Command::Delete(id) => self.settle(id, Verdict::Delete).await,
            Command::Release { id, priority, delay_seconds } => {
                self.settle(id, Verdict::Release { priority, delay_seconds }).await
            }
            Command::Bury { id, priority } => self.settle(id, Verdict::Bury { priority }).await,
            Command::Touch(id) => self.touch(id).await,
            Command::Kick(bound) => self.kick(bound).await,
            Command::KickJob(id) => self.kick_job(id).await,
            Command::Peek(id) => self.peek(id).await,
            Command::PeekReady => self.show(self.used.queue.peek().await?).await,
            Command::PeekDelayed => self.peek_delayed().await,
            Command::PeekBuried => self.show(self.used.queue.dead_letters().peek().await?).await,
            Command::Stats => self.stats().await,
            Command::StatsJob(id) => self.stats_job(id).await,
            Command::StatsTube(name) => self.stats_tube(name).await,
            Command::ListTubes => self.say_yaml(crate::stats::list(self.shared.tubes.names())).await,
            Command::ListTubeUsed => self.say_using(),
            Command::ListTubesWatched => self.say_yaml(crate::stats::list(self.watched.keys())).await,
            Command::PauseTube { name, seconds } => self.pause_tube(name, seconds).await,
            Command::Quit => Err(self.wire.flush().await.err().unwrap_or(End::Quit).into()),
        }
    }

    /// A worker that only hangs up may have died of its job, so those deliveries count as failed.
    async fn finish(self, end: End) {
        let Connection { shared, receiver, used, watched, .. } = self;
        if end != End::HungUp {
            // If this fails, so has the store, and its next open gives the jobs back.
            let _ = receiver.close().await;
        }
        drop(receiver);
        if end == End::Stopped {
            // The tubes stay, with their pauses, for the clients that come back.
            return;
        }
        used.counts.using.fetch_sub(1, Relaxed);
        for tube in watched.values() {
            tube.counts.watching.fetch_sub(1, Relaxed);
        }
        for left in Vec::from_iter(watched.into_values().chain([used]).map(|tube| shared.tubes.leave(tube))) {
            left.await;
        }
    }

    fn say(&mut self, word: &str, numbers: &[u64]) -> Outcome {
        self.wire.say(word, numbers);
        Ok(())
    }

    async fn say_job(&mut self, word: &str, job: &StoredMessage) -> Outcome {
        self.wire.say(word, &[job.id(), job.body().len() as u64]);
        Ok(self.wire.say_chunk(job.body()).await?)
    }

    async fn enter(&self, name: &str) -> Outcome<Reference> {
        self.shared.tubes.enter(&self.store, name).await.map_err(|error| match error {
            // The store keeps some names for itself.
            Error::NotAllowed { .. } => Failure::Refused("BAD_FORMAT"),
            other => other.into(),
        })
    }

    /// Makes a call on the queue that has the job. One that is buried or kicked meanwhile is looked for again.
    async fn with_job<T, F>(&self, id: u64, call: impl Fn(&Whereabouts) -> F) -> Outcome<(Whereabouts, T)>
    where
        F: Future<Output = restante::Result<T>>,
    {
        let mut expected =
            self.reservations.get(id).and_then(|reserved| self.store.queue(&reserved.tube).ok());
        loop {
            let place = match expected.take().and_then(Whereabouts::of) {
                Some(place) => place,
                None => self.find_job(id).await?,
            };
            match call(&place).await {
                Err(Error::MessageNotFound { .. } | Error::QueueNotFound { .. }) => {}
                answer => return Ok((place, answer?)),
            }
        }
    }

    /// A topic's copies share an id. So one is meant only if it is the only one in a tube that the client uses or watches.
    async fn find_job(&self, id: u64) -> Outcome<Whereabouts> {
        let places = self.store.queues_holding(id).await?.into_iter().filter_map(Whereabouts::of);
        let is_at_hand = |place: &Whereabouts| {
            place.tube() == self.used.queue.name() || self.watched.contains_key(place.tube())
        };
        let (mut at_hand, mut others): (Vec<_>, Vec<_>) = places.partition(is_at_hand);
        match (at_hand.pop(), others.pop()) {
            (Some(place), _) if at_hand.is_empty() => Ok(place),
            (None, Some(place)) if !place.queue.peek_id(id).await.is_ok_and(|job| job.is_copy()) => Ok(place),
            _ => Err(NOT_FOUND),
        }
    }
}
