//! Sending.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::route::{self, Influx};
use super::{Step, lifecycle};
use crate::model::claim::Digest;
use crate::model::entry::{Flags, SCHEDULED_FOR_EVER};
use crate::model::error::Result;
use crate::model::event::{Event, Store};
use crate::model::message::{Due, Terms};
use crate::model::queue::{QueueId, QueueRef};
use crate::model::time::{self, Now};
use crate::state::Snapshot;
use crate::table::Totals;

/// Neighbouring messages with the same terms, for one of the send's targets.
#[derive(Clone, Copy)]
struct Stretch {
    target: usize,
    terms: Terms,
    count: usize,
}

/// The messages of one send or transaction, without their bodies. Each names its target by number.
#[derive(Default)]
pub(crate) struct Consignment {
    stretches: SmallVec<[Stretch; 1]>,
    sizes: SmallVec<[u32; 4]>,
    /// By target.
    influxes: SmallVec<[Influx; 1]>,
    /// Of the messages that have a message id, each with its index.
    pub(super) digests: SmallVec<[(usize, Digest); 1]>,
    bytes: u64,
}

impl Consignment {
    #[inline]
    pub(crate) fn with_capacity(messages: usize) -> Consignment {
        Consignment { sizes: SmallVec::with_capacity(messages), ..Consignment::default() }
    }

    #[inline]
    pub(crate) fn push(&mut self, target: usize, terms: Terms, bytes: u32) {
        match self.stretches.last_mut() {
            Some(last) if last.target == target && last.terms == terms => last.count += 1,
            _ => {
                self.stretches.push(Stretch { target, terms, count: 1 });
                self.influxes.resize(self.influxes.len().max(target + 1), Influx::default());
            }
        }
        self.sizes.push(bytes);
        self.influxes[target] = self.influxes[target].with(bytes, terms.flags);
        self.bytes += u64::from(bytes);
    }

    /// Gives the last message its message id.
    pub(crate) fn identify(&mut self, message_id: &str) {
        self.digests.push((self.sizes.len() - 1, Digest::of(message_id)));
    }

    /// The target, the terms and the size of each message.
    pub(crate) fn messages(&self) -> impl Iterator<Item = (usize, Terms, u32)> {
        let each = self.stretches.iter().flat_map(|stretch| std::iter::repeat_n(stretch, stretch.count));
        each.zip(&self.sizes).map(|(stretch, bytes)| (stretch.target, stretch.terms, *bytes))
    }

    /// The messages whose index is `kept`, without their digests.
    pub(crate) fn filtered(&self, kept: impl Fn(usize) -> bool) -> Consignment {
        let mut filtered = Consignment::default();
        for (_, (target, terms, bytes)) in self.messages().enumerate().filter(|(index, _)| kept(*index)) {
            filtered.push(target, terms, bytes);
        }
        filtered
    }

    #[inline]
    pub(crate) fn sizes(&self) -> &[u32] {
        &self.sizes
    }

    #[inline]
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Whether any of the messages is ready at once, and `wanted` by its target and priority.
    #[inline]
    pub(crate) fn any_ready(&self, wanted: impl Fn(usize, u32) -> bool) -> bool {
        let mut ready = self.stretches.iter().filter(|stretch| stretch.terms.due == Due::Now);
        ready.any(|stretch| wanted(stretch.target, stretch.terms.priority))
    }

    #[inline]
    pub(crate) fn is_all_express(&self) -> bool {
        self.stretches.iter().all(|stretch| stretch.terms.flags.has(Flags::EXPRESS))
    }
}

/// `leaving` gives the locked messages that the same command takes out of a queue.
#[inline]
pub(crate) fn admit(
    held: &Snapshot,
    targets: &[QueueRef],
    consignment: &Consignment,
    leaving: impl Fn(QueueId) -> Totals,
    now: Now,
) -> Result<()> {
    targets.iter().enumerate().try_for_each(|(index, queue)| {
        let influx = consignment.influxes.get(index).copied().unwrap_or_default();
        route::admit(held.view(queue)?, influx, || leaving(queue.id), now)
    })
}

/// Gives the id of the first message. The others follow on from it.
#[inline]
pub(crate) fn execute(step: &mut Step<'_>, targets: &[QueueRef], consignment: &Consignment) -> u64 {
    lifecycle::reserve_ids(step, consignment.sizes.len() as u64);
    let first_id = step.state.held.next_id;
    let mut sizes = consignment.sizes();
    for &Stretch { target, terms, count } in &consignment.stretches {
        let (stretch, rest) = sizes.split_at(count);
        let (queue, held) = (targets[target].id, &step.state.held);
        let ttl = held.families.view(queue).map_or(0, |view| route::ttl(view, terms.ttl));
        let terms = Terms { due: due_time(terms.due, step.now), ..terms };
        step.emit(&Event::Store(Store {
            queue,
            first_id: held.next_id,
            terms,
            ttl,
            sizes: Cow::Borrowed(stretch),
        }));
        sizes = rest;
    }
    for (queue, influx) in targets.iter().zip(&consignment.influxes) {
        route::make_room(step, queue.id, *influx);
    }
    first_id
}

#[inline]
fn due_time(due: Due, now: Now) -> Due {
    match due {
        Due::After(delay) => Due::At(time::after(now.wall, delay).min(SCHEDULED_FOR_EVER)),
        Due::At(time) if time > now.wall => Due::At(time.min(SCHEDULED_FOR_EVER)),
        Due::At(_) | Due::Now => Due::Now,
    }
}
