//! An entry in a page: a byte that says which fields are not as expected, and then those fields.
//!
//! The arrival and the id are expected to be one higher than in the entry before, and all else the
//! same. So a backlog of like messages takes a byte for each.

use super::codec::{Codec, Decoded, Input, put_delta, put_varint};
use crate::model::entry::Entry;

const RANK: u8 = 1;
const ARRIVAL: u8 = 1 << 1;
const ID: u8 = 1 << 2;
const BYTES: u8 = 1 << 3;
const SENT_AT: u8 = 1 << 4;
const LOCK: u8 = 1 << 5;
const PRIORITY: u8 = 1 << 6;
/// A second mask follows, for the fields that seldom change.
const RARE: u8 = 1 << 7;

#[inline]
pub(crate) fn encode(entry: &Entry, before: &Entry, out: &mut Vec<u8>) {
    let bit = |changed: bool, bit: u8| u8::from(changed) * bit;
    let mask = bit(entry.rank != before.rank, RANK)
        | bit(entry.arrival != before.arrival.wrapping_add(1), ARRIVAL)
        | bit(entry.id != before.id.wrapping_add(1), ID)
        | bit(entry.bytes != before.bytes, BYTES)
        | bit(entry.sent_at != before.sent_at, SENT_AT)
        | bit((entry.holder != before.holder) | (entry.deadline != before.deadline), LOCK)
        | bit(entry.priority != before.priority, PRIORITY)
        | bit(rare_mask(entry, before) != 0, RARE);
    out.push(mask);
    if mask & RANK != 0 {
        put_delta(out, before.rank, entry.rank);
    }
    if mask & !RANK != 0 {
        encode_fields(mask, entry, before, out);
    }
}

fn encode_fields(mask: u8, entry: &Entry, before: &Entry, out: &mut Vec<u8>) {
    if mask & ARRIVAL != 0 {
        put_delta(out, before.arrival, entry.arrival);
    }
    if mask & ID != 0 {
        put_delta(out, before.id, entry.id);
    }
    if mask & BYTES != 0 {
        entry.bytes.encode(out);
    }
    if mask & SENT_AT != 0 {
        put_delta(out, before.sent_at, entry.sent_at);
    }
    if mask & LOCK != 0 {
        entry.holder.encode(out);
        put_delta(out, before.deadline, entry.deadline);
    }
    if mask & PRIORITY != 0 {
        put_delta(out, before.priority.into(), entry.priority.into());
    }
    if mask & RARE != 0 {
        encode_rare(entry, before, out);
    }
}

#[inline]
pub(crate) fn decode_next(entry: &mut Entry, input: &mut Input<'_>) -> Decoded<()> {
    let mask = input.byte()?;
    if mask & RANK != 0 {
        entry.rank = input.delta(entry.rank)?;
    }
    if mask & !RANK != 0 {
        return decode_fields(mask, entry, input);
    }
    (entry.arrival, entry.id) = (entry.arrival.wrapping_add(1), entry.id.wrapping_add(1));
    Ok(())
}

fn decode_fields(mask: u8, entry: &mut Entry, input: &mut Input<'_>) -> Decoded<()> {
    entry.arrival =
        if mask & ARRIVAL != 0 { input.delta(entry.arrival)? } else { entry.arrival.wrapping_add(1) };
    entry.id = if mask & ID != 0 { input.delta(entry.id)? } else { entry.id.wrapping_add(1) };
    if mask & BYTES != 0 {
        entry.bytes = input.get()?;
    }
    if mask & SENT_AT != 0 {
        entry.sent_at = input.delta(entry.sent_at)?;
    }
    if mask & LOCK != 0 {
        entry.holder = input.get()?;
        entry.deadline = input.delta(entry.deadline)?;
    }
    if mask & PRIORITY != 0 {
        entry.priority = input.delta(entry.priority.into())? as u32;
    }
    if mask & RARE != 0 { decode_rare(entry, input) } else { Ok(()) }
}

/// Gives each rare field its bit in the second mask. Times are stored as differences, the others whole.
macro_rules! rare_fields {
    (times { $($time_bit:literal => $time:ident),* } others { $($other_bit:literal => $other:ident),* }) => {
        #[inline]
        fn rare_mask(entry: &Entry, before: &Entry) -> u64 {
            $(u64::from(entry.$time != before.$time) << $time_bit)|*
                | $(u64::from(entry.$other != before.$other) << $other_bit)|*
        }

        fn encode_rare(entry: &Entry, before: &Entry, out: &mut Vec<u8>) {
            let mask = rare_mask(entry, before);
            put_varint(out, mask);
            $(if mask & 1 << $time_bit != 0 {
                put_delta(out, before.$time, entry.$time);
            })*
            $(if mask & 1 << $other_bit != 0 {
                entry.$other.encode(out);
            })*
        }

        fn decode_rare(entry: &mut Entry, input: &mut Input<'_>) -> Decoded<()> {
            let mask = input.varint()?;
            $(if mask & 1 << $time_bit != 0 {
                entry.$time = input.delta(entry.$time)?;
            })*
            $(if mask & 1 << $other_bit != 0 {
                entry.$other = input.get()?;
            })*
            Ok(())
        }
    };
}

rare_fields! {
    times { 0 => arrived_at, 1 => expires_at, 2 => parked_rank }
    others { 3 => flags, 4 => failures, 5 => remark, 6 => own_lease, 7 => lease }
}
