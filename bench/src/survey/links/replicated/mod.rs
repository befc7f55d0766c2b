//! `restante-raft`, with default options. The clients are tasks on the leader's thread, as a broker's would be.

mod group;

use std::mem;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use restante::{Browse, QueueOptions, Receive, Redrive, Settlement, Token};
use restante_raft::{Delivery, Pending, Queue, Receiver, Store, Transaction};

use self::group::Group;
use super::recipe::{self, INBOX, Names};
use crate::contestants::Batch;
use crate::survey::audit::Audit;
use crate::survey::cases::{Feature, SUBSCRIPTIONS, Work, property_name, queue_name};
use crate::survey::run::{Link, Run, WAIT};

/// How many queues are made side by side. Many more would be refused as too many calls at once.
const CREATIONS_MAX: usize = 1000;

pub fn run(folder: &Path, run: &Run<'_>) -> Result<f64> {
    let (group, work) = (Group::open(folder)?, run.trial.work);
    let store = &group.leader.store;
    let (entrance, queues) = create_queues(store, work)?;
    let links = (0..run.trial.shape.clients).map(|client| {
        let lane = |number: usize| {
            let receiver = queues[number].receiver(&format!("client-{client}"));
            // The other subscriptions of a topic.
            queues[work.queues..].iter().for_each(|queue| receiver.watch(queue));
            (queues[number].clone(), receiver)
        };
        ReplicatedLink {
            store: store.clone(),
            feature: work.feature,
            entrance: entrance.clone(),
            lanes: run.trial.queues_of(client).into_iter().map(lane).collect(),
            lane: 0,
            names: Names::of(client),
            keys: Vec::new(),
            tokens: Vec::new(),
            deferred: Vec::new(),
            transaction: None,
        }
    });
    let rate = run.on_tasks(&group.leader.runtime, links.collect())?;
    group.close().map(|()| rate)
}

/// Gives where clients send, if that is not where they receive, and where they receive.
fn create_queues(store: &Store, work: Work) -> Result<(Option<Queue>, Vec<Queue>)> {
    let options = recipe::queue_options(work.feature);
    if work.feature == Feature::Topic {
        let topic = store.create_topic(INBOX, QueueOptions::new()).wait()?;
        let subscribe = |number| {
            let filter = recipe::filter(&property_name(0), number)?;
            Ok(topic.subscribe(&queue_name(number), filter, options.clone()).wait()?)
        };
        return Ok((Some(Queue::clone(&topic)), (0..SUBSCRIPTIONS).map(subscribe).collect::<Result<_>>()?));
    }
    let mut queues = Vec::new();
    for names in Vec::from_iter((0..work.queues).map(queue_name)).chunks(CREATIONS_MAX) {
        let creations = Vec::from_iter(names.iter().map(|name| store.create_queue(name, options.clone())));
        queues.extend(creations.into_iter().map(Pending::wait).collect::<Result<Vec<_>, _>>()?);
    }
    let forwarding = || store.create_queue(INBOX, QueueOptions::new().forward_to(queues[0].name())).wait();
    Ok(((work.feature == Feature::Forward).then(forwarding).transpose()?, queues))
}

struct ReplicatedLink {
    store: Store,
    feature: Feature,
    entrance: Option<Queue>,
    /// The queues that it takes its turns at.
    lanes: Vec<(Queue, Receiver)>,
    lane: usize,
    names: Names,
    keys: Vec<String>,
    tokens: Vec<Token>,
    deferred: Vec<u64>,
    transaction: Option<Transaction>,
}

impl ReplicatedLink {
    fn hold(&mut self, deliveries: impl IntoIterator<Item = Delivery>, audit: &mut Audit) {
        for delivery in deliveries {
            audit.receive(delivery.body());
            self.tokens.push(delivery.token());
        }
    }

    async fn get_keys(&self, audit: &mut Audit) -> Result<()> {
        let keys = self.store.view().await?.keys();
        for get in Vec::from_iter(self.keys.iter().map(|key| keys.get(key))) {
            audit.receive(&get.await?.context("a key that was put is not there")?);
        }
        Ok(())
    }

    async fn peek(&self, count: usize, audit: &mut Audit) -> Result<()> {
        let queue = self.store.view().await?.queue(self.lanes[self.lane].0.name())?;
        let page = queue.browse(Browse::new().max_messages(count)).await?;
        ensure!(page.messages.len() == count, "a browse found too few");
        page.messages.iter().for_each(|message| audit.check(message.body()));
        Ok(())
    }
}

impl Link for ReplicatedLink {
    async fn send(&mut self, batch: &Batch) -> Result<()> {
        self.lane = (self.lane + 1) % self.lanes.len();
        let (entrance, feature) = (self.entrance.as_ref().unwrap_or(&self.lanes[self.lane].0), self.feature);
        let messages = batch.iter().map(|body| recipe::message(body, feature, &mut self.names, ""));
        let sent = match feature {
            Feature::Keys => {
                let mut transaction = self.store.transaction();
                self.keys = batch.iter().map(|_| self.names.next()).collect();
                self.keys.iter().zip(&batch[..]).for_each(|(key, body)| transaction.put(key, body));
                transaction.commit()
            }
            Feature::Transaction => {
                let mut transaction = self.store.transaction();
                messages.for_each(|message| transaction.send(entrance, message));
                transaction.commit()
            }
            _ => entrance.send_batch(messages),
        };
        Ok(sent.await.map(drop)?)
    }

    async fn receive(&mut self, count: usize, audit: &mut Audit) -> Result<()> {
        let (queue, receiver) = &self.lanes[self.lane];
        let deliveries = match self.feature {
            Feature::Keys => return self.get_keys(audit).await,
            Feature::Defer if !self.deferred.is_empty() => {
                let by_id = |id| receiver.receive_id(queue, id, Receive::new());
                for pending in Vec::from_iter(mem::take(&mut self.deferred).into_iter().map(by_id)) {
                    self.hold([pending.await?], audit);
                }
                return Ok(());
            }
            Feature::Transaction => {
                let transaction = self.transaction.get_or_insert_with(|| self.store.transaction());
                transaction.receive_batch(receiver, count, WAIT)
            }
            Feature::Peek => {
                self.peek(count, audit).await?;
                receiver.receive_batch(count, WAIT)
            }
            _ => receiver.receive_batch(count, WAIT),
        };
        self.hold(deliveries.await?, audit);
        Ok(())
    }

    async fn give_back(&mut self, count: usize) -> Result<()> {
        let tokens = self.tokens.split_off(self.tokens.len() - count);
        let settlement = match self.feature {
            Feature::DeadLetter => Settlement::dead_letter("survey", ""),
            Feature::Defer => {
                self.deferred = tokens.iter().map(|token| token.id()).collect();
                Settlement::defer()
            }
            _ => Settlement::abandon(),
        };
        self.store.settle_batch(tokens, settlement).await?;
        let mut left = if self.feature == Feature::DeadLetter { count as u64 } else { 0 };
        // Another client's redrive may take those that this one has seen.
        while left > 0 {
            left -= self.lanes[self.lane].0.dead_letters().redrive(Redrive::all().first(left)).await?;
        }
        Ok(())
    }

    async fn renew(&mut self) -> Result<()> {
        Ok(self.store.renew_batch(self.tokens.iter().copied()).await?)
    }

    async fn complete(&mut self) -> Result<()> {
        let tokens = mem::take(&mut self.tokens);
        if self.feature == Feature::Keys {
            let transaction = self.transaction.insert(self.store.transaction());
            self.keys.iter().for_each(|key| transaction.delete(key));
        }
        match self.transaction.take() {
            Some(transaction) => Ok(transaction.commit().await.map(drop)?),
            None => Ok(self.store.complete_batch(tokens).await?),
        }
    }
}
