//! Triggers: handlers that run for the messages of a queue, on threads of their own.

mod agenda;
mod call;
mod crew;

use std::fmt;
use std::sync::Arc;

use self::crew::Crew;
use crate::driver::Lodger;
use crate::model::limits;
use crate::{Filter, Queue, Result, StoredMessage, Transaction};

const CONCURRENCY_DEFAULT: usize = 4;
const CONCURRENCY_MAX: usize = 256;

/// How a trigger's handler ends. Any error converts into it with `?`.
pub type HandlerResult = std::result::Result<(), Box<dyn std::error::Error + Send + Sync>>;

type Handler = Box<dyn Fn(&StoredMessage, &mut Transaction) -> HandlerResult + Send + Sync>;

/// What a trigger runs for, and how.
#[derive(Clone, Debug)]
#[must_use]
pub struct TriggerOptions {
    retrieves: bool,
    filter: Option<Filter>,
    concurrency: usize,
    starts_over: bool,
}

impl TriggerOptions {
    /// The message stays as it is. A handler that fails is reported, and is not run for it again.
    pub fn peek() -> TriggerOptions {
        TriggerOptions {
            retrieves: false,
            filter: None,
            concurrency: CONCURRENCY_DEFAULT,
            starts_over: false,
        }
    }

    /// The message is removed once the handler has succeeded, in one transaction with what that does.
    /// A failure or a panic is a failed delivery. Where nothing limits those, the pause between tries
    /// grows after the tenth, from 100 ms to a minute.
    pub fn retrieve() -> TriggerOptions {
        TriggerOptions { retrieves: true, ..TriggerOptions::peek() }
    }

    /// Runs only for messages that match. Here a filter can also look at `sys.body`, if that is UTF-8.
    pub fn filter(mut self, filter: Filter) -> TriggerOptions {
        self.filter = Some(filter);
        self
    }

    /// Handles one message at a time, in the queue's order.
    pub fn serialized(self) -> TriggerOptions {
        self.concurrency(1)
    }

    /// How many messages are handled at once, each on a thread: 4 by default, and from 1 to 256.
    pub fn concurrency(mut self, limit: usize) -> TriggerOptions {
        self.concurrency = limit.clamp(1, CONCURRENCY_MAX);
        self
    }

    /// Tests all the queue's messages again, and does not go on where a trigger of its name was.
    pub fn start_over(mut self) -> TriggerOptions {
        self.starts_over = true;
        self
    }
}

/// A running trigger. Dropping it, or closing the store, stops it, and waits for the calls that are under way.
#[must_use = "a trigger stops when it is dropped"]
pub struct Trigger(Arc<Crew>);

impl Queue {
    /// Starts a trigger, which tests each arrival once, beginning with the messages that are there.
    ///
    /// The handler gets the message, and a transaction that is committed if it succeeds. The trigger's
    /// progress is stored under its name, so after a restart it goes on where it was. After a crash,
    /// the calls that were under way or had only just returned are repeated, but never one whose transaction was committed.
    /// Failures go to [`Options::on_error`](crate::Options::on_error).
    ///
    /// ```
    /// # use restante::*;
    /// # let folder = tempfile::tempdir()?;
    /// # let store = Store::open(folder.path())?;
    /// # let orders = store.create_queue("orders", QueueOptions::new()).wait()?;
    /// # let invoices = store.create_queue("invoices", QueueOptions::new()).wait()?;
    /// let receiver = invoices.receiver("accounts");
    /// let _billing = orders.trigger("billing", TriggerOptions::retrieve(), move |order, transaction| {
    ///     transaction.send(&invoices, Message::new(order.body().clone()));
    ///     Ok(())
    /// })?;
    /// orders.send(Message::new("tea")).wait()?;
    /// assert!(receiver.receive(std::time::Duration::MAX).wait()?.is_some());
    /// # Ok::<_, Box<dyn std::error::Error>>(())
    /// ```
    pub fn trigger(
        &self,
        name: &str,
        options: TriggerOptions,
        handler: impl Fn(&StoredMessage, &mut Transaction) -> HandlerResult + Send + Sync + 'static,
    ) -> Result<Trigger> {
        limits::check_name(name)?;
        let trigger = Trigger(Arc::new(Crew::new(self.acting_as(name), name, options, Box::new(handler))?));
        self.handle.lodge(Arc::downgrade(&trigger.0) as _);
        trigger.0.start().map(|()| trigger)
    }
}

impl Trigger {
    /// Whether it still runs. It stops by itself when its queue is deleted or the store fails, and reports that.
    pub fn is_running(&self) -> bool {
        self.0.is_running()
    }
}

impl Drop for Trigger {
    fn drop(&mut self) {
        self.0.leave();
    }
}

impl fmt::Debug for Trigger {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Trigger").field(&self.0.name()).finish()
    }
}
