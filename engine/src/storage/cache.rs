//! Bodies in memory: those just sent, and those read ahead. Each goes when its message does.

use std::collections::{BTreeMap, VecDeque};

use bytes::{Bytes, BytesMut};
use restante_wal::{Batch, Position, RECORD_HEADER_BYTES};
use smallvec::SmallVec;

use crate::format::message::KIND_BYTES;

/// What a bundle costs beyond its bytes and offsets: itself, its allocations and their headers.
const BUNDLE_OVERHEAD_BYTES: usize = size_of::<Bundle>() + 64;

/// Sends up to this size are copied into a chunk that they share, which spares each two allocations.
/// They count against the cache until they are its oldest, since any of them keeps the chunk alive.
pub(crate) const SMALL_BYTES_MAX: usize = 1000;
const CHUNK_BYTES: usize = 32 << 10;

/// The records of messages with consecutive ids, in one allocation.
#[derive(Default)]
pub(crate) struct Bundle {
    pub(crate) first_id: u64,
    /// The log must be durable up to here before a recoverable message of it is shown.
    pub(crate) position: Position,
    bytes: Bytes,
    /// Where each record ends.
    ends: SmallVec<u32, 4>,
    /// What lies before each record.
    header_bytes: u32,
    /// How many of its messages have not left yet.
    remaining: u32,
}

impl Bundle {
    #[inline]
    pub(super) fn of_records(first_id: u64, bytes: Bytes, ends: SmallVec<u32, 4>) -> Bundle {
        Bundle {
            first_id,
            position: Position::ZERO,
            bytes,
            remaining: ends.len() as u32,
            ends,
            header_bytes: 0,
        }
    }

    #[inline]
    pub(crate) fn end_id(&self) -> u64 {
        self.first_id + self.ends.len() as u64
    }

    #[inline]
    pub(crate) fn contains(&self, id: u64) -> bool {
        id.wrapping_sub(self.first_id) < self.ends.len() as u64
    }

    /// The record of an id that it contains.
    #[inline]
    pub(crate) fn record(&self, id: u64) -> Bytes {
        let index = (id - self.first_id) as usize;
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]) + self.header_bytes;
        self.bytes.slice(start as usize..self.ends[index] as usize)
    }

    #[inline]
    fn cost(&self) -> usize {
        self.bytes.len() + 4 * self.ends.len() + BUNDLE_OVERHEAD_BYTES
    }

    /// Counts those of the ids from `id` to `end` that it has as gone.
    #[inline]
    fn depart(&mut self, id: u64, end: u64) {
        self.remaining = self.remaining.saturating_sub(self.overlap(id, end));
    }

    #[inline]
    fn overlap(&self, id: u64, end: u64) -> u32 {
        (end.min(self.end_id()) - id.max(self.first_id)) as u32
    }
}

/// The sorted bundle that contains an id.
pub(crate) fn find(bundles: &[Bundle], id: u64) -> Option<&Bundle> {
    bundles.get(bundles.partition_point(|bundle| bundle.end_id() <= id)).filter(|bundle| bundle.contains(id))
}

/// Bundles that are let go are put in a list, so that their memory is freed outside the lock.
pub(crate) type Dropped = Vec<Bytes>;

/// The bundles of the latest sends, oldest first. One whose messages have all left is empty.
struct Recent {
    bundles: VecDeque<Bundle>,
    chunk: BytesMut,
    bytes: usize,
    bytes_max: usize,
}

impl Recent {
    #[inline]
    fn share(&mut self, records: &[u8]) -> Bytes {
        if self.chunk.capacity() < records.len() {
            self.chunk = BytesMut::with_capacity(CHUNK_BYTES);
        }
        self.chunk.extend_from_slice(records);
        self.chunk.split().freeze()
    }

    /// The first bundle that ends after the id.
    #[inline]
    fn index_from(&self, id: u64) -> usize {
        let Some(front) = self.bundles.front().filter(|front| front.end_id() <= id) else { return 0 };
        // Sends tend to be of one size, which makes the place a matter of arithmetic.
        let guess = ((id - front.first_id) / front.ends.len().max(1) as u64) as usize;
        match self.bundles.get(guess) {
            Some(bundle) if bundle.contains(id) => guess,
            _ => self.bundles.partition_point(|bundle| bundle.end_id() <= id),
        }
    }

    #[inline]
    fn trim(&mut self, dropped: &mut Dropped) {
        while let Some(oldest) =
            self.bundles.front_mut().filter(|oldest| oldest.remaining == 0 || self.bytes > self.bytes_max)
        {
            self.bytes -= oldest.cost();
            if oldest.bytes.len() > SMALL_BYTES_MAX {
                dropped.push(std::mem::take(&mut oldest.bytes));
            }
            self.bundles.pop_front();
        }
    }
}

/// The bundles that were read ahead, of which the oldest go first.
#[derive(Default)]
struct Fetched {
    bundles: BTreeMap<u64, Bundle>,
    /// First ids. Some are of bundles that have gone.
    order: VecDeque<u64>,
    bytes: usize,
    bytes_max: usize,
}

impl Fetched {
    fn remove(&mut self, first_id: u64, dropped: &mut Dropped) {
        if let Some(bundle) = self.bundles.remove(&first_id) {
            self.bytes -= bundle.cost();
            dropped.push(bundle.bytes);
        }
    }
}

pub(crate) struct Cache {
    recent: Recent,
    fetched: Fetched,
}

impl Cache {
    pub(crate) fn new(recent_bytes: usize, fetched_bytes: usize) -> Cache {
        Cache {
            recent: Recent {
                bundles: VecDeque::new(),
                chunk: BytesMut::new(),
                bytes: 0,
                bytes_max: recent_bytes,
            },
            fetched: Fetched { bytes_max: fetched_bytes, ..Fetched::default() },
        }
    }

    #[inline]
    pub(crate) fn recent_bytes_max(&self) -> u64 {
        self.recent.bytes_max as u64
    }

    /// The bundle with that id. One that was read from disk has no position to wait for.
    #[inline]
    pub(crate) fn get(&self, id: u64) -> Option<&Bundle> {
        let recent =
            self.recent.bundles.get(self.recent.index_from(id)).filter(|bundle| bundle.remaining > 0);
        let fetched = || self.fetched.bundles.range(..=id).next_back().map(|(_, bundle)| bundle);
        recent.filter(|bundle| bundle.contains(id)).or_else(|| fetched().filter(|bundle| bundle.contains(id)))
    }

    /// Leaves those of the ids that it does not have.
    pub(crate) fn retain_missing(&self, ids: &mut Vec<u64>) {
        let (Some(&first), Some(&last)) = (ids.iter().min(), ids.iter().max()) else { return };
        let recent = self
            .recent
            .bundles
            .get(self.recent.index_from(first))
            .is_some_and(|bundle| bundle.first_id <= last);
        let fetched = self
            .fetched
            .bundles
            .range(..=last)
            .next_back()
            .is_some_and(|(_, bundle)| bundle.end_id() > first);
        if recent || fetched {
            ids.retain(|id| self.get(*id).is_none());
        }
    }

    #[inline]
    pub(crate) fn add_sent(
        &mut self,
        (first_id, position): (u64, Position),
        batch: Batch,
        sizes: &[u32],
        dropped: &mut Dropped,
    ) {
        let recent = &mut self.recent;
        let bytes = if batch.bytes() <= SMALL_BYTES_MAX {
            recent.share(batch.as_bytes())
        } else {
            batch.into_bytes()
        };
        let (header_bytes, remaining) = (RECORD_HEADER_BYTES as u32, sizes.len() as u32);
        let (mut ends, mut end) = (SmallVec::from(sizes), 0);
        for bytes in ends.iter_mut() {
            end += header_bytes + KIND_BYTES + *bytes;
            *bytes = end;
        }
        let bundle = Bundle { first_id, position, bytes, ends, header_bytes, remaining };
        recent.bytes += bundle.cost();
        recent.bundles.push_back(bundle);
        recent.trim(dropped);
    }

    /// Its ids must not be among those that were read ahead already.
    pub(crate) fn add_fetched(&mut self, bundle: Bundle, dropped: &mut Dropped) {
        let fetched = &mut self.fetched;
        fetched.remove(bundle.first_id, dropped);
        fetched.bytes += bundle.cost();
        fetched.order.push_back(bundle.first_id);
        fetched.bundles.insert(bundle.first_id, bundle);
        while fetched.bytes > fetched.bytes_max
            && let Some(oldest) = fetched.order.pop_front()
        {
            fetched.remove(oldest, dropped);
        }
        if fetched.order.len() > 2 * fetched.bundles.len() + 64 {
            let mut seen = rustc_hash::FxHashSet::default();
            fetched.order.retain(|first_id| fetched.bundles.contains_key(first_id) && seen.insert(*first_id));
        }
    }

    /// Notes that some messages are held once more, and so must leave once more.
    pub(crate) fn share(&mut self, (first_id, count): (u64, u32)) {
        let (end, first) = (first_id + u64::from(count), self.recent.index_from(first_id));
        let recent = self.recent.bundles.range_mut(first..).take_while(|bundle| bundle.first_id < end);
        let fetched = self.fetched.bundles.range_mut(..end).rev().map(|(_, bundle)| bundle);
        for bundle in recent
            .chain(fetched.take_while(|bundle| bundle.end_id() > first_id))
            .filter(|bundle| bundle.remaining > 0)
        {
            bundle.remaining = bundle.remaining.saturating_add(bundle.overlap(first_id, end));
        }
    }

    /// Notes that some messages have left. It is only a hint: a wrong one costs a read.
    #[inline]
    pub(crate) fn depart(&mut self, (first_id, count): (u64, u32), dropped: &mut Dropped) {
        let end = first_id + u64::from(count);
        let recent = &mut self.recent;
        let first = recent.index_from(first_id);
        for bundle in recent.bundles.range_mut(first..).take_while(|bundle| bundle.first_id < end) {
            bundle.depart(first_id, end);
            if bundle.remaining == 0 && bundle.bytes.len() > SMALL_BYTES_MAX {
                recent.bytes -= bundle.bytes.len();
                dropped.push(std::mem::take(&mut bundle.bytes));
            }
        }
        recent.trim(dropped);

        let mut below = end;
        while let Some((_, bundle)) = self.fetched.bundles.range_mut(..below).next_back()
            && bundle.end_id() > first_id
        {
            below = bundle.first_id;
            bundle.depart(first_id, end);
            if bundle.remaining == 0 {
                self.fetched.remove(below, dropped);
            }
        }
    }
}
