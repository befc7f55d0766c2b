//! Sending.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::route::{self, Influx};
use super::{Step, lifecycle};
use crate::model::entry::Flags;
use crate::model::error::Result;
use crate::model::event::{Event, Store};
use crate::model::message::Terms;
use crate::model::queue::{QueueId, QueueRef};
use crate::model::time::Now;
use crate::state::Snapshot;

/// The messages of one send, without their bodies.
#[derive(Default)]
pub(crate) struct Consignment {
    /// Each stretch of messages with the same terms, and its length.
    stretches: SmallVec<[(Terms, usize); 1]>,
    sizes: SmallVec<[u32; 4]>,
    influx: Influx,
}

impl Consignment {
    #[inline]
    pub(crate) fn with_capacity(messages: usize) -> Consignment {
        Consignment { sizes: SmallVec::with_capacity(messages), ..Consignment::default() }
    }

    #[inline]
    pub(crate) fn push(&mut self, terms: Terms, bytes: u32) {
        match self.stretches.last_mut() {
            Some((last, count)) if *last == terms => *count += 1,
            _ => self.stretches.push((terms, 1)),
        }
        self.sizes.push(bytes);
        self.influx = self.influx.with(bytes);
    }

    #[inline]
    pub(crate) fn sizes(&self) -> &[u32] {
        &self.sizes
    }

    #[inline]
    pub(crate) fn bytes(&self) -> u64 {
        self.influx.bytes
    }

    #[inline]
    pub(crate) fn highest_priority(&self) -> u32 {
        self.stretches.iter().map(|(terms, _)| terms.priority).max().unwrap_or(0)
    }

    #[inline]
    pub(crate) fn is_all_express(&self) -> bool {
        self.stretches.iter().all(|(terms, _)| terms.flags.has(Flags::EXPRESS))
    }
}

#[inline]
pub(crate) fn admit(held: &Snapshot, queue: &QueueRef, consignment: &Consignment, now: Now) -> Result<()> {
    route::admit(held.view(queue)?, consignment.influx, now)
}

/// Gives the id of the first message. The others follow on from it.
#[inline]
pub(crate) fn execute(step: &mut Step<'_>, queue: QueueId, consignment: &Consignment) -> u64 {
    lifecycle::reserve_ids(step, consignment.influx.messages);
    let first_id = step.state.held.next_id;
    let mut sizes = consignment.sizes();
    for &(terms, count) in &consignment.stretches {
        let (stretch, rest) = sizes.split_at(count);
        let first_id = step.state.held.next_id;
        step.emit(&Event::Store(Store { queue, first_id, terms, sizes: Cow::Borrowed(stretch) }));
        sizes = rest;
    }
    route::make_room(step, queue, consignment.influx);
    first_id
}
