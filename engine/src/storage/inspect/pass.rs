//! Reading all that a state needs, in order of ids, and handing it to a twin if there is one.

use super::reading::{Reading, beyond_mending};
use super::twin::Twin;
use super::{Damage, Site};
use crate::format::codec::Input;
use crate::format::message::{self, KIND_BYTES};
use crate::model::cause::Cause;
use crate::model::error::{Error, Result};
use crate::model::report::{Loss, Report};
use crate::model::time;
use crate::state::IdRange;
use crate::storage::blobs::Desk;
use crate::storage::bodies::{Bodies, Found, Need, spend};
use crate::storage::cache;
use crate::storage::census::{self, Survivor};
use crate::storage::history::Transcription;
use crate::storage::restart::READ_ONLY_ATTEMPTS;

/// About this many are listed at a time.
const LISTED_MESSAGES: u64 = 1 << 20;
const SLICE_BYTES: u64 = 4 << 20;
const CACHE_BYTES: usize = 8 << 20;
const BODY: usize = 0;
const HISTORY: usize = 1;

pub(super) struct Pass<'a> {
    site: Site<'a>,
    twin: Option<&'a mut Twin>,
    tolerates_loss: bool,
    /// The ids below this have been dealt with.
    next_id: u64,
    lost: Vec<u64>,
    /// Those that the owner has freed, so that the events of their leaving must be in a gap.
    settled: Vec<u64>,
    history: Transcription,
    /// The failures of a body and of the history that made it take a newer reading. If that fails in
    /// the same way, the damage is real.
    suspected: [Option<String>; 2],
    /// Whether the owner has changed nothing since the last read, once that was asked.
    is_current: Option<bool>,
}

impl<'a> Pass<'a> {
    pub(super) fn new(site: Site<'a>, twin: Option<&'a mut Twin>, tolerates_loss: bool) -> Pass<'a> {
        let (lost, settled, history, suspected, is_current) = Default::default();
        Pass { site, twin, tolerates_loss, next_id: 0, lost, settled, history, suspected, is_current }
    }

    pub(super) fn run(mut self, mut damage: Damage) -> Result<Report> {
        let (mut least_left, mut attempts) = (u64::MAX, 0);
        while attempts < READ_ONLY_ATTEMPTS {
            let mut reading = Reading::take(self.site)?;
            if let Some(error) =
                reading.damage.last().filter(|_| !self.tolerates_loss && !reading.losses.is_empty())
            {
                return Err(error.clone());
            }
            let outcome =
                self.bodies(&reading, &mut damage).and_then(|()| self.volumes(&reading, &mut damage));
            if !matches!(outcome, Err(Error::Outdated)) {
                damage.extend(std::mem::take(&mut reading.damage));
                return outcome.and_then(|()| self.finish(reading, damage));
            }
            // It goes on for as long as it gains on the owner.
            let left = reading.state.held.next_id.saturating_sub(self.next_id);
            attempts = if left < least_left { 0 } else { attempts + 1 };
            least_left = least_left.min(left);
        }
        Err(Error::Outdated)
    }

    fn bodies(&mut self, reading: &Reading, damage: &mut Damage) -> Result<()> {
        let (held, mut bodies) = (&reading.state.held, Bodies::new(&reading.log, CACHE_BYTES));
        let ranges = self.ranges(reading);
        let (counts, mut start) = (census::count(held, &ranges), 0);
        while start < ranges.len() {
            let mut budget = LISTED_MESSAGES;
            let end =
                start + counts[start..].iter().take_while(|live| spend(&mut budget, live.messages)).count();
            let survivors = census::list(held, &ranges[start..end]).concat();
            let mut rest = &survivors[..];
            while !rest.is_empty() {
                let mut budget = SLICE_BYTES;
                let count = rest
                    .iter()
                    .take_while(|survivor| spend(&mut budget, u64::from(survivor.bytes) + 64))
                    .count();
                let slice = rest.split_off(..count).expect("a slice lies within its list");
                let ids = Vec::from_iter(slice.iter().map(|survivor| survivor.id));
                let found = bodies.read(&reading.log, &reading.locations, (&ids, slice[0].class), Need::Now);
                self.is_current = None;
                damage.extend(found.got_round.clone());
                slice.iter().try_for_each(|survivor| self.body(reading, survivor, &found, damage))?;
                (self.site.progress)(slice.iter().map(|survivor| u64::from(survivor.bytes)).sum());
            }
            start = end;
        }
        self.next_id = held.next_id;
        Ok(())
    }

    /// The ids that are left, split where their homes end.
    fn ranges(&self, Reading { locations, state, .. }: &Reading) -> Vec<IdRange> {
        let sealed = locations.catalog.spans.iter().map(|span| span.ids.last);
        let mut ends =
            Vec::from_iter(sealed.chain(locations.ledger.segments.iter().map(|ledger| ledger.ids().last)));
        ends.push(state.held.next_id);
        ends.retain(|end| (self.next_id..=state.held.next_id).contains(end));
        ends.sort_unstable();
        ends.dedup();
        let mut first = self.next_id;
        ends.into_iter()
            .map(|last| IdRange { first: std::mem::replace(&mut first, last + 1), last })
            .collect()
    }

    fn body(
        &mut self,
        reading: &Reading,
        survivor: &Survivor,
        found: &Found,
        damage: &mut Damage,
    ) -> Result<()> {
        let id = survivor.id;
        let is_whole = |record: &[u8]| {
            record.len() as u64 == u64::from(survivor.bytes) + u64::from(KIND_BYTES)
                && message::metadata(&mut Input(record)).is_ok()
        };
        let record = cache::find(&found.bundles, id).map(|bundle| bundle.record(id));
        match (record, found.failure(id), &mut self.twin) {
            (Some(record), _, Some(twin)) if is_whole(&record) => twin.push(survivor, &record)?,
            (Some(record), _, None) if is_whole(&record) => {}
            (None, None, _) if reading.mender.has_met_a_gap() => self.settled.push(id),
            (_, failure, _) => {
                let failure = failure.cloned().unwrap_or_else(|| Error::body_in_no_file(id));
                damage.extend([self.judge(reading, (BODY, failure), true)?]);
                self.lost.push(id);
            }
        }
        self.next_id = id + 1;
        self.suspected[BODY].take_if(|_| self.lost.last() != Some(&id));
        Ok(())
    }

    /// Gives a failure back if it is damage that the pass can live with.
    fn judge(&mut self, reading: &Reading, (part, failure): (usize, Error), is_loss: bool) -> Result<Error> {
        let text = Some(failure.to_string());
        if !failure.is_damage() && !matches!(failure, Error::Internal { .. }) {
            Err(failure)
        } else if self.suspected[part] != text
            && !*self.is_current.get_or_insert_with(|| !reading.log.is_outdated())
        {
            self.suspected[part] = text;
            Err(Error::Outdated)
        } else if is_loss && !self.tolerates_loss {
            Err(failure)
        } else {
            Ok(failure)
        }
    }

    fn volumes(&mut self, reading: &Reading, damage: &mut Damage) -> Result<()> {
        let mut history = std::mem::take(&mut self.history);
        let desk = self.twin.as_deref_mut().map(|twin| twin as &mut dyn Desk);
        let found =
            history.follow(&reading.root.catalog.history, reading.log.directory(), desk, self.site.progress);
        let is_loss = history.whole_since().is_some();
        (self.history, self.is_current) = (history, None);
        let found = found?;
        // Only the first need come twice: an owner that is quick would outrun a second look at each.
        found.first().cloned().map(|first| self.judge(reading, (HISTORY, first), is_loss)).transpose()?;
        damage.extend(found);
        Ok(())
    }

    fn finish(self, mut reading: Reading, damage: Damage) -> Result<Report> {
        let Reading { state, mender, losses, as_of, .. } = &mut reading;
        let note = |name: &std::sync::Arc<str>, id: u64| match losses.last_mut() {
            Some(Loss::Messages { queue, ids }) if **queue == **name && *ids.end() + 1 == id => {
                *ids = *ids.start()..=id
            }
            _ => losses.push(Loss::Messages { queue: name.to_string(), ids: id..=id }),
        };
        mender.remove(state, (&self.lost, Cause::Lost), note).map_err(beyond_mending)?;
        mender.remove(state, (&self.settled, Cause::Removed), |_, _| {}).map_err(beyond_mending)?;
        // A copy of a state that fails this would not load.
        state.held.check().map_err(beyond_mending)?;
        losses.extend(
            self.history.whole_since().map(|since| Loss::History { until: time::system_time(since.time) }),
        );
        let report = Report {
            messages: state.totals().rows,
            bytes: state.totals().weight,
            as_of: time::system_time(*as_of),
            damage: damage.errors,
            losses: std::mem::take(losses),
            dead_lettered: mender.dead_lettered,
            stand_ins: mender.stand_ins(state),
            cut_bytes: reading.log.cut_bytes(),
        };
        if let Some(twin) = self.twin {
            let shelf = self.history.into_shelf(&reading.root.catalog.history, reading.horizon);
            if self.tolerates_loss {
                // What is salvaged of a driven store is no longer like the others, and stands alone.
                reading.state.held.applied = 0;
            }
            twin.finish(reading, shelf)?;
        }
        Ok(report)
    }
}
