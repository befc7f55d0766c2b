//! A receive, up to the point where its messages are locked.

use std::sync::Arc;

use super::handout::{Extra, Grant, Handout, Lot, Supply};
use super::receivers::{Ask, Part, Registration, Seat};
use super::reply::Reply;
use super::turn::Turn;
use crate::model::entry::{Flags, Place};
use crate::model::stored::StoredMessage;
use crate::model::time::{Lease, Millis};
use crate::rules::transfer::outgoing;
use crate::rules::{Step, receive, select, sessions};

/// After a crash, this many receives from each queue wait for their locks to be durable.
const WARY_RECEIVES: u32 = 256;
/// And this many in all, or a store of many short queues would be drained at one flush a message.
pub(super) const WARY_RECEIVES_IN_ALL: u32 = 16_384;

impl Turn<'_> {
    /// The reply to a receive, unless only the timers can tell whether there is anything for it.
    #[inline]
    pub(super) fn receive(
        &mut self,
        seat: &Arc<Seat>,
        number: u32,
        ask: Ask,
        deadline: Millis,
    ) -> Option<Reply<Handout>> {
        self.try_receive(seat, number, ask).or_else(|| {
            let mut watched = self.core.receivers[number as usize].watched.iter();
            if watched.any(|queue| select::awaits_timers(&self.state().held, queue, self.now)) {
                None
            } else if deadline <= self.now.steady || ask.budget.messages == 0 {
                Some(Reply::at_once(Ok(Handout::default())))
            } else {
                Some(self.wait_for_messages(seat, number, ask, deadline))
            }
        })
    }

    /// A message that kills the process does so before its lock is written, and so would never be
    /// counted. After a crash it is near the front of its queue, and after the next one it is marked.
    #[inline]
    fn is_wary_of(&mut self, messages: &[StoredMessage]) -> bool {
        let core = &mut *self.core;
        let oldest = messages.iter().find(|message| message.entry.id < core.state.held.opened_id);
        let Some(oldest) = oldest else { return false };
        let is_among_the_first = core.wary_receives.as_mut().is_some_and(|(left, receives)| {
            let count = receives.entry(oldest.queue.id).or_default();
            *count = count.saturating_add(1);
            *left -= u32::from(*count <= WARY_RECEIVES);
            *count <= WARY_RECEIVES
        });
        core.wary_receives.take_if(|(left, _)| *left == 0);
        is_among_the_first || messages.iter().any(|message| message.entry.flags.has(Flags::CRASHED))
    }

    /// The reply to a receive, unless there is nothing for it yet.
    #[inline]
    pub(super) fn try_receive(&mut self, seat: &Arc<Seat>, number: u32, ask: Ask) -> Option<Reply<Handout>> {
        let mut budget = ask.budget;
        if let Some((left, _)) = self.locks_left(number) {
            budget.messages = budget.messages.min(left.try_into().unwrap_or(usize::MAX));
        }
        let (mut handout, core) = (Handout::default(), &*self.core);
        let (lot, Registration { part, watched, .. }) = (&mut *handout, &core.receivers[number as usize]);
        let selected = match part {
            Part::Plain | Part::Courier => select::next(
                &core.state.held,
                (watched, matches!(part, Part::Courier)),
                budget,
                self.now,
                &mut lot.messages,
            ),
            Part::Session(tenancy) => {
                sessions::next(&core.state, (&watched[0], &tenancy.name), budget, self.now, &mut lot.messages)
            }
            Part::Acceptor => return self.try_accept(number, ask),
            Part::Lookout(_) => return self.try_look(number, ask),
        };
        match selected {
            Ok(()) if lot.messages.is_empty() => None,
            Ok(()) => {
                let supply = self.grant(seat, number, lot, (ask, false));
                Some(self.hand_out(handout, supply))
            }
            Err(refusal) => Some(self.reply(Err(refusal))),
        }
    }

    /// Locks the messages that were selected.
    #[inline]
    pub(super) fn grant(
        &mut self,
        seat: &Arc<Seat>,
        number: u32,
        lot: &mut Lot,
        (ask, by_id): (Ask, bool),
    ) -> Supply {
        let mut supply = self.attach_records(&mut lot.messages);
        if by_id && lot.messages.iter().any(|message| message.place == Place::Parked) {
            // The delivery shows what the settlement that parked it has done, so it must not overtake that.
            supply.position = self.driver.log.end();
        }
        if supply.cold && !by_id {
            self.read_ahead(&lot.messages);
        }
        let part = &self.core.receivers[number as usize].part;
        let lease = match part {
            _ if ask.delete => Lease::UNLIMITED,
            // The session's own lock covers its messages.
            Part::Session(_) => ask.lease.or(|| Lease::UNLIMITED),
            _ => ask.lease,
        };
        // Another store must never see a sequence number that a crash could give to another message.
        let is_courier = matches!(part, Part::Courier);
        if is_courier {
            lot.extra = Extra::Unsettled(
                self.state().held.view(&lot.messages[0].queue).map_or(0, outgoing::unsettled),
            );
        }
        // A slow disk must not use up a lock, and fail a delivery that nobody has seen.
        let is_wary = is_courier || self.is_wary_of(&lot.messages);
        let at_hand = supply.complete && !is_wary && supply.position <= self.driver.log.durable();
        let core = &mut *self.core;
        let mut step =
            Step { state: &mut core.state, now: self.now, by: None, transcript: &mut core.transcript };
        let holder = &core.receivers[number as usize].holder;
        receive::lock(&mut step, &mut lot.messages, holder, (lease, at_hand), ask.delete && supply.complete);
        let epoch = core.state.held.epoch;
        lot.grant = Some(Grant {
            seat: Arc::clone(seat),
            epoch,
            locked_at: at_hand.then_some(self.now.steady),
            ask,
            by_id,
            is_wary,
        });
        supply
    }
}
