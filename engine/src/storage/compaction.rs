//! Choosing sparse spans, and copying their survivors into packs.

use std::ops::Range;

use restante_wal::{Log, RECORD_HEADER_BYTES};
use rustc_hash::FxHashSet;

use super::blobs::Desk;
use super::bodies::{Bodies, Need};
use super::catalog::{Class, Home, Span};
use super::census::{Live, Survivor};
use super::pack::{self, Fingerprint, GIVEN_UP, Pack, PackWriter};
use super::{Locations, cache};
use crate::model::error::{Error, Result};
use crate::state::IdRange;

/// How much is read between two pauses. Scattered messages cost a block each.
const SLICE_BYTES: u64 = 256 << 10;
const SLICE_MESSAGES_SCATTERED: usize = 8;
const SCATTERED_ID_GAP: u64 = 64;

/// A span as the last census saw it.
#[derive(Clone, Copy)]
pub(super) struct Standing {
    pub(super) live: Live,
    /// Whether its messages are leaving fast, so that a copy would be wasted, or it cannot be read.
    pub(super) leave_alone: bool,
}

/// How much of a span is live, from 0 to 1.
fn live_share(span: &Span, live: Live) -> f64 {
    let weight = |messages: u64, bytes: u64| (bytes + messages * (RECORD_HEADER_BYTES as u64 + 1)) as f64;
    let stored = match &span.home {
        Home::Segment(_, bytes, _) => *bytes as f64,
        Home::Packs(packs) => {
            packs.iter().map(|pack| weight(pack.contents.messages, pack.contents.bytes)).sum()
        }
    };
    weight(live.messages, live.bytes) / stored
}

/// How much of a span's files is not live.
pub(super) fn garbage_bytes(span: &Span, live: Live) -> u64 {
    let stored = match &span.home {
        Home::Segment(_, bytes, _) => *bytes,
        Home::Packs(packs) => packs.iter().map(|pack| pack.blocks.file.bytes).sum(),
    };
    (stored as f64 * (1.0 - live_share(span, live))) as u64
}

/// Runs of neighbouring spans to rewrite, the sparsest first.
///
/// A span is rewritten when less than `share` of it is live. It takes along its neighbours that are
/// sparse too, and packs that are not much larger, up to `job_bytes`. So packs stay few, and a
/// message is copied a logarithmic number of times.
pub(super) fn plan(spans: &[Span], standings: &[Standing], share: f64, job_bytes: u64) -> Vec<Range<usize>> {
    let shares: Vec<f64> =
        spans.iter().zip(standings).map(|(span, standing)| live_share(span, standing.live)).collect();
    let mut free: Vec<bool> = standings.iter().map(|standing| !standing.leave_alone).collect();
    let mut sparse: Vec<usize> = (0..spans.len()).filter(|&index| shares[index] < share).collect();
    sparse.sort_by(|&one, &other| shares[one].total_cmp(&shares[other]));
    let mut jobs = Vec::new();
    for seed in sparse {
        if !std::mem::take(&mut free[seed]) {
            continue;
        }
        let (mut job, mut bytes) = (seed..seed + 1, standings[seed].live.bytes);
        while let Some(next) = [job.start.wrapping_sub(1), job.end].into_iter().find(|&next| {
            let Some(more) = standings.get(next).filter(|_| free[next]).map(|standing| standing.live.bytes)
            else {
                return false;
            };
            let small_pack = spans[next].segment().is_none() && more <= (2 * bytes).max(job_bytes / 64);
            (shares[next] < share || small_pack) && bytes + more <= job_bytes
        }) {
            free[next] = false;
            bytes += standings[next].live.bytes;
            job = job.start.min(next)..job.end.max(next + 1);
        }
        jobs.push(job);
    }
    jobs
}

pub(super) fn ids_of(spans: &[Span]) -> IdRange {
    spans.iter().fold(IdRange::default(), |mut ids, span| {
        ids.include(span.ids);
        ids
    })
}

/// What compaction reads with.
pub(super) struct Source<'a> {
    pub(super) log: &'a Log,
    pub(super) locations: Locations,
    pub(super) bodies: Bodies,
    /// The messages whose bodies are given up if they are still wrong.
    pub(super) expendable: FxHashSet<u64>,
    /// A report of each body that the last rewrite left out.
    pub(super) given_up: Vec<Error>,
    /// The damage that the reads have got round.
    pub(super) got_round: Vec<Error>,
}

/// Writes the survivors of some spans into packs, and gives the span that replaces them.
pub(super) fn rewrite(
    spans: &[Span],
    survivors: &[Survivor],
    source: &mut Source<'_>,
    desk: &mut dyn Desk,
) -> Result<Span> {
    let mut packs = Vec::new();
    source.given_up.clear();
    for class in Class::ALL {
        let survivors: Vec<Survivor> =
            survivors.iter().filter(|survivor| survivor.class == class).copied().collect();
        let mut contents = Fingerprint::default();
        survivors.iter().for_each(|survivor| contents.add(survivor.id, survivor.bytes));
        match spans.iter().filter_map(|span| span.pack(class)).find(|pack| pack.contents == contents) {
            Some(unchanged) => packs.push(*unchanged),
            None if survivors.is_empty() => {}
            None => packs.push(copy(&survivors, contents, source, desk)?),
        }
    }
    Ok(Span { ids: ids_of(spans), home: Home::Packs(packs) })
}

fn copy(
    mut survivors: &[Survivor],
    contents: Fingerprint,
    source: &mut Source<'_>,
    desk: &mut dyn Desk,
) -> Result<Pack> {
    let class = survivors[0].class;
    let mut writer = PackWriter::new(class, desk)?;
    while !survivors.is_empty() {
        let slice = survivors.split_off(..slice_length(survivors)).expect("a slice lies within its list");
        let ids: Vec<u64> = slice.iter().map(|survivor| survivor.id).collect();
        let mut found = source.bodies.read(source.log, &source.locations, (&ids, class), Need::Now);
        source.got_round.append(&mut found.got_round);
        for id in ids {
            if let Some(bundle) = cache::find(&found.bundles, id) {
                writer.push(id, &bundle.record(id), desk)?;
                continue;
            }
            let failure = found.failure(id).ok_or_else(|| Error::body_in_no_file(id))?;
            if !pack::is_given_up(failure) {
                let report = failure.as_given_up().filter(|_| source.expendable.contains(&id));
                source.given_up.push(report.ok_or_else(|| failure.clone())?);
            }
            writer.push(id, GIVEN_UP, desk)?;
        }
        desk.pause()?;
    }
    writer.finish(contents, desk)
}

fn slice_length(survivors: &[Survivor]) -> usize {
    let (mut bytes, mut scattered) = (0, 0);
    let more = survivors.windows(2).take_while(|pair| {
        bytes += u64::from(pair[0].bytes) + RECORD_HEADER_BYTES as u64;
        scattered += usize::from(pair[1].id - pair[0].id > SCATTERED_ID_GAP);
        bytes < SLICE_BYTES && scattered < SLICE_MESSAGES_SCATTERED
    });
    more.count() + 1
}
