//! The open receivers, and their receives up to the point where messages are locked.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use restante_wal::Batch;
use slab::Slab;
use smallvec::SmallVec;

use super::handout::{Claim, Handout, Lot, Supply};
use super::reply::Reply;
use super::turn::Turn;
use super::{Handle, Urgency};
use crate::model::cause::Cause;
use crate::model::entry::{Flags, Place};
use crate::model::error::{Error, Result};
use crate::model::limits;
use crate::model::queue::{QueueId, QueueRef};
use crate::model::stats::ReceiverStats;
use crate::model::stored::StoredMessage;
use crate::model::time::{self, Lease, Millis};
use crate::rules::fate::Ending;
use crate::rules::receive::{self, Holder};
use crate::rules::select::{self, Budget};
use crate::rules::{Step, settle};

/// After a crash, this many receives from each queue wait for their locks to be durable.
const WARY_RECEIVES: u32 = 256;

pub(super) type Receivers = Slab<Registration>;

pub(super) struct Registration {
    holder: Holder,
    pub(super) watched: Vec<QueueRef>,
    /// The queues that it does not watch and may hold locks in.
    touched: Vec<QueueId>,
    max_locks: Option<u64>,
    closed: bool,
    handed_serial: Arc<AtomicU64>,
}

impl Registration {
    /// Receives are as a rule waited for in order, so one number tells which of them have been.
    pub(super) fn was_handed(&self, serial: u64) -> bool {
        serial <= self.handed_serial.load(Ordering::SeqCst)
    }

    fn queues(&self) -> impl Iterator<Item = QueueId> {
        self.watched.iter().map(|queue| queue.id).chain(self.touched.iter().copied())
    }
}

/// What a receive asks for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ask {
    pub(crate) budget: Budget,
    pub(crate) lease: Lease,
    pub(crate) delete: bool,
    pub(crate) wait: Millis,
}

/// Keeps a receiver open. Its deliveries share it, and when the last share goes its locks end.
pub(crate) struct Seat {
    pub(crate) handle: Arc<Handle>,
    pub(crate) name: Arc<str>,
    /// The error is what each of its calls gets.
    number: Result<u32>,
    /// The serial number of the latest delivery that was handed over.
    pub(super) handed_serial: Arc<AtomicU64>,
}

impl Seat {
    pub(crate) fn new(handle: &Arc<Handle>, name: &str, watched: Vec<QueueRef>) -> Arc<Seat> {
        let name: Arc<str> = name.into();
        let handed_serial = Arc::<AtomicU64>::default();
        let register = |turn: &mut Turn<'_>| {
            let vacant = turn.core.receivers.vacant_entry();
            let holder = Holder { number: vacant.key() as u32, name: Arc::clone(&name) };
            vacant
                .insert(Registration {
                    holder,
                    watched,
                    touched: Vec::new(),
                    max_locks: None,
                    closed: false,
                    handed_serial: Arc::clone(&handed_serial),
                })
                .holder
                .number
        };
        let number = limits::check_name(&name).and_then(|()| handle.turn(register));
        Arc::new(Seat { handle: Arc::clone(handle), name, number, handed_serial })
    }

    #[inline]
    fn call<T: Send + 'static>(
        self: &Arc<Seat>,
        urgency: Urgency,
        command: impl FnOnce(&mut Turn<'_>, &Arc<Seat>, u32) -> Reply<T> + Send + 'static,
    ) -> Reply<T> {
        match self.number {
            Ok(number) => self.handle.call(urgency, self, move |turn, seat| {
                match turn.core.receivers[number as usize].closed {
                    true => Reply::at_once(Err(Error::ReceiverClosed)),
                    false => command(turn, seat, number),
                }
            }),
            Err(ref error) => Reply::at_once(Err(error.clone())),
        }
    }

    #[inline]
    pub(crate) fn receive(self: &Arc<Seat>, ask: Ask) -> Reply<Handout> {
        self.call(Urgency::InOrder, move |turn, seat, number| {
            let deadline = if ask.wait == 0 { 0 } else { time::after(turn.now.steady, ask.wait) };
            turn.receive(seat, number, ask, deadline).unwrap_or_else(|| {
                let seat = Arc::clone(seat);
                turn.after_expiry(move |turn| match turn.core.receivers[number as usize].closed {
                    true => Some(Reply::at_once(Err(Error::ReceiverClosed))),
                    false => turn.receive(&seat, number, ask, deadline),
                })
            })
        })
    }

    pub(crate) fn receive_id(self: &Arc<Seat>, queue: QueueRef, id: u64, ask: Ask) -> Reply<Handout> {
        self.call(Urgency::InOrder, move |turn, seat, number| {
            let holder = turn.core.receivers[number as usize].holder.clone();
            let is_own =
                || turn.state().held.view(&queue).is_ok_and(|view| receive::holds(view, id, &holder));
            let selected = match turn.locks_left(number) {
                Some((0, limit)) if !is_own() => {
                    Err(Error::LimitExceeded { what: "locks of one receiver", found: limit + 1, limit })
                }
                _ => receive::select_id(&mut turn.step(), &queue, id, &holder),
            };
            match selected {
                Ok(message) => {
                    // Retaking its own message has released it, which the reply must not overtake.
                    let _ = turn.append(&Batch::new());
                    turn.touch(number, queue.id);
                    let mut handout = Handout::default();
                    handout.messages.push(message);
                    let supply = turn.claim(seat, number, &mut handout, (ask, true));
                    turn.hand_out(handout, supply)
                }
                Err(refusal) => turn.reply(Err(refusal)),
            }
        })
    }

    /// Changes the receiver at once, for its waiting receives too.
    fn adjust(&self, change: impl FnOnce(&mut Turn<'_>, u32)) {
        if let Ok(number) = self.number {
            // A store that has closed has no receivers to change, and says so at the next receive.
            let _ = self.handle.turn(|turn| {
                turn.unlist_waiters_of(number);
                change(turn, number);
                turn.core.state.effects.relieved.push(number);
            });
        }
    }

    pub(crate) fn watch(&self, queue: &QueueRef) {
        self.adjust(|turn, number| {
            let receiver = &mut turn.core.receivers[number as usize];
            receiver.touched.retain(|touched| *touched != queue.id);
            if let Err(place) = receiver.watched.binary_search_by_key(&queue.id, |watched| watched.id) {
                receiver.watched.insert(place, queue.clone());
            }
        });
    }

    pub(crate) fn unwatch(&self, queue: QueueId) {
        self.adjust(|turn, number| {
            turn.core.receivers[number as usize].watched.retain(|watched| watched.id != queue);
            turn.touch(number, queue);
        });
    }

    pub(crate) fn set_max_locks(&self, max_locks: Option<u64>) {
        self.adjust(|turn, number| turn.core.receivers[number as usize].max_locks = max_locks);
    }

    pub(crate) fn close(self: &Arc<Seat>) -> Reply<()> {
        let Ok(number) = self.number else { return Reply::at_once(Ok(())) };
        self.handle.call(Urgency::InOrder, self, move |turn, _| {
            turn.end_receiver(number, Ending::released(Cause::ReceiverClosed));
            turn.reply(Ok(()))
        })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        if let Ok(number) = self.number {
            drop(self.handle.call(Urgency::Cleanup, &(), move |turn, ()| {
                turn.end_receiver(number, Ending::failed(Cause::ReceiverDropped));
                turn.core.receivers.remove(number as usize);
                Reply::at_once(Ok(()))
            }));
        }
    }
}

impl Turn<'_> {
    /// The reply to a receive, unless expired messages hide whether there is anything for it.
    #[inline]
    fn receive(
        &mut self,
        seat: &Arc<Seat>,
        number: u32,
        ask: Ask,
        deadline: Millis,
    ) -> Option<Reply<Handout>> {
        self.try_receive(seat, number, ask).or_else(|| {
            let mut watched = self.core.receivers[number as usize].watched.iter();
            if watched.any(|queue| select::awaits_expiry(&self.state().held, queue, self.now)) {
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
        let is_among_the_first = core.wary_receives.as_mut().is_some_and(|receives| {
            let count = receives.entry(oldest.queue.id).or_default();
            *count = count.saturating_add(1);
            *count <= WARY_RECEIVES
        });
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
        let lot = &mut *handout;
        match select::next(
            &core.state.held,
            &core.receivers[number as usize].watched,
            budget,
            self.now,
            &mut lot.messages,
        ) {
            Ok(()) if lot.messages.is_empty() => None,
            Ok(()) => {
                let supply = self.claim(seat, number, lot, (ask, false));
                Some(self.hand_out(handout, supply))
            }
            Err(refusal) => Some(self.reply(Err(refusal))),
        }
    }

    /// Locks the messages that were selected.
    #[inline]
    fn claim(&mut self, seat: &Arc<Seat>, number: u32, lot: &mut Lot, (ask, by_id): (Ask, bool)) -> Supply {
        let supply = self.attach_records(&mut lot.messages);
        if supply.cold && !by_id {
            self.read_ahead(&lot.messages);
        }
        let lease = if ask.delete { Lease::UNLIMITED } else { ask.lease };
        // A slow disk must not use up a lock, and fail a delivery that nobody has seen.
        let is_wary = self.is_wary_of(&lot.messages);
        let at_hand = supply.complete && !is_wary && supply.position <= self.driver.log.durable();
        let core = &mut *self.core;
        let mut step =
            Step { state: &mut core.state, now: self.now, by: None, transcript: &mut core.transcript };
        let holder = &core.receivers[number as usize].holder;
        receive::lock(&mut step, &mut lot.messages, holder, (lease, at_hand), ask.delete && supply.complete);
        let epoch = core.state.held.epoch;
        lot.claim = Some(Claim {
            seat: Arc::clone(seat),
            epoch,
            locked_at: at_hand.then_some(self.now.steady),
            ask,
            by_id,
            is_wary,
        });
        supply
    }

    /// How many more locks a receiver may take and its cap, if it has one.
    #[inline]
    pub(super) fn locks_left(&self, number: u32) -> Option<(u64, u64)> {
        let receiver = &self.core.receivers[number as usize];
        let cap = receiver.max_locks?;
        Some((cap.saturating_sub(receiver.queues().map(|queue| self.locks_in(queue, number)).sum()), cap))
    }

    fn locks_in(&self, queue: QueueId, number: u32) -> u64 {
        self.state()
            .held
            .families
            .view(queue)
            .and_then(|view| view.contents().holds.get(&number))
            .map_or(0, |hold| hold.locks)
    }

    /// Notes a queue that the receiver may hold locks in, and forgets those where it no longer does.
    fn touch(&mut self, number: u32, queue: QueueId) {
        let mut touched = std::mem::take(&mut self.core.receivers[number as usize].touched);
        touched.retain(|touched| *touched != queue && self.locks_in(*touched, number) > 0);
        let receiver = &mut self.core.receivers[number as usize];
        touched.extend((!receiver.watched.iter().any(|watched| watched.id == queue)).then_some(queue));
        receiver.touched = touched;
    }

    fn end_receiver(&mut self, number: u32, ending: Ending<'_>) {
        self.fail_waiters_of(number);
        let receiver = &mut self.core.receivers[number as usize];
        receiver.closed = true;
        for queue in receiver.queues().collect::<SmallVec<[_; 4]>>() {
            settle::end_locks_of(&mut self.step(), queue, number, ending);
        }
    }

    /// The open receivers that watch a queue or hold locks in it.
    pub(crate) fn receivers_of(&self, queue: &QueueRef) -> Result<Vec<ReceiverStats>> {
        let holds_locks = !self.state().held.view(queue)?.place(Place::Locked).is_empty();
        let open =
            self.core.receivers.iter().map(|(_, receiver)| receiver).filter(|receiver| !receiver.closed);
        let stats = open.filter_map(|receiver| {
            let Holder { number, name } = &receiver.holder;
            let locks = if holds_locks { self.locks_in(queue.id, *number) } else { 0 };
            let watches = receiver.watched.iter().any(|watched| watched.id == queue.id);
            let waiting = watches && self.core.waiters.any_of(*number);
            (watches || locks > 0).then(|| ReceiverStats { name: name.to_string(), locks, waiting })
        });
        Ok(stats.collect())
    }
}
