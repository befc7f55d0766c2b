//! Messages on their way to a caller: from the cache or the disk, and then the hand-over.
//!
//! A handout that is dropped before that gives its messages back, uncounted, wherever it is by then.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use restante_wal::{Batch, Position};

use super::lookout::Sighting;
use super::receivers::{Ask, Seat};
use super::reply::Reply;
use super::turn::Turn;
use super::{Driver, Mode, Urgency};
use crate::format;
use crate::model::cause::Cause;
use crate::model::entry::{Flags, MessageState};
use crate::model::error::{Error, Result};
use crate::model::queue::QueueRef;
use crate::model::stored::StoredMessage;
use crate::model::time::Millis;
use crate::model::token::Token;
use crate::rules::browse::{self, Bookmark};
use crate::rules::fate::Ending;
use crate::rules::receive::HAND_OVER_GRACE;
use crate::rules::select::{self, Budget};
use crate::rules::settle::{self, Ruling};
use crate::storage::cache::Bundle;

/// The locks on a handout's messages.
pub(crate) struct Grant {
    pub(crate) seat: Arc<Seat>,
    pub(crate) epoch: u64,
    /// `None` if the messages wait for the disk, and the locks' time has not started.
    pub(super) locked_at: Option<Millis>,
    pub(super) ask: Ask,
    pub(super) by_id: bool,
    /// Whether the locks must be durable first, so that the delivery counts even if it kills the process.
    pub(super) is_wary: bool,
}

#[derive(Default)]
pub(crate) struct Lot {
    pub(crate) messages: Vec<StoredMessage>,
    /// `None` for a peek or a browse.
    pub(crate) grant: Option<Grant>,
    /// For a browse: where the next page begins.
    pub(crate) next: Option<Bookmark>,
    /// For a peek, which goes on from `next` if its message is damaged.
    pub(super) is_peek: bool,
    pub(crate) extra: Extra,
    handed_over: bool,
}

/// What the receivers that play another part get along with their messages.
#[derive(Default)]
pub(crate) enum Extra {
    #[default]
    None,
    /// The session that was accepted.
    Session(Arc<str>),
    Sighting(Box<Sighting>),
    /// The lowest sequence number of the outgoing queue that has no answer.
    Unsettled(u64),
}

/// One allocation, so that it is cheap to pass on. Its deliveries share it, and only they clone it.
#[derive(Clone, Default)]
pub(crate) struct Handout(Arc<Lot>);

impl Deref for Handout {
    type Target = Lot;

    #[inline]
    fn deref(&self) -> &Lot {
        &self.0
    }
}

impl DerefMut for Handout {
    #[inline]
    fn deref_mut(&mut self) -> &mut Lot {
        Arc::get_mut(&mut self.0).expect("a handout is shared only once it is handed over")
    }
}

/// What the cache had of some messages.
#[derive(Clone, Copy)]
pub(super) struct Supply {
    pub(super) complete: bool,
    /// Whether any is not among the latest sends.
    pub(super) cold: bool,
    /// How far the log must be durable for them to be shown.
    pub(super) position: Position,
}

impl StoredMessage {
    #[inline]
    pub(super) fn needs_record(&self) -> bool {
        self.record.is_empty()
            && self.state() != MessageState::Damaged
            && !self.entry.flags.has(Flags::BODILESS)
    }
}

impl Lot {
    /// Leaves the messages whose locks still last, as the caller sees them, and starts those locks' time.
    #[inline]
    pub(crate) fn hand_over(&mut self) -> Result<()> {
        if self.handed_over {
            return Ok(());
        }
        // A damaged message has no record.
        for message in self.messages.iter_mut().filter(|message| !message.record.is_empty()) {
            let decoded = format::message::decode(&mut message.record);
            message.metadata = decoded.map_err(|_| message.queue.message_damaged(message.entry.id))?;
        }
        if let Some(grant) = &self.grant {
            let handle = &grant.seat.handle;
            // Before the clock is read, so that a timer which missed this is followed by a renewal.
            let last_serial = self.messages.last().map_or(0, |message| message.entry.rank);
            grant.seat.handed_serial.fetch_max(last_serial, Ordering::SeqCst);
            let is_long_ago = |locked_at| handle.clock.steady() > locked_at + HAND_OVER_GRACE;
            if grant.ask.delete {
                let (taken, messages) = (Ruling::End(Ending::TAKEN), &mut self.messages);
                if let Err(error) = handle.turn(|turn| turn.pass(taken, messages, grant.epoch)) {
                    handle.keep_taken(messages, grant.epoch, error)?;
                }
            } else if grant.locked_at.is_none_or(is_long_ago) {
                handle.turn(|turn| turn.pass(Ruling::Start, &mut self.messages, grant.epoch))?;
            }
        }
        self.handed_over = true;
        Ok(())
    }

    /// The same, unless one of the messages is damaged.
    pub(crate) fn hand_over_intact(&mut self) -> Result<()> {
        match self.messages.iter().find(|message| message.state() == MessageState::Damaged) {
            Some(damaged) => Err(damaged.queue.message_damaged(damaged.id())),
            None => self.hand_over(),
        }
    }
}

impl Drop for Lot {
    #[inline]
    fn drop(&mut self) {
        if let Some(grant) = self.grant.take_if(|_| !self.handed_over) {
            give_back(std::mem::take(&mut self.messages), grant);
        }
    }
}

#[cold]
fn give_back(mut messages: Vec<StoredMessage>, Grant { seat, epoch, .. }: Grant) {
    drop(seat.handle.call(Urgency::Cleanup, &(), move |turn, ()| {
        turn.pass(Ruling::End(Ending::released(Cause::NotHandedOver)), &mut messages, epoch);
        Reply::at_once(Ok(()))
    }));
}

/// `lost` is sorted.
fn drop_lost(messages: &mut Vec<StoredMessage>, epoch: u64, lost: &[Token]) {
    if !lost.is_empty() {
        messages.retain(|message| lost.binary_search(&message.lock_token(epoch)).is_err());
    }
}

/// Some messages, and where the next ones begin.
type Shown = (Vec<StoredMessage>, Option<Bookmark>);

impl Driver {
    /// For a receive-and-delete that finds the store stopped or closed at the hand-over. Its locks are
    /// durable, so the next open removes the messages whose locks last, and the caller must get those.
    #[cold]
    fn keep_taken(&self, messages: &mut Vec<StoredMessage>, epoch: u64, error: Error) -> Result<()> {
        if let Ok(core) = self.core.lock() {
            let tokens = messages.iter().map(|message| message.lock_token(epoch)).collect();
            drop_lost(messages, epoch, &settle::lost(&core.state.held, tokens, self.clock.now()));
            if !messages.is_empty() {
                return Ok(());
            }
        }
        // They were given back, which stands only if that has reached the disk.
        Err(match (self.failure.get(), self.log.durable() < self.log.end()) {
            (Some(failure), _) => Error::Unconfirmed { cause: Arc::clone(failure) },
            (None, true) => Error::Unconfirmed { cause: Arc::new(error) },
            (None, false) => error,
        })
    }

    /// Shows the first ready message from a bookmark on.
    pub(crate) fn peek(&self, queue: &QueueRef, from: Bookmark) -> Reply<Handout> {
        self.call(Urgency::Look, queue, move |turn, queue| {
            turn.try_peek(queue, from).unwrap_or_else(|| {
                let queue = queue.clone();
                turn.after_timers(move |turn| turn.try_peek(&queue, from))
            })
        })
    }
}

impl Turn<'_> {
    /// Carries out a ruling on those of the messages whose locks last, and leaves only those in the list.
    pub(super) fn pass(&mut self, ruling: Ruling<'_>, messages: &mut Vec<StoredMessage>, epoch: u64) {
        let tokens = messages.iter().map(|message| message.lock_token(epoch)).collect();
        drop_lost(messages, epoch, &settle::pass_lasting(&mut self.step(), tokens, ruling));
    }

    /// Gives each message its record, if the cache has it.
    #[inline]
    pub(super) fn attach_records(&self, messages: &mut [StoredMessage]) -> Supply {
        let mut supply = Supply { complete: true, cold: false, position: Position::ZERO };
        let mut last = None;
        for message in messages.iter_mut().filter(|message| message.needs_record()) {
            let entry = &message.entry;
            last = last
                .filter(|bundle: &&Bundle| bundle.contains(entry.id))
                .or_else(|| self.core.cache.get(entry.id));
            let mut position = Position::ZERO;
            if let Some(bundle) = last {
                message.record = bundle.record(entry.id);
                position = if entry.flags.has(Flags::EXPRESS) {
                    self.reservation_of(entry.id)
                } else {
                    bundle.position
                };
            }
            if self.core.returned.0.contains(entry.id) {
                position = position.max(self.core.returned.1);
            }
            supply.complete &= last.is_some();
            supply.cold |= last.is_none_or(|bundle| bundle.position == Position::ZERO);
            supply.position = supply.position.max(position);
        }
        supply
    }

    /// Answers with the messages, or has the missing bodies read first.
    ///
    /// As a rule a receive does not wait for its own lock record, which rides along with the next write.
    #[inline]
    pub(super) fn hand_out(&mut self, handout: Handout, supply: Supply) -> Reply<Handout> {
        let position = match self.append(&Batch::new()) {
            Ok(_) if handout.grant.as_ref().is_some_and(|grant| !grant.ask.delete && !grant.is_wary) => {
                supply.position
            }
            Ok(span) => span.end,
            Err(error) => {
                self.later(move |_| drop(handout));
                return Reply::at_once(Err(error));
            }
        };
        self.supply(handout, supply, position)
    }

    /// The same once the log is durable through `position`.
    #[inline]
    pub(super) fn supply(&mut self, handout: Handout, supply: Supply, position: Position) -> Reply<Handout> {
        if supply.complete {
            return Reply::after(Ok(handout), &self.driver.log, position);
        }
        let (promise, reply) = Reply::later();
        self.later(move |driver| driver.fetch(handout, position, promise));
        reply
    }

    fn try_peek(&mut self, queue: &QueueRef, from: Bookmark) -> Option<Reply<Handout>> {
        let (held, one) = (&self.state().held, Budget { messages: 1, bytes: 0 });
        if select::awaits_timers(held, queue, self.now) && self.driver.settings.mode == Mode::Alone {
            return None;
        }
        let next_free = self.state().sessions(queue.id).and_then(|sessions| sessions.next_free());
        let from = next_free.map_or(from, |(number, _)| from.max(Bookmark::at_rank(number)));
        Some(self.show_as(browse::page(held, queue, (Some(MessageState::Ready), from), one), true))
    }

    /// Answers a browse, or a look at one message.
    pub(crate) fn show(&mut self, page: Result<Shown>) -> Reply<Handout> {
        self.show_as(page, false)
    }

    pub(super) fn count_locks_from_now(&self, messages: &mut [StoredMessage]) {
        for StoredMessage { entry, .. } in messages.iter_mut().filter(|message| message.holder.is_some()) {
            // A lock whose time has not started has all of it left.
            entry.deadline = entry.deadline.saturating_sub(self.now.steady).min(entry.lease.millis());
        }
    }

    fn show_as(&mut self, page: Result<Shown>, is_peek: bool) -> Reply<Handout> {
        match page {
            Ok((mut messages, next)) => {
                self.count_locks_from_now(&mut messages);
                let supply = self.attach_records(&mut messages);
                let lot =
                    Lot { messages, grant: None, next, is_peek, extra: Extra::None, handed_over: false };
                self.hand_out(Handout(Arc::new(lot)), supply)
            }
            Err(refusal) => self.reply(Err(refusal)),
        }
    }
}
