//! What each of the writer's threads does in a step.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use restante::{Delivery, Queue, Receive, Sent, Settlement, Store};

use super::inventory::{key_item, value_of};
use super::{Writer, body};
use crate::notes::{Change, Item};

const MAIL: &str = "mail";
pub const JOURNALED: &str = "journaled";
const KEPT: &str = "kept";
/// Transactions move messages from the first stage to the second, and from there to the mail.
const STAGES: [&str; 2] = ["stage-1", "stage-2"];
/// One thread alone uses it. Otherwise a send and a receive-and-delete in doubt could hide each other.
const TAKEN: &str = "taken";
pub const QUEUES: [&str; 6] = [MAIL, JOURNALED, KEPT, STAGES[0], STAGES[1], TAKEN];
/// These are never drained, so their messages are left behind in segments that are otherwise dead.
const THINNED: [&str; 4] = [KEPT, "mail/$deadletter", "journaled/$deadletter", "journaled/$journal"];

const KEPT_MESSAGES: u64 = 200;
/// Senders hold back at this many, so that an inventory stays quick.
const BACKLOG_MAX: u64 = 400;
const BATCH_MAX: usize = 16;
const WAIT: Duration = Duration::from_millis(3);

#[derive(Clone, Copy)]
pub enum Role {
    Send,
    Consume(&'static str),
    /// From a queue, to a queue, with a key of its own.
    Move(&'static str, &'static str, &'static str),
    Take,
    Thin,
    Compact,
}

pub const ROLES: [Role; 16] = [
    Role::Send,
    Role::Send,
    Role::Send,
    Role::Send,
    Role::Send,
    Role::Consume(MAIL),
    Role::Consume(MAIL),
    Role::Consume(MAIL),
    Role::Consume(JOURNALED),
    Role::Move(STAGES[0], STAGES[1], "a"),
    Role::Move(STAGES[0], STAGES[1], "b"),
    Role::Move(STAGES[1], MAIL, "c"),
    Role::Move(STAGES[1], MAIL, "d"),
    Role::Take,
    Role::Thin,
    Role::Compact,
];

pub struct Worker<'a> {
    pub writer: &'a Writer<'a>,
    pub store: &'a Store,
    pub chance: Rng,
}

fn items_of(deliveries: &[Delivery]) -> Result<Vec<Item>> {
    deliveries.iter().map(|delivery| body::item_of(delivery)).collect()
}

fn only_sent(sent: Vec<Sent>) -> (Vec<Sent>, Vec<Item>) {
    (sent, Vec::new())
}

impl Worker<'_> {
    pub fn step(&mut self, role: Role) -> Result<()> {
        match role {
            Role::Send => {
                let name = self.pick(&[MAIL, MAIL, JOURNALED, STAGES[0], STAGES[0], KEPT]);
                self.send(&self.store.queue(name)?)
            }
            Role::Consume(name) => self.consume(&self.store.queue(name)?),
            Role::Move(from, to, key) => self.pass_on(&self.store.queue(from)?, &self.store.queue(to)?, key),
            Role::Take if self.chance.bool() => self.send(&self.store.queue(TAKEN)?),
            Role::Take => self.take(&self.store.queue(TAKEN)?),
            Role::Thin => {
                let name = self.pick(&THINNED);
                self.thin(&self.store.queue(name)?)
            }
            // Rarely, so that the store's own upkeep has most of the work.
            Role::Compact if self.chance.u32(..40) == 0 => Ok(self.store.compact().wait()?),
            Role::Compact => {
                thread::sleep(WAIT);
                Ok(())
            }
        }
    }

    fn pick(&mut self, names: &[&'static str]) -> &'static str {
        names[self.chance.usize(..names.len())]
    }

    fn batch_size(&mut self) -> usize {
        if self.chance.bool() { 1 } else { self.chance.usize(2..=BATCH_MAX) }
    }

    fn new_items(&self, queue: &Queue, count: usize) -> Vec<Item> {
        (0..count).map(|_| Item(queue.name().to_owned(), self.writer.number())).collect()
    }

    /// A batch, or single sends that are in flight together.
    fn send(&mut self, queue: &Queue) -> Result<()> {
        if queue.stats().wait()?.held.total() > BACKLOG_MAX {
            return Ok(());
        }
        let count = self.batch_size();
        let items = self.new_items(queue, count);
        if self.chance.u32(..3) > 0 && count > 1 {
            let messages: Vec<_> = items.iter().map(|item| body::message(item.1)).collect();
            let call = self.writer.attempt(Change { adds: items, ..Change::default() });
            return self.writer.conclude(call, queue.send_batch(messages).wait().map(only_sent));
        }
        let start = |item: Item| {
            let message = body::message(item.1);
            (self.writer.attempt(Change { adds: vec![item], ..Change::default() }), queue.send(message))
        };
        let calls: Vec<_> = items.into_iter().map(start).collect();
        calls.into_iter().try_for_each(|(call, pending)| {
            self.writer.conclude(call, pending.wait().map(|sent| only_sent(vec![sent])))
        })
    }

    fn consume(&mut self, queue: &Queue) -> Result<()> {
        let deliveries = queue.receiver("consumer").receive_batch(2 * self.batch_size(), WAIT).wait()?;
        let tokens = deliveries.iter().map(Delivery::token);
        match self.chance.u32(..20) {
            _ if deliveries.is_empty() => Ok(()),
            0 => Ok(self.store.settle_batch(tokens, Settlement::abandon()).wait()?),
            1 => Ok(self.store.settle_batch(tokens, Settlement::release()).wait()?),
            2..4 => {
                self.settle(&deliveries, Settlement::dead_letter("unwanted", ""), Some(queue.dead_letters()))
            }
            _ => {
                let journal = (queue.name() == JOURNALED).then(|| queue.journal());
                self.settle(&deliveries, Settlement::complete(), journal)
            }
        }
    }

    /// `next` is the queue that the settlement moves the messages to.
    fn settle(&self, deliveries: &[Delivery], settlement: Settlement, next: Option<Queue>) -> Result<()> {
        let removes = items_of(deliveries)?;
        let moved = |item: &Item| Some(Item(next.as_ref()?.name().to_owned(), item.1));
        let adds = removes.iter().filter_map(moved).collect();
        let call = self.writer.attempt(Change { removes, adds, takes: None });
        let settled = self.store.settle_batch(deliveries.iter().map(Delivery::token), settlement).wait();
        self.writer.conclude(call, settled.map(|()| Default::default()))
    }

    fn thin(&mut self, queue: &Queue) -> Result<()> {
        let surplus = queue.stats().wait()?.held.total().saturating_sub(KEPT_MESSAGES);
        if surplus == 0 {
            return Ok(());
        }
        let deliveries = queue.receiver("thinner").receive_batch(surplus as usize, WAIT).wait()?;
        self.settle(&deliveries, Settlement::complete(), None)
    }

    fn take(&mut self, queue: &Queue) -> Result<()> {
        let count = self.batch_size();
        let takes = Some((queue.name().to_owned(), count));
        let call = self.writer.attempt(Change { takes, ..Change::default() });
        let deliveries = queue.receiver("taker").receive_batch(count, Receive::new().delete()).wait();
        let taken = items_of(deliveries.as_deref().unwrap_or_default())?;
        self.writer.conclude(call, deliveries.map(|_| (Vec::new(), taken)))
    }

    /// A transaction: receives, sends as many on, and gives its key a new value.
    fn pass_on(&mut self, from: &Queue, to: &Queue, key: &str) -> Result<()> {
        let (receiver, mut transaction, count) =
            (from.receiver(key), self.store.transaction(), self.batch_size());
        let deliveries = if self.chance.bool() {
            transaction.receive_batch(&receiver, count, WAIT).wait()?
        } else {
            let deliveries = receiver.receive_batch(count, WAIT).wait()?;
            deliveries.iter().for_each(|delivery| transaction.complete(delivery.token()));
            deliveries
        };
        if deliveries.is_empty() {
            return Ok(());
        }
        let (mut removes, mut adds) = (items_of(&deliveries)?, self.new_items(to, deliveries.len()));
        adds.iter().for_each(|item| transaction.send(to, body::message(item.1)));
        let (old, new) = (self.store.keys().get(key).wait()?, self.writer.number());
        transaction.compare_and_set(key, old.as_deref(), Some(&new.to_le_bytes()));
        // It is in no note, so any trace of it counts as never sent.
        if self.chance.u32(..20) == 0 {
            return Ok(transaction.abort().wait()?);
        }
        removes.extend(old.as_deref().map(value_of).transpose()?.map(|old| key_item(key, old)));
        adds.push(key_item(key, new));
        let call = self.writer.attempt(Change { removes, adds, takes: None });
        self.writer.conclude(call, transaction.commit().wait().map(only_sent))
    }
}
