//! Messages on their way to a caller: from the cache or the disk, and then the hand-over.
//!
//! A handout that is dropped before that gives its messages back, uncounted, wherever it is by then.

use std::sync::Arc;

use restante_wal::{Batch, Position};

use super::Urgency;
use super::receivers::{Ask, Seat};
use super::reply::Reply;
use super::turn::Turn;
use crate::model::entry::{Flags, MessageState};
use crate::model::error::Result;
use crate::model::event::Cause;
use crate::model::time::Millis;
use crate::model::token::Token;
use crate::rules::Listed;
use crate::rules::browse::Bookmark;
use crate::rules::fate::Ending;
use crate::rules::receive::HAND_OVER_GRACE;
use crate::rules::settle::{self, Verdict};
use crate::storage::cache::Bundle;

/// The locks on a handout's messages.
pub(crate) struct Claim {
    pub(crate) seat: Arc<Seat>,
    pub(crate) epoch: u64,
    /// `None` if the messages wait for the disk, and the locks' time has not started.
    pub(super) locked_at: Option<Millis>,
    pub(super) ask: Ask,
    pub(super) by_id: bool,
}

pub(crate) struct Handout {
    pub(crate) messages: Vec<Listed>,
    /// `None` for a peek or a browse.
    pub(super) claim: Option<Claim>,
    /// For a browse: where the next page begins.
    pub(crate) next: Option<Bookmark>,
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

impl Listed {
    #[inline]
    pub(super) fn needs_record(&self) -> bool {
        self.record.is_empty() && MessageState::of(self.place, self.entry.rank) != MessageState::Damaged
    }
}

impl Handout {
    #[inline]
    pub(super) fn of(messages: Vec<Listed>, claim: Option<Claim>) -> Handout {
        Handout { messages, claim, next: None }
    }

    pub(super) fn nothing() -> Handout {
        Handout::of(Vec::new(), None)
    }

    /// Gives the caller the messages whose locks still last, and starts those locks' time.
    #[inline]
    pub(crate) fn hand_over(&mut self) -> Result<Option<Claim>> {
        let Some(claim) = &self.claim else { return Ok(None) };
        let handle = &claim.seat.handle;
        let is_long_ago = |locked_at| handle.clock.now().steady > locked_at + HAND_OVER_GRACE;
        let verdict = match claim.ask.delete {
            true => Verdict::End(Ending::TAKEN),
            false if claim.locked_at.is_none_or(is_long_ago) => Verdict::Renew,
            false => return Ok(self.claim.take()),
        };
        handle.turn(|turn| turn.pass(verdict, &mut self.messages, claim.epoch))?;
        Ok(self.claim.take())
    }
}

impl Drop for Handout {
    #[inline]
    fn drop(&mut self) {
        if let Some(claim) = self.claim.take() {
            give_back(std::mem::take(&mut self.messages), claim);
        }
    }
}

#[cold]
fn give_back(mut messages: Vec<Listed>, Claim { seat, epoch, .. }: Claim) {
    drop(seat.handle.call(Urgency::Settlement, &(), move |turn, ()| {
        turn.pass(Verdict::End(Ending::released(Cause::NotHandedOver)), &mut messages, epoch);
        Reply::at_once(Ok(()))
    }));
}

impl Turn<'_> {
    /// Carries out a verdict on those of the messages whose locks last, and leaves only those in the list.
    pub(super) fn pass(&mut self, verdict: Verdict<'_>, messages: &mut Vec<Listed>, epoch: u64) {
        let mut tokens: Vec<Token> = messages.iter().map(|listed| listed.token(epoch)).collect();
        settle::sort(&mut tokens);
        let (moves, lost) = settle::plan(&self.state().held, &tokens, verdict, self.now);
        moves.execute(&mut self.step());
        if !lost.is_empty() {
            messages.retain(|listed| lost.binary_search(&listed.token(epoch)).is_err());
        }
    }

    /// Gives each message its record, if the cache has it.
    #[inline]
    pub(super) fn attach_records(&self, messages: &mut [Listed]) -> Supply {
        let mut supply = Supply { complete: true, cold: false, position: Position::ZERO };
        let mut last = None;
        for listed in messages.iter_mut().filter(|listed| listed.needs_record()) {
            let entry = &listed.entry;
            last = last
                .filter(|bundle: &&Bundle| bundle.contains(entry.id))
                .or_else(|| self.core.cache.get(entry.id));
            let mut position = Position::ZERO;
            if let Some(bundle) = last {
                listed.record = bundle.record(entry.id);
                position = if entry.flags.has(Flags::EXPRESS) {
                    self.reservation_of(entry.id)
                } else {
                    bundle.position
                };
            }
            if entry.failures > 0 || entry.arrived_at != 0 {
                position = position.max(self.core.returned_at);
            }
            supply.complete &= last.is_some();
            supply.cold |= last.is_none_or(|bundle| bundle.position == Position::ZERO);
            supply.position = supply.position.max(position);
        }
        supply
    }

    /// Answers with the messages, or has the missing bodies read first.
    ///
    /// A receive does not wait for its own lock record, which rides along with the next write.
    #[inline]
    pub(super) fn hand_out(&mut self, handout: Handout, supply: Supply) -> Reply<Handout> {
        let position = match self.append(&Batch::new()) {
            Ok(_) if handout.claim.as_ref().is_some_and(|claim| !claim.ask.delete) => supply.position,
            Ok(span) => span.end,
            Err(error) => {
                self.later(move |_| drop(handout));
                return Reply::at_once(Err(error));
            }
        };
        if supply.complete {
            return Reply::after(Ok(handout), &self.driver.log, position);
        }
        let (promise, reply) = Reply::later();
        self.later(move |driver| driver.fetch(handout, position, promise));
        reply
    }

    /// Answers a peek or a browse.
    pub(crate) fn show(&mut self, page: Result<(Vec<Listed>, Option<Bookmark>)>) -> Reply<Handout> {
        match page {
            Ok((mut messages, next)) => {
                let supply = self.attach_records(&mut messages);
                self.hand_out(Handout { messages, claim: None, next }, supply)
            }
            Err(refusal) => self.reply(Err(refusal)),
        }
    }
}
