//! What a transaction does beside its sends. It is admitted with them, and executed in the same record.

use smallvec::SmallVec;

use super::Step;
use super::fate::Ending;
use super::keys::{self, Change};
use super::moves::Moves;
use super::settle::{self, Ruling};
use crate::model::entry::{Key, Place};
use crate::model::error::{Error, Result};
use crate::model::queue::QueueId;
use crate::model::settlement::{Settlement, Verb};
use crate::model::time::Now;
use crate::model::token::Token;
use crate::state::Snapshot;
use crate::table::Totals;

#[derive(Default)]
pub(crate) struct Dealings {
    settlements: SmallVec<(Settlement, SmallVec<Token, 1>), 1>,
    pub(crate) changes: Vec<Change>,
}

impl Dealings {
    #[inline]
    pub(crate) fn settle(&mut self, token: Token, settlement: Settlement) {
        match self.settlements.last_mut() {
            Some((last, tokens)) if *last == settlement => tokens.push(token),
            _ => self.settlements.push((settlement, SmallVec::inline([token]))),
        }
    }

    /// Completes those of the `received` that are not settled otherwise, and sorts the tokens.
    #[inline]
    pub(crate) fn finish(&mut self, received: impl ExactSizeIterator<Item = Token>) -> Result<()> {
        if self.settlements.len() + received.len().min(1) > 1 {
            let mut settled: Vec<_> = self
                .settlements
                .iter()
                .flat_map(|(how, tokens)| tokens.iter().map(move |token| (*token, how)))
                .collect();
            settled.sort_by_key(|(token, _)| *token);
            settled.dedup();
            if settled.windows(2).any(|pair| pair[0].0 == pair[1].0) {
                return Err(Error::Invalid {
                    problem: "a transaction cannot settle one delivery in two ways",
                });
            }
            let is_left = |token: &Token| settled.binary_search_by_key(token, |(token, _)| *token).is_err();
            let left: Vec<Token> = received.filter(is_left).collect();
            let mut seen = rustc_hash::FxHashSet::default();
            self.settlements.iter_mut().for_each(|(_, tokens)| tokens.retain(|token| seen.insert(*token)));
            left.into_iter().for_each(|token| self.settle(token, Settlement::complete()));
        } else {
            received.for_each(|token| self.settle(token, Settlement::complete()));
        }
        for (_, tokens) in &mut self.settlements {
            tokens.sort_unstable();
            tokens.dedup();
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn admit(&self, held: &Snapshot, now: Now, moves: &mut Moves) -> Result<()> {
        for (index, (settlement, tokens)) in self.settlements.iter().enumerate() {
            if index > 0 {
                moves.decide_anew();
            }
            settle::admit(held, tokens, Ruling::End(Ending::settled(settlement)), now, moves)?;
        }
        if self.changes.is_empty() { Ok(()) } else { keys::admit(held, &self.changes) }
    }

    /// What its settlements, which were admitted, take out of a queue. That makes room for its sends.
    pub(crate) fn leaving(&self, held: &Snapshot, queue: QueueId) -> Totals {
        let removals =
            self.settlements.iter().filter(|(how, _)| matches!(how.verb, Verb::Complete | Verb::DeadLetter));
        let tokens = removals.flat_map(|(_, tokens)| {
            tokens[tokens.partition_point(|token| token.queue < queue)..]
                .iter()
                .take_while(|token| token.queue == queue)
        });
        let entries = tokens.filter_map(|token| {
            held.families.view(queue)?.place(Place::Locked).from(Key::first_of(token.serial)).next()
        });
        entries.fold(Totals::default(), |sum, entry| sum + Totals::of(&entry))
    }

    #[inline]
    pub(crate) fn execute(&self, step: &mut Step<'_>, moves: &mut Moves) {
        moves.execute(step);
        keys::execute(step, &self.changes);
    }
}
