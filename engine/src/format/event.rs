//! A record of events: a kind, the time in seven bytes, and the events of one command.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::codec::{
    Codec, Decoded, Input, Malformed, OUT_OF_RANGE, codec_for_enum, codec_for_struct, put_delta, put_list,
    put_varint,
};
use super::kind;
use crate::model::entry::{Flags, Key, Place};
use crate::model::event::{Cause, Epoch, Event, Failures, Fate, Lock, Move, Run, Store, To};
use crate::model::message::Terms;
use crate::model::remark::{DeadLetterReason, Remark};
use crate::model::time::{Lease, Millis};

/// Adds an event to the record in `out`, which it begins if that is empty.
#[inline]
pub(crate) fn encode(event: &Event<'_>, time: Millis, out: &mut Vec<u8>) {
    if out.is_empty() {
        out.extend_from_slice(&(time << 8 | u64::from(kind::EVENTS)).to_le_bytes());
    }
    event.encode(out);
}

/// The time and the events of a record, or `None` if it is of another kind.
pub(crate) fn decode(
    record: &[u8],
) -> Decoded<Option<(Millis, impl Iterator<Item = Decoded<Event<'static>>>)>> {
    if Input(record).byte()? != kind::EVENTS {
        return Ok(None);
    }
    let (head, events) = record.split_first_chunk().ok_or(OUT_OF_RANGE)?;
    let mut input = Input(events);
    Ok(Some((
        u64::from_le_bytes(*head) >> 8,
        std::iter::from_fn(move || (!input.is_empty()).then(|| input.get())),
    )))
}

impl Codec for Event<'_> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Event::Store(store) => {
                out.push(0);
                store.queue.encode(out);
                store.first_id.encode(out);
                store.terms.encode(out);
                put_list(out, &store.sizes);
            }
            Event::Move(moved) => {
                out.push(1);
                moved.encode(out);
            }
            Event::Clear(queue) => {
                out.push(2);
                queue.encode(out);
            }
            Event::Define(queue, definition) => {
                out.push(3);
                queue.encode(out);
                definition.encode(out);
            }
            Event::Epoch(epoch) => {
                out.push(4);
                epoch.encode(out);
            }
        }
    }

    fn decode(input: &mut Input<'_>) -> Decoded<Self> {
        Ok(match input.byte()? {
            0 => Event::Store(Store {
                queue: input.get()?,
                first_id: input.get()?,
                terms: input.get()?,
                sizes: Cow::Owned(input.get()?),
            }),
            1 => Event::Move(Cow::Owned(input.get()?)),
            2 => Event::Clear(input.get()?),
            3 => Event::Define(input.get()?, input.get()?),
            4 => Event::Epoch(input.get()?),
            _ => return Err(Malformed("an unknown kind of event")),
        })
    }
}

codec_for_struct!(Move { queue, from, runs, fate, by });
codec_for_struct!(Fate { to, cause, failures, priority, remark });
codec_for_struct!(Lock { holder, lease, deadline, taken });
codec_for_struct!(Epoch { epoch, next_id, reserved_id });
codec_for_struct!(Terms { priority, flags, lease });
codec_for_struct!(Flags { 0 });
codec_for_struct!(Lease { 0 });
codec_for_struct!(Remark { note, reason, description, receiver, origin });
codec_for_enum!(DeadLetterReason { 0 => MaxDeliveries, 1 => Rejected(reason) });
codec_for_enum!(Place { 0 => Ready, 1 => Locked, 2 => Parked });
codec_for_enum!(To { 0 => Gone, 1 => Ready, 2 => Locked(lock), 3 => Parked(rank), 4 => Queue(queue) });
codec_for_enum!(Failures { 0 => Keep, 1 => Increment, 2 => Reset });
codec_for_enum!(Cause {
    0 => Delivered,
    1 => Renewed,
    2 => Completed,
    3 => Taken,
    4 => Abandoned,
    5 => Released,
    6 => Rejected,
    7 => Deferred,
    8 => LockExpired,
    9 => ReceiverDropped,
    10 => ReceiverClosed,
    11 => NotHandedOver,
    12 => StoreClosed,
    13 => Crash,
    14 => Due,
    15 => ExpressDiscarded,
    16 => Removed,
    17 => Damaged,
    18 => Evicted,
    19 => Trimmed,
    20 => Redriven,
});

/// Each run as its difference from the one before. The count's lowest bit says that it is ordered by id.
impl Codec for SmallVec<[Run; 1]> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        put_varint(out, self.len() as u64);
        let mut before = &Run::default();
        for run in self {
            put_varint(out, u64::from(run.count) << 1 | u64::from(run.key.tie != 0));
            put_delta(out, before.id, run.id);
            put_delta(out, before.key.rank, run.key.rank);
            put_delta(out, before.key.arrival, run.key.arrival);
            before = run;
        }
    }

    fn decode(input: &mut Input<'_>) -> Decoded<Self> {
        let mut run = Run::default();
        (0..input.count()?)
            .map(|_| {
                let (count, id) = (input.varint()?, input.delta(run.id)?);
                let (rank, arrival) = (input.delta(run.key.rank)?, input.delta(run.key.arrival)?);
                let key = Key { rank, tie: if count & 1 == 1 { id } else { 0 }, arrival };
                run = Run { key, id, count: (count >> 1).try_into().map_err(|_| OUT_OF_RANGE)? };
                Ok(run)
            })
            .collect()
    }
}
