//! A store that changes only by numbered commands, so that stores which get the same ones stay alike.
//!
//! Nothing here may depend on this machine's clock, disk or limits, on when a checkpoint was loaded,
//! or on how the tables' pages happen to lie. A command and its number share one record, so after a
//! crash the store is at a command's end. What the timers do before a command may take many records,
//! and comes out the same wherever it is taken up again.

mod execute;
pub(crate) mod order;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use restante_wal::{Batch, Position, Room};

use self::order::Signed;
use super::admission::{ROOM_INTERVAL, SETTLE_ROOM_BYTES, UNWRITTEN_BYTES_MAX};
use super::handout::Handout;
use super::reply::Reply;
use super::turn::Turn;
use super::{Driver, Urgency};
use crate::model::answer::Answer;
use crate::model::entry::Place;
use crate::model::error::{Error, Result};
use crate::model::limits;
use crate::model::queue::QueueId;
use crate::model::time::{Millis, NEVER, Now};
use crate::model::token::Token;
use crate::rules::{browse, callers, relay, select, timers};
use crate::state::Timeline;

/// More than the events of a command take, for each of its bytes.
const LOG_BYTES_PER_BYTE: usize = 2;

/// The queues that may have something new for a receive, since this was last asked.
#[derive(Default)]
pub(super) struct Stirred {
    queues: Vec<QueueId>,
}

impl Driver {
    pub(crate) fn applied(&self) -> u64 {
        self.core_regardless().state.held.applied
    }

    /// What keeps this machine from taking a command on. Once that has a number, nothing may refuse it for such a reason.
    pub(crate) fn check_order(&self, signed: &Signed, waiting_bytes: u64, free_bytes: u64) -> Result<()> {
        let Some(bytes) = signed.stored_sizes().reduce(|sum, bytes| sum + bytes) else { return Ok(()) };
        let largest = signed.messages().map(|message| message.body.len()).max().unwrap_or(0);
        limits::check("bytes in a message", largest, self.settings.message_bytes_max)?;
        limits::check("bytes in a batch", bytes, limits::BATCH_BYTES_MAX)?;
        let wanted_bytes = waiting_bytes.saturating_add(bytes as u64);
        self.turn(|turn| {
            if wanted_bytes >= free_bytes {
                return Err(turn.full("the disk has no more than the space that is to stay free"));
            }
            turn.check_size_limit(wanted_bytes).and_then(|()| turn.admits_send(bytes).map(drop))
        })?
    }

    pub(crate) fn follow(&self, steady: Millis) {
        let mut core = self.core_regardless();
        // No receive waits at a follower.
        core.stirred.queues.clear();
        self.clock.set_steady(steady.max(core.state.held.clocks.steady));
    }

    pub(crate) fn apply(&self, index: u64, time: Now, command: &[u8]) -> Result<Option<Result<Answer>>> {
        // First, so that not even the timers run for a command that this release cannot read.
        let signed = Signed::unseal(command)?;
        loop {
            self.await_room(command.len() * LOG_BYTES_PER_BYTE)?;
            let mut turn = self.begin()?;
            if index <= turn.state().held.applied {
                return Ok(None);
            }
            let now = Now { steady: time.steady.max(turn.state().held.clocks.steady), ..time };
            turn.now = now;
            if turn.state().any_due(now) {
                timers::run_in_order(&mut turn.step());
                turn.end_driven()?;
            } else if !turn.state().relays.backlogged.is_empty() {
                drop(turn);
                self.pass_on_at(now)?;
            } else {
                if self.clock.steady() < now.steady {
                    self.clock.set_steady(now.steady);
                }
                let answer = turn.execute_order(index, signed);
                return turn.end_driven().map(|()| Some(answer));
            }
        }
    }

    /// Each time from the oldest queue, so that the order does not depend on where it was taken up again.
    fn pass_on_at(&self, now: Now) -> Result<()> {
        let Some((queue, messages, mut dispatch)) = self.next_to_pass_on(&mut { QueueId::STORE })? else {
            return Ok(());
        };
        // The other stores have it whole, so setting it aside would make this one differ.
        if let Some(damaged) = messages.iter().find(|message| message.place != Place::Ready) {
            return Err(damaged.queue.message_damaged(damaged.id()));
        }
        let mut turn = self.begin()?;
        turn.now = now;
        relay::pass_on_waiting(&mut turn.step(), queue, &messages, &mut dispatch);
        turn.end_driven()
    }

    /// It may spend all of the reserve, since a command that has its number cannot be refused.
    fn await_room(&self, bytes: usize) -> Result<()> {
        if self.log.unwritten_bytes() >= UNWRITTEN_BYTES_MAX {
            self.log.commit(self.log.end()).wait().map_err(|error| Error::from(error).into_refusal())?;
        }
        loop {
            match self.log.room(bytes + SETTLE_ROOM_BYTES, 0) {
                Room::Enough => return Ok(()),
                Room::Soon if !self.settings.background => self.log.maintain()?,
                Room::Soon => {}
                Room::None(cause) if self.keeper.is_stuck_at(self.log.end()) || !self.settings.background => {
                    return Err(cause.into());
                }
                Room::None(cause) => self.keeper.starve(cause.is_disk_full()),
            }
            self.core().map(drop)?;
            std::thread::sleep(ROOM_INTERVAL);
        }
    }

    pub(crate) fn time_to_deadline(&self) -> Result<Option<Duration>> {
        self.turn(|turn| {
            let (state, now) = (turn.state(), turn.now);
            let left = |timeline, now| {
                Some(state.alarms.earliest(timeline))
                    .filter(|due| *due != NEVER)
                    .map(|due| due.saturating_sub(now))
            };
            let backlog = (!state.relays.backlogged.is_empty()).then_some(0);
            [left(Timeline::Wall, now.wall), left(Timeline::Steady, now.steady), backlog]
                .into_iter()
                .flatten()
                .min()
                .map(Duration::from_millis)
        })
    }

    /// Each queue with how many messages it has for a receive. No name stands for queues that are gone.
    pub(crate) fn take_stirred(&self) -> Vec<(Option<Arc<str>>, u64)> {
        let mut core = self.core_regardless();
        let (mut queues, held) = (std::mem::take(&mut core.stirred.queues), &core.state.held);
        queues.sort_unstable();
        queues.dedup();
        let available = |queue| match held.families.view(queue) {
            Some(view) if select::has_next(view, held.clocks) => {
                Some((Some(view.reference().name), view.place(Place::Ready).len()))
            }
            Some(_) => None,
            None => Some((None, 0)),
        };
        queues.into_iter().filter_map(available).collect()
    }

    /// It does not wait for this store's log: whoever numbers the commands has them safe.
    pub(crate) fn read_locked(&self, tokens: &[Token]) -> Reply<Handout> {
        let read = self.turn(|turn| {
            let mut handout = Handout::default();
            handout.messages = browse::locked(&turn.state().held, tokens);
            turn.count_locks_from_now(&mut handout.messages);
            let supply = turn.attach_records(&mut handout.messages);
            if supply.cold {
                turn.read_ahead(&handout.messages);
            }
            turn.supply(handout, supply, Position::ZERO)
        });
        read.unwrap_or_else(|error| Reply::at_once(Err(error)))
    }

    pub(crate) fn memo(&self) -> Option<Bytes> {
        callers::memo(&self.core_regardless().state.held)
    }

    pub(crate) fn set_memo(&self, memo: Bytes) -> Result<()> {
        limits::check("bytes in a memo", memo.len(), limits::VALUE_BYTES_MAX)?;
        self.await_room(memo.len())?;
        let mut turn = self.begin()?;
        callers::set_memo(&mut turn.step(), memo);
        turn.end_driven()
    }

    pub(crate) fn flush(&self) -> Reply<()> {
        self.call(Urgency::Look, &(), |turn, ()| turn.reply(Ok(())))
    }
}

impl Turn<'_> {
    /// Fails if the store has stopped, and so may have lost the turn's events.
    fn end_driven(mut self) -> Result<()> {
        self.write_all_notes();
        let appended = self.append(&Batch::new()).map(drop);
        let (core, driver) = (&mut *self.core, self.driver);
        core.stirred.note(&mut core.state.effects.stirred);
        self.end();
        appended.and_then(|()| {
            driver.failure.get().map_or(Ok(()), |failure| Err(Error::Stopped { cause: Arc::clone(failure) }))
        })
    }
}

impl Stirred {
    fn note(&mut self, queues: &mut Vec<QueueId>) {
        // It stays small even if nobody ever asks.
        if self.queues.len() + queues.len() > self.queues.capacity() {
            self.queues.sort_unstable();
            self.queues.dedup();
            self.queues.reserve(self.queues.len());
        }
        self.queues.append(queues);
    }
}
