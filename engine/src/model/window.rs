//! The answers that a store has given to another's envelopes, so that one which comes again gets the same.

use super::cause::Refusal;
use super::transfer::Verdict;

/// What a store remembers of one stream: its answers from the sender's lowest unsettled number on.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Window {
    pub(crate) unsettled: u64,
    /// In order and apart.
    pub(crate) stretches: Vec<Stretch>,
}

/// The same answer to the sequence numbers from `first` to before `end`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Stretch {
    pub(crate) first: u64,
    pub(crate) end: u64,
    pub(crate) verdict: Verdict,
}

/// Past this many stretches, only the lowest unsettled number is taken.
const STRETCHES_MAX: usize = 1024;
/// How far beyond the lowest unsettled number one is taken. Each in between may keep a fingerprint.
const LEAD_MAX: u64 = 1 << 22;

impl Window {
    pub(crate) fn forget_below(&mut self, unsettled: u64) {
        self.unsettled = self.unsettled.max(unsettled);
        self.stretches.retain(|stretch| stretch.end > self.unsettled);
    }

    /// The answer that it has had, or `Later` if it may not have one now. `is_same` says whether it is the
    /// message that has had its number.
    ///
    /// A sender that has settled a number takes no notice of an answer to it, unless it has gone back since.
    pub(crate) fn answer(
        &self,
        sequence: u64,
        in_order: bool,
        is_same: impl Fn() -> bool,
    ) -> Option<Verdict> {
        let reused = Verdict::Refused(Refusal::NumberReused);
        let later = self.stretches.partition_point(|stretch| stretch.end <= sequence);
        let gapless = |end, stretch: &Stretch| if stretch.first <= end { stretch.end } else { end };
        match self.stretches.get(later) {
            _ if sequence < self.unsettled => Some(reused),
            Some(stretch) if stretch.first <= sequence => {
                Some(if is_same() { stretch.verdict } else { reused })
            }
            _ if sequence - self.unsettled >= LEAD_MAX => Some(Verdict::Later),
            _ if self.stretches.len() >= STRETCHES_MAX && sequence != self.unsettled => Some(Verdict::Later),
            _ if in_order && sequence != self.stretches.iter().fold(self.unsettled, gapless) => {
                Some(Verdict::Later)
            }
            _ => None,
        }
    }

    pub(crate) fn record(&mut self, sequence: u64, verdict: Verdict) {
        let later = self.stretches.partition_point(|stretch| stretch.end <= sequence);
        self.stretches.insert(later, Stretch { first: sequence, end: sequence + 1, verdict });
        self.stretches.dedup_by(|next, stretch| {
            let joins = stretch.end == next.first && stretch.verdict == next.verdict;
            stretch.end = if joins { next.end } else { stretch.end };
            joins
        });
    }
}
