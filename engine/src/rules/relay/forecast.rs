//! Whether queues take a message, on top of those that are already on their way to them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Dispatch;
use crate::model::claim::Digest;
use crate::model::entry::Flags;
use crate::model::error::{Error, Result};
use crate::model::limits::{self, COPIES_MAX};
use crate::model::message::Due;
use crate::model::options::Unmatched;
use crate::model::queue::{Kind, QueueId, QueueRef};
use crate::model::time::Now;
use crate::rules::duplicates::Sifting;
use crate::rules::route::{self, HAS_SESSION, Influx};
use crate::rules::send::{self, Consignment};
use crate::state::{State, View};
use crate::table::Totals;

/// A message as admission sees it.
#[derive(Clone, Copy)]
pub(super) struct Cargo {
    pub(super) index: usize,
    pub(super) bytes: u32,
    pub(super) flags: Flags,
    /// A topic keeps one that is not due, and asks no subscription yet.
    pub(super) is_due: bool,
}

/// A queue, a message id, and whether the message is express.
type Claimed = (QueueId, Digest, bool);

#[derive(Default)]
pub(super) struct Forecast<'a> {
    /// Gives the locked messages that the same command takes out of a queue.
    leaving: Option<&'a dyn Fn(QueueId) -> Totals>,
    /// Only of the queues that have a quota.
    influxes: FxHashMap<QueueId, Influx>,
    /// What the present message has changed there, to take back if it is refused.
    undo: Vec<(QueueId, Influx)>,
    /// The message ids that queues behind a topic or a list are about to accept, and the order of that.
    claims: FxHashSet<Claimed>,
    claimed: Vec<Claimed>,
    copies: usize,
}

impl Forecast<'_> {
    /// Admits a message to a queue, and to all that take it from there if that is a topic.
    pub(super) fn admit(
        &mut self,
        state: &State,
        target: View<'_>,
        cargo: Cargo,
        dispatch: &mut Dispatch,
        now: Now,
    ) -> Result<()> {
        let admitted = self.reach(state, target, cargo, dispatch, now);
        let undone = self.undo.drain(..).rev().filter(|_| admitted.is_err());
        self.influxes.extend(undone);
        admitted
    }

    fn reach(
        &mut self,
        state: &State,
        target: View<'_>,
        mut cargo: Cargo,
        dispatch: &mut Dispatch,
        now: Now,
    ) -> Result<()> {
        cargo.flags.set(
            HAS_SESSION,
            dispatch.metadata(cargo.index).is_some_and(|metadata| metadata.session_id.is_some()),
        );
        let has_quota = target.options().max_messages.is_some() || target.options().max_bytes.is_some();
        let before = has_quota.then(|| self.influxes.get(&target.id).or(dispatch.reserved.get(&target.id)));
        let before = before.flatten().copied().unwrap_or_default();
        let influx = before.with(cargo.bytes, cargo.flags);
        let leaving = || self.leaving.map_or(Totals::default(), |leaving| leaving(target.id));
        route::admit(target, influx, leaving, now)?;
        if has_quota {
            self.influxes.insert(target.id, influx);
            self.undo.push((target.id, before));
        }
        let claims_before = self.claimed.len();
        self.spread(state, target, cargo, dispatch, now).inspect_err(|_| {
            self.claimed.drain(claims_before..).for_each(|claim| _ = self.claims.remove(&claim))
        })
    }

    /// Whether the target will drop the message, and so needs no room for it.
    fn is_duplicate(
        &self,
        state: &State,
        target: View<'_>,
        (digest, flags): (Digest, Flags),
        now: Now,
    ) -> bool {
        let is_claimed = |express| self.claims.contains(&(target.id, digest, express));
        is_claimed(false)
            || is_claimed(flags.has(Flags::EXPRESS))
            || Sifting::default().judge(&state.held, target, (digest, 0, flags), now).is_err()
    }

    fn spread(
        &mut self,
        state: &State,
        source: View<'_>,
        cargo: Cargo,
        dispatch: &mut Dispatch,
        now: Now,
    ) -> Result<()> {
        if source.id != QueueId::STORE && (source.kind() != Kind::Topic || !cargo.is_due) {
            return Ok(());
        }
        let routes = dispatch.routes(state, source.id, cargo.index);
        if routes.is_empty() && source.options().unmatched == Unmatched::Refuse {
            return Err(Error::Unmatched { topic: source.definition.name.to_string() });
        }
        self.copies += routes.len();
        limits::check("copies in one send", self.copies, COPIES_MAX)?;
        for target in routes
            .iter()
            .filter(|route| route.failure.is_none())
            .filter_map(|route| state.held.families.view(route.queue))
        {
            let digest = dispatch.digest(cargo.index, cargo.flags, target);
            if digest.is_some_and(|digest| self.is_duplicate(state, target, (digest, cargo.flags), now)) {
                continue;
            }
            match self.reach(state, target, cargo, dispatch, now) {
                Err(Error::QueueFull { .. }) if dispatch.skips_full(source) => continue,
                reached => reached?,
            }
            let claim = digest.map(|digest| (target.id, digest, cargo.flags.has(Flags::EXPRESS)));
            self.claims.extend(claim);
            self.claimed.extend(claim);
        }
        Ok(())
    }
}

/// Admits the messages of a send that are `kept` to the subscriptions of its topics, or to its list.
pub(crate) fn admit(
    state: &State,
    (targets, consignment): (&[QueueRef], &Consignment),
    kept: impl Fn(usize) -> bool,
    leaving: impl Fn(QueueId) -> Totals,
    dispatch: &mut Dispatch,
    now: Now,
) -> Result<()> {
    let listed = dispatch.list.iter().flat_map(|(list, _)| &*list.queues);
    listed.into_iter().try_for_each(|queue| state.held.view(queue).map(drop))?;
    let mut forecast = Forecast { leaving: Some(&leaving), ..Forecast::default() };
    dispatch.reserve(targets, consignment);
    for (index, (target, terms, bytes)) in
        consignment.messages().enumerate().filter(|(index, _)| kept(*index))
    {
        let cargo =
            Cargo { index, bytes, flags: terms.flags, is_due: send::due_time(terms.due, now) == Due::Now };
        forecast.spread(state, state.held.view(&targets[target])?, cargo, dispatch, now)?;
    }
    Ok(())
}
