//! The last answer that each caller of a driven store got, so that a call which is made again takes effect once.
//!
//! The answers are values, under the period that they were given in. Those of this period and the last count.

use bytes::Bytes;

use super::{Step, keys};
use crate::format::codec::{Codec, Input};
use crate::model::answer::{Answer, CallId};
use crate::model::error::{Error, Result};
use crate::model::event::{Event, Setting};
use crate::model::queue::{QueueId, prefix};
use crate::model::time::{Millis, Now};
use crate::state::Snapshot;

const PERIOD: Millis = 10 * 60 * 1000;
/// More than one, so that old answers go faster than new ones come.
const FORGOTTEN_AT_A_TIME: usize = 2;

fn key(period: u64, caller: u128) -> Bytes {
    prefix::key(prefix::CALLER, [&period.to_be_bytes()[..], &caller.to_be_bytes()].concat())
}

/// The answer, if the call has taken effect already.
pub(crate) fn recall(held: &Snapshot, call: CallId, now: Now) -> Result<Option<Answer>> {
    let period = now.steady / PERIOD;
    let mut periods = [period, period.saturating_sub(1)].into_iter();
    let Some(value) = periods.find_map(|period| keys::get(held, QueueId::DRIVEN, key(period, call.caller)))
    else {
        return Ok(None);
    };
    match Input(&value).whole::<(u64, Answer)>() {
        Ok((number, answer)) if number <= call.number => Ok((number == call.number).then_some(answer)),
        Ok(_) => Err(Error::Invalid { problem: "the caller has made a later call since" }),
        Err(bad) => {
            Err(Error::Internal { problem: format!("a caller's last answer cannot be read: {}", bad.0) })
        }
    }
}

pub(crate) fn remember(step: &mut Step<'_>, call: CallId, answer: &Answer) {
    let period = step.now.steady / PERIOD;
    let (values, first_kept) =
        (keys::values(&step.state.held, QueueId::DRIVEN), key(period.saturating_sub(1), 0));
    let oldest = values.from(key(0, 0)).map(|pair| pair.key).take(FORGOTTEN_AT_A_TIME);
    let lapsed = Vec::from_iter(oldest.take_while(|key| *key < first_kept));
    // Or the table's pages would be shared, and each change would copy them.
    drop(values);
    let mut value = call.number.to_bytes();
    answer.encode(&mut value);
    for (key, value) in
        lapsed.into_iter().map(|key| (key, None)).chain([(key(period, call.caller), Some(value.into()))])
    {
        step.emit(&Event::Set(QueueId::DRIVEN, Setting::Value(key, value)));
    }
}

pub(crate) fn memo(held: &Snapshot) -> Option<Bytes> {
    keys::get(held, QueueId::DRIVEN, prefix::MEMO.into())
}

pub(crate) fn set_memo(step: &mut Step<'_>, memo: Bytes) {
    step.emit(&Event::Set(QueueId::DRIVEN, Setting::Value(prefix::MEMO.into(), Some(memo))));
}
