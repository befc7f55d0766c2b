//! How a search finds the few chunks of the history that concern it, without reading the others.
//!
//! Each chunk has a gist in its file's directory, and a Bloom filter beside it. The filter is cut
//! into blocks and a clue's bits all lie in one, so a search reads one block for each chunk.

use std::ops::RangeInclusive;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::codec::{Decoded, codec_for_struct};
use super::history::{self, Told};
use crate::model::note::{Outcome, Tag, Tags};
use crate::model::queue::QueueId;
use crate::model::time::{Millis, NEVER};

/// With eight bits set for each, one search in 1,700 reads a chunk in vain.
const FILTER_BYTES_PER_CLUE: usize = 2;
const BITS_PER_CLUE: u64 = 8;
const FILTER_BLOCK_BYTES_MAX: usize = 2040;
const ID_RANGES_MAX: usize = 4;
/// A run of ids that is this long goes into the filter by the 64.
const LONG_RUN_IDS: u64 = 32;
/// A few bytes can mention billions of ids, which must not all go into a filter.
const SPARSE_IDS_MAX: u64 = 1 << 24;

/// Something that a chunk may mention.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Clue<'a> {
    Id(u64),
    Tag(Tag, &'a str),
    /// Anything that happened in the queue.
    Queue(QueueId),
    /// A purge in the queue's family, or its deletion.
    Cleared(QueueId),
    /// The deletion of a family with this name.
    Deleted(&'a str),
}

/// A search of the history.
pub(crate) struct Query<'a> {
    pub(crate) clues: Vec<Clue<'a>>,
    pub(crate) times: RangeInclusive<Millis>,
}

/// Where in a filter something is: what picks the block, and what picks the bits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Probe(u64, u64);

impl Probe {
    fn of(kind: u64, bytes: &[u8]) -> Probe {
        let hash = xxh3_64_with_seed(bytes, kind);
        Probe(hash, hash)
    }

    fn of_id_group(id: u64) -> Probe {
        Probe::of(0, &(id >> 6).to_le_bytes())
    }

    pub(crate) fn block(self, blocks: u32) -> u32 {
        ((u128::from(self.0) * u128::from(blocks)) >> 64) as u32
    }

    fn bits(self, block_bytes: usize) -> impl Iterator<Item = (usize, u8)> {
        (0..BITS_PER_CLUE).map(move |round| {
            let mixed = self.1.rotate_left(8 * round as u32 + 8).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            let bit = ((mixed >> 32) * 8 * block_bytes as u64) >> 32;
            (bit as usize / 8, 1 << (bit % 8))
        })
    }

    pub(crate) fn is_in(self, block: &[u8]) -> bool {
        self.bits(block.len()).all(|(byte, bit)| block.get(byte).is_some_and(|byte| byte & bit != 0))
    }
}

impl Clue<'_> {
    fn probe(self) -> Probe {
        match self {
            // In the block of its group, so that one read answers for both.
            Clue::Id(id) => Probe(Probe::of_id_group(id).0, Probe::of(1, &id.to_le_bytes()).1),
            Clue::Queue(queue) => Probe::of(2, &queue.0.to_le_bytes()),
            Clue::Cleared(queue) => Probe::of(3, &queue.family().to_le_bytes()),
            Clue::Deleted(name) => Probe::of(4, name.as_bytes()),
            Clue::Tag(Tag::Label, text) => Probe::of(5, text.as_bytes()),
            Clue::Tag(Tag::MessageId, text) => Probe::of(6, text.as_bytes()),
            Clue::Tag(Tag::CorrelationId, text) => Probe::of(7, text.as_bytes()),
        }
    }
}

/// What a chunk is about, in brief.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Gist {
    pub(crate) first_time: Millis,
    pub(crate) last_time: Millis,
    /// They cover every id that it mentions, each as its first and its last.
    ids: Vec<(u64, u64)>,
    /// Whether it mentions so few of those that the filter has them.
    sparse: bool,
    clears: bool,
    pub(crate) unlisted_sends: u64,
}

codec_for_struct!(Gist { first_time, last_time, ids, sparse, clears, unlisted_sends });

/// What a gist says of a query.
pub(crate) enum Lead {
    Read,
    /// The chunk is worth reading if its filter has any of these.
    Probe(Vec<Probe>),
}

impl Gist {
    pub(crate) fn last_id(&self) -> u64 {
        self.ids.last().map_or(0, |(_, last)| *last)
    }

    pub(crate) fn overlaps(&self, times: &RangeInclusive<Millis>) -> bool {
        self.first_time <= *times.end() && *times.start() <= self.last_time
    }

    pub(crate) fn lead(&self, clues: &[Clue<'_>]) -> Lead {
        let mut probes = Vec::new();
        for clue in clues {
            match *clue {
                Clue::Id(id) if !self.ids.iter().any(|(first, last)| (*first..=*last).contains(&id)) => {}
                Clue::Id(_) if !self.sparse => return Lead::Read,
                Clue::Id(id) => probes.extend([clue.probe(), Probe::of_id_group(id)]),
                Clue::Cleared(_) | Clue::Deleted(_) if !self.clears => {}
                _ => probes.push(clue.probe()),
            }
        }
        Lead::Probe(probes)
    }
}

/// A chunk's gist, and the blocks of its filter.
pub(crate) fn index(chunk: &[u8]) -> Decoded<(Gist, Vec<Vec<u8>>)> {
    let mut index = Index { gist: Gist { first_time: NEVER, ..Gist::default() }, ..Index::default() };
    history::read(chunk, |item| index.add(item))?;
    index.cover_ids();
    let Index { gist, mut probes, queues, .. } = index;
    probes.extend(queues.into_iter().map(|queue| Clue::Queue(queue).probe()));
    probes.sort_unstable();
    probes.dedup();
    let bytes = (probes.len() * FILTER_BYTES_PER_CLUE).max(32);
    let blocks = bytes.div_ceil(FILTER_BLOCK_BYTES_MAX);
    let mut filter = vec![vec![0; bytes.div_ceil(blocks)]; blocks];
    for probe in probes {
        let block = &mut filter[probe.block(blocks as u32) as usize];
        probe.bits(block.len()).for_each(|(byte, bit)| block[byte] |= bit);
    }
    Ok((gist, filter))
}

#[derive(Default)]
struct Index {
    gist: Gist,
    /// Each a first id, and the one after the last.
    runs: Vec<(u64, u64)>,
    queues: rustc_hash::FxHashSet<QueueId>,
    probes: Vec<Probe>,
}

impl Index {
    #[inline]
    fn add(&mut self, item: &history::Item<'_>) {
        self.gist.first_time = self.gist.first_time.min(item.time);
        self.gist.last_time = self.gist.last_time.max(item.time);
        item.runs.iter().for_each(|(first, count)| self.add_run(*first, *count));
        let queue = match &item.told {
            Told::Tagged(tags) => return self.add_tags(*tags),
            Told::Moved(queue, to, ..) => {
                self.queues.extend(to.target());
                *queue
            }
            Told::Sent(queue, ..) | Told::Ruled(queue, _) => *queue,
            Told::Defined(define) => define.queue,
            Told::Cleared(clear) => {
                self.gist.clears = true;
                self.probes.push(Clue::Cleared(clear.queue).probe());
                self.probes.extend(clear.deletes.as_deref().map(|name| Clue::Deleted(name).probe()));
                clear.queue
            }
            Told::Noted(note) => {
                match &note.tags {
                    Some(tags) => self.add_tags(tags.borrowed()),
                    None => self.gist.unlisted_sends = self.gist.unlisted_sends.saturating_add(note.count),
                }
                if let Outcome::Duplicate(first_id @ 1..) = note.outcome {
                    self.add_run(first_id, 1);
                }
                note.queue
            }
        };
        self.queues.insert(queue);
    }

    fn add_tags(&mut self, tags: Tags<&str>) {
        let named = [Tag::Label, Tag::MessageId, Tag::CorrelationId].into_iter().zip(tags.0);
        self.probes.extend(named.filter_map(|(tag, text)| Some(Clue::Tag(tag, text?).probe())));
    }

    /// Sends, deliveries and settlements each move along, so a run mostly touches one of the last few.
    #[inline]
    fn add_run(&mut self, first: u64, count: u64) {
        let end = first.saturating_add(count);
        match self.runs.iter_mut().rev().take(4).find(|run| first <= run.1 && run.0 <= end) {
            Some(run) => *run = (run.0.min(first), run.1.max(end)),
            None => self.runs.push((first, end)),
        }
    }

    fn cover_ids(&mut self) {
        let runs = &mut self.runs;
        runs.retain(|(first, end)| first < end);
        runs.sort_unstable();
        runs.dedup_by(|next, run| {
            let touches = next.0 <= run.1;
            run.1 = if touches { run.1.max(next.1) } else { run.1 };
            touches
        });
        let mut gaps: Vec<u64> = runs.windows(2).map(|pair| pair[1].0 - pair[0].1).collect();
        gaps.sort_unstable();
        let bridged = gaps.iter().rev().nth(ID_RANGES_MAX - 1).copied().unwrap_or(0);
        let covers = runs.chunk_by(|run, next| next.0 - run.1 <= bridged);
        self.gist.ids = covers.map(|runs| (runs[0].0, runs[runs.len() - 1].1 - 1)).collect();
        let covered: u64 = self.gist.ids.iter().map(|(first, last)| last - first + 1).sum();
        let mentioned: u64 = runs.iter().map(|(first, end)| end - first).sum();
        self.gist.sparse = mentioned < (covered / 2).min(SPARSE_IDS_MAX);
        for &(first, end) in runs.iter().filter(|_| self.gist.sparse) {
            if end - first < LONG_RUN_IDS {
                self.probes.extend((first..end).map(|id| Clue::Id(id).probe()));
            } else {
                self.probes.extend((first >> 6..=(end - 1) >> 6).map(|group| Probe::of_id_group(group << 6)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A filter is never made again, so one that is asked in another way would hide its chunk.
    #[test]
    fn each_kind_of_clue_keeps_its_place_in_a_filter() {
        let queue = QueueId::of_family(5);
        let tags = [Tag::Label, Tag::MessageId, Tag::CorrelationId].map(|tag| Clue::Tag(tag, "tea"));
        let clues = [Clue::Id(1000), Clue::Queue(queue), Clue::Cleared(queue), Clue::Deleted("tea")];
        let probes = clues.into_iter().chain(tags).map(Clue::probe).chain([Probe::of_id_group(1000)]);
        let place = |probe: Probe| {
            (probe.block(1000), probe.bits(2040).map(|(byte, bit)| byte + usize::from(bit)).sum())
        };
        assert_eq!(
            Vec::<(u32, usize)>::from_iter(probes.map(place)),
            [
                (897, 9328),
                (311, 7833),
                (113, 8446),
                (417, 10822),
                (27, 7077),
                (347, 9310),
                (219, 10548),
                (897, 9014)
            ]
        );
    }

    #[test]
    fn billions_of_ids_do_not_go_into_a_filter() {
        let runs = (0..8).map(|run| (run << 40, (run << 40) + SPARSE_IDS_MAX)).collect();
        let mut index = Index { runs, ..Index::default() };
        index.cover_ids();
        assert_eq!(index.probes.len(), 0);
        assert!(matches!(index.gist.lead(&[Clue::Id(1 << 40)]), Lead::Read));
    }
}
