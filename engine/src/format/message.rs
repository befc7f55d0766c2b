//! A message's record: a kind, the metadata if there is any, and the body.

use std::time::{Duration, SystemTime};

use bytes::{Buf, Bytes};

use super::codec::{
    Codec, Decoded, Input, Malformed, OUT_OF_RANGE, codec_for_enum, codec_for_struct, put_bytes,
    put_optional_text, put_varint,
};
use super::kind;
use crate::model::message::{Metadata, Value};
use crate::model::note::{self, Tags};
use crate::model::properties::{Lent, Properties};

/// What a record takes beyond the size that its entry shows.
pub(crate) const KIND_BYTES: u32 = 1;
/// A count is not trusted with more memory than this many take.
const PROPERTIES_RESERVED_MAX: usize = 256;

/// The start of a record with metadata. The body goes after it.
pub(crate) fn encode_head(metadata: &Metadata, out: &mut Vec<u8>) {
    out.push(kind::BODY_WITH_METADATA);
    metadata.encode(out);
}

/// Gives a record's metadata, and cuts the record down to the body.
#[inline]
pub(crate) fn decode(record: &mut Bytes) -> Decoded<Option<Box<Metadata>>> {
    let mut input = Input(record);
    let metadata = metadata(&mut input)?;
    record.advance(record.len() - input.0.len());
    Ok(metadata)
}

/// Reads a record as far as its body.
#[inline]
pub(crate) fn metadata(input: &mut Input<'_>) -> Decoded<Option<Box<Metadata>>> {
    match input.byte()? {
        kind::BODY => Ok(None),
        kind::BODY_WITH_METADATA => input.get().map(Some),
        _ => Err(Malformed("a record is not a message")),
    }
}

/// The tags of a record, which its metadata begins with.
#[inline]
pub(crate) fn tags(record: &[u8]) -> Decoded<Tags<&str>> {
    let mut input = Input(record);
    if input.byte()? == kind::BODY_WITH_METADATA { decode_tags(&mut input) } else { Ok(Tags::default()) }
}

#[inline]
pub(crate) fn decode_tags<'a>(input: &mut Input<'a>) -> Decoded<Tags<&'a str>> {
    let mut next = || Ok(input.optional_text()?.map(note::clipped));
    Ok(Tags([next()?, next()?, next()?]))
}

#[inline]
pub(crate) fn encode_tags(tags: Tags<&str>, out: &mut Vec<u8>) {
    tags.0.into_iter().for_each(|text| put_optional_text(out, text));
}

impl Codec for Tags<String> {
    fn encode(&self, out: &mut Vec<u8>) {
        encode_tags(self.borrowed(), out);
    }

    fn decode(input: &mut Input<'_>) -> Decoded<Self> {
        decode_tags(input).map(Tags::to_owned)
    }
}

codec_for_struct!(Metadata {
    label,
    message_id,
    correlation_id,
    reply_to,
    content_type,
    session_id,
    header,
    properties
});
impl Codec for Properties {
    fn encode(&self, out: &mut Vec<u8>) {
        put_varint(out, self.len() as u64);
        for (name, value) in self.lent() {
            put_bytes(out, name.as_bytes());
            match value {
                Lent::Text(text) => {
                    out.push(TEXT);
                    put_bytes(out, text.as_bytes());
                }
                Lent::Whole(value) => value.encode(out),
            }
        }
    }

    fn decode(input: &mut Input<'_>) -> Decoded<Properties> {
        let count = input.count()?;
        let mut properties = Properties::with_capacity(count.min(PROPERTIES_RESERVED_MAX));
        for _ in 0..count {
            let name = input.text()?;
            if !properties.is_past_all(name) {
                return Err(Malformed("properties are out of order"));
            } else if let [TEXT, rest @ ..] = input.0 {
                input.0 = rest;
                properties.push_text(name, input.text()?);
            } else {
                properties.push(name, input.get()?);
            }
        }
        Ok(properties)
    }
}

/// The tag that [`Value::Text`] has below.
const TEXT: u8 = 0;

codec_for_enum!(Value {
    0 => Text(text),
    1 => Integer(integer),
    2 => Float(float),
    3 => Boolean(boolean),
    4 => Bytes(bytes),
    5 => Time(time),
});

/// Whether it lies before the Unix epoch, and how far from it in seconds and nanoseconds.
impl Codec for SystemTime {
    fn encode(&self, out: &mut Vec<u8>) {
        let since = self.duration_since(SystemTime::UNIX_EPOCH);
        since.is_err().encode(out);
        let distance = since.unwrap_or_else(|before| before.duration());
        (distance.as_secs(), distance.subsec_nanos()).encode(out);
    }

    fn decode(input: &mut Input<'_>) -> Decoded<SystemTime> {
        let (before, (seconds, nanoseconds)): (bool, (u64, u32)) = input.get()?;
        let distance = Duration::from_secs(seconds).checked_add(Duration::from_nanos(nanoseconds.into()));
        let shift = if before { SystemTime::checked_sub } else { SystemTime::checked_add };
        distance.and_then(|distance| shift(&SystemTime::UNIX_EPOCH, distance)).ok_or(OUT_OF_RANGE)
    }
}
