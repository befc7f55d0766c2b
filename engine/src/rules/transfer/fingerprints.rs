//! What tells an answered message from another that is given the same number.
//!
//! Neighbouring numbers share a value, a *sheet*, so that a stream has few rows among its queue's values.

use bytes::Bytes;

use crate::model::event::{Event, Setting};
use crate::model::queue::{QueueId, prefix};
use crate::model::transfer::Postmark;
use crate::rules::{Step, keys};
use crate::state::Snapshot;

const NUMBERS_PER_SHEET: u64 = 32;
const SHEETS_FORGOTTEN_AT_ONCE: usize = 256;

/// A number's place in its sheet, and then the fingerprint.
type Line = [u8; 5];

pub(super) struct Fingerprint {
    incoming: QueueId,
    stream: u64,
    first_of_sheet: u64,
    line: Line,
}

impl Fingerprint {
    pub(super) fn new(incoming: QueueId, postmark: Postmark, body: &[u8]) -> Fingerprint {
        let stamp = crc32c::crc32c([postmark.id, postmark.sent_at].map(u64::to_le_bytes).as_flattened());
        let place = postmark.sequence % NUMBERS_PER_SHEET;
        let mut line = [place as u8; 5];
        line[1..].copy_from_slice(&crc32c::crc32c_append(stamp, body).to_le_bytes());
        Fingerprint { incoming, stream: postmark.stream, first_of_sheet: postmark.sequence - place, line }
    }

    pub(super) fn is_known(&self, held: &Snapshot) -> bool {
        self.sheet(held).as_chunks().0.contains(&self.line)
    }

    pub(super) fn begins_a_sheet(&self) -> bool {
        self.line[0] == 0
    }

    /// Leaves out of its sheet the numbers below `unsettled`.
    pub(super) fn remember(&self, step: &mut Step<'_>, unsettled: u64) {
        let (sheet, settled) = (self.sheet(&step.state.held), unsettled.saturating_sub(self.first_of_sheet));
        let mut lines: Vec<Line> = [sheet.as_chunks().0, &[self.line]].concat();
        lines.retain(|line| u64::from(line[0]) >= settled);
        let sheet = Some(lines.into_flattened().into());
        step.emit(&Event::Set(self.incoming, Setting::Value(self.key(self.first_of_sheet), sheet)));
    }

    /// Deletes sheets of its stream whose numbers all lie below `unsettled`.
    pub(super) fn forget_below(&self, step: &mut Step<'_>, unsettled: u64) {
        let needed = self.key(unsettled - unsettled % NUMBERS_PER_SHEET);
        let sheets = keys::values(&step.state.held, self.incoming);
        let settled: Vec<Bytes> = sheets
            .from(self.key(0)[..].into())
            .map(|pair| Bytes::copy_from_slice(&pair.key))
            .take_while(|key| *key < needed)
            .take(SHEETS_FORGOTTEN_AT_ONCE)
            .collect();
        for key in settled {
            step.emit(&Event::Set(self.incoming, Setting::Value(key, None)));
        }
    }

    fn sheet(&self, held: &Snapshot) -> Bytes {
        keys::get(held, self.incoming, &self.key(self.first_of_sheet)).unwrap_or_default()
    }

    fn key(&self, first_of_sheet: u64) -> Bytes {
        prefix::key(prefix::FINGERPRINTS, [self.stream, first_of_sheet].map(u64::to_be_bytes).as_flattened())
    }
}
