//! The floor and the peers, on threads. Each makes as many durable writes as the work needs, of as many bytes.

use std::path::Path;
use std::sync::mpsc;

use anyhow::{Context, Result};
use bytes::Bytes;

use crate::contestants::{Batch, Client, Open, Pile, Store, Workload};
use crate::survey::audit::Audit;
use crate::survey::cases::{Feature, Flow, Interface, Trial};
use crate::survey::run::{Link, PATIENCE, Run, WAIT};
use crate::system::flush_filesystem;

/// How many batches a producer may be ahead of its consumer.
const LEAD_MAX: usize = 64;

type Lane<'a> = Box<dyn Client + 'a>;

pub fn run(folder: &Path, run: &Run<'_>, open: Open<dyn Store>) -> Result<f64> {
    let Trial { work, shape, .. } = run.trial;
    let store = open(
        folder,
        Workload {
            clients: shape.clients,
            batch_size: shape.batch_size,
            body_bytes: run.pool.bodies[0].len(),
            pile: if work.stock > 0 { Pile::Drained } else { Pile::None },
        },
    )?;
    // Prefilled files may still be dirty, and their first sync would fall into the timed window.
    flush_filesystem(folder)?;
    let mut numbers = 0..;
    let mut lanes = |count: usize| -> Result<Vec<Lane<'_>>> {
        numbers.by_ref().take(count).map(|number| store.client(number)).collect()
    };
    if work.flow == Flow::Split {
        let pairs = (0..shape.clients / 2).map(|_| Ok(Partner::pair(lanes(LEAD_MAX)?)));
        return run.on_threads(pairs.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect());
    }
    let is_replicated = run.trial.interfaces[0] == Interface::Replicated;
    let links = (0..shape.clients).map(|client| {
        let (mut queues, aside) = (lanes(run.trial.queues_of(client).len())?, lanes(1)?.remove(0));
        fastrand::shuffle(&mut queues);
        let marks = Marks { lane: aside, mark: Batch::from([Bytes::from_static(&[0; 8])]), is_held: false };
        Ok(Rival {
            feature: work.feature,
            is_replicated,
            lanes: queues,
            lane: 0,
            marks,
            sent: None,
            is_given_back: false,
        })
    });
    run.on_threads(links.collect::<Result<_>>()?)
}

/// Small durable writes, for the steps that a contestant has no call for: a send and its completion in turn.
struct Marks<'a> {
    lane: Lane<'a>,
    mark: Batch,
    is_held: bool,
}

impl Marks<'_> {
    fn write(&mut self) -> Result<()> {
        self.is_held = !self.is_held;
        if self.is_held {
            return self.lane.send(&self.mark);
        }
        self.lane.receive(1, &mut |_| {})?;
        self.lane.complete()
    }
}

struct Rival<'a> {
    feature: Feature,
    is_replicated: bool,
    /// One for each of its queues.
    lanes: Vec<Lane<'a>>,
    lane: usize,
    marks: Marks<'a>,
    /// The last batch, from which it takes what was given back.
    sent: Option<Batch>,
    is_given_back: bool,
}

impl Link for Rival<'_> {
    async fn send(&mut self, batch: &Batch) -> Result<()> {
        self.lane = (self.lane + 1) % self.lanes.len();
        let lane = &mut self.lanes[self.lane];
        lane.send(batch)?;
        // These store each body a second time.
        if matches!(self.feature, Feature::Trigger | Feature::Transfer) {
            lane.receive(batch.len(), &mut |_| {})?;
            lane.send(batch)?;
        }
        if self.feature == Feature::Transfer {
            self.marks.write()?;
        }
        self.sent = Some(batch.clone());
        Ok(())
    }

    async fn receive(&mut self, count: usize, audit: &mut Audit) -> Result<()> {
        if std::mem::take(&mut self.is_given_back) {
            let sent = self.sent.as_ref().context("nothing was sent")?;
            sent[sent.len() - count..].iter().for_each(|body| audit.receive(body));
            return Ok(());
        }
        self.lanes[self.lane].receive(count, &mut |body| audit.receive(body))
    }

    async fn give_back(&mut self, _count: usize) -> Result<()> {
        self.is_given_back = true;
        // The redrive is a write of its own.
        let writes = if self.feature == Feature::DeadLetter { 2 } else { 1 };
        (0..writes).try_for_each(|_| self.marks.write())
    }

    /// Only a group's locks outlast the process that gave them.
    async fn renew(&mut self) -> Result<()> {
        if self.is_replicated { self.marks.write() } else { Ok(()) }
    }

    async fn complete(&mut self) -> Result<()> {
        self.lanes[self.lane].complete()
    }
}

/// A producer or its consumer. Lanes go round between them: full to the one, and empty to the other.
struct Partner<'a> {
    from_other: mpsc::Receiver<Lane<'a>>,
    to_other: mpsc::Sender<Lane<'a>>,
    held: Option<Lane<'a>>,
}

impl<'a> Partner<'a> {
    fn pair(lanes: Vec<Lane<'a>>) -> [Partner<'a>; 2] {
        let ((to_producer, empty), (to_consumer, full)) = (mpsc::channel(), mpsc::channel());
        let consumer = Partner { from_other: full, to_other: to_producer, held: None };
        lanes.into_iter().for_each(|lane| consumer.pass(lane));
        [Partner { from_other: empty, to_other: to_consumer, held: None }, consumer]
    }

    fn pass(&self, lane: Lane<'a>) {
        // If the other is gone, its own error ends the run.
        let _ = self.to_other.send(lane);
    }
}

impl Link for Partner<'_> {
    async fn send(&mut self, batch: &Batch) -> Result<()> {
        let mut lane = self.from_other.recv_timeout(PATIENCE)?;
        lane.send(batch).map(|()| self.pass(lane))
    }

    async fn receive(&mut self, count: usize, audit: &mut Audit) -> Result<()> {
        self.held = self.from_other.recv_timeout(WAIT).ok();
        self.held.iter_mut().try_for_each(|lane| lane.receive(count, &mut |body| audit.receive(body)))
    }

    async fn complete(&mut self) -> Result<()> {
        let mut lane = self.held.take().context("nothing is locked")?;
        lane.complete().map(|()| self.pass(lane))
    }
}
