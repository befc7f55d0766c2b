//! A replicated topic.

use std::ops::Deref;

use restante::driven::Command;
use restante::{Filter, QueueOptions};

use crate::{Pending, Queue, Store};

/// A topic of a replicated [`Store`], by its name. The methods of [`Queue`] send to it and manage it.
#[derive(Clone, Debug)]
pub struct Topic(Queue);

impl Deref for Topic {
    type Target = Queue;

    fn deref(&self) -> &Queue {
        &self.0
    }
}

impl Store {
    /// Creates a topic. If it exists with the same options, that is no error.
    pub fn create_topic(&self, name: &str, options: QueueOptions) -> Pending<Topic> {
        self.declare(name, Command::create_topic(name, options), Topic)
    }

    /// The topic with that name. Each call through it looks the name up, and fails if there is none.
    pub fn topic(&self, name: &str) -> Topic {
        Topic(self.queue(name))
    }
}

impl Topic {
    /// Creates the subscription `TOPIC/NAME`, as [`restante::Topic::subscribe`] does.
    pub fn subscribe(
        &self,
        name: &str,
        filter: impl Into<Option<Filter>>,
        options: QueueOptions,
    ) -> Pending<Queue> {
        let command = Command::subscribe(self.name(), name, filter.into(), options);
        self.store.declare(&format!("{}/{name}", self.name()), command, |queue| queue)
    }
}
