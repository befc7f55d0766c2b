//! Reading bodies from disk by id, wherever they are.

use std::ops::Range;

use restante_wal::{Log, Position, Reader};
use smallvec::SmallVec;

use super::block_reader::BlockReader;
use super::blocks::BlockFile;
use super::cache::{self, Bundle};
use super::catalog::{Class, Home, Span};
use super::id_tables::Rebuilt;
use super::ledger::{Location, SegmentLedger};
use super::{Locations, pack};
use crate::format::codec::Input;
use crate::format::message::KIND_BYTES;
use crate::model::error::Error;
use crate::state::IdRange;
use crate::table::Row;

/// A bundle stays in memory while any of its messages does, so it is kept small.
const BUNDLE_BYTES_MAX: usize = 64 << 10;

/// What a read found. An id that is in neither list is not stored.
#[derive(Default)]
pub(crate) struct Found {
    /// In order of ids.
    pub(crate) bundles: Vec<Bundle>,
    /// In order of ids.
    pub(crate) failures: Vec<(u64, Error)>,
    /// Damage that cost nothing.
    pub(crate) got_round: Vec<Error>,
}

impl Found {
    pub(crate) fn failure(&self, id: u64) -> Option<&Error> {
        self.failures.binary_search_by_key(&id, |(id, _)| *id).ok().map(|index| &self.failures[index].1)
    }
}

/// Why bodies are read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    /// Somebody waits for each of them, even for one that has yet to be written.
    Now,
    /// They may be wanted soon, and no more than this many bytes are worth reading.
    Ahead(u64),
}

/// Copies records out of the I/O buffer, into bundles.
#[derive(Default)]
struct Bundler {
    bundles: Vec<Bundle>,
    first_id: u64,
    bytes: Vec<u8>,
    ends: SmallVec<u32, 4>,
}

impl Bundler {
    #[inline]
    fn push(&mut self, id: u64, record: &[u8]) {
        if id != self.first_id + self.ends.len() as u64 || self.bytes.len() + record.len() > BUNDLE_BYTES_MAX
        {
            self.end_bundle();
            self.first_id = id;
        }
        if record.len() > BUNDLE_BYTES_MAX / 2 && self.ends.is_empty() {
            self.ends.push(record.len() as u32);
            return self.add(record.to_vec());
        }
        self.bytes.extend_from_slice(record);
        self.ends.push(self.bytes.len() as u32);
    }

    fn end_bundle(&mut self) {
        if !self.ends.is_empty() {
            // A buffer that is nearly full is worth handing over as it is.
            let nearly_full = self.bytes.len() >= self.bytes.capacity() / 8 * 7;
            let bytes = if nearly_full {
                std::mem::replace(&mut self.bytes, Vec::with_capacity(BUNDLE_BYTES_MAX))
            } else {
                self.bytes.clone()
            };
            self.bytes.clear();
            self.add(bytes);
        }
    }

    fn add(&mut self, bytes: Vec<u8>) {
        self.bundles.push(Bundle::of_records(self.first_id, bytes.into(), std::mem::take(&mut self.ends)));
    }
}

pub(crate) struct Bodies {
    records: Reader,
    blocks: BlockReader,
    rebuilt: Rebuilt,
    bundler: Bundler,
}

impl Bodies {
    pub(crate) fn new(log: &Log, cache_bytes: usize) -> Bodies {
        let blocks = BlockReader::new(log.directory().clone(), cache_bytes);
        Bodies { records: log.reader(), blocks, rebuilt: Rebuilt::default(), bundler: Bundler::default() }
    }

    /// Reads the bodies of ascending, distinct ids, which are most likely packed with `class`.
    pub(crate) fn read(
        &mut self,
        log: &Log,
        locations: &Locations,
        ids: (&[u64], Class),
        need: Need,
    ) -> Found {
        let found = self.read_once(log, locations, ids, need);
        if need != Need::Now || !found.failures.iter().any(|(_, error)| error.is_damage()) {
            return found;
        }
        // No message is set aside on the word of one read, nor for want of an id table.
        let mut got_round = found.got_round;
        let mut found = self.read_once(log, locations, ids, need);
        match self.rebuilt.mend(log, &locations.catalog.spans, &found.failures) {
            Ok(mended) if mended.is_empty() => {}
            Ok(mended) => {
                got_round.extend(mended);
                found = self.read_once(log, locations, ids, need);
            }
            Err(error) => found.failures.iter_mut().for_each(|(_, failure)| *failure = error.clone()),
        }
        found.got_round.append(&mut got_round);
        found
    }

    fn read_once(
        &mut self,
        log: &Log,
        locations: &Locations,
        (ids, class): (&[u64], Class),
        need: Need,
    ) -> Found {
        let mut failures = Vec::new();
        let spans = spans_of(&locations.catalog.spans, ids);
        let mut located = self.locate_sealed(&spans, ids, &mut failures);
        locations.ledger.segments.iter().for_each(|ledger| locate_by(ledger, ids, &mut located));
        located.sort_unstable_by_key(|(id, _)| *id);
        located.dedup_by_key(|(id, _)| *id);

        let mut budget = if let Need::Ahead(bytes) = need { bytes } else { u64::MAX };
        if let (Need::Now, Some((_, (position, _)))) = (need, located.last()) {
            // If the write has failed, the read below says that the record is not there.
            let _ = log.commit(position.advanced(1)).wait();
        }
        located.retain(|(_, (_, bytes))| spend(&mut budget, u64::from(*bytes)));
        let records: Vec<_> = located.iter().map(|(_, record)| *record).collect();
        self.records.read_many(&records, |index, record| match record {
            Ok(record) => self.bundler.push(located[index].0, record),
            Err(error) => failures.push((located[index].0, log.check().err().unwrap_or(error).into())),
        });
        self.read_packs(&locations.catalog.spans, (ids, class), &mut budget, &mut failures);

        self.bundler.end_bundle();
        let mut bundles = std::mem::take(&mut self.bundler.bundles);
        bundles.sort_unstable_by_key(|bundle| bundle.first_id);
        // A damaged block that might have held a message does no harm if another has it.
        failures.retain(|(id, _)| cache::find(&bundles, *id).is_none());
        failures.sort_by_key(|(id, _)| *id);
        Found { bundles, failures, got_round: std::mem::take(&mut self.blocks.got_round) }
    }

    fn locate_sealed(
        &mut self,
        spans: &[(&Span, Range<usize>)],
        ids: &[u64],
        failures: &mut Vec<(u64, Error)>,
    ) -> Vec<Located> {
        let (mut files, mut segments) = (Vec::new(), Vec::new());
        let mut located = Vec::with_capacity(ids.len());
        for (span, range) in spans {
            let Home::Segment(number, _, table) = &span.home else { continue };
            let all_found = located.len() + range.len();
            self.rebuilt.of(*number).inspect(|ledger| locate_by(ledger, &ids[range.clone()], &mut located));
            if located.len() < all_found {
                files.push((table, range.clone()));
                segments.push(*number);
            }
        }
        let visit = |file: usize, stretch: Range<usize>, page: &[u8]| {
            let (mut input, mut row) = (Input(page), Location::default());
            for &id in &ids[stretch] {
                while row.id < id && !input.is_empty() {
                    row.decode_next(&mut input)?;
                }
                if row.id == id {
                    located.push(locate(segments[file], &row));
                }
            }
            Ok(())
        };
        self.blocks.read(&files, ids, visit, |stretch, error| fail(failures, &ids[stretch], &error));
        located
    }

    /// A message can have changed its class since it was packed, so the other packs are tried next.
    fn read_packs(
        &mut self,
        spans: &[Span],
        (ids, class): (&[u64], Class),
        budget: &mut u64,
        failures: &mut Vec<(u64, Error)>,
    ) {
        let packed = spans_of(spans, ids).into_iter().filter(|(span, _)| span.segment().is_none());
        let mut sought: Vec<u64> = packed.flat_map(|(_, range)| &ids[range]).copied().collect();
        for class in [class].into_iter().chain(Class::ALL.into_iter().filter(|other| *other != class)) {
            let files: Vec<(&BlockFile, _)> = spans_of(spans, &sought)
                .into_iter()
                .filter_map(|(span, range)| Some((&span.pack(class)?.blocks, range)))
                .collect();
            let (mut settled, mut given_up) = (vec![false; sought.len()], Vec::new());
            let directory = self.blocks.directory().clone();
            let visit = |file: usize, mut stretch: Range<usize>, block: &[u8]| {
                pack::for_each_record(block, |id, record| {
                    stretch.start +=
                        sought[stretch.clone()].iter().take_while(|sought| **sought < id).count();
                    if sought[stretch.clone()].first() == Some(&id)
                        && !std::mem::replace(&mut settled[stretch.start], true)
                        && spend(budget, record.len() as u64)
                    {
                        match record {
                            pack::GIVEN_UP => given_up.push((id, pack::given_up(&directory, files[file].0))),
                            _ => self.bundler.push(id, record),
                        }
                    }
                })
            };
            self.blocks
                .read(&files, &sought, visit, |stretch, error| fail(failures, &sought[stretch], &error));
            failures.append(&mut given_up);
            let mut settled = settled.into_iter();
            sought.retain(|_| settled.next() == Some(false));
        }
    }
}

/// An id, and the position and length of its record.
type Located = (u64, (Position, u32));

fn locate(segment: u32, location: &Location) -> Located {
    (location.id, (Position::new(segment, location.offset), location.bytes.saturating_add(KIND_BYTES)))
}

/// Takes from a budget while any of it is left, so that the first claim always succeeds.
pub(super) fn spend(budget: &mut u64, bytes: u64) -> bool {
    std::mem::replace(budget, budget.saturating_sub(bytes)) > 0
}

fn fail(failures: &mut Vec<(u64, Error)>, ids: &[u64], error: &Error) {
    failures.extend(ids.iter().map(|id| (*id, error.clone())));
}

/// Which of the ascending ids lie in a range.
fn within(ids: &[u64], range: IdRange) -> Range<usize> {
    let start = ids.partition_point(|id| *id < range.first);
    start..start + ids[start..].partition_point(|id| *id <= range.last)
}

/// The spans that ascending ids lie in, each with its share of them.
fn spans_of<'a>(spans: &'a [Span], ids: &[u64]) -> Vec<(&'a Span, Range<usize>)> {
    let (mut shares, mut next) = (Vec::new(), 0);
    while let Some(span) =
        ids.get(next).and_then(|id| spans.get(spans.partition_point(|span| span.ids.last < *id)))
    {
        let share = within(ids, span.ids);
        next = share.end.max(next + 1);
        shares.extend((!share.is_empty()).then_some((span, share)));
    }
    shares
}

fn locate_by(ledger: &SegmentLedger, ids: &[u64], located: &mut Vec<Located>) {
    let ids = &ids[within(ids, ledger.ids())];
    let Some(first) = ids.first() else { return };
    let mut cursor = ledger.table.from(*first);
    for &id in ids {
        cursor.seek(id);
        located.extend(cursor.row().filter(|row| row.id == id).map(|row| locate(ledger.segment, row)));
    }
}
