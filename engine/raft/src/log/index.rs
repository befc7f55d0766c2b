//! What is kept in memory of the log: where each entry is, the latest entries themselves, and the marks.

use std::collections::VecDeque;
use std::io;
use std::ops::{Bound, RangeBounds};

use bytes::Bytes;
use openraft::RaftTypeConfig;
use openraft::type_config::alias::{LogIdOf, VoteOf};
use restante_wal::Position;
use serde::{Deserialize, Serialize};

use super::record;

/// Followers and the state machine read an entry soon after it is written.
const CACHE_BYTES: usize = 16 << 20;

#[derive(Clone, Serialize, Deserialize)]
#[serde(bound = "")]
pub(super) struct Marks<C: RaftTypeConfig> {
    pub(super) vote: Option<VoteOf<C>>,
    pub(super) committed: Option<LogIdOf<C>>,
    pub(super) purged: Option<LogIdOf<C>>,
}

#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub(super) index: u64,
    pub(super) position: Position,
    pub(super) bytes: u32,
}

pub(super) struct Index<C: RaftTypeConfig> {
    pub(super) marks: Marks<C>,
    pub(super) slots: VecDeque<Slot>,
    /// The records of the last slots. Those that are not on disk yet are always among them.
    cached: VecDeque<Bytes>,
    cached_bytes: usize,
}

impl<C: RaftTypeConfig> Index<C> {
    pub(super) fn new() -> Index<C> {
        let marks = Marks { vote: None, committed: None, purged: None };
        Index { marks, slots: VecDeque::new(), cached: VecDeque::new(), cached_bytes: 0 }
    }

    pub(super) fn replay(&mut self, position: Position, bytes: &[u8]) -> io::Result<()> {
        match bytes.first() {
            Some(&record::ENTRY) => {
                self.push(Slot { index: record::entry_index(bytes)?, position, bytes: bytes.len() as u32 })
            }
            Some(&record::CUT) => self.cut(record::decode(bytes)?),
            Some(&record::MARKS) => self.set_marks(record::decode(bytes)?),
            _ => return Err(record::unknown_kind()),
        }
        Ok(())
    }

    fn push(&mut self, slot: Slot) {
        self.cut(slot.index);
        self.slots.push_back(slot);
    }

    pub(super) fn append(&mut self, slot: Slot, record: Bytes, durable: Position) {
        self.push(slot);
        self.cached_bytes += record.len();
        self.cached.push_back(record);
        while self.cached_bytes > CACHE_BYTES
            && self.slots[self.slots.len() - self.cached.len()].position < durable
        {
            self.cached_bytes -= self.cached.pop_front().map_or(0, |record| record.len());
            if self.cached.is_empty() {
                break;
            }
        }
    }

    pub(super) fn cut(&mut self, from: u64) {
        while self.slots.pop_back_if(|slot| slot.index >= from).is_some() {
            self.cached_bytes -= self.cached.pop_back().map_or(0, |record| record.len());
        }
    }

    pub(super) fn set_marks(&mut self, marks: Marks<C>) {
        let purged = marks.purged.as_ref().map(|id| id.index());
        self.slots.drain(..self.slots.partition_point(|slot| Some(slot.index) <= purged));
        let gone = self.cached.drain(..self.cached.len().saturating_sub(self.slots.len()));
        self.cached_bytes -= gone.map(|record| record.len()).sum::<usize>();
        self.marks = marks;
    }

    /// The slots in a range of indexes, each with its record if that is in memory.
    pub(super) fn find(&self, range: &impl RangeBounds<u64>) -> impl Iterator<Item = (Slot, Option<Bytes>)> {
        let start =
            self.slots.partition_point(|slot| !(range.start_bound(), Bound::Unbounded).contains(&slot.index));
        let end =
            self.slots.partition_point(|slot| (Bound::Unbounded, range.end_bound()).contains(&slot.index));
        let uncached = self.slots.len() - self.cached.len();
        (start..end).map(move |place| {
            (self.slots[place], place.checked_sub(uncached).map(|place| self.cached[place].clone()))
        })
    }
}
