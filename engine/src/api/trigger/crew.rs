//! A trigger's threads: workers, of which an idle one looks for arrivals, and a clerk that stores the progress.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::agenda::{self, Agenda, Next, Task};
use super::{Handler, TriggerOptions};
use crate::driver::handout::Extra;
use crate::driver::receivers::Seat;
use crate::driver::{Lodger, Mode, lock};
use crate::model::queue::prefix;
use crate::model::time::Millis;
use crate::rules::keys::{self, Change};
use crate::rules::select::{self, Budget};
use crate::{Error, Pending, Queue, Receive, Receiver, Result, Store, Transaction};

const LOOK: Budget = Budget { messages: 512, bytes: 4 << 20 };
/// For a look that only waits to be roused.
const NO_LOOK: Budget = Budget { messages: 1, bytes: 0 };
/// The least time between two records of the progress.
const RECORD_INTERVAL: Duration = Duration::from_millis(1);
/// A record lists the postponed tasks, so each time this many more of them add an interval.
const POSTPONED_PER_INTERVAL: usize = 128;

pub(super) struct Crew {
    pub(super) store: Store,
    pub(super) queue: Queue,
    lookout: Arc<Seat>,
    /// For a trigger that retrieves. Its workers share one, so a crash finds their messages in company.
    pub(super) receiver: Option<Receiver>,
    pub(super) options: TriggerOptions,
    pub(super) handler: Handler,
    agenda: Mutex<Agenda>,
    /// Held from reading the progress to storing it, so that an older one never replaces a newer.
    recording: Mutex<()>,
    for_workers: Condvar,
    for_clerk: Condvar,
    stopping: Condvar,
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
            Result::<_>::Ok(keys::get(held, own.id, &prefix::key(prefix::TRIGGER, name)))
        })??;
        let progress = progress.filter(|_| !options.starts_over).unwrap_or_default();
        let agenda = Agenda::new(options.concurrency, &progress);
        let lookout = Seat::lookout(&queue.handle, name, own, agenda.seen.clone())?;
        let (recording, for_workers, for_clerk, stopping, threads) = Default::default();
        Ok(Crew {
            store: queue.store(),
            receiver: options.retrieves.then(|| queue.store().receiver(name)),
            queue,
            lookout,
            options,
            handler,
            agenda: Mutex::new(agenda),
            recording,
            for_workers,
            for_clerk,
            stopping,
            threads,
        })
    }

    pub(super) fn start(self: &Arc<Crew>) -> Result<()> {
        for worker in (0..self.options.concurrency).map(Some).chain([None]) {
            let crew = Arc::clone(self);
            let part = move || worker.map_or_else(|| crew.keep_records(), |worker| crew.work(worker));
            let thread = self.queue.handle.spawn_thread("restante-trigger", part)?;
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

    fn now(&self) -> Millis {
        self.store.handle.clock.steady()
    }

    fn work(&self, worker: usize) {
        let mut agenda = lock(&self.agenda);
        while !agenda.is_stopping {
            // Alone, it asks before each call whether something more urgent has come.
            if self.options.concurrency == 1 && agenda.backlog() > 0 {
                let room = LOOK.messages.saturating_sub(agenda.backlog());
                agenda = self.look(agenda, if room < LOOK.messages / 2 { 1 } else { room }, Duration::ZERO);
            }
            if let Some((task, shown)) = agenda.begin(worker, || self.now()) {
                if agenda.idle_workers > 0 && (agenda.backlog() > 0 || !agenda.is_looking) {
                    self.for_workers.notify_one();
                }
                drop(agenda);
                agenda = self.end(worker, task, self.attend(worker, task.id, shown));
            } else if agenda.is_looking {
                agenda.idle_workers += 1;
                agenda = self.for_workers.wait(agenda).unwrap_or_else(PoisonError::into_inner);
                agenda.idle_workers -= 1;
            } else {
                let until = |due: Millis| Duration::from_millis(due.saturating_sub(self.now()));
                let patience = agenda.next_due().map_or(Duration::MAX, until);
                agenda = self.look(agenda, LOOK.messages, patience);
            }
        }
    }

    /// Notes what is left to do for a task, and tells the others.
    fn end(&self, worker: usize, task: Task, next: Next) -> MutexGuard<'_, Agenda> {
        let mut agenda = lock(&self.agenda);
        let before = (agenda.next_due(), agenda.is_full());
        agenda.end(worker, task, next, || self.now());
        if next == Next::Done && !std::mem::replace(&mut agenda.is_ahead, true) {
            self.for_clerk.notify_one();
        }
        let look_is_too_long = agenda.is_looking && (agenda.next_due(), agenda.is_full()) != before;
        if !matches!(next, Next::WhenFree | Next::WhenResumed) && !look_is_too_long {
            return agenda;
        }
        drop(agenda);
        if look_is_too_long {
            self.lookout.rouse()
        } else {
            self.lookout.watch_over(task.id)
        }
        lock(&self.agenda)
    }

    /// Waits that long, and says whether the trigger still runs.
    pub(super) fn rest(&self, pause: Millis) -> bool {
        let (agenda, pause) = (lock(&self.agenda), Duration::from_millis(pause));
        let waited = self.stopping.wait_timeout_while(agenda, pause, |agenda| !agenda.is_stopping);
        !waited.unwrap_or_else(PoisonError::into_inner).0.is_stopping
    }

    fn look<'a>(
        &'a self,
        mut agenda: MutexGuard<'a, Agenda>,
        messages: usize,
        wait: Duration,
    ) -> MutexGuard<'a, Agenda> {
        agenda.is_looking = true;
        let mut ask = Receive::new().wait(wait).0;
        ask.budget = if agenda.is_full() { NO_LOOK } else { Budget { messages, ..LOOK } };
        drop(agenda);
        let shown = self.lookout.receive(ask).wait().and_then(|mut handout| {
            handout.hand_over()?;
            Ok((std::mem::take(&mut handout.extra), std::mem::take(&mut handout.messages)))
        });
        if let Err(error) = &shown
            && self.survives(error)
        {
            let seen = lock(&self.agenda).seen.clone();
            self.lookout.rewind(seen);
            self.rest(agenda::pause(0));
        }
        let mut agenda = lock(&self.agenda);
        agenda.is_looking = false;
        if let Ok((Extra::Sighting(sighting), messages)) = shown {
            agenda.add(*sighting, messages, self.now());
        }
        agenda
    }

    /// Reports an error, and stops the trigger unless that may pass.
    pub(super) fn survives(&self, error: &Error) -> bool {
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
            let intervals = 1 + agenda.postponed() / POSTPONED_PER_INTERVAL;
            drop(agenda);
            // It rides along with the next write. If it finds no room, a later one makes up for it.
            let recorded = self.record();
            if !recorded.has_taken_effect()
                && let Err(error @ Error::LimitExceeded { .. }) = recorded.wait()
                && !error.may_pass()
            {
                self.store.handle.report(&error);
            }
            thread::sleep(RECORD_INTERVAL * intervals as u32);
        }
    }

    fn record(&self) -> Pending<()> {
        let _in_order = lock(&self.recording);
        self.submit(self.store.transaction(), None)
    }

    /// Commits what a peeking handler did together with the end of its call, so that no crash repeats it.
    pub(super) fn commit_with_progress(&self, worker: usize, transaction: Transaction) -> Result<()> {
        let in_order = lock(&self.recording);
        let pending = self.submit(transaction, Some(worker));
        let strike_off = || lock(&self.agenda).strike_off(worker);
        if !pending.has_taken_effect() {
            // It may yet be refused, and until that is known no other record can say whether the call has ended.
            return pending.wait().map(|()| strike_off());
        }
        strike_off();
        drop(in_order);
        pending.wait()
    }

    fn submit(&self, mut transaction: Transaction, done: Option<usize>) -> Pending<()> {
        let value = Some(lock(&self.agenda).progress(done).into());
        let key = prefix::key(prefix::TRIGGER, self.name());
        transaction.draft().change(Change { queue: self.queue.address.queue.id, key, expected: None, value });
        transaction.commit_with(drop)
    }

    /// Says whether it was running.
    fn stop(&self) -> bool {
        let was_running = !std::mem::replace(&mut lock(&self.agenda).is_stopping, true);
        self.for_workers.notify_all();
        self.for_clerk.notify_one();
        self.stopping.notify_all();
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
        if was_running && let Err(error) = self.record().wait() {
            tracing::warn!(%error, trigger = self.name(), "a trigger's last progress was not stored");
        }
    }
}
