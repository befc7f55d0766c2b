//! Receives that wait for a message. They are served in the order in which they began, when an event
//! stirs one of their queues.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use restante_wal::Batch;

use super::handout::Handout;
use super::receivers::{Ask, Part, Seat};
use super::reply::{Promise, Reply};
use super::turn::Turn;
use crate::model::error::Error;
use crate::model::queue::QueueId;
use crate::model::time::{Millis, NEVER};
use crate::rules::{select, sessions};

struct Waiter {
    /// Weak, so that a receive which was dropped does not keep its receiver's locks alive.
    seat: Weak<Seat>,
    receiver: u32,
    ask: Ask,
    deadline: Millis,
    promise: Promise<Handout>,
}

/// The tickets of lookouts lack this, so that they see an arrival before a receiver can take it.
const TAKER: u64 = 1 << 63;

/// Each waiter has a ticket, and tickets rise.
#[derive(Default)]
pub(super) struct Waiters {
    by_ticket: BTreeMap<u64, Waiter>,
    /// A waiter whose receiver is at its cap is left out, until one of its locks ends. So is one in a session.
    by_queue: BTreeSet<(QueueId, u64)>,
    by_receiver: BTreeSet<(u32, u64)>,
    by_deadline: BTreeSet<(Millis, u64)>,
    /// Receivers whose waiters are left out of `by_queue`.
    unlisted: BTreeSet<u32>,
    next_ticket: u64,
    /// Dropped receives are cleared out when there are this many waiters, so dropping one takes no lock.
    sweep_at: usize,
}

impl Waiters {
    pub(super) fn next_deadline(&self) -> Millis {
        self.by_deadline.first().map_or(NEVER, |(deadline, _)| *deadline)
    }

    pub(super) fn any_of(&self, receiver: u32) -> bool {
        self.tickets_of(receiver).iter().any(|ticket| !self.by_ticket[ticket].promise.is_abandoned())
    }

    pub(super) fn take_all(&mut self) -> Vec<Promise<Handout>> {
        std::mem::take(self).by_ticket.into_values().map(|waiter| waiter.promise).collect()
    }

    fn tickets_of(&self, receiver: u32) -> Vec<u64> {
        self.by_receiver.range((receiver, 0)..=(receiver, u64::MAX)).map(|(_, ticket)| *ticket).collect()
    }
}

impl Turn<'_> {
    pub(super) fn wait_for_messages(
        &mut self,
        seat: &Arc<Seat>,
        receiver: u32,
        ask: Ask,
        deadline: Millis,
    ) -> Reply<Handout> {
        self.sweep_waiters();
        let (promise, reply) = Reply::later();
        let core = &mut *self.core;
        let waiters = &mut core.waiters;
        let part = &core.receivers[receiver as usize].part;
        let ticket = waiters.next_ticket | if matches!(part, Part::Lookout(_)) { 0 } else { TAKER };
        let is_in_a_session = matches!(part, Part::Session(_));
        waiters.next_ticket += 1;
        waiters
            .by_ticket
            .insert(ticket, Waiter { seat: Arc::downgrade(seat), receiver, ask, deadline, promise });
        waiters.by_receiver.insert((receiver, ticket));
        waiters.by_deadline.insert((deadline, ticket));
        waiters
            .by_queue
            .extend(core.receivers[receiver as usize].watched.iter().map(|queue| (queue.id, ticket)));
        if deadline < core.timer_due.steady {
            self.ring_timer();
        }
        if is_in_a_session || self.locks_left(receiver).is_some_and(|(left, _)| left == 0) {
            self.unlist_waiters_of(receiver);
        }
        reply
    }

    fn sweep_waiters(&mut self) {
        let waiters = &self.core.waiters.by_ticket;
        if waiters.len() >= self.core.waiters.sweep_at {
            let dropped = waiters.iter().filter(|(_, waiter)| waiter.promise.is_abandoned());
            for ticket in dropped.map(|(ticket, _)| *ticket).collect::<Vec<_>>() {
                self.answer_waiter(ticket, Reply::Given);
            }
            self.core.waiters.sweep_at = 2 * self.core.waiters.by_ticket.len() + 16;
        }
    }

    fn answer_waiter(&mut self, ticket: u64, reply: Reply<Handout>) {
        let core = &mut *self.core;
        let waiter = core.waiters.by_ticket.remove(&ticket).expect("the lists hold only waiters");
        core.waiters.by_receiver.remove(&(waiter.receiver, ticket));
        core.waiters.by_deadline.remove(&(waiter.deadline, ticket));
        for queue in &core.receivers[waiter.receiver as usize].watched {
            core.waiters.by_queue.remove(&(queue.id, ticket));
        }
        self.keep(waiter.promise, reply);
    }

    pub(super) fn unlist_waiters_of(&mut self, receiver: u32) {
        let core = &mut *self.core;
        for ticket in core.waiters.tickets_of(receiver) {
            core.waiters.unlisted.insert(receiver);
            for queue in &core.receivers[receiver as usize].watched {
                core.waiters.by_queue.remove(&(queue.id, ticket));
            }
        }
    }

    pub(super) fn fail_waiters_of(&mut self, receiver: u32, error: &Error) {
        self.core.waiters.unlisted.remove(&receiver);
        for ticket in self.core.waiters.tickets_of(receiver) {
            self.answer_waiter(ticket, Reply::at_once(Err(error.clone())));
        }
    }

    pub(super) fn time_out_waiters(&mut self) {
        while let Some(&(_, ticket)) =
            self.core.waiters.by_deadline.first().filter(|(deadline, _)| *deadline <= self.now.steady)
        {
            self.answer_waiter(ticket, Reply::at_once(Ok(Handout::default())));
        }
    }

    #[inline]
    pub(super) fn serve_waiters(&mut self) {
        if !self.core.waiters.by_ticket.is_empty() {
            // A waiter may be shown what these events returned, and has to know where in the log they end.
            let _ = self.append(&Batch::new());
            for receiver in self.relist_waiters() {
                for ticket in self.core.waiters.tickets_of(receiver) {
                    self.serve(ticket);
                }
            }
            while let Some(queue) = self.core.state.effects.stirred.pop() {
                self.serve_queue(queue);
            }
        }
        self.core.state.effects.stirred.clear();
        self.core.state.effects.relieved.clear();
    }

    /// Gives the receivers whose sessions have changed, which stay off the lists.
    fn relist_waiters(&mut self) -> BTreeSet<u32> {
        let (core, mut in_sessions) = (&mut *self.core, BTreeSet::new());
        let is_gone = |queue: &QueueId| core.state.held.families.get(*queue).is_none();
        // Even a receiver at its cap must hear that one of its queues was deleted.
        if !core.waiters.unlisted.is_empty() && core.state.effects.stirred.iter().any(is_gone) {
            core.state.effects.relieved.extend(&core.waiters.unlisted);
        }
        for receiver in core.state.effects.relieved.drain(..) {
            if core
                .receivers
                .get(receiver as usize)
                .is_some_and(|found| matches!(found.part, Part::Session(_)))
            {
                in_sessions.insert(receiver);
            } else if core.waiters.unlisted.remove(&receiver) {
                for queue in &core.receivers[receiver as usize].watched {
                    core.waiters.by_queue.extend(
                        core.waiters.tickets_of(receiver).into_iter().map(|ticket| (queue.id, ticket)),
                    );
                    core.state.effects.stirred.push(queue.id);
                }
            }
        }
        in_sessions
    }

    fn serve_queue(&mut self, queue: QueueId) {
        let mut from = 0;
        while let Some(&(_, ticket)) =
            self.core.waiters.by_queue.range((queue, from)..=(queue, u64::MAX)).next()
            && (ticket < TAKER || self.has_something(queue))
        {
            from = ticket + 1;
            self.serve(ticket);
        }
    }

    /// Whether a receive would get a message, a session, or an error.
    fn has_something(&self, queue: QueueId) -> bool {
        self.state().held.families.view(queue).is_none_or(|view| match view.has_sessions() {
            true => sessions::next_free(self.state(), view, self.now).is_some(),
            false => select::has_next(view, self.now),
        })
    }

    fn serve(&mut self, ticket: u64) {
        let waiter = &self.core.waiters.by_ticket[&ticket];
        let (receiver, ask) = (waiter.receiver, waiter.ask);
        let Some(seat) = (!waiter.promise.is_abandoned()).then(|| waiter.seat.upgrade()).flatten() else {
            return self.answer_waiter(ticket, Reply::Given);
        };
        match self.try_receive(&seat, receiver, ask) {
            Some(reply) => self.answer_waiter(ticket, reply),
            None if self.locks_left(receiver).is_some_and(|(left, _)| left == 0) => {
                self.unlist_waiters_of(receiver)
            }
            None => {}
        }
        // It may be the last share by now, and dropping that takes the lock.
        self.later(move |_| drop(seat));
    }
}
