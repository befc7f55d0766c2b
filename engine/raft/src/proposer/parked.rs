//! Receives that have found nothing, and wait on the leader. They cost the log nothing until a queue is stirred.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tokio::time::Instant;

use super::call::{Call, Kind, Wait};

/// Each has a ticket, and tickets rise.
#[derive(Default)]
pub(super) struct Parked {
    by_ticket: BTreeMap<u64, Call>,
    by_queue: HashMap<String, BTreeSet<u64>>,
    by_receiver: BTreeSet<(u32, u64)>,
    by_deadline: BTreeSet<(Instant, u64)>,
    /// By caller, and then ticket.
    by_caller: BTreeSet<(u128, u64)>,
    next_ticket: u64,
    /// Those that were dropped are cleared out when there are this many.
    sweep_at: usize,
}

pub(super) fn wait_of(call: &Call) -> Option<&Wait> {
    if let Kind::Receive { wait, .. } = &call.kind { wait.as_ref() } else { None }
}

pub(super) fn caller_of(call: &Call) -> Option<u128> {
    if let Kind::Receive { id: Some(id), .. } = &call.kind { Some(id.caller) } else { None }
}

impl Parked {
    pub(super) fn add(&mut self, call: Call) {
        if self.by_ticket.len() >= self.sweep_at {
            let dropped = self.by_ticket.iter().filter(|(_, call)| call.answer.is_closed());
            Vec::from_iter(dropped.map(|(ticket, _)| *ticket))
                .into_iter()
                .for_each(|ticket| drop(self.take(ticket)));
            self.sweep_at = 2 * self.by_ticket.len() + 16;
        }
        let (wait, ticket) = (wait_of(&call).expect("only a receive that waits is parked"), self.next_ticket);
        for queue in wait.queues.iter() {
            self.by_queue.entry(queue.clone()).or_default().insert(ticket);
        }
        self.by_receiver.insert((wait.receiver, ticket));
        self.by_deadline.insert((wait.until, ticket));
        self.by_caller.extend(caller_of(&call).map(|caller| (caller, ticket)));
        self.by_ticket.insert(ticket, call);
        self.next_ticket += 1;
    }

    fn take(&mut self, ticket: u64) -> Option<Call> {
        let call = self.by_ticket.remove(&ticket)?;
        let wait = wait_of(&call)?;
        for queue in wait.queues.iter() {
            if self
                .by_queue
                .get_mut(queue)
                .is_some_and(|tickets| tickets.remove(&ticket) && tickets.is_empty())
            {
                self.by_queue.remove(queue);
            }
        }
        self.by_receiver.remove(&(wait.receiver, ticket));
        self.by_deadline.remove(&(wait.until, ticket));
        if let Some(caller) = caller_of(&call) {
            self.by_caller.remove(&(caller, ticket));
        }
        Some(call)
    }

    /// The one that has waited longest for a queue, of those that somebody still wants.
    pub(super) fn next_for(&mut self, queue: &str) -> Option<Call> {
        loop {
            let call = self.take(*self.by_queue.get(queue)?.first()?)?;
            if !call.answer.is_closed() {
                return Some(call);
            }
        }
    }

    pub(super) fn next_of(&mut self, receiver: u32) -> Option<Call> {
        self.take(self.by_receiver.range((receiver, 0)..=(receiver, u64::MAX)).next()?.1)
    }

    pub(super) fn next_by(&mut self, caller: u128) -> Option<Call> {
        self.take(self.by_caller.range((caller, 0)..=(caller, u64::MAX)).next()?.1)
    }

    pub(super) fn next_overdue(&mut self, now: Instant) -> Option<Call> {
        self.take(self.by_deadline.first().filter(|(until, _)| *until <= now)?.1)
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.by_deadline.first().map(|(until, _)| *until)
    }

    pub(super) fn take_all(&mut self) -> impl Iterator<Item = Call> + use<> {
        std::mem::take(self).by_ticket.into_values()
    }
}
