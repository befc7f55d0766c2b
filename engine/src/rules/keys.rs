//! Values by key.

use std::collections::HashMap;

use bytes::Bytes;

use super::Step;
use crate::model::error::{Error, Result};
use crate::model::event::{Event, Setting};
use crate::model::limits::{self, KEY_BYTES_MAX, VALUE_BYTES_MAX};
use crate::model::queue::QueueId;
use crate::state::{Pair, Snapshot};
use crate::table::Table;

/// A put or a delete, perhaps on a condition.
pub(crate) struct Change {
    pub(crate) queue: QueueId,
    pub(crate) key: Bytes,
    pub(crate) expected: Option<Option<Bytes>>,
    pub(crate) value: Option<Bytes>,
}

impl Change {
    pub(crate) fn check(&self) -> Result<()> {
        limits::check("bytes in a key", self.key.len(), KEY_BYTES_MAX)?;
        limits::check("bytes in a value", self.value.as_ref().map_or(0, Bytes::len), VALUE_BYTES_MAX)
    }

    pub(crate) fn bytes(&self) -> usize {
        self.key.len() + self.value.as_ref().map_or(0, Bytes::len)
    }
}

pub(crate) fn values(held: &Snapshot, queue: QueueId) -> Table<Pair> {
    held.families.view(queue).map_or(Table::EMPTY, |view| view.queue.extras.values.clone())
}

pub(crate) fn get(held: &Snapshot, queue: QueueId, key: &[u8]) -> Option<Bytes> {
    held.families.view(queue)?.queue.extras.values.get(&key.into()).map(|pair| Bytes::from_owner(pair.value))
}

/// Each condition sees the changes before it.
pub(super) fn admit(held: &Snapshot, changes: &[Change]) -> Result<()> {
    if changes.iter().any(|change| held.families.get(change.queue).is_none()) {
        return Err(Error::Invalid { problem: "the queue that the state belongs to was deleted" });
    }
    let mut changed = HashMap::new();
    let conditional = changes.iter().rposition(|change| change.expected.is_some()).map_or(0, |last| last + 1);
    for Change { queue, key, expected, value } in &changes[..conditional] {
        let earlier = changed.insert((*queue, key), value);
        let Some(expected) = expected else { continue };
        let found = earlier.cloned().unwrap_or_else(|| get(held, *queue, key));
        if found != *expected {
            return Err(Error::KeyChanged { key: key.clone(), found });
        }
    }
    Ok(())
}

pub(super) fn execute(step: &mut Step<'_>, changes: &[Change]) {
    for Change { queue, key, value, .. } in changes {
        step.emit(&Event::Set(*queue, Setting::Value(key.clone(), value.clone())));
    }
}
