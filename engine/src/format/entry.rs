//! An entry in a page: a byte that says which fields are not as expected, and then those fields.
//!
//! The arrival is expected to be one higher than in the entry before, the id to have moved as far as the
//! arrival has, the rank to have fallen as far as the priority has risen, and all else to be the same.
//! So a backlog of like messages takes a byte for each.

use super::codec::{Codec, Decoded, Input, codec_for_struct, known_bits, put_delta, put_varint};
use crate::model::entry::Entry;
use crate::model::tally::Tally;

const RANK: u8 = 1;
const ARRIVAL: u8 = 1 << 1;
const ID: u8 = 1 << 2;
const BYTES: u8 = 1 << 3;
const SENT_AT: u8 = 1 << 4;
const LOCK: u8 = 1 << 5;
const PRIORITY: u8 = 1 << 6;
/// A second mask follows, for the fields that seldom change.
const RARE: u8 = 1 << 7;
const DELTA_OF_ONE: u8 = 2;

/// Encodes an entry that differs in nothing but its size, and perhaps a rank that is one higher.
#[inline]
pub(crate) fn encode_continuation(entry: &Entry, before: &Entry, out: &mut Vec<u8>) -> bool {
    let rank_step = entry.rank.wrapping_sub(before.rank);
    let unexpected = (entry.arrival ^ before.arrival.wrapping_add(1))
        | (entry.id ^ before.id.wrapping_add(1))
        | (entry.sent_at ^ before.sent_at)
        | (entry.deadline ^ before.deadline)
        | u64::from((entry.priority ^ before.priority) | (entry.holder ^ before.holder))
        | rank_step >> 1;
    if unexpected != 0 || entry.rank < before.rank || rare_fields_differ(entry, before) {
        return false;
    }
    let mask = if entry.bytes == before.bytes { 0 } else { BYTES };
    match rank_step {
        0 => out.push(mask),
        _ => out.extend_from_slice(&[mask | RANK, DELTA_OF_ONE]),
    }
    if mask != 0 {
        entry.bytes.encode(out);
    }
    true
}

/// The rank that is expected of an entry with that priority.
#[inline]
fn rank_after(before: &Entry, priority: u32) -> u64 {
    before.rank.wrapping_add(before.priority.into()).wrapping_sub(priority.into())
}

pub(crate) fn encode(entry: &Entry, before: &Entry, out: &mut Vec<u8>) {
    let bit = |changed: bool, bit: u8| u8::from(changed) * bit;
    let expected_id = before.id.wrapping_add(entry.arrival.wrapping_sub(before.arrival));
    let mask = bit(entry.rank != rank_after(before, entry.priority), RANK)
        | bit(entry.arrival != before.arrival.wrapping_add(1), ARRIVAL)
        | bit(entry.id != expected_id, ID)
        | bit(entry.bytes != before.bytes, BYTES)
        | bit(entry.sent_at != before.sent_at, SENT_AT)
        | bit((entry.holder != before.holder) | (entry.deadline != before.deadline), LOCK)
        | bit(entry.priority != before.priority, PRIORITY)
        | bit(rare_fields_differ(entry, before), RARE);
    out.push(mask);
    if mask & RANK != 0 {
        put_delta(out, before.rank, entry.rank);
    }
    if mask & ARRIVAL != 0 {
        put_delta(out, before.arrival, entry.arrival);
    }
    if mask & ID != 0 {
        put_delta(out, expected_id, entry.id);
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

/// Decodes the commonest entries of a backlog: those that differ in nothing, or in a size below 16 KiB.
#[inline]
pub(crate) fn decode_continuation(entry: &mut Entry, input: &mut Input<'_>) -> bool {
    let (bytes, rest) = match input.0 {
        _ if entry.id == u64::MAX || entry.arrival == u64::MAX => return false,
        [0, rest @ ..] => (entry.bytes, rest),
        [BYTES, low @ ..0x80, rest @ ..] => ((*low).into(), rest),
        [BYTES, low, high @ ..0x80, rest @ ..] => (u32::from(low & 0x7F) | u32::from(*high) << 7, rest),
        _ => return false,
    };
    (entry.arrival, entry.id, entry.bytes, input.0) = (entry.arrival + 1, entry.id + 1, bytes, rest);
    true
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
    let step = if mask & ARRIVAL != 0 { input.delta(0)? } else { 1 };
    let expected_id = entry.id.wrapping_add(step);
    entry.arrival = entry.arrival.wrapping_add(step);
    entry.id = if mask & ID != 0 { input.delta(expected_id)? } else { expected_id };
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
        let priority = input.delta(entry.priority.into())? as u32;
        if mask & RANK == 0 {
            entry.rank = rank_after(entry, priority);
        }
        entry.priority = priority;
    }
    if mask & RARE != 0 { decode_rare(entry, input) } else { Ok(()) }
}

/// Gives each rare field its bit in the second mask, and says whether it is stored as a difference or whole.
macro_rules! rare_fields {
    (@put delta $value:expr, $before:expr, $out:ident) => { put_delta($out, $before, $value) };
    (@put whole $value:expr, $before:expr, $out:ident) => { $value.encode($out) };
    (@get delta $before:expr, $input:ident) => { $input.delta($before) };
    (@get whole $before:expr, $input:ident) => { $input.get() };
    ($($bit:literal => $form:ident $field:ident),* $(,)?) => {
        #[inline]
        fn rare_fields_differ(entry: &Entry, before: &Entry) -> bool {
            $((entry.$field != before.$field))|*
        }

        fn encode_rare(entry: &Entry, before: &Entry, out: &mut Vec<u8>) {
            let mask = $(u64::from(entry.$field != before.$field) << $bit)|*;
            put_varint(out, mask);
            $(if mask & 1 << $bit != 0 {
                rare_fields!(@put $form entry.$field, before.$field, out);
            })*
        }

        fn decode_rare(entry: &mut Entry, input: &mut Input<'_>) -> Decoded<()> {
            let mask = known_bits(input.varint()?, [$($bit),*].len() as u32)?;
            $(if mask & 1 << $bit != 0 {
                entry.$field = rare_fields!(@get $form entry.$field, input)?;
            })*
            Ok(())
        }
    };
}

codec_for_struct!(Tally { deliveries, releases, expired_locks, dead_letterings, revivals });

rare_fields! {
    0 => delta arrived_at,
    1 => delta parked_rank,
    2 => whole flags,
    3 => whole failures,
    4 => whole remark,
    5 => whole own_lease,
    6 => whole lease,
    7 => delta life,
    8 => whole own_ttl,
    9 => whole tally,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::codec::Malformed;
    use crate::model::entry::rank_of_priority;

    fn decoded(row: &[u8]) -> Decoded<Entry> {
        let mut entry = Entry::default();
        decode_next(&mut entry, &mut Input(row)).map(|()| entry)
    }

    #[test]
    fn rare_fields_lie_in_the_order_of_their_bits() {
        let row = [RARE, 0b1000_1001, 0b11, 2 * 11, 22, 2 * 33, 44];
        let (arrived_at, failures, life, own_ttl) = (11, 22, 33, 44);
        let entry = Entry { id: 1, arrival: 1, arrived_at, failures, life, own_ttl, ..Entry::default() };
        assert_eq!(decoded(&row), Ok(entry));
    }

    #[test]
    fn a_rank_is_stored_only_where_it_does_not_follow_from_the_priority() {
        let before = Entry { rank: rank_of_priority(3), priority: 3, ..Entry::default() };
        for (rank, row) in
            [(rank_of_priority(1), &[PRIORITY, 3][..]), (before.rank, &[RANK | PRIORITY, 0, 3])]
        {
            let entry = Entry { id: 1, arrival: 1, rank, priority: 1, ..Entry::default() };
            let (mut out, mut decoded) = (Vec::new(), before.clone());
            encode(&entry, &before, &mut out);
            assert_eq!(out, row);
            assert_eq!(decode_next(&mut decoded, &mut Input(row)).map(|()| decoded), Ok(entry));
        }
    }

    #[test]
    fn an_unknown_field_or_flag_is_refused() {
        for row in [&[RARE, 0x80, 0b1000][..], &[RARE, 0b100, 0x80, 0x80, 0x80, 1]] {
            assert_eq!(decoded(row), Err(Malformed("an unknown flag is set")));
        }
    }
}
