//! Showing each arrival in a queue once, in the queue's order, without taking anything.

use super::receive;
use super::select::{self, Budget};
use crate::format::codec::codec_for_struct;
use crate::model::entry::{Entry, Flags, Key, Place};
use crate::model::queue::QueueRef;
use crate::model::stored::StoredMessage;
use crate::model::time::Now;
use crate::state::{Snapshot, View};

const LAST: Key = Key { rank: u64::MAX, tie: u64::MAX, arrival: u64::MAX };

/// Changes whenever a message that was locked, or was held back in another way, may have become free.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Obstacles {
    /// While no lock begins, their number only falls.
    next_serial: u64,
    locks: u64,
    is_paused: bool,
}

impl Obstacles {
    pub(crate) fn of(held: &Snapshot, view: View<'_>, now: Now) -> Obstacles {
        let (locks, is_paused) = (view.place(Place::Locked).len(), select::is_paused(view, now));
        Obstacles { next_serial: held.next_serial, locks, is_paused }
    }

    pub(crate) fn hold_back(self, view: View<'_>, id: u64) -> bool {
        self.is_paused || receive::must_wait(view, id)
    }
}

/// What has been shown: for each step, the entries up to its key that had arrived by then.
///
/// Later steps have lower keys, since one that gets as far as an earlier takes its place. So there
/// is one step whenever all has been seen, and more only while urgent arrivals cut into a backlog.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Seen(Vec<Stair>);

#[derive(Clone, Copy, Debug, PartialEq)]
struct Stair {
    through: Key,
    arrivals: u64,
}

codec_for_struct!(Seen { 0 });
codec_for_struct!(Stair { through, arrivals });
codec_for_struct!(Key { rank, tie, arrival });

impl Seen {
    fn has(&self, key: Key) -> bool {
        let covering = self.0.partition_point(|step| step.through >= key);
        self.0[..covering].last().is_some_and(|step| key.arrival < step.arrivals)
    }

    /// The next entries that it has not, each with the key that it has while it is ready.
    ///
    /// One that a receiver has locked meanwhile, or that backs off in its session, is among them, since
    /// it comes back to its place and does not arrive anew. With a budget of no bytes it shows none.
    pub(crate) fn look(
        &mut self,
        view: View<'_>,
        queue: &QueueRef,
        mut budget: Budget,
        now: Now,
    ) -> Vec<(Key, StoredMessage)> {
        if select::is_paused(view, now) || budget.bytes == 0 {
            return Vec::new();
        }
        let mut unseen = self.ready(view, budget.messages + 1);
        let earliest = self.0.first().filter(|step| step.through == LAST).map_or(0, |step| step.arrivals);
        let holds_up = |flags: Flags| flags.has(Flags::HOLDS_UP);
        for place in [Place::Locked, Place::Parked] {
            let is_locked = place == Place::Locked;
            view.place(place).visit_where(
                &Key::default(),
                |bounds| bounds.arrivals.last >= earliest && (is_locked || holds_up(bounds.flags)),
                |entry| {
                    let key = Key { rank: view.ready_rank(entry), ..entry.key() };
                    let keeps_its_place = holds_up(entry.flags) || (is_locked && entry.parked_rank == 0);
                    unseen.extend((keeps_its_place && !self.has(key)).then(|| (key, place, entry.clone())));
                    true
                },
            );
        }
        unseen.sort_by_key(|(key, ..)| *key);
        let mut is_first = true;
        let count = unseen
            .iter()
            .take_while(|(.., entry)| budget.spend(entry, std::mem::take(&mut is_first)))
            .count();
        let through = if count == unseen.len() {
            LAST
        } else {
            unseen[..count].last().map_or(Key::default(), |(key, ..)| *key)
        };
        self.0.truncate(self.0.partition_point(|step| step.through > through));
        self.0.push(Stair { through, arrivals: view.queue.next_arrival });
        unseen.truncate(count);
        unseen.retain(|(.., entry)| entry.expires_at() > now.wall);
        unseen.into_iter().map(|(key, place, entry)| (key, StoredMessage::new(queue, place, entry))).collect()
    }

    fn ready(&self, view: View<'_>, count: usize) -> Vec<(Key, Place, Entry)> {
        let (mut unseen, mut from) = (Vec::new(), Key::default());
        let rest = self
            .0
            .first()
            .is_none_or(|step| step.through < LAST)
            .then_some(Stair { through: LAST, arrivals: 0 });
        for step in self.0.iter().rev().copied().chain(rest) {
            view.place(Place::Ready).visit_where(
                &from,
                |bounds| bounds.arrivals.last >= step.arrivals,
                |entry| {
                    let goes_on = entry.key() <= step.through && unseen.len() < count;
                    unseen.extend(
                        (goes_on && entry.arrival >= step.arrivals)
                            .then(|| (entry.key(), Place::Ready, entry.clone())),
                    );
                    goes_on
                },
            );
            from = step.through.successor();
        }
        unseen
    }
}
