//! Messages between two stores.
//!
//! An outgoing queue delivers by arrival, and the arrival is the sequence number. An envelope on its
//! way is a locked entry, so it goes out again when the lock ends. The destination remembers its
//! answers from the sender's lowest unsettled number on. A second receipt is an entry too, in a queue
//! for its sender, and goes out in the same way until it is thanked for.

pub(crate) mod debts;
mod fingerprints;
pub(crate) mod incoming;
pub(crate) mod outgoing;

use std::time::Duration;

use super::{Step, queues};
use crate::model::error::Result;
use crate::model::options::{QueueOptions, TransferOptions};
use crate::model::queue::{Kind, QueueId, QueueRef};
use crate::state::Snapshot;

/// How long an envelope or a receipt may go unanswered before it is sent again.
const RESEND_AFTER: Duration = Duration::from_secs(30);

pub(crate) fn options(held: &Snapshot) -> TransferOptions {
    let own = held.families.get(QueueId::STORE).and_then(|own| own.definition.store.as_ref());
    own.map(|own| own.transfer.clone()).unwrap_or_default()
}

/// Makes the queue when it is first needed.
fn queue(step: &mut Step<'_>, name: &str, kind: Kind, ttl: Option<Duration>) -> Result<QueueRef> {
    let options = QueueOptions::new().lock(RESEND_AFTER).max_deliveries(None).ttl(ttl);
    step.state.find(name).map_or_else(|| queues::add(step, name, kind, &options), Ok)
}
