//! Duplicate detection: a queue with a window keeps a claim for each message id that it accepts.

use rustc_hash::FxHashMap;

use super::send::Consignment;
use super::{Step, lifecycle};
use crate::model::claim::{Claim, Digest};
use crate::model::entry::Flags;
use crate::model::event::{Event, Setting};
use crate::model::queue::{QueueId, QueueRef};
use crate::model::time::{self, Now};
use crate::state::{Snapshot, View};

/// What duplicate detection makes of a consignment.
#[derive(Default)]
pub(crate) struct Sifting {
    /// In order: the index of each message that is not to be stored, and the id of the first.
    pub(crate) duplicates: Vec<(usize, u64)>,
    claims: Vec<NewClaim>,
    /// The index of each claim but the last, so that a single send needs no table.
    earlier: FxHashMap<(QueueId, Digest), usize>,
}

/// With its queue, and whether it takes the place of one that the queue has.
type NewClaim = (QueueId, Claim, bool);

impl Sifting {
    pub(crate) fn first_id_of(&self, index: usize) -> Option<u64> {
        let found = self.duplicates.binary_search_by_key(&index, |(index, _)| *index);
        found.ok().map(|found| self.duplicates[found].1)
    }

    fn index_of(&self, queue: QueueId, digest: Digest) -> Option<usize> {
        let is_last = self.claims.last().is_some_and(|(of, claim, _)| (*of, claim.digest) == (queue, digest));
        if is_last { Some(self.claims.len() - 1) } else { self.earlier.get(&(queue, digest)).copied() }
    }

    /// The claim that a message needs in a queue, if it needs one; or else the id of the first.
    pub(super) fn judge(
        &self,
        held: &Snapshot,
        view: View<'_>,
        (digest, id, flags): (Digest, u64, Flags),
        now: Now,
    ) -> Result<Option<NewClaim>, u64> {
        let Some(window) = view.options().duplicate_window else { return Ok(None) };
        let express = flags.has(Flags::EXPRESS);
        let found = self
            .index_of(view.id, digest)
            .map(|at| self.claims[at].1)
            .or_else(|| view.queue.extras.claims.get(&digest));
        // An express message is gone after a restart, so it can stand only for another, and only until then.
        let suppresses = |claim: &Claim| {
            claim.until > now.steady && (!claim.express || (express && claim.id >= held.opened_id))
        };
        let claim = Claim { digest, id, until: time::after(now.steady, time::millis(window)), express };
        found.filter(suppresses).map_or(Ok(Some((view.id, claim, found.is_some()))), |first| Err(first.id))
    }

    pub(super) fn keep(&mut self, new @ (queue, claim, _): NewClaim) {
        if let Some(at) = self.index_of(queue, claim.digest) {
            self.claims[at].1 = claim;
            return;
        }
        self.earlier.extend(
            self.claims.last().map(|(queue, last, _)| ((*queue, last.digest), self.claims.len() - 1)),
        );
        self.claims.push(new);
    }

    /// Goes with the send of the other messages.
    #[inline]
    pub(crate) fn execute(&self, step: &mut Step<'_>) {
        for claims in self.claims.chunk_by(|one, next| one.0 == next.0) {
            let replaced = claims.iter().filter(|(.., replaces)| *replaces);
            forget(step, claims[0].0, replaced.map(|(_, claim, _)| claim.digest).collect());
            step.emit(&Event::Set(
                claims[0].0,
                Setting::Claims(claims.iter().map(|(_, claim, _)| *claim).collect()),
            ));
            lifecycle::note_clocks(step);
        }
    }
}

#[inline]
pub(crate) fn sift(held: &Snapshot, targets: &[QueueRef], consignment: &Consignment, now: Now) -> Sifting {
    let detects =
        |queue: &QueueRef| held.view(queue).is_ok_and(|view| view.options().duplicate_window.is_some());
    if consignment.digests.is_empty() || !targets.iter().any(detects) {
        return Sifting::default();
    }
    sift_each(held, targets, consignment, now)
}

fn sift_each(held: &Snapshot, targets: &[QueueRef], consignment: &Consignment, now: Now) -> Sifting {
    let mut sifting = Sifting::default();
    let mut digests = consignment.digests.iter().peekable();
    for (index, (target, terms, _)) in consignment.messages().enumerate() {
        let Some(&(_, digest)) = digests.next_if(|(of, _)| *of == index) else { continue };
        let Some(view) = held.families.view(targets[target].id) else { continue };
        let id = held.next_id + (index - sifting.duplicates.len()) as u64;
        match sifting.judge(held, view, (digest, id, terms.flags), now) {
            Ok(claim) => claim.into_iter().for_each(|claim| sifting.keep(claim)),
            Err(first_id) => sifting.duplicates.push((index, first_id)),
        }
    }
    sifting
}

pub(super) fn forget_lapsed(step: &mut Step<'_>, queue: QueueId, budget: &mut usize) {
    // One that goes may cost a scan of its page.
    let mut share = *budget / 4 + 1;
    let lapsed = step.state.lapsed_claims(queue, step.now, &mut share);
    *budget = (*budget).min(4 * share);
    forget(step, queue, lapsed);
}

fn forget(step: &mut Step<'_>, queue: QueueId, digests: Vec<Digest>) {
    if !digests.is_empty() {
        step.emit(&Event::Set(queue, Setting::Lapsed(digests)));
    }
}
