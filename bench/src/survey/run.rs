//! One run of one contestant: the flows, written once over a [`Link`], on threads or on tasks.

use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use tokio::runtime::Runtime;

use super::audit::{Audit, Pool};
use super::cases::{Feature, Flow, Trial};
use crate::contestants::Batch;

/// How long one receive waits for a message.
pub const WAIT: Duration = Duration::from_millis(50);
/// How long a client goes on asking for a message that must come.
pub const PATIENCE: Duration = Duration::from_secs(60);
const STOCK_BATCH_SIZE_MIN: usize = 100;

/// One client's way to a contestant. Each call is confirmed when its future ends.
pub trait Link: Send {
    fn send(&mut self, batch: &Batch) -> impl Future<Output = Result<()>> + Send;

    /// Locks up to `count` messages, and hands their bodies to `audit`. It may give up after [`WAIT`].
    fn receive(&mut self, count: usize, audit: &mut Audit) -> impl Future<Output = Result<()>> + Send;

    /// Makes the last `count` that it has locked come again, in the way of the work's feature.
    fn give_back(&mut self, _count: usize) -> impl Future<Output = Result<()>> + Send {
        async { bail!("this interface gives no message back") }
    }

    /// Renews all its locks.
    fn renew(&mut self) -> impl Future<Output = Result<()>> + Send {
        async { bail!("this interface renews no lock") }
    }

    /// Completes all that it has locked.
    fn complete(&mut self) -> impl Future<Output = Result<()>> + Send;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Stock,
    Timed,
}

/// What is done between opening a contestant and closing it.
pub struct Run<'a> {
    pub trial: &'a Trial,
    pub pool: &'a Arc<Pool>,
    pub phases: &'a [Phase],
    pub duration: Duration,
}

impl Run<'_> {
    /// Gives messages a second. The links must block, and never leave a future pending.
    pub fn on_threads(&self, links: Vec<impl Link>) -> Result<f64> {
        self.play(links, |clients, phase, start| {
            thread::scope(|scope| {
                let spawn = |client: Client<_>| scope.spawn(move || run_blocking(client.play(phase, start)));
                let threads: Vec<_> = clients.into_iter().map(spawn).collect();
                let join = |thread: thread::ScopedJoinHandle<'_, _>| thread.join();
                threads
                    .into_iter()
                    .map(|thread| join(thread).unwrap_or_else(|panic| resume_unwind(panic)))
                    .collect()
            })
        })
    }

    /// Gives messages a second.
    pub fn on_tasks(&self, runtime: &Runtime, links: Vec<impl Link + 'static>) -> Result<f64> {
        self.play(links, |clients, phase, start| {
            let tasks: Vec<_> =
                clients.into_iter().map(|client| runtime.spawn(client.play(phase, start))).collect();
            tasks.into_iter().map(|task| runtime.block_on(task)?).collect()
        })
    }

    fn play<L: Link>(
        &self,
        links: Vec<L>,
        all_at_once: impl Fn(Vec<Client<L>>, Phase, Instant) -> Result<Vec<Client<L>>>,
    ) -> Result<f64> {
        let Trial { work, shape, .. } = self.trial;
        let traffic = Arc::new(Traffic { producers: (shape.clients / 2).into(), in_queue: 0.into() });
        let stock_batch_size = shape.batch_size.max(STOCK_BATCH_SIZE_MIN);
        let stock_batches = work.stock.div_ceil(shape.clients * stock_batch_size);
        let batches = |number, size| self.pool.batches(number, shape.clients, size);
        let clients = links.into_iter().enumerate().map(|(number, link)| Client {
            link,
            is_producer: number.is_multiple_of(2),
            flow: work.flow,
            feature: work.feature,
            duration: self.duration,
            batches: batches(number, shape.batch_size),
            stock: if work.stock > 0 { batches(number, stock_batch_size) } else { Vec::new() },
            stock_batches,
            audit: Audit::new(self.pool),
            traffic: Arc::clone(&traffic),
            balance: 0,
            completed: 0,
            busy: Duration::ZERO,
        });
        let mut clients: Vec<_> = clients.collect();
        for phase in self.phases {
            clients = all_at_once(clients, *phase, Instant::now() + self.trial.warm_up(self.duration))?;
        }
        // Clients may share a queue, so only the sum comes to zero, and only if no stock is left.
        let balance = clients.iter().map(|client| client.balance).fold(0, u64::wrapping_add);
        ensure!(work.stock > 0 || balance == 0, "other bodies were received than sent");
        let completed: usize = clients.iter().map(|client| client.completed).sum();
        Ok(completed as f64
            / clients.iter().map(|client| client.busy).max().unwrap_or_default().as_secs_f64())
    }
}

fn run_blocking<T>(work: impl Future<Output = T>) -> T {
    match pin!(work).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => unreachable!("a link on a thread blocks"),
    }
}

/// Tells the consumers of [`Flow::Split`] when they are done.
struct Traffic {
    producers: AtomicUsize,
    in_queue: AtomicUsize,
}

struct Client<L> {
    link: L,
    /// In [`Flow::Split`], each producer is followed by a consumer.
    is_producer: bool,
    flow: Flow,
    feature: Feature,
    duration: Duration,
    batches: Vec<(Batch, u64)>,
    stock: Vec<(Batch, u64)>,
    stock_batches: usize,
    audit: Audit,
    traffic: Arc<Traffic>,
    /// The digest of what it has sent, less that of what it has completed.
    balance: u64,
    /// The messages that it has completed since the warm-up, and the time until the last of them.
    completed: usize,
    busy: Duration,
}

impl<L: Link> Client<L> {
    async fn play(mut self, phase: Phase, start: Instant) -> Result<Self> {
        match (phase, self.flow) {
            (Phase::Stock, _) => {
                for turn in 0..self.stock_batches {
                    self.link.send(&self.stock[turn % self.stock.len()].0).await?;
                }
            }
            (Phase::Timed, Flow::Cycle) => self.cycle(start).await?,
            (Phase::Timed, Flow::Split) if self.is_producer => self.produce(start).await?,
            (Phase::Timed, Flow::Split) => self.consume(start).await?,
            (Phase::Timed, Flow::Drain | Flow::ColdDrain) => self.drain(start).await?,
        }
        Ok(self)
    }

    async fn cycle(&mut self, start: Instant) -> Result<()> {
        let mut turn = 0;
        while self.busy < self.duration {
            self.send(turn).await?;
            self.fill_batch().await?;
            if let count @ 1.. = self.feature.given_back(self.batch_size(), turn) {
                self.link.give_back(count).await?;
                self.audit.give_back(count);
                self.fill_batch().await?;
            }
            if self.feature == Feature::Renew {
                self.link.renew().await?;
            }
            self.complete(start).await?;
            turn += 1;
        }
        Ok(())
    }

    async fn produce(&mut self, start: Instant) -> Result<()> {
        let mut turn = 0;
        while turn == 0 || start.elapsed() < self.duration {
            self.traffic.in_queue.fetch_add(self.batch_size(), SeqCst);
            self.send(turn).await?;
            turn += 1;
        }
        self.traffic.producers.fetch_sub(1, SeqCst);
        Ok(())
    }

    async fn consume(&mut self, start: Instant) -> Result<()> {
        while self.traffic.producers.load(SeqCst) > 0 || self.traffic.in_queue.load(SeqCst) > 0 {
            self.link.receive(self.batch_size(), &mut self.audit).await?;
            if self.audit.held() == 0 {
                ensure!(start.elapsed() < self.duration + PATIENCE, "a message that was sent did not come");
            } else {
                self.traffic.in_queue.fetch_sub(self.audit.held(), SeqCst);
                self.complete(start).await?;
            }
        }
        Ok(())
    }

    async fn drain(&mut self, start: Instant) -> Result<()> {
        let share = self.stock_batches * self.stock[0].0.len();
        while self.busy < self.duration && self.completed + self.batch_size() <= share {
            self.fill_batch().await?;
            self.complete(start).await?;
        }
        Ok(())
    }

    fn batch_size(&self) -> usize {
        self.batches[0].0.len()
    }

    async fn send(&mut self, turn: usize) -> Result<()> {
        let (batch, digest) = &self.batches[turn % self.batches.len()];
        self.balance = self.balance.wrapping_add(*digest);
        self.link.send(batch).await
    }

    /// Receives until it holds a whole batch.
    async fn fill_batch(&mut self) -> Result<()> {
        let mut short_since = None;
        loop {
            self.link.receive(self.batch_size() - self.audit.held(), &mut self.audit).await?;
            if self.audit.held() >= self.batch_size() {
                return Ok(());
            }
            let waited = short_since.get_or_insert_with(Instant::now).elapsed();
            ensure!(waited < PATIENCE, "a message that was sent did not come");
        }
    }

    async fn complete(&mut self, start: Instant) -> Result<()> {
        let count = self.audit.held();
        self.balance = self.balance.wrapping_sub(self.audit.complete()?);
        self.link.complete().await?;
        if let Some(busy) = Instant::now().checked_duration_since(start) {
            (self.completed, self.busy) = (self.completed + count, busy);
        }
        Ok(())
    }
}
