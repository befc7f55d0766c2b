//! One round of upkeep.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use restante_wal::Log;
use restante_wal::disk::Directory;

use crate::format::codec::Codec;
use crate::model::error::{Error, Result};
use crate::model::queue::QueueId;
use crate::state::IdRange;
use crate::storage::blobs::{BlobFile, Desk, FileKind};
use crate::storage::blocks::BlockWriter;
use crate::storage::bodies::{Bodies, spend};
use crate::storage::catalog::{Catalog, Home, Span};
use crate::storage::census::Survivor;
use crate::storage::compaction::{self, Source};
use crate::storage::history::{Bounds, Horizon, Scribe, Shelf};
use crate::storage::ledger::SegmentLedger;
use crate::storage::review::Rest;
use crate::storage::{census, checkpoint};

use super::{Host, Outlook, Reserve, Survey, Upkeep, Urge};

/// Before a checkpoint is written for the log's sake, that grows by as much as the last one wrote,
/// and by this many times its outline, which costs more for its size.
const LOG_PER_OUTLINE: u64 = 3;
const CATCH_UP_INTERVAL: Duration = Duration::from_secs(1);
const COMPACTION_CACHE_BYTES: usize = 1 << 20;

pub(super) struct Round<'a> {
    pub(super) upkeep: &'a mut Upkeep,
    pub(super) log: &'a Log,
    pub(super) host: &'a mut dyn Host,
    pub(super) urge: Urge,
    pub(super) survey: Survey,
    /// Whether nothing was appended since the last round.
    pub(super) idle: bool,
    pub(super) reserve: Reserve,
    /// How much of the reserve the present step must leave.
    pub(super) spare_bytes_kept: u64,
}

impl Desk for Round<'_> {
    fn directory(&self) -> &Directory {
        self.log.directory()
    }

    fn next_file_number(&mut self) -> u32 {
        let next = &mut self.upkeep.root.next_file_number;
        std::mem::replace(next, next.wrapping_add(1).max(1))
    }

    fn pause(&mut self) -> Result<()> {
        self.host.pause()
    }

    fn free_space(&mut self) -> bool {
        self.log.surrender_spare(self.spare_bytes_kept)
    }
}

impl Round<'_> {
    pub(super) fn run(&mut self) -> Result<Outlook> {
        self.tidy()?;
        let ranges = self.ranges();
        let at_once = !matches!(self.urge, Urge::Routine | Urge::Closing);
        self.upkeep.review.update(&self.survey.held, &ranges, self.survey.departures, at_once);
        let mut catalog = Catalog::clone(&self.upkeep.root.catalog);
        catalog.spans.retain(|span| !self.upkeep.review.is_dead(span.ids));
        let gave_way = self.keep_history(&mut catalog.history)?;
        let has_freed = gave_way || catalog.spans.len() < self.upkeep.root.catalog.spans.len();
        let only_history = catalog.history != self.upkeep.root.catalog.history && !has_freed;
        // Under traffic there is always more history, which must not keep the rounds going.
        let mut progressed = self.publish(catalog)? && !only_history;

        let (wanted, due) = self.checkpoint_need();
        if due {
            self.write_checkpoint()?;
        }
        self.upkeep.compacted = self.urge != Urge::Closing && self.compact()?;
        progressed |= due || self.upkeep.compacted;

        let review = &self.upkeep.review;
        let put_off = wanted || review.any_draining() || !review.is_current(&ranges, self.survey.departures);
        Ok(match (progressed, put_off || !self.idle) {
            (true, _) => Outlook::Progressing,
            (false, true) => Outlook::Later,
            (false, false) => Outlook::Settled,
        })
    }

    /// Saves and trims the history. Says whether some of it gave way for space.
    fn keep_history(&mut self, shelf: &mut Shelf) -> Result<bool> {
        let Survey { held, locations, position, wall, disk_bytes_max, lacks_space, .. } = &self.survey;
        let retention =
            held.families.get(QueueId::STORE).and_then(|own| own.definition.store.as_ref()?.history);
        let (recent, position) = (locations.recent.clone(), *position);
        let bounds = Bounds::new(retention, *disk_bytes_max, self.log.segment_bytes_max());
        let mut scribe = Scribe { shelf, bounds, now: Horizon { time: *wall, id: held.next_id - 1 } };
        let mut gave_way = self.urge == Urge::Starved && *lacks_space && scribe.halve_if_large();
        // Messages come before their history, so it never draws on the reserve.
        self.spare_bytes_kept = u64::MAX;
        let may_resume = !self.upkeep.history_has_failed;
        let saved = scribe.save((&recent, position), may_resume, self);
        self.upkeep.untidy |= saved.is_err();
        self.upkeep.history_has_failed = saved.as_ref().is_err_and(|error| !error.is_disk_full());
        match saved {
            Err(error) if error.is_disk_full() => gave_way |= scribe.give_way((&recent, position)),
            Err(Error::Closed) => return Err(Error::Closed),
            // The checkpoint takes what could not be saved, so the log can still be freed.
            Err(error) => self.host.report(error),
            Ok(()) => {}
        }
        scribe.trim();
        Ok(gave_way)
    }

    /// The ledgers of segments that take no more bodies.
    fn full_ledgers(&self) -> impl Iterator<Item = &SegmentLedger> {
        self.survey
            .locations
            .ledger
            .segments
            .iter()
            .filter(|ledger| ledger.segment < self.survey.position.segment())
    }

    fn ranges(&self) -> Vec<IdRange> {
        let spans = self.upkeep.root.catalog.spans.iter().map(|span| span.ids);
        spans.chain(self.full_ledgers().map(SegmentLedger::ids)).collect()
    }

    /// Removes what a crash or a failed round left behind.
    fn tidy(&mut self) -> Result<()> {
        if self.upkeep.untidy && self.log.check().is_ok() {
            let listed: HashSet<_> =
                self.upkeep.root.files().chain(self.upkeep.published.files()).map(BlobFile::name).collect();
            for kind in FileKind::ALL {
                let names = self.directory().list(kind.extension())?;
                names
                    .into_iter()
                    .filter(|name| !listed.contains(name))
                    .try_for_each(|name| self.directory().remove(name))?;
            }
            self.upkeep.untidy = false;
        }
        Ok(())
    }

    /// The full segments that no span names.
    fn unnamed_segments(&self) -> Vec<u32> {
        let named: HashSet<u32> = self.upkeep.root.catalog.spans.iter().filter_map(Span::segment).collect();
        let numbers = self.log.segments().into_iter().map(|segment| segment.number);
        numbers.filter(|number| *number < self.survey.position.segment() && !named.contains(number)).collect()
    }

    /// Whether a checkpoint would gain anything, and whether it is time for one.
    fn checkpoint_need(&self) -> (bool, bool) {
        let (upkeep, position) = (&*self.upkeep, self.survey.position);
        let last = upkeep.checkpoint();
        let between = self
            .log
            .segments()
            .into_iter()
            .filter(|segment| (last.position.segment()..position.segment()).contains(&segment.number));
        let log_bytes = (between.map(|segment| segment.bytes).sum::<u64>() + u64::from(position.offset()))
            .saturating_sub(last.position.offset().into());
        let cost_bytes = u64::from(last.outline.bytes);
        let files = last.files.iter().filter(|(file, _)| file.number >= upkeep.checkpoint_began_at_file);
        let written_bytes: u64 = files.map(|(file, _)| file.bytes).sum();
        let small_bytes = self.log.segment_bytes_max() / 32;
        let replay_is_long = log_bytes >= small_bytes.max(cost_bytes) || upkeep.replay_is_damaged;
        if self.urge == Urge::Closing {
            return (false, replay_is_long);
        }
        let rolled = position.segment() > last.position.segment().max(1)
            && log_bytes >= LOG_PER_OUTLINE * cost_bytes + written_bytes;
        let bloated =
            upkeep.saved_bytes.iter().any(|saved| *saved > 2 * self.survey.state_bytes + 4 * small_bytes);
        let frees = bloated || !self.unnamed_segments().is_empty();
        // A burst of traffic pays for catching up after it, however long the last checkpoint took.
        let follows_burst = self.idle && log_bytes >= self.log.segment_bytes_max();
        let rested = self.urge != Urge::Routine
            || follows_burst
            || (upkeep.checkpoint_rest.is_over() && upkeep.checkpointed_at.elapsed() >= CATCH_UP_INTERVAL);
        (frees || replay_is_long, rolled || (rested && (frees || (self.idle && replay_is_long))))
    }

    fn write_checkpoint(&mut self) -> Result<()> {
        let began = Instant::now();
        self.spare_bytes_kept = 0;
        let mut catalog = Catalog::clone(&self.upkeep.root.catalog);
        let live: Vec<_> =
            self.full_ledgers().filter(|ledger| !self.upkeep.review.is_dead(ledger.ids())).cloned().collect();
        for ledger in &live {
            catalog.spans.push(self.seal(ledger)?);
        }
        catalog.sealed_below = self.survey.position.segment();
        let (held, mut ledger) = (self.survey.held.clone(), self.survey.locations.ledger.clone());
        ledger.forget_below(catalog.sealed_below);
        let (line, shared_bytes_min) = (self.upkeep.line.clone(), self.log.segment_bytes_max() / 128);
        let recent = self.survey.locations.recent.clone();
        self.upkeep.checkpoint_began_at_file = self.upkeep.root.next_file_number;
        let saved =
            checkpoint::save((&held, &ledger, &recent, self.survey.position), &line, shared_bytes_min, self)?;
        self.directory().sync()?;

        let upkeep = &mut *self.upkeep;
        upkeep.line.switch(upkeep.checkpoint().clone());
        upkeep.root.checkpoints.drain(..upkeep.newest);
        upkeep.newest = upkeep.root.checkpoints.len();
        upkeep.root.checkpoints.push(saved);
        upkeep.replay_is_damaged = false;
        upkeep.saved_bytes = [upkeep.saved_bytes[1], self.survey.state_bytes];
        (upkeep.checkpoint_rest, upkeep.checkpointed_at) = (Rest::after_work_since(began), Instant::now());
        tracing::debug!(position = %self.survey.position, took = ?began.elapsed(), "wrote a checkpoint");
        self.publish(catalog).map(drop)
    }

    /// Writes a segment's id table.
    fn seal(&mut self, ledger: &SegmentLedger) -> Result<Span> {
        let mut writer = BlockWriter::new(FileKind::Ids, self);
        for page in ledger.table.pages() {
            writer.push(page.last().id, |out| page.encode(out));
        }
        let segment = self.log.segments().into_iter().find(|segment| segment.number == ledger.segment);
        let home =
            Home::Segment(ledger.segment, segment.map_or(0, |segment| segment.bytes), writer.finish(self)?);
        Ok(Span { ids: ledger.ids(), home })
    }

    /// Rewrites the sparsest spans, and says whether there were any.
    fn compact(&mut self) -> Result<bool> {
        // A damaged body is evidence, and may be mended, so it stays until its space is needed or asked for.
        let may_give_up =
            self.urge == Urge::Thorough || (self.urge == Urge::Starved && self.survey.lacks_space);
        if may_give_up {
            self.upkeep.review.reconsider_unreadable(&self.survey.held);
        }
        let spans = self.upkeep.root.catalog.spans.clone();
        let standings: Vec<_> = spans
            .iter()
            .map(|span| self.upkeep.review.standing(span.ids, self.urge == Urge::Thorough))
            .collect();
        let share = if matches!(self.urge, Urge::Starved | Urge::Thorough) { 0.85 } else { 0.5 };
        let job_bytes = self.log.segment_bytes_max() / 2;
        let mut jobs = compaction::plan(&spans, &standings, share, job_bytes);
        // Listing the survivors may scan the whole state, so a larger state takes on more at once.
        let mut budget = 2 * job_bytes.max(self.survey.state_bytes);
        jobs.retain(|job| {
            let bytes: u64 = standings[job.clone()]
                .iter()
                .map(|standing| standing.live.bytes + 64 * standing.live.messages)
                .sum();
            spend(&mut budget, bytes)
        });
        if jobs.is_empty() {
            return Ok(false);
        }
        jobs.sort_by_key(|job| job.start);
        let ranges: Vec<_> = jobs.iter().map(|job| compaction::ids_of(&spans[job.clone()])).collect();
        let mut source = Source {
            log: self.log,
            locations: self.survey.locations.clone(),
            bodies: Bodies::new(self.log, COMPACTION_CACHE_BYTES),
            expendable: if may_give_up { census::set_aside(&self.survey.held) } else { Default::default() },
            given_up: Vec::new(),
            got_round: Vec::new(),
        };
        self.spare_bytes_kept = self.reserve.checkpoint_bytes;
        for (job, survivors) in jobs.into_iter().zip(census::list(&self.survey.held, &ranges)) {
            self.rewrite(&spans[job], &survivors, &mut source)?;
        }
        Ok(true)
    }

    /// A span with a body that can be neither read nor given up stays as it is, and does not hold up its neighbours.
    fn rewrite(&mut self, spans: &[Span], survivors: &[Survivor], source: &mut Source<'_>) -> Result<()> {
        let rewritten = compaction::rewrite(spans, survivors, source, self);
        source.got_round.drain(..).for_each(|damage| self.host.report(damage));
        match (rewritten, spans) {
            (Ok(span), _) => {
                source.given_up.drain(..).for_each(|loss| self.host.report(loss));
                self.replace(span)
            }
            (Err(error), [span]) if error.is_damage() => {
                self.upkeep.review.note_unreadable(span.ids, source.expendable.len());
                self.upkeep.untidy = true;
                self.host.report(error);
                Ok(())
            }
            (Err(error), _) if error.is_damage() => spans.chunks(1).try_for_each(|span| {
                let own: Vec<_> =
                    survivors.iter().filter(|survivor| span[0].ids.contains(survivor.id)).copied().collect();
                self.rewrite(span, &own, source)
            }),
            (Err(error), _) => Err(error),
        }
    }

    /// Puts a span in the place of those that it covers.
    fn replace(&mut self, span: Span) -> Result<()> {
        self.directory().sync()?;
        let mut catalog = Catalog::clone(&self.upkeep.root.catalog);
        let start = catalog.spans.partition_point(|old| old.ids.last < span.ids.first);
        let end = catalog.spans.partition_point(|old| old.ids.last <= span.ids.last);
        tracing::debug!(spans = end - start, first_id = span.ids.first, "compacted");
        catalog.spans.splice(start..end, (!span.packs().is_empty()).then_some(span));
        self.publish(catalog).map(drop)
    }

    /// Switches to a catalog, and frees what is needed no more. Says whether anything changed.
    fn publish(&mut self, catalog: Catalog) -> Result<bool> {
        if catalog != *self.upkeep.root.catalog {
            let catalog = Arc::new(catalog);
            self.upkeep.root.catalog = Arc::clone(&catalog);
            self.survey.locations.switch_to(Arc::clone(&catalog));
            self.host.relocate(&|locations| locations.switch_to(Arc::clone(&catalog)));
        }
        let (root, published) = (&self.upkeep.root, &self.upkeep.published);
        let replayed_from = root.checkpoints[0].position.segment();
        let mut release = self.unnamed_segments();
        release.retain(|number| *number < replayed_from);
        if release.is_empty()
            && (&root.checkpoints, &root.catalog) == (&published.checkpoints, &published.catalog)
        {
            return Ok(false);
        }
        self.log.publish(&root.to_bytes(), &release)?;
        let before = std::mem::replace(&mut self.upkeep.published, root.clone());
        let listed: HashSet<_> = self.upkeep.root.files().map(BlobFile::name).collect();
        before
            .files()
            .filter(|file| !listed.contains(&file.name()))
            .try_for_each(|file| self.directory().remove(file.name()))?;
        Ok(true)
    }
}
