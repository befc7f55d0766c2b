//! A record of events: a kind, the time in seven bytes, and the events of one command.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use super::codec::{
    Codec, Decoded, Input, Malformed, OUT_OF_RANGE, codec_for_enum, codec_for_struct, known_bits, put_delta,
    put_list, put_varint,
};
use super::kind;
use crate::model::cause::{Cause, Refusal};
use crate::model::claim::{Claim, Digest};
use crate::model::entry::{Flags, Key, Place};
use crate::model::event::{
    Amendment, Clear, Define, Epoch, Event, Failures, Fate, Lock, Move, Run, Setting, Store, To,
};
use crate::model::limits::ID_MAX;
use crate::model::message::{Due, Terms};
use crate::model::note::{Note, Outcome};
use crate::model::remark::{DeadLetterReason, Remark, SessionTag};
use crate::model::time::{Lease, Millis};

const FLAG_BITS: u32 = 21;

/// An event, and the name of the receiver or the caller behind it.
pub(crate) type Signed = (Event<'static>, Option<Arc<str>>);

/// Adds an event to the record in `out`, which it begins if that is empty.
#[inline]
pub(crate) fn encode(event: &Event<'_>, by: Option<&str>, time: Millis, out: &mut Vec<u8>) {
    if out.is_empty() {
        out.extend_from_slice(&(time << 8 | u64::from(kind::EVENTS)).to_le_bytes());
    }
    event.encode(out);
    super::codec::put_optional_text(out, by);
}

/// The time and the events of a record, or `None` if it is of another kind.
pub(crate) fn decode(record: &[u8]) -> Decoded<Option<(Millis, impl Iterator<Item = Decoded<Signed>>)>> {
    if Input(record).byte()? != kind::EVENTS {
        return Ok(None);
    }
    let mut input = Input(record);
    let time = input.word()? >> 8;
    Ok(Some((time, std::iter::from_fn(move || (!input.is_empty()).then(|| input.get())))))
}

#[inline]
pub(crate) fn checked_id(id: u64) -> Decoded<u64> {
    if (1..ID_MAX).contains(&id) { Ok(id) } else { Err(Malformed("an id is out of range")) }
}

impl Codec for Event<'_> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        #[inline]
        fn tagged(tag: u8, value: &impl Codec, out: &mut Vec<u8>) {
            out.push(tag);
            value.encode(out);
        }
        match self {
            Event::Store(store) => {
                tagged(0, &store.queue, out);
                store.first_id.encode(out);
                store.terms.encode(out);
                store.ttl.encode(out);
                store.remark.encode(out);
                put_list(out, &store.sizes);
            }
            Event::Move(moved) => tagged(1, &**moved, out),
            Event::Clear(clear) => tagged(2, clear, out),
            Event::Define(define) => tagged(3, define, out),
            Event::Epoch(epoch) => tagged(4, epoch, out),
            Event::Set(queue, setting) => {
                tagged(5, queue, out);
                setting.encode(out);
            }
            Event::Note(note) => tagged(6, note, out),
        }
    }

    fn decode(input: &mut Input<'_>) -> Decoded<Self> {
        Ok(match input.byte()? {
            0 => Event::Store(Store {
                queue: input.get()?,
                first_id: checked_id(input.get()?)?,
                terms: input.get()?,
                ttl: input.get()?,
                remark: input.get()?,
                sizes: Cow::Owned(input.get()?),
            }),
            1 => Event::Move(Cow::Owned(input.get()?)),
            2 => Event::Clear(input.get()?),
            3 => match input.get::<Define>()? {
                define if define.definition.suits(define.queue) => Event::Define(define),
                _ => return Err(Malformed("a queue is given a name or kind that it cannot have")),
            },
            4 => Event::Epoch(input.get()?),
            5 => Event::Set(input.get()?, input.get()?),
            6 => Event::Note(input.get()?),
            _ => return Err(Malformed("an unknown kind of event")),
        })
    }
}

/// The time to reach the queue is not stored: a `Store` has it as its time to live.
impl Codec for Terms {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        (self.priority, self.flags).encode(out);
        (self.lease, (self.ttl, self.due)).encode(out);
    }

    #[inline]
    fn decode(input: &mut Input<'_>) -> Decoded<Terms> {
        Ok(Terms {
            priority: input.get()?,
            flags: input.get()?,
            lease: input.get()?,
            ttl: input.get()?,
            due: input.get()?,
            reach: 0,
        })
    }
}

impl Codec for Flags {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
    }

    #[inline]
    fn decode(input: &mut Input<'_>) -> Decoded<Flags> {
        Ok(Flags(known_bits(input.varint()?, FLAG_BITS)? as u32))
    }
}

impl Codec for Digest {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.0.to_le_bytes());
        out.extend_from_slice(&self.1.to_le_bytes());
    }

    fn decode(input: &mut Input<'_>) -> Decoded<Digest> {
        Ok(Digest(input.word()?, input.half_word()?))
    }
}

codec_for_struct!(Move { queue, from, runs, fate });
codec_for_struct!(Fate { to, cause, amendment });
codec_for_struct!(Amendment { failures, priority, remark, ttl, suspicion });
codec_for_struct!(Lock { holder, lease, deadline, taken, failures });
codec_for_struct!(Clear { queue, messages, deletes });
codec_for_struct!(Define { queue, definition, before });
codec_for_struct!(Epoch { epoch, next_id, reserved_id, steady, applied });
codec_for_struct!(Note { queue, name, at, outcome, count, tags });
codec_for_struct!(Claim { digest, id, until, express });
codec_for_struct!(Lease { 0 });
codec_for_struct!(Remark { note, reason, description, receiver, origin, session, destination, debt });
codec_for_struct!(SessionTag { number, name });
codec_for_enum!(Setting { 0 => Value(key, value), 1 => Claims(claims), 2 => Lapsed(digests), 3 => Rule(name, filter) });
codec_for_enum!(Outcome { 0 => Refused(refusal), 1 => Duplicate(first_id) });
codec_for_enum!(Due { 0 => Now, 1 => At(time), 2 => After(delay) });
codec_for_enum!(DeadLetterReason {
    0 => MaxDeliveries,
    1 => Rejected(reason),
    2 => Expired,
    3 => Unmatched,
    4 => FilterFailed,
    5 => Refused(refusal),
    6 => NotReached,
    7 => Unconfirmed,
    8 => Salvaged,
});
codec_for_enum!(Place { 0 => Ready, 1 => Locked, 2 => Parked });
codec_for_enum!(To {
    0 => Gone,
    1 => Ready,
    2 => Locked(lock),
    3 => Parked(rank),
    4 => Queue(queue),
    5 => Copy(queue),
    6 => Skip(queue),
});
codec_for_enum!(Failures { 0 => Keep, 1 => Increment, 2 => Reset });
codec_for_enum!(Refusal {
    0 => QueueNotFound,
    1 => QueueFull,
    2 => Paused,
    3 => Mismatch,
    4 => NotAllowed,
    5 => LimitExceeded,
    6 => StoreFull,
    7 => Aborted,
    8 => Failure,
    9 => Unmatched,
    10 => TooManyHops,
    11 => WrongMachine,
    12 => TooLate,
    13 => Expired,
    14 => Purged,
    15 => Rejected,
    16 => NumberReused,
});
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
    21 => Expired,
    22 => Aborted,
    24 => Duplicate,
    30 => Copied,
    31 => Distributed,
    32 => Skipped,
    33 => Unmatched,
    34 => FilterFailed,
    35 => Forwarded,
    36 => NotForwarded,
    37 => Accepted,
    38 => Confirmed,
    39 => Returned,
    40 => Lost,
    41 => Salvaged,
} never Sent | Refused | Purged | QueueCreated | QueueChanged | QueueDeleted);

/// Each run as its difference from the one before. The count's lowest bit says that it is ordered by id.
impl Codec for SmallVec<Run, 1> {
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
                let (count, id) = (input.varint()?, checked_id(input.delta(run.id)?)?);
                let (rank, arrival) = (input.delta(run.key.rank)?, input.delta(run.key.arrival)?);
                let key = Key { rank, tie: if count & 1 == 1 { id } else { 0 }, arrival };
                run = Run { key, id, count: (count >> 1).try_into().map_err(|_| OUT_OF_RANGE)? };
                Ok(run)
            })
            .collect()
    }
}
