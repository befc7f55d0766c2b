//! The last answer that each caller of a driven store got, so that a call which is made again takes effect once.
//!
//! The answers are values under the indexes of their commands. So a new one goes at the end of the table, and
//! the one that it replaces, or that has lapsed, is near the start, where edits are cheap.

use std::collections::HashMap;

use bytes::Bytes;

use super::{Step, keys};
use crate::format::codec::{Codec, Input, codec_for_struct};
use crate::model::answer::{Answer, CallId};
use crate::model::error::{Error, Result};
use crate::model::event::{Event, Setting};
use crate::model::queue::{QueueId, prefix};
use crate::model::time::Millis;
use crate::state::{LastCall, Snapshot, State};

const KEPT_FOR: Millis = 10 * 60 * 1000;
/// More than one, so that old answers go faster than new ones come.
const FORGOTTEN_AT_A_TIME: usize = 2;

/// A call, with what tells it from another that has been given the same id.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) id: CallId,
    pub(crate) fingerprint: u32,
}

/// What comes before the answer in a value.
struct Head {
    id: CallId,
    fingerprint: u32,
    steady: Millis,
}

codec_for_struct!(Head { id, fingerprint, steady });

fn key(index: u64) -> Bytes {
    prefix::key(prefix::CALL, index.to_be_bytes())
}

/// The oldest first, each with its index. One that cannot be read is passed over, by every store alike.
fn heads(held: &Snapshot, most: usize) -> Vec<(u64, Head)> {
    let values = keys::values(held, QueueId::DRIVEN);
    let heads = values.from(key(0)[..].into()).filter_map(|pair| {
        let index = u64::from_be_bytes(pair.key.strip_prefix(prefix::CALL)?.try_into().ok()?);
        Some((index, Input(&pair.value).get().ok()?))
    });
    heads.take(most).collect()
}

fn last_calls(state: &mut State) -> &mut HashMap<u128, LastCall> {
    state.callers.last_calls.get_or_insert_with(|| {
        let all = heads(&state.held, usize::MAX).into_iter();
        all.map(|(index, Head { id, .. })| (id.caller, LastCall { index, number: id.number })).collect()
    })
}

/// The answer, if the call has taken effect already.
pub(crate) fn recall(state: &mut State, call: Call) -> Result<Option<Answer>> {
    let last = last_calls(state).get(&call.id.caller).copied();
    let Some(last) = last.filter(|last| last.number >= call.id.number) else { return Ok(None) };
    let value = keys::get(&state.held, QueueId::DRIVEN, &key(last.index)).unwrap_or_default();
    match Input(&value).whole::<(Head, Answer)>() {
        Ok((head, answer)) if (head.id, head.fingerprint) == (call.id, call.fingerprint) => Ok(Some(answer)),
        Ok((head, _)) if head.id == call.id => {
            Err(Error::Invalid { problem: "the call id was used for another call; give each its own" })
        }
        Ok(_) => Err(Error::Invalid { problem: "the caller has made a later call since" }),
        Err(bad) => {
            Err(Error::Internal { problem: format!("a caller's last answer cannot be read: {}", bad.0) })
        }
    }
}

pub(crate) fn remember(step: &mut Step<'_>, Call { id, fingerprint }: Call, answer: &Answer) {
    forget_lapsed(step);
    let (index, mut value) = (step.state.held.applied, Vec::with_capacity(64));
    Head { id, fingerprint, steady: step.now.steady }.encode(&mut value);
    answer.encode(&mut value);
    if let Some(before) = last_calls(step.state).insert(id.caller, LastCall { index, number: id.number }) {
        set(step, key(before.index), None);
    }
    set(step, key(index), Some(value.into()));
}

fn forget_lapsed(step: &mut Step<'_>) {
    if step.now.steady <= step.state.callers.none_lapse_until {
        return;
    }
    for (index, head) in heads(&step.state.held, FORGOTTEN_AT_A_TIME) {
        step.state.callers.none_lapse_until = head.steady.saturating_add(KEPT_FOR);
        if step.now.steady <= step.state.callers.none_lapse_until {
            return;
        }
        last_calls(step.state).remove(&head.id.caller);
        set(step, key(index), None);
    }
}

fn set(step: &mut Step<'_>, key: Bytes, value: Option<Bytes>) {
    step.emit(&Event::Set(QueueId::DRIVEN, Setting::Value(key, value)));
}

pub(crate) fn memo(held: &Snapshot) -> Option<Bytes> {
    keys::get(held, QueueId::DRIVEN, prefix::MEMO)
}

pub(crate) fn set_memo(step: &mut Step<'_>, memo: Bytes) {
    set(step, prefix::MEMO.into(), Some(memo));
}
