//! Queue definitions and counters.

use std::time::Duration;

use super::codec::{Codec, Decoded, Input, codec_for_enum, codec_for_struct};
use crate::model::options::{QueueOptions, Retention, Transactions, TransferOptions, Unmatched, WhenFull};
use crate::model::queue::{Definition, Kind, QueueId, StoreOptions};
use crate::model::stats::Left;
use crate::model::time;

codec_for_struct!(QueueId { 0 });
codec_for_struct!(Definition { name, kind, options, sends_paused_until, deliveries_paused_until, store });
codec_for_struct!(StoreOptions { history, transfer });
codec_for_struct!(TransferOptions { names, check_names, dead_letter_always });
codec_for_enum!(Kind { 0 => Queue, 1 => Topic, 2 => Subscription(topic), 3 => Outgoing, 4 => Incoming });
codec_for_enum!(Unmatched { 0 => Refuse, 1 => DeadLetter, 2 => Discard });
codec_for_struct!(QueueOptions {
    lock,
    max_deliveries,
    backoff,
    max_backoff,
    order_by_id,
    ttl,
    discard_expired,
    duplicate_window,
    transactions,
    require_authenticated,
    require_encrypted,
    sessions,
    forward_to,
    unmatched,
    skip_full,
    max_messages,
    max_bytes,
    when_full,
    journal,
    journal_retention,
    dead_letter_retention,
});
codec_for_struct!(Retention { max_age, max_bytes });
codec_for_enum!(WhenFull { 0 => Refuse, 1 => DiscardOldest });
codec_for_enum!(Transactions { 0 => Allowed, 1 => Required, 2 => Forbidden });
codec_for_struct!(Left {
    completed,
    dead_lettered,
    redriven,
    forwarded,
    transferred,
    undeliverable,
    removed,
    purged,
    expired,
    evicted,
    trimmed,
    express_discarded
});

impl Codec for Duration {
    fn encode(&self, out: &mut Vec<u8>) {
        time::millis(*self).encode(out);
    }

    fn decode(input: &mut Input<'_>) -> Decoded<Duration> {
        input.get().map(time::duration)
    }
}
