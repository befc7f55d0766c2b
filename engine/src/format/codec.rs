//! The building blocks of the engine's formats: variable-length integers, and types made of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

/// Bytes that passed their checksum and still make no sense.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Malformed(pub(crate) &'static str);

pub(crate) type Decoded<T> = Result<T, Malformed>;

const VARINT_BYTES_MAX: usize = 10;
const TRUNCATED: Malformed = Malformed("a value is cut short");
pub(crate) const OUT_OF_RANGE: Malformed = Malformed("a value is out of range");

/// Refuses a bit from the `count`th on. A later version may give it a meaning, or a field.
#[inline]
pub(crate) fn known_bits(bits: u64, count: u32) -> Decoded<u64> {
    if bits >> count == 0 { Ok(bits) } else { Err(Malformed("an unknown flag is set")) }
}

/// Seven bits a byte, the lowest first.
#[inline]
pub(crate) fn put_varint(out: &mut Vec<u8>, value: u64) {
    if value < 0x80 { out.push(value as u8) } else { put_long_varint(out, value) }
}

/// Spreads 28 bits over the bytes of one word, and writes that whole.
#[inline]
fn put_long_varint(out: &mut Vec<u8>, mut value: u64) {
    const MORE: u32 = 0x8080_8080;
    loop {
        let halves = (value as u32 & 0x3FFF) | (value as u32 & 0x0FFF_C000) << 2;
        let spread = (halves & 0x007F_007F) | (halves & 0x3F80_3F80) << 1;
        if value >> 28 == 0 {
            let length = 1
                + usize::from(value >> 7 != 0)
                + usize::from(value >> 14 != 0)
                + usize::from(value >> 21 != 0);
            let end = out.len() + length;
            out.extend_from_slice(&(spread | [0, 0, 0x80, 0x8080, 0x80_8080][length]).to_le_bytes());
            return out.truncate(end);
        }
        out.extend_from_slice(&(spread | MORE).to_le_bytes());
        value >>= 28;
    }
}

/// The value at the start of `bytes` and its length, which is zero if there is none. Both come back in
/// registers, so a caller's [`Input`] can stay in them too.
#[inline]
fn long_varint(bytes: &[u8]) -> (u64, usize) {
    // Eight bytes at once, since a loop over bytes mispredicts the end of each random number.
    let word = bytes.first_chunk().map_or(u64::MAX, |bytes| u64::from_le_bytes(*bytes));
    let ends = !word & 0x8080_8080_8080_8080;
    if ends == 0 {
        return varint_by_bytes(bytes);
    }
    let word = word & (ends ^ (ends - 1));
    let word = word & 0x007F_007F_007F_007F | (word & 0x7F00_7F00_7F00_7F00) >> 1;
    let word = word & 0x0000_3FFF_0000_3FFF | (word & 0x3FFF_0000_3FFF_0000) >> 2;
    (word & 0x0FFF_FFFF | word >> 32 << 28, ends.trailing_zeros() as usize / 8 + 1)
}

#[inline(never)]
fn varint_by_bytes(bytes: &[u8]) -> (u64, usize) {
    let mut value = 0;
    for (index, &byte) in bytes.iter().take(VARINT_BYTES_MAX).enumerate() {
        value |= u64::from(byte & 0x7F) << (7 * index);
        if byte < 0x80 {
            return (value, if value >> (7 * index) == u64::from(byte) { index + 1 } else { 0 });
        }
    }
    (0, 0)
}

/// The wrapping difference between two values, folded so that a small one of either sign is short.
#[inline]
pub(crate) fn put_delta(out: &mut Vec<u8>, from: u64, to: u64) {
    let delta = to.wrapping_sub(from) as i64;
    put_varint(out, ((delta << 1) ^ (delta >> 63)) as u64);
}

#[inline]
pub(crate) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

#[inline]
pub(crate) fn put_optional_text(out: &mut Vec<u8>, text: Option<&str>) {
    out.push(text.is_some().into());
    if let Some(text) = text {
        put_bytes(out, text.as_bytes());
    }
}

/// Bytes that are being decoded.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a>(pub(crate) &'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Decoded<u8> {
        let [byte, rest @ ..] = self.0 else { return Err(TRUNCATED) };
        self.0 = rest;
        Ok(*byte)
    }

    #[inline]
    pub(crate) fn varint(&mut self) -> Decoded<u64> {
        let (value, length) = match self.0 {
            [byte @ ..0x80, ..] => ((*byte).into(), 1),
            bytes => long_varint(bytes),
        };
        if length == 0 {
            return Err(if self.0.len() < VARINT_BYTES_MAX { TRUNCATED } else { OUT_OF_RANGE });
        }
        self.0 = &self.0[length..];
        Ok(value)
    }

    #[inline]
    pub(crate) fn delta(&mut self, from: u64) -> Decoded<u64> {
        let folded = self.varint()?;
        Ok(from.wrapping_add((folded >> 1) ^ (folded & 1).wrapping_neg()))
    }

    /// A number of items that each take at least a byte, so that no allocation outgrows the input.
    #[inline]
    pub(crate) fn count(&mut self) -> Decoded<usize> {
        let count = self.varint()?;
        if count <= self.0.len() as u64 { Ok(count as usize) } else { Err(TRUNCATED) }
    }

    #[inline]
    pub(crate) fn bytes(&mut self) -> Decoded<&'a [u8]> {
        let length = self.count()?;
        self.0.split_off(..length).ok_or(TRUNCATED)
    }

    pub(crate) fn text(&mut self) -> Decoded<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| Malformed("a text is not UTF-8"))
    }

    #[inline]
    pub(crate) fn optional_text(&mut self) -> Decoded<Option<&'a str>> {
        if self.get()? { self.text().map(Some) } else { Ok(None) }
    }

    /// Eight bytes, the lowest first.
    #[inline]
    pub(crate) fn word(&mut self) -> Decoded<u64> {
        self.array().map(u64::from_le_bytes)
    }

    #[inline]
    pub(crate) fn half_word(&mut self) -> Decoded<u32> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        let (bits, rest) = self.0.split_first_chunk().ok_or(TRUNCATED)?;
        self.0 = rest;
        Ok(*bits)
    }

    #[inline]
    pub(crate) fn get<T: Codec>(&mut self) -> Decoded<T> {
        T::decode(self)
    }

    /// Decodes a value that takes all of the input.
    pub(crate) fn whole<T: Codec>(mut self) -> Decoded<T> {
        let value = self.get()?;
        if self.is_empty() { Ok(value) } else { Err(Malformed("bytes are left over")) }
    }
}

pub(crate) trait Codec: Sized {
    fn encode(&self, out: &mut Vec<u8>);
    fn decode(input: &mut Input<'_>) -> Decoded<Self>;

    fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.encode(&mut out);
        out
    }
}

/// Implements [`Codec`] for a struct as its fields, in the order given.
macro_rules! codec_for_struct {
    ($name:ident { $($field:tt),* $(,)? }) => {
        impl $crate::format::codec::Codec for $name {
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                $($crate::format::codec::Codec::encode(&self.$field, out);)*
            }

            #[inline]
            fn decode(input: &mut $crate::format::codec::Input<'_>) -> $crate::format::codec::Decoded<Self> {
                Ok($name { $($field: input.get()?),* })
            }
        }
    };
}

/// Implements [`Codec`] for an enum as a tag byte, and then the variant's fields.
macro_rules! codec_for_enum {
    ($name:ident { $($tag:literal => $variant:ident $(($($field:ident),*))?),* $(,)? } $(never $($unstored:ident)|+)?) => {
        impl $crate::format::codec::Codec for $name {
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                match self {
                    $($($name::$unstored)|+ => unreachable!("{self:?} is never stored"),)?
                    $($name::$variant $(($($field),*))? => {
                        out.push($tag);
                        $($($crate::format::codec::Codec::encode($field, out);)*)?
                    })*
                }
            }

            #[inline]
            fn decode(input: &mut $crate::format::codec::Input<'_>) -> $crate::format::codec::Decoded<Self> {
                match input.byte()? {
                    $($tag => Ok($name::$variant $(($({ let $field = input.get()?; $field }),*))?),)*
                    _ => Err($crate::format::codec::Malformed(concat!("an unknown kind of ", stringify!($name)))),
                }
            }
        }
    };
}

pub(crate) use {codec_for_enum, codec_for_struct};

macro_rules! codec_for_unsigned {
    ($($integer:ty),*) => {$(
        impl Codec for $integer {
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                put_varint(out, u64::from(*self));
            }

            #[inline]
            fn decode(input: &mut Input<'_>) -> Decoded<Self> {
                input.varint()?.try_into().map_err(|_| OUT_OF_RANGE)
            }
        }
    )*};
}
codec_for_unsigned!(u16, u32, u64);

impl Codec for i64 {
    fn encode(&self, out: &mut Vec<u8>) {
        put_delta(out, 0, *self as u64);
    }

    fn decode(input: &mut Input<'_>) -> Decoded<Self> {
        Ok(input.delta(0)? as i64)
    }
}

impl Codec for [u8; 16] {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self);
    }

    fn decode(input: &mut Input<'_>) -> Decoded<Self> {
        input.array()
    }
}

impl Codec for u128 {
    fn encode(&self, out: &mut Vec<u8>) {
        self.to_le_bytes().encode(out);
    }

    fn decode(input: &mut Input<'_>) -> Decoded<Self> {
        input.array().map(u128::from_le_bytes)
    }
}

impl Codec for f64 {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.to_le_bytes());
    }

    fn decode(input: &mut Input<'_>) -> Decoded<Self> {
        input.word().map(f64::from_bits)
    }
}

impl Codec for bool {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }

    #[inline]
    fn decode(input: &mut Input<'_>) -> Decoded<Self> {
        input.byte()?.try_into().map_err(|_| OUT_OF_RANGE)
    }
}

macro_rules! codec_for_text {
    ($($text:ty),*) => {$(
        impl Codec for $text {
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                put_bytes(out, self.as_bytes());
            }

            fn decode(input: &mut Input<'_>) -> Decoded<Self> {
                input.text().map(Into::into)
            }
        }
    )*};
}
codec_for_text!(String, Arc<str>);

impl Codec for Bytes {
    fn encode(&self, out: &mut Vec<u8>) {
        put_bytes(out, self);
    }

    fn decode(input: &mut Input<'_>) -> Decoded<Self> {
        input.bytes().map(Bytes::copy_from_slice)
    }
}

impl<T: Codec> Codec for Option<T> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        self.is_some().encode(out);
        if let Some(value) = self {
            value.encode(out);
        }
    }

    #[inline]
    fn decode(input: &mut Input<'_>) -> Decoded<Self> {
        if input.get()? { input.get().map(Some) } else { Ok(None) }
    }
}

impl<T: Codec> Codec for Arc<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        T::encode(self, out);
    }

    fn decode(input: &mut Input<'_>) -> Decoded<Self> {
        input.get().map(Arc::new)
    }
}

impl<T: Codec> Codec for Box<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        T::encode(self, out);
    }

    fn decode(input: &mut Input<'_>) -> Decoded<Self> {
        input.get().map(Box::new)
    }
}

impl<A: Codec, B: Codec> Codec for (A, B) {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
        self.1.encode(out);
    }

    fn decode(input: &mut Input<'_>) -> Decoded<Self> {
        Ok((input.get()?, input.get()?))
    }
}

#[inline]
pub(crate) fn put_list<T: Codec>(out: &mut Vec<u8>, items: &[T]) {
    put_varint(out, items.len() as u64);
    items.iter().for_each(|item| item.encode(out));
}

impl<T: Codec> Codec for Vec<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        put_list(out, self);
    }

    fn decode(input: &mut Input<'_>) -> Decoded<Self> {
        (0..input.count()?).map(|_| input.get()).collect()
    }
}

impl<K: Codec + Ord, V: Codec> Codec for BTreeMap<K, V> {
    fn encode(&self, out: &mut Vec<u8>) {
        put_varint(out, self.len() as u64);
        for (key, value) in self {
            key.encode(out);
            value.encode(out);
        }
    }

    fn decode(input: &mut Input<'_>) -> Decoded<Self> {
        (0..input.count()?).map(|_| input.get::<(K, V)>()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deltas_round_trip_between_any_two_extremes() {
        let extremes = [0, 1, 127, 128, u64::MAX / 2, u64::MAX / 2 + 1, u64::MAX - 1, u64::MAX];
        for (from, to) in extremes.iter().flat_map(|&from| extremes.map(|to| (from, to))) {
            let mut out = Vec::new();
            put_delta(&mut out, from, to);
            assert_eq!(Input(&out).delta(from), Ok(to));
        }
    }

    #[test]
    fn a_varint_takes_a_byte_for_each_seven_bits() {
        for value in (0..64).flat_map(|shift| [(1u64 << shift) - 1, 1 << shift, (u64::MAX / 3) >> shift]) {
            let bytes = value.to_bytes();
            assert_eq!(bytes.len() as u32, (64 - value.leading_zeros()).div_ceil(7).max(1), "{value}");
            assert_eq!(Input(&bytes).whole(), Ok(value));
            let followed = [&bytes[..], &[0x55, 0xFF, 0, 0x7F, 0x80, 0xAA, 1, 0xFF]].concat();
            let mut input = Input(&followed);
            assert_eq!((input.varint(), input.0.len()), (Ok(value), 8));
        }
    }

    #[test]
    fn a_varint_beyond_64_bits_is_refused() {
        assert_eq!(Input(&[[0xFF; 9].as_slice(), &[2]].concat()).varint(), Err(OUT_OF_RANGE));
    }

    #[test]
    fn a_count_beyond_the_input_is_refused_before_any_allocation() {
        assert_eq!(Input(&u64::MAX.to_bytes()).get::<Vec<u64>>(), Err(TRUNCATED));
    }
}
