//! Topics, their subscriptions, and the rules of those.

use std::ops::Deref;

use crate::model::queue::{Kind, QueueRef};
use crate::rules::{queues, topics};
use crate::{Filter, Pending, Queue, QueueOptions, Result, Store};

/// A name that gives each message, at once and in one step, to every subscription that takes it.
/// The body is stored once.
///
/// The methods of [`Queue`] send to it and manage it. It holds only scheduled messages, which meet
/// the filters when they are due.
///
/// ```
/// # use restante::*;
/// # let folder = tempfile::tempdir()?;
/// # let store = Store::open(folder.path())?;
/// let orders = store.create_topic("orders", QueueOptions::new()).wait()?;
/// let large = orders.subscribe("large", Filter::sql("amount > 100")?, QueueOptions::new()).wait()?;
/// orders.send(Message::new("a piano").property("amount", 9000)).wait()?;
/// assert_eq!((large.name(), large.stats().wait()?.held.ready), ("orders/large", 1));
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Topic(Queue);

impl Deref for Topic {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        &self.0
    }
}

impl Store {
    /// Creates a topic. If it exists with the same options, that is no error. Queues and topics share their names.
    pub fn create_topic(&self, name: &str, options: QueueOptions) -> Pending<Topic> {
        let owned = name.to_owned();
        self.declare(name, move |step| queues::create(step, &owned, Kind::Topic, &options), Store::topic_for)
    }

    /// The topic with that name.
    pub fn topic(&self, name: &str) -> Result<Topic> {
        let queue = self.queue(name)?;
        if queue.address.is_topic { Ok(Topic(queue)) } else { Err(queue.address.queue.not_a_topic()) }
    }

    /// The topics, in order of names.
    pub fn topics(&self) -> Result<Vec<Topic>> {
        self.list(|kind| kind == Kind::Topic, Store::topic_for)
    }

    fn topic_for(&self, topic: QueueRef) -> Topic {
        let mut queue = self.queue_for(topic);
        queue.address.is_topic = true;
        Topic(queue)
    }
}

impl Topic {
    /// Creates the subscription `TOPIC/NAME`, which is a queue in every other way. The filter becomes
    /// its rule named `default`; without one it takes everything. If it exists just so, that is no error.
    pub fn subscribe(
        &self,
        name: &str,
        filter: impl Into<Option<Filter>>,
        options: QueueOptions,
    ) -> Pending<Queue> {
        let (topic, owned, filter) = (self.address.queue.clone(), name.to_owned(), filter.into());
        let rule = move |step: &mut crate::rules::Step<'_>| {
            topics::subscribe(step, &topic, &owned, filter.as_ref(), &options)
        };
        self.store().declare(&format!("{}/{name}", self.name()), rule, Store::queue_for)
    }

    /// Its subscriptions, in order of names.
    pub fn subscriptions(&self) -> Result<Vec<Queue>> {
        self.options()?;
        self.store().list(|kind| kind == Kind::Subscription(self.address.queue.id), Store::queue_for)
    }
}

impl Queue {
    /// Adds a rule to this subscription, or replaces the one of that name. It takes each message that
    /// any of its rules matches, once.
    pub fn set_rule(&self, name: &str, filter: Filter) -> Pending<()> {
        self.change_rule(name, Some(filter))
    }

    /// Removes a rule, if it is there. A subscription that is left with none takes everything.
    pub fn remove_rule(&self, name: &str) -> Pending<()> {
        self.change_rule(name, None)
    }

    /// The rules of this subscription, in order of names.
    pub fn rules(&self) -> Result<Vec<(String, Filter)>> {
        let subscription = &self.address.queue;
        self.handle.turn(|turn| {
            let rules = topics::router_of(turn.state(), subscription)?.rules(subscription.id);
            Ok(rules.map(|(name, filter)| (name.to_string(), filter.clone())).collect())
        })?
    }

    fn change_rule(&self, name: &str, filter: Option<Filter>) -> Pending<()> {
        let name = name.to_owned();
        self.command(move |step, queue| topics::set_rule(step, queue, &name, filter.as_ref()))
    }
}
