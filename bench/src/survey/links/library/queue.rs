//! One client's calls on queues, for each feature.

use std::mem;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use restante::{
    Browse, Delivery, Envelope, Outgoing, Queue, Receipt, Receive, Receiver, Redrive, Session, Settlement,
    Store, Token, Transaction,
};

use super::Waiting;
use super::site::Site;
use crate::contestants::Batch;
use crate::survey::audit::Audit;
use crate::survey::cases::Feature;
use crate::survey::links::recipe::{self, Names};
use crate::survey::run::{Link, Run, WAIT};

/// A queue that a client takes its turn at.
struct Lane {
    entrance: Queue,
    queue: Queue,
    receiver: Receiver,
}

pub struct QueueLink {
    store: Store,
    sender: Option<(Store, Outgoing)>,
    waiting: Waiting,
    feature: Feature,
    is_single: bool,
    lanes: Vec<Lane>,
    lane: usize,
    names: Names,
    tokens: Vec<Token>,
    /// The ids of what is locked, where it will be deferred.
    ids: Vec<u64>,
    deferred: Vec<u64>,
    transaction: Option<Transaction>,
    session: Option<Session>,
}

impl QueueLink {
    pub fn new(site: &Site, run: &Run<'_>, client: usize, waiting: Waiting) -> Result<QueueLink> {
        let (work, shape, name) = (run.trial.work, run.trial.shape, format!("client-{client}"));
        let lane = |queue: &Queue| Lane {
            entrance: site.entrance.as_ref().unwrap_or(queue).clone(),
            queue: queue.clone(),
            receiver: queue.receiver(&name),
        };
        let lanes: Vec<_> =
            run.trial.queues_of(client).into_iter().map(|number| lane(&site.queues[number])).collect();
        // The other subscriptions of a topic.
        site.queues[work.queues..].iter().try_for_each(|queue| lanes[0].receiver.watch(queue))?;
        Ok(QueueLink {
            store: site.store.clone(),
            sender: site.sender.clone(),
            waiting,
            feature: work.feature,
            is_single: shape.batch_size == 1,
            lanes,
            lane: 0,
            names: Names::of(client),
            tokens: Vec::new(),
            ids: Vec::new(),
            deferred: Vec::new(),
            transaction: None,
            session: None,
        })
    }

    async fn settle_from(&mut self, first: usize, settlement: Settlement) -> Result<()> {
        let settled = match self.tokens[first..] {
            [token] => self.store.settle(token, settlement),
            ref tokens => self.store.settle_batch(tokens.iter().copied(), settlement),
        };
        self.tokens.truncate(first);
        Ok(self.waiting.on(settled).await?)
    }

    /// Carries `count` messages from the other store to this one.
    async fn transfer(&self, (sender, outgoing): &(Store, Outgoing), mut count: usize) -> Result<()> {
        while count > 0 {
            let taken = self.waiting.on(outgoing.take(count, WAIT)).await?;
            count -= taken.len();
            let envelopes = taken.iter().map(|envelope| Envelope::from_bytes(&envelope.to_bytes()));
            let accepted = self.store.accept(envelopes.collect::<Result<Vec<_>, _>>()?);
            let receipts = self.waiting.on(accepted).await?;
            let receipts = receipts.iter().map(|receipt| Receipt::from_bytes(&receipt.to_bytes()));
            let acknowledged = sender.acknowledge(receipts.collect::<Result<Vec<_>, _>>()?);
            self.waiting.on(acknowledged).await?;
        }
        Ok(())
    }

    async fn peek(&self, count: usize, audit: &mut Audit) -> Result<()> {
        let queue = &self.lanes[self.lane].queue;
        if self.is_single {
            audit.check(self.waiting.on(queue.peek()).await?.context("a peek found nothing")?.body());
        } else {
            let page = self.waiting.on(queue.browse(Browse::new().max_messages(count))).await?;
            ensure!(page.messages.len() == count, "a browse found too few");
            page.messages.iter().for_each(|message| audit.check(message.body()));
        }
        Ok(())
    }

    fn hold(&mut self, deliveries: impl IntoIterator<Item = Delivery>, audit: &mut Audit) {
        for delivery in deliveries {
            audit.receive(delivery.body());
            self.tokens.push(delivery.token());
            if self.feature == Feature::Defer {
                self.ids.push(delivery.id());
            }
        }
    }
}

impl Link for QueueLink {
    async fn send(&mut self, batch: &Batch) -> Result<()> {
        self.lane = (self.lane + 1) % self.lanes.len();
        let (entrance, feature, names) = (&self.lanes[self.lane].entrance, self.feature, &mut self.names);
        let session_id = if feature == Feature::Sessions { names.next() } else { String::new() };
        let mut message = |body: &Bytes| recipe::message(body, feature, names, &session_id);
        match &batch[..] {
            bodies if feature == Feature::Transaction => {
                let mut transaction = self.store.transaction();
                bodies.iter().for_each(|body| transaction.send(entrance, message(body)));
                self.waiting.on(transaction.commit()).await?;
            }
            [body] => _ = self.waiting.on(entrance.send(message(body))).await?,
            bodies => _ = self.waiting.on(entrance.send_batch(bodies.iter().map(message))).await?,
        }
        match &self.sender {
            Some(sender) => self.transfer(sender, batch.len()).await,
            None => Ok(()),
        }
    }

    async fn receive(&mut self, count: usize, audit: &mut Audit) -> Result<()> {
        let (lane, waiting, mut receive) = (&self.lanes[self.lane], self.waiting, Receive::from(WAIT));
        match self.feature {
            Feature::Defer if !self.deferred.is_empty() => {
                let by_id = |id| lane.receiver.receive_id(&lane.queue, id, Receive::new());
                for pending in self.deferred.drain(..).map(by_id).collect::<Vec<_>>() {
                    self.hold([waiting.on(pending).await?], audit);
                }
                return Ok(());
            }
            Feature::Sessions if self.session.is_none() => {
                self.session = waiting.on(lane.queue.accept_next_session(lane.receiver.name(), WAIT)).await?;
                if self.session.is_none() {
                    return Ok(());
                }
            }
            Feature::Transaction => _ = self.transaction.get_or_insert_with(|| self.store.transaction()),
            Feature::ReceiveAndDelete => receive = receive.delete(),
            Feature::Peek => self.peek(count, audit).await?,
            _ => {}
        }
        let receiver = self.session.as_deref().unwrap_or(&lane.receiver);
        if self.is_single {
            let pending = match &mut self.transaction {
                Some(transaction) => transaction.receive(receiver, receive),
                None => receiver.receive(receive),
            };
            self.hold(waiting.on(pending).await?, audit);
        } else {
            let pending = match &mut self.transaction {
                Some(transaction) => transaction.receive_batch(receiver, count, receive),
                None => receiver.receive_batch(count, receive),
            };
            self.hold(waiting.on(pending).await?, audit);
        }
        Ok(())
    }

    async fn give_back(&mut self, count: usize) -> Result<()> {
        let first = self.tokens.len() - count;
        match self.feature {
            Feature::DeadLetter => {
                self.settle_from(first, Settlement::dead_letter("survey", "")).await?;
                let (dead_letters, mut left) = (self.lanes[self.lane].queue.dead_letters(), count as u64);
                // Another client's redrive may take those that this one has seen.
                while left > 0 {
                    left -= self.waiting.on(dead_letters.redrive(Redrive::all().first(left))).await?;
                }
                Ok(())
            }
            Feature::Defer => {
                mem::swap(&mut self.ids, &mut self.deferred);
                self.settle_from(first, Settlement::defer()).await
            }
            _ => self.settle_from(first, Settlement::abandon()).await,
        }
    }

    async fn renew(&mut self) -> Result<()> {
        Ok(self.waiting.on(self.store.renew_batch(self.tokens.iter().copied())).await?)
    }

    async fn complete(&mut self) -> Result<()> {
        if let Some(transaction) = self.transaction.take() {
            self.waiting.on(transaction.commit()).await?;
        } else if self.feature != Feature::ReceiveAndDelete {
            let completed = match self.tokens[..] {
                [token] => self.store.complete(token),
                _ => self.store.complete_batch(self.tokens.iter().copied()),
            };
            self.waiting.on(completed).await?;
        }
        self.tokens.clear();
        self.ids.clear();
        if let Some(session) = self.session.take() {
            self.waiting.on(session.close()).await?;
        }
        Ok(())
    }
}
