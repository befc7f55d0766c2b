//! A trigger's threads: workers, of which an idle one looks for arrivals, and a clerk that stores the progress.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use restante_wal::panic_text;

use super::agenda::{Agenda, Next, SHELF_LIFE, Task};
use super::{Handler, TriggerOptions};
use crate::driver::handout::Extra;
use crate::driver::receivers::Seat;
use crate::driver::{Lodger, Mode, lock};
use crate::filter::Facts;
use crate::model::queue::prefix;
use crate::rules::keys::{self, Change};
use crate::rules::select::{self, Budget};
use crate::{
    Error, MessageState, Pending, Queue, Receive, Receiver, Result, Store, StoredMessage, Transaction,
};

const LOOK: Budget = Budget { messages: 512, bytes: 4 << 20 };
/// Where nothing limits its deliveries, a message that keeps failing would otherwise take a whole core.
const QUICK_TRIES: u32 = 10;
/// The least time between two records of the progress.
const RECORD_INTERVAL: Duration = Duration::from_millis(1);

pub(super) struct Crew {
    store: Store,
    queue: Queue,
    lookout: Arc<Seat>,
    /// For a trigger that retrieves. Its workers share one, so a crash finds their messages in company.
    receiver: Option<Receiver>,
    options: TriggerOptions,
    handler: Handler,
    agenda: Mutex<Agenda>,
    for_workers: Condvar,
    for_clerk: Condvar,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Crew {
    pub(super) fn new(queue: Queue, name: &str, options: TriggerOptions, handler: Handler) -> Result<Crew> {
        if queue.handle.settings.mode != Mode::Alone {
            return Err(Error::ReadOnly);
        }
        let own = &queue.address.queue;
        let progress = queue.handle.turn(|turn| {
            let (held, view) = (&turn.state().held, turn.state().held.view(own)?);
            if options.retrieves || !view.has_sessions() {
                select::check_is_plain(view)?;
            }
            Result::<_>::Ok(keys::get(held, own.id, prefix::key(prefix::TRIGGER, name)))
        })??;
        let agenda = progress
            .filter(|_| !options.starts_over)
            .map_or_else(Agenda::default, |bytes| Agenda::from_progress(&bytes));
        let lookout = Seat::lookout(&queue.handle, name, own, agenda.seen.clone())?;
        let (for_workers, for_clerk, threads) = Default::default();
        Ok(Crew {
            store: queue.store(),
            receiver: options.retrieves.then(|| queue.store().receiver(name)),
            queue,
            lookout,
            options,
            handler,
            agenda: Mutex::new(agenda),
            for_workers,
            for_clerk,
            threads,
        })
    }

    pub(super) fn start(self: &Arc<Crew>) -> Result<()> {
        let workers = std::iter::repeat_n(Crew::work as fn(&Crew), self.options.concurrency);
        for part in workers.chain([Crew::keep_records as fn(&Crew)]) {
            let crew = Arc::clone(self);
            let thread = self.queue.handle.spawn_thread("restante-trigger", move || part(&crew))?;
            lock(&self.threads).push(thread);
        }
        Ok(())
    }

    pub(super) fn name(&self) -> &str {
        &self.lookout.name
    }

    pub(super) fn is_running(&self) -> bool {
        !lock(&self.agenda).is_stopping
    }

    fn work(&self) {
        let mut agenda = lock(&self.agenda);
        while !agenda.is_stopping {
            // Alone, it asks before each call whether something more urgent has come.
            let has_looked = self.options.concurrency == 1 && !agenda.waiting.is_empty();
            if has_looked {
                let room = LOOK.messages.saturating_sub(agenda.waiting.len());
                agenda = self.look(agenda, if room < LOOK.messages / 2 { 1 } else { room }, Duration::ZERO);
            }
            if let Some(task) = agenda.begin() {
                if agenda.idle_workers > 0 && (!agenda.waiting.is_empty() || !agenda.is_looking) {
                    self.for_workers.notify_one();
                }
                drop(agenda);
                let (id, next) = (task.id, self.attend(task));
                agenda = lock(&self.agenda);
                agenda.end(id, next);
                if !std::mem::replace(&mut agenda.is_ahead, true) {
                    self.for_clerk.notify_one();
                }
            } else if agenda.is_looking {
                let patience = agenda.patience();
                agenda.idle_workers += 1;
                agenda =
                    self.for_workers.wait_timeout(agenda, patience).unwrap_or_else(PoisonError::into_inner).0;
                agenda.idle_workers -= 1;
            } else {
                let patience = agenda.patience();
                agenda = self.look(agenda, LOOK.messages, patience);
            }
        }
    }

    fn look<'a>(
        &'a self,
        mut agenda: MutexGuard<'a, Agenda>,
        messages: usize,
        wait: Duration,
    ) -> MutexGuard<'a, Agenda> {
        agenda.is_looking = true;
        drop(agenda);
        let mut ask = Receive::new().wait(wait).0;
        ask.budget = Budget { messages, ..LOOK };
        let shown = self.lookout.receive(ask).wait().and_then(|mut handout| {
            handout.hand_over()?;
            Ok((std::mem::take(&mut handout.extra), std::mem::take(&mut handout.messages)))
        });
        if let Err(error) = &shown
            && self.survives(error)
        {
            let seen = lock(&self.agenda).seen.clone();
            self.lookout.rewind(seen);
            thread::sleep(SHELF_LIFE);
        }
        let mut agenda = lock(&self.agenda);
        agenda.is_looking = false;
        if let Ok((Extra::Seen(seen), messages)) = shown {
            agenda.add(*seen, messages);
        }
        agenda
    }

    /// Reports an error, and stops the trigger unless that may pass.
    fn survives(&self, error: &Error) -> bool {
        let has_closed = matches!(error, Error::Closed | Error::ReceiverClosed);
        let is_final = has_closed
            || matches!(
                error,
                Error::Stopped { .. } | Error::Unconfirmed { .. } | Error::QueueNotFound { .. }
            );
        if (!is_final || self.stop()) && !has_closed {
            self.store.handle.report(error);
        }
        !is_final
    }

    fn attend(&self, task: Task) -> Next {
        let id = task.id;
        let message = task.into_fresh().map_or_else(|| self.queue.peek_id(id).wait(), Ok);
        let attended = message.and_then(|message| match &self.receiver {
            // It is shown again when it has become ready.
            _ if !matches!(message.state(), MessageState::Ready | MessageState::Locked)
                || !self.matches(&message) =>
            {
                Ok(Next::Done)
            }
            Some(receiver) => self.retrieve(receiver, id),
            None => self.call(&message, self.store.transaction()).map(|_| Next::Done),
        });
        attended.unwrap_or_else(|error| match error {
            Error::MessageNotFound { .. } => Next::Done,
            Error::MessageLocked { .. } | Error::Paused { .. } => Next::Later,
            Error::MessageDamaged { .. } if self.survives(&error) => Next::Done,
            _ => {
                self.survives(&error);
                Next::Later
            }
        })
    }

    fn matches(&self, message: &StoredMessage) -> bool {
        self.options.filter.as_ref().is_none_or(|filter| {
            let body = filter.reads_the_body().then(|| str::from_utf8(message.body()).ok()).flatten();
            let facts = Facts { metadata: message.metadata.as_deref(), priority: message.priority(), body };
            filter
                .matches(&facts)
                .unwrap_or_else(|failure| self.fail(message, format!("its filter failed: {failure}")))
        })
    }

    fn retrieve(&self, receiver: &Receiver, id: u64) -> Result<Next> {
        let mut receive = Receive::new().lock(Duration::MAX);
        receive.0.only_ready = true;
        let delivery = receiver.receive_id(&self.queue, id, receive).wait()?;
        let mut transaction = self.store.transaction();
        transaction.complete(delivery.token());
        if self.call(&delivery, transaction).inspect_err(|_| drop(delivery.release()))? {
            return Ok(Next::Done);
        }
        match delivery.abandon().wait() {
            Ok(()) if delivery.delivery_count() >= QUICK_TRIES => Ok(Next::Later),
            Ok(()) | Err(Error::LockLost { .. }) => Ok(Next::Again),
            Err(error) => Err(error),
        }
    }

    /// Runs the handler, commits what it did, and says whether both succeeded. A full store is no failure of theirs.
    fn call(&self, message: &StoredMessage, mut transaction: Transaction) -> Result<bool> {
        let problem = match catch_unwind(AssertUnwindSafe(|| (self.handler)(message, &mut transaction))) {
            Ok(Ok(())) if transaction.draft().is_empty() => return Ok(true),
            Ok(Ok(())) => match transaction.commit().wait() {
                Ok(_) => return Ok(true),
                Err(full @ Error::StoreFull { .. }) => return Err(full),
                Err(error) => format!("its commit failed: {error}"),
            },
            Ok(Err(error)) => error.to_string(),
            Err(panic) => format!("its handler panicked: {}", panic_text(&*panic)),
        };
        Ok(self.fail(message, problem))
    }

    fn fail(&self, message: &StoredMessage, problem: String) -> bool {
        self.store.handle.report(&Error::TriggerFailed {
            trigger: self.name().to_owned(),
            id: message.id(),
            problem,
        });
        false
    }

    fn keep_records(&self) {
        loop {
            let waited = self
                .for_clerk
                .wait_while(lock(&self.agenda), |agenda| !agenda.is_ahead && !agenda.is_stopping);
            let mut agenda = waited.unwrap_or_else(PoisonError::into_inner);
            if agenda.is_stopping {
                return;
            }
            agenda.is_ahead = false;
            // It rides along with the next write. If it is refused, a later one makes up for it.
            drop(self.record(agenda));
            thread::sleep(RECORD_INTERVAL);
        }
    }

    fn record(&self, agenda: MutexGuard<'_, Agenda>) -> Pending<()> {
        let value = Some(agenda.progress().into());
        drop(agenda);
        let (mut transaction, key) = (self.store.transaction(), prefix::key(prefix::TRIGGER, self.name()));
        transaction.draft().change(Change { queue: self.queue.address.queue.id, key, expected: None, value });
        transaction.commit_with(drop)
    }

    /// Says whether it was running.
    fn stop(&self) -> bool {
        let was_running = !std::mem::replace(&mut lock(&self.agenda).is_stopping, true);
        self.for_workers.notify_all();
        self.for_clerk.notify_one();
        drop(self.lookout.close());
        was_running
    }
}

impl Lodger for Crew {
    fn leave(&self) {
        let was_running = self.stop();
        let threads = std::mem::take(&mut *lock(&self.threads));
        // A handler may stop its own trigger.
        threads
            .into_iter()
            .filter(|other| other.thread().id() != thread::current().id())
            .for_each(|other| drop(other.join()));
        if was_running && let Err(error) = self.record(lock(&self.agenda)).wait() {
            tracing::warn!(%error, trigger = self.name(), "a trigger's last progress was not stored");
        }
    }
}
