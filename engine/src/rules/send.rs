//! Sending.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::relay::{self, Dispatch};
use super::route::{self, Influx};
use super::{Step, lifecycle, sessions};
use crate::model::claim::Digest;
use crate::model::entry::{Flags, SCHEDULED_FOR_EVER};
use crate::model::error::Result;
use crate::model::event::{Event, Store};
use crate::model::message::{Due, Terms};
use crate::model::queue::{QueueId, QueueRef};
use crate::model::remark::{Remark, SessionTag};
use crate::model::time::{self, Millis, Now};
use crate::state::{Snapshot, State, View};
use crate::table::Totals;

/// Neighbouring messages with the same terms, for one of the send's targets.
struct Stretch {
    target: usize,
    terms: Terms,
    /// With the name of their session, or of their queue on another machine.
    remark: Option<Arc<Remark>>,
    count: usize,
}

/// The messages of one send or transaction, without their bodies. Each names its target by number.
#[derive(Default)]
pub(crate) struct Consignment {
    stretches: SmallVec<Stretch, 1>,
    sizes: SmallVec<u32, 4>,
    /// By target.
    influxes: SmallVec<Influx, 1>,
    /// Of the messages that have a message id, each with its index.
    pub(super) digests: SmallVec<(usize, Digest), 1>,
    bytes: u64,
}

impl Consignment {
    #[inline]
    pub(crate) fn with_capacity(messages: usize) -> Consignment {
        Consignment { sizes: SmallVec::with_capacity(messages), ..Consignment::default() }
    }

    #[inline]
    pub(crate) fn push(&mut self, target: usize, terms: Terms, remark: Option<&Arc<Remark>>, bytes: u32) {
        let is_alike = |last: &&mut Stretch| {
            last.target == target && last.terms == terms && last.remark.as_ref() == remark
        };
        match self.stretches.last_mut().filter(is_alike) {
            Some(last) => last.count += 1,
            None => self.begin_stretch(Stretch { target, terms, remark: remark.cloned(), count: 1 }),
        }
        self.sizes.push(bytes);
        self.influxes[target].count(bytes);
        self.bytes += u64::from(bytes);
    }

    #[inline(never)]
    fn begin_stretch(&mut self, stretch: Stretch) {
        while self.influxes.len() <= stretch.target {
            self.influxes.push(Influx::default());
        }
        self.influxes[stretch.target].mark(route::marks(stretch.terms.flags, stretch.remark.as_deref()));
        self.stretches.push(stretch);
    }

    /// Gives the last message its message id.
    pub(crate) fn identify(&mut self, message_id: &str) {
        self.digests.push((self.sizes.len() - 1, Digest::of(message_id)));
    }

    /// The target, the terms and the size of each message.
    pub(crate) fn messages(&self) -> impl Iterator<Item = (usize, Terms, u32)> {
        self.each().map(|(stretch, bytes)| (stretch.target, stretch.terms, *bytes))
    }

    fn each(&self) -> impl Iterator<Item = (&Stretch, &u32)> {
        self.stretches.iter().flat_map(|stretch| std::iter::repeat_n(stretch, stretch.count)).zip(&self.sizes)
    }

    /// Changes what admission does not depend on.
    pub(crate) fn amend(&mut self, amend: impl Fn(&mut Terms, &mut Option<Arc<Remark>>)) {
        self.stretches.iter_mut().for_each(|stretch| amend(&mut stretch.terms, &mut stretch.remark));
    }

    pub(super) fn influx(&self, target: usize) -> Influx {
        self.influxes.get(target).copied().unwrap_or_default()
    }

    /// The messages whose index is `kept`, without their digests.
    pub(crate) fn filtered(&self, kept: impl Fn(usize) -> bool) -> Consignment {
        let mut filtered = Consignment::default();
        for (_, (stretch, bytes)) in self.each().enumerate().filter(|(index, _)| kept(*index)) {
            filtered.push(stretch.target, stretch.terms, stretch.remark.as_ref(), *bytes);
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
///
/// Says whether any of the targets passes its messages on.
#[inline]
pub(crate) fn admit(
    held: &Snapshot,
    targets: &[QueueRef],
    consignment: &Consignment,
    leaving: impl Fn(QueueId) -> Totals,
    now: Now,
) -> Result<bool> {
    targets.iter().enumerate().try_fold(false, |any_relays, (index, queue)| {
        let view = held.view(queue)?;
        route::admit(view, consignment.influx(index), || leaving(queue.id), now)
            .map(|()| any_relays || view.relays())
    })
}

/// Gives the id of the first message. The others follow on from it.
///
/// `dispatch` must be there if any of the targets passes its messages on.
#[inline]
pub(crate) fn execute(
    step: &mut Step<'_>,
    targets: &[QueueRef],
    consignment: &Consignment,
    mut dispatch: Option<&mut Dispatch>,
) -> u64 {
    lifecycle::reserve_ids(step, consignment.sizes.len() as u64);
    let (first_id, mut index) = (step.state.held.next_id, 0);
    dispatch.iter_mut().for_each(|dispatch| dispatch.reserve(targets, consignment));
    // Passing a message on, or finding its session, looks at its queue.
    let enter_together = consignment.stretches.len() > 1
        && dispatch.is_none()
        && consignment.stretches.iter().all(|stretch| stretch.remark.is_none());
    for Stretch { target, terms, remark, count } in &consignment.stretches {
        let view = step.state.held.families.view(targets[*target].id).expect("the send was admitted");
        let (queue, id, arrival) = (view.id, first_id + index as u64, view.queue.next_arrival);
        let sizes = &consignment.sizes[index..index + count];
        if let Some(reserved) = dispatch.as_mut().and_then(|dispatch| dispatch.reserved.get_mut(&queue)) {
            reserved.messages -= sizes.len() as u64;
            reserved.bytes -= sizes.iter().copied().map(u64::from).sum::<u64>();
        }
        let passes_on = dispatch.as_mut().filter(|dispatch| relay::passes_on_at_once(view, dispatch));
        let store = Event::Store(Store {
            queue,
            first_id: id,
            terms: Terms { due: due_time(terms.due, step.now), ..*terms },
            ttl: ttl(view, terms),
            remark: remark.as_ref().map(|remark| remark_in(step.state, view, remark, id)),
            sizes: Cow::Borrowed(sizes),
        });
        if enter_together {
            step.emit_soon(&store)
        } else {
            step.emit(&store)
        }
        if let Some(dispatch) = passes_on {
            relay::pass_on_stored(step, queue, (id, arrival), index..index + count, dispatch);
        }
        index += count;
    }
    if enter_together {
        step.enter_gathered();
    }
    for (queue, influx) in targets.iter().zip(&consignment.influxes) {
        route::make_room(step, queue.id, *influx);
    }
    first_id
}

#[inline]
fn ttl(view: View<'_>, terms: &Terms) -> Millis {
    match terms.reach {
        reach @ 1.. if view.kind().is_shipped() => {
            if terms.ttl == 0 {
                reach
            } else {
                reach.min(terms.ttl)
            }
        }
        _ => route::ttl(view, terms.ttl),
    }
}

/// Gives the session its number in the queue. Other queues keep its name too, since a redrive reads no bodies.
fn remark_in(state: &State, view: View<'_>, remark: &Arc<Remark>, id: u64) -> Arc<Remark> {
    let Some(SessionTag { name, .. }) = remark.session.as_ref().filter(|_| view.has_sessions()) else {
        return Arc::clone(remark);
    };
    let session =
        SessionTag { number: sessions::number(state, view.id, name).unwrap_or(id), name: Arc::clone(name) };
    Arc::new(Remark { session: Some(session), ..Remark::clone(remark) })
}

#[inline]
pub(super) fn due_time(due: Due, now: Now) -> Due {
    match due {
        Due::After(delay) => Due::At(time::after(now.wall, delay).min(SCHEDULED_FOR_EVER)),
        Due::At(time) if time > now.wall => Due::At(time.min(SCHEDULED_FOR_EVER)),
        Due::At(_) | Due::Now => Due::Now,
    }
}
