//! The open receivers, and the calls that they make.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use restante_wal::Batch;
use slab::Slab;
use smallvec::SmallVec;

use super::handout::Handout;
use super::lookout::Lookout;
use super::reply::Reply;
use super::session::Tenancy;
use super::turn::Turn;
use super::{Handle, Urgency};
use crate::model::cause::Cause;
use crate::model::entry::Place;
use crate::model::error::{Error, Result};
use crate::model::limits;
use crate::model::queue::{QueueId, QueueRef};
use crate::model::stats::ReceiverStats;
use crate::model::stored::StoredMessage;
use crate::model::time::{self, Lease, Millis};
use crate::rules::fate::Ending;
use crate::rules::receive::{self, Holder};
use crate::rules::select::Budget;
use crate::rules::settle;

pub(super) type Receivers = Slab<Registration>;

pub(super) struct Registration {
    pub(super) holder: Holder,
    pub(super) part: Part,
    pub(super) watched: SmallVec<QueueRef, 1>,
    /// The queues that it does not watch and may hold locks in.
    touched: Vec<QueueId>,
    max_locks: Option<u64>,
    /// What its calls get, once it has ended.
    pub(super) ended: Option<Box<Error>>,
    handed_serial: Arc<AtomicU64>,
}

/// What a receiver's receives do.
pub(crate) enum Part {
    Plain,
    /// It takes the next free session, and then holds that.
    Acceptor,
    Session(Tenancy),
    /// It is shown each arrival, and locks nothing.
    Lookout(Box<Lookout>),
    /// It takes what is to go to another store.
    Courier,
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
    /// By id: whether it takes only what an ordinary receive could, and so nothing that is parked.
    pub(crate) only_ready: bool,
    /// By id: whether it first frees the message of whatever holds it back.
    pub(crate) is_forced: bool,
    pub(crate) wait: Millis,
}

/// Keeps a receiver open. Its deliveries share it, and when the last share goes its locks end.
pub(crate) struct Seat {
    pub(crate) handle: Arc<Handle>,
    pub(crate) name: Arc<str>,
    /// The error is what each of its calls gets.
    pub(super) number: Result<u32>,
    /// The serial number of the latest delivery that was handed over.
    pub(super) handed_serial: Arc<AtomicU64>,
}

impl Seat {
    pub(crate) fn new(handle: &Arc<Handle>, name: &str, watched: Option<QueueRef>, part: Part) -> Arc<Seat> {
        let name: Arc<str> = name.into();
        let handed_serial = Arc::<AtomicU64>::default();
        let register = |turn: &mut Turn<'_>| {
            let vacant = turn.core.receivers.vacant_entry();
            let holder = Holder { number: vacant.key() as u32, name: Arc::clone(&name) };
            vacant
                .insert(Registration {
                    holder,
                    part,
                    watched: watched.into_iter().collect(),
                    touched: Vec::new(),
                    max_locks: None,
                    ended: None,
                    handed_serial: Arc::clone(&handed_serial),
                })
                .holder
                .number
        };
        let number = limits::check_name(&name).and_then(|()| handle.turn(register));
        Arc::new(Seat { handle: Arc::clone(handle), name, number, handed_serial })
    }

    #[inline]
    pub(super) fn call<T: Send + 'static>(
        self: &Arc<Seat>,
        urgency: Urgency,
        command: impl FnOnce(&mut Turn<'_>, &Arc<Seat>, u32) -> Reply<T> + Send + 'static,
    ) -> Reply<T> {
        match self.number {
            Ok(number) => self.handle.call(urgency, self, move |turn, seat| {
                match &turn.core.receivers[number as usize].ended {
                    Some(ended) => Reply::at_once(Err(Error::clone(ended))),
                    None => command(turn, seat, number),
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
                turn.after_timers(move |turn| match &turn.core.receivers[number as usize].ended {
                    Some(ended) => Some(Reply::at_once(Err(Error::clone(ended)))),
                    None => turn.receive(&seat, number, ask, deadline),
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
                _ if ask.only_ready
                    && turn.state().held.view(&queue).is_ok_and(|view| receive::must_wait(view, id)) =>
                {
                    Err(Error::MessageLocked { id, holder: holder.name.to_string() })
                }
                _ => {
                    let session = turn.session_of(number, queue.id);
                    let step = &mut turn.step_by(ask.is_forced.then_some(&holder.name));
                    let terms = (ask.is_forced, ask.budget.bytes);
                    receive::select_id(step, &queue, id, (&holder, session.as_deref()), terms)
                }
            };
            let is_wanted = |message: &StoredMessage| !ask.only_ready || message.place == Place::Ready;
            match selected.and_then(|message| {
                Some(message).filter(is_wanted).ok_or_else(|| queue.message_not_found(id))
            }) {
                Ok(message) => {
                    // The message may have been released or made ready just now, which the reply must not overtake.
                    let _ = turn.append(&Batch::new());
                    turn.touch(number, message.queue.id);
                    let mut handout = Handout::default();
                    handout.messages.push(message);
                    let supply = turn.grant(seat, number, &mut handout, (ask, true));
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

    /// Only an ordinary receiver can change its queues.
    pub(crate) fn check_is_plain(&self) -> Result<()> {
        let is_plain = |number| {
            self.handle.turn(|turn| matches!(turn.core.receivers[number as usize].part, Part::Plain))
        };
        match self.number.clone().and_then(is_plain) {
            Ok(false) => Err(Error::Invalid { problem: "a session receives only from its own queue" }),
            _ => Ok(()),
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
            turn.end_receiver(number, Ending::released(Cause::ReceiverClosed), Error::ReceiverClosed);
            turn.reply(Ok(()))
        })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        if let Ok(number) = self.number {
            drop(self.handle.call(Urgency::Cleanup, &(), move |turn, ()| {
                turn.end_receiver(number, Ending::failed(Cause::ReceiverDropped), Error::ReceiverClosed);
                turn.core.receivers.remove(number as usize);
                Reply::at_once(Ok(()))
            }));
        }
    }
}

impl Turn<'_> {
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

    pub(super) fn end_receiver(&mut self, number: u32, ending: Ending<'_>, error: Error) {
        if self.core.receivers[number as usize].ended.is_some() {
            return;
        }
        self.fail_waiters_of(number, &error);
        self.free_session(number);
        let receiver = &mut self.core.receivers[number as usize];
        receiver.ended = Some(Box::new(error));
        for queue in receiver.queues().collect::<SmallVec<_, 4>>() {
            settle::end_locks_of(&mut self.step(), queue, number, ending);
        }
    }

    /// The open receivers that watch a queue or hold locks in it.
    pub(crate) fn receivers_of(&self, queue: &QueueRef) -> Result<Vec<ReceiverStats>> {
        let holds_locks = !self.state().held.view(queue)?.place(Place::Locked).is_empty();
        let open = self
            .core
            .receivers
            .iter()
            .map(|(_, receiver)| receiver)
            .filter(|receiver| receiver.ended.is_none());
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
