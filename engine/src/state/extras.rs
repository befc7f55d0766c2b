//! What a queue keeps beside its messages: the claims of duplicate detection, and values by key.

use std::cmp::Ordering;
use std::sync::Arc;

use bytes::Bytes;
use smallvec::SmallVec;

use crate::format::codec::{Decoded, Input, OUT_OF_RANGE, put_bytes, put_delta, put_varint};
use crate::model::claim::{Claim, Digest};
use crate::model::event::Setting;
use crate::model::queue::prefix;
use crate::model::time::{Millis, NEVER};
use crate::table::{Row, Summary, Table};

/// A purge leaves them as they are.
#[derive(Clone)]
pub(crate) struct Extras {
    pub(crate) claims: Table<Claim>,
    pub(crate) values: Table<Pair>,
}

impl Extras {
    pub(super) const EMPTY: Extras = Extras { claims: Table::EMPTY, values: Table::EMPTY };

    #[inline]
    pub(super) fn memory_bytes(&self) -> u64 {
        self.claims.totals().memory_bytes + self.values.totals().memory_bytes
    }

    pub(super) fn apply(&mut self, setting: &Setting) -> Decoded<()> {
        match setting {
            Setting::Claims(claims) => self.claims.insert(claims),
            Setting::Lapsed(digests) => self.claims.remove_each(&mut digests.clone()),
            Setting::Rule(name, filter) => {
                self.apply(&Setting::Value(prefix::key(prefix::RULE, name), filter.clone().map(Bytes::from)))
            }
            Setting::Value(key, value) => {
                let key = PairKey::from(&key[..]);
                if self.values.get(&key).is_some() {
                    self.values.remove(key.clone(), 1, |_| {})?;
                }
                let pair = value.as_deref().map(|value| Pair { key, value: value.into() });
                self.values.insert(pair.as_slice())
            }
        }
    }
}

/// When the first of some claims ends.
#[derive(Clone, Copy)]
pub(crate) struct FirstEnd(pub(crate) Millis);

impl Default for FirstEnd {
    #[inline]
    fn default() -> FirstEnd {
        FirstEnd(NEVER)
    }
}

impl Summary<Claim> for FirstEnd {
    fn add(&mut self, claim: &Claim) {
        self.merge(&FirstEnd(claim.until));
    }

    fn merge(&mut self, other: &FirstEnd) {
        self.0 = self.0.min(other.0);
    }
}

impl Row for Claim {
    type Key = Digest;
    type Summary = FirstEnd;

    #[inline]
    fn key(&self) -> Digest {
        self.digest
    }

    fn extends(&self, _: &Claim) -> bool {
        false
    }

    fn encode(&self, before: &Claim, out: &mut Vec<u8>) {
        put_varint(out, self.digest.0.wrapping_sub(before.digest.0));
        out.extend_from_slice(&self.digest.1.to_le_bytes());
        put_delta(out, before.id << 1, self.id << 1 | u64::from(self.express));
        put_delta(out, before.until, self.until);
    }

    #[inline]
    fn decode_next(&mut self, input: &mut Input<'_>) -> Decoded<()> {
        let digest = Digest(self.digest.0.wrapping_add(input.varint()?), input.half_word()?);
        let id = input.delta(self.id << 1)?;
        *self = Claim { digest, id: id >> 1, express: id & 1 == 1, until: input.delta(self.until)? };
        Ok(())
    }
}

/// Most keys are short, and a search then copies and compares them without leaving the node.
pub(crate) type PairKey = SmallVec<u8, 32>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Pair {
    pub(crate) key: PairKey,
    pub(crate) value: Arc<[u8]>,
}

impl Row for Pair {
    type Key = PairKey;
    type Summary = ();

    /// A page holds few, and decoding one allocates.
    const STRIDE: u64 = 1;

    fn key(&self) -> PairKey {
        self.key.clone()
    }

    fn compare(&self, key: &PairKey) -> Ordering {
        self.key.cmp(key)
    }

    fn heap_bytes(&self) -> usize {
        self.key.len() + self.value.len()
    }

    fn extends(&self, _: &Pair) -> bool {
        false
    }

    fn encode(&self, before: &Pair, out: &mut Vec<u8>) {
        let shared = self.key.iter().zip(&before.key).take_while(|(byte, other)| byte == other).count();
        put_varint(out, shared as u64);
        put_bytes(out, &self.key[shared..]);
        put_bytes(out, &self.value);
    }

    fn decode_next(&mut self, input: &mut Input<'_>) -> Decoded<()> {
        let shared = input.get::<u32>()? as usize;
        if shared > self.key.len() {
            return Err(OUT_OF_RANGE);
        }
        self.key.truncate(shared);
        self.key.extend(input.bytes()?);
        self.value = input.bytes()?.into();
        Ok(())
    }
}
