//! Locking messages for a receiver.

use std::sync::Arc;

use super::fate::{self, Ending};
use super::moves::{Moves, move_one, move_where};
use super::{SLICE_ENTRIES, Step, redrive, select};
use crate::model::cause::Cause;
use crate::model::entry::{AWAITING, Entry, Key, MessageState, Place};
use crate::model::error::{Error, Result, Traffic};
use crate::model::event::{Fate, Lock, To};
use crate::model::limits::{self, MESSAGE_BYTES_MAX};
use crate::model::queue::QueueRef;
use crate::model::stored::StoredMessage;
use crate::model::time::{self, Lease, Millis, NEVER, Now};
use crate::state::View;

/// A lock counts from the hand-over. One that comes this soon after the locking needs no renewal.
pub(crate) const HAND_OVER_GRACE: Millis = 3;

/// A receiver as the state knows it.
#[derive(Clone)]
pub(crate) struct Holder {
    pub(crate) number: u32,
    pub(crate) name: Arc<str>,
}

#[inline]
pub(crate) fn deadline(lease: Lease, now: Now) -> Millis {
    if lease == Lease::UNLIMITED { NEVER } else { time::after(now.steady + HAND_OVER_GRACE, lease.millis()) }
}

/// Locks the selected messages, and gives each its serial number as its rank.
///
/// Unless they are `at_hand`, the locks' time starts only with the renewal at their hand-over.
#[inline]
pub(crate) fn lock(
    step: &mut Step<'_>,
    selected: &mut [StoredMessage],
    holder: &Holder,
    (lease, at_hand): (Lease, bool),
    taken: bool,
) {
    let (held, now) = (&step.state.held, step.now);
    let (mut moves, mut granted) = (Moves::default(), lease);
    for (message, serial) in selected.iter_mut().zip(held.next_serial..) {
        moves.add(message.queue.id, message.place, &message.entry, || {
            let view = held.families.view(message.queue.id);
            let of_queue = || view.map_or(Lease::UNSET, |view| Lease::new(view.options().lock));
            // A message's own lock is for its receiver, not for the broker that carries it there.
            let is_shipped = view.is_some_and(|view| view.kind().is_shipped());
            let own = || if is_shipped { Lease::UNSET } else { message.entry.own_lease };
            let lease = lease.or(own).or(of_queue);
            granted = lease;
            let deadline = if at_hand { deadline(lease, now) } else { NEVER };
            let lock =
                Lock { holder: holder.number, lease, deadline, taken, failures: message.entry.failures };
            Fate::new(To::Locked(lock), Cause::Delivered)
        });
        (message.place, message.entry.rank, message.entry.lease) = (Place::Locked, serial, granted);
    }
    moves.execute(&mut Step { by: Some(&holder.name), state: step.state, transcript: step.transcript, now });
}

/// The message with that id, which must not be locked.
pub(super) fn unlocked(view: View<'_>, queue: &QueueRef, id: u64) -> Result<StoredMessage> {
    unless_locked(view, queue, id, view.contents().find(id))
}

fn unless_locked(
    view: View<'_>,
    queue: &QueueRef,
    id: u64,
    found: Option<(Place, Entry)>,
) -> Result<StoredMessage> {
    match found {
        None => Err(queue.message_not_found(id)),
        Some((Place::Locked, entry)) => {
            let holder = view.contents().holder_name(&entry).map(|name| name.to_string()).unwrap_or_default();
            Err(Error::MessageLocked { id, holder })
        }
        Some((place, entry)) => Ok(StoredMessage::new(queue, place, entry)),
    }
}

pub(crate) fn holds(view: View<'_>, id: u64, holder: &Holder) -> bool {
    view.contents()
        .find(id)
        .is_some_and(|(place, entry)| place == Place::Locked && entry.holder == holder.number)
}

/// Whether the message is locked, or is a suspect while another is out.
pub(crate) fn must_wait(view: View<'_>, id: u64) -> bool {
    let waits =
        |(place, entry): (Place, Entry)| place == Place::Locked || select::waits_for_a_suspect(view, &entry);
    view.contents().find(id).is_some_and(waits)
}

/// Selects the message with that id. If the receiver holds it already, that lock ends first.
pub(crate) fn select_id(
    step: &mut Step<'_>,
    queue: &QueueRef,
    id: u64,
    (holder, session): (&Holder, Option<&str>),
    (is_forced, bytes_max): (bool, u64),
) -> Result<StoredMessage> {
    if bytes_max < MESSAGE_BYTES_MAX as u64
        && let Some((_, entry)) = step.state.held.view(queue)?.contents().find(id)
    {
        limits::check("bytes in a message that is received by id", entry.bytes as usize, bytes_max as usize)?;
    }
    let queue = &if is_forced { redrive::bring_back(step, queue, id)? } else { queue.clone() };
    let view = step.state.held.view(queue)?;
    let mut found = view.contents().find(id);
    match session {
        None => select::check_is_plain(view)?,
        Some(own) => {
            let is_own =
                |(_, entry): &&(Place, Entry)| entry.session().is_some_and(|session| *session.name == *own);
            found.as_ref().filter(is_own).ok_or_else(|| queue.message_not_found(id))?;
        }
    }
    if select::is_paused(view, step.now) && !is_forced {
        return Err(Error::Paused { queue: queue.name.to_string(), what: Traffic::Deliveries });
    }
    if let Some((Place::Locked, entry)) = found.as_ref().filter(|(_, entry)| entry.holder == holder.number) {
        let fate = fate::decide(view, entry, Ending::released(Cause::Released), step.now);
        move_one(step, queue.id, Place::Locked, entry, fate);
        found = step.state.held.view(queue)?.contents().find(id);
    }
    let view = step.state.held.view(queue)?;
    let message = unless_locked(view, queue, id, found)?;
    if message.entry.expires_at() <= step.now.wall {
        let fate = fate::expired(&step.state.held, view, &message.entry);
        move_one(step, queue.id, message.place, &message.entry, fate);
        return Err(queue.message_not_found(id));
    }
    match MessageState::of(message.place, message.entry.rank) {
        MessageState::Damaged => Err(queue.message_damaged(id)),
        MessageState::Scheduled | MessageState::Deferred if is_forced => {
            make_ready(step, queue, id)?;
            unlocked(step.state.held.view(queue)?, queue, id)
        }
        _ => Ok(message),
    }
}

/// Discards the message with that id, unless it is locked.
pub(crate) fn remove(step: &mut Step<'_>, queue: &QueueRef, id: u64) -> Result<()> {
    let message = unlocked(step.state.held.view(queue)?, queue, id)?;
    move_one(step, queue.id, message.place, &message.entry, Fate::new(To::Gone, Cause::Removed));
    Ok(())
}

/// Makes a parked message ready now. One that is ready already stays as it is, and gives `false`.
pub(crate) fn make_ready(step: &mut Step<'_>, queue: &QueueRef, id: u64) -> Result<bool> {
    let message = unlocked(step.state.held.view(queue)?, queue, id)?;
    if message.state() == MessageState::Awaiting {
        return Err(queue.not_allowed("the message awaits a receipt, and would arrive twice"));
    } else if message.place == Place::Parked {
        move_one(step, queue.id, message.place, &message.entry, Fate::new(To::Ready, Cause::Due));
    }
    Ok(message.place == Place::Parked)
}

/// Makes a slice of the scheduled messages ready, the earliest first, and gives their number.
pub(crate) fn make_first_ready(step: &mut Step<'_>, queue: &QueueRef, count: u64) -> Result<u64> {
    let scheduled = step.state.held.view(queue)?.place(Place::Parked).rank(Key::first_of(AWAITING));
    let (count, due) = (count.min(scheduled).min(SLICE_ENTRIES as u64), Fate::new(To::Ready, Cause::Due));
    move_where(step, (queue.id, Place::Parked), (Key::default(), count), |_| true, |_, _| due.clone());
    Ok(count)
}
