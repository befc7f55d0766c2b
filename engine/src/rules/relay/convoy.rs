//! Messages that go from one queue to one other together, and enter that as a send would.

use std::sync::Arc;

use super::forecast::{Cargo, Forecast};
use super::{Dispatch, Traveller, pass_on, passes_on_at_once};
use crate::model::cause::{Cause, Refusal};
use crate::model::entry::Place;
use crate::model::event::{Amendment, Fate, To};
use crate::model::queue::{Kind, QueueId};
use crate::model::remark::Remark;
use crate::model::time::{self, Now};
use crate::rules::duplicates::Sifting;
use crate::rules::moves::Moves;
use crate::rules::route::{self, Influx};
use crate::rules::sessions::Numbers;
use crate::rules::{Step, fate};
use crate::state::{State, View};

pub(super) struct Convoy {
    source: QueueId,
    target: QueueId,
    to: To,
    cause: Cause,
    forecast: Forecast<'static>,
    sifting: Sifting,
    numbers: Numbers,
    moves: Moves,
    influx: Influx,
    /// As they will be in the target, if that passes them on.
    onward: Vec<Traveller>,
}

impl Convoy {
    pub(super) fn new(source: QueueId, target: QueueId, to: To, cause: Cause) -> Convoy {
        let (forecast, sifting, numbers, moves, influx, onward) = Default::default();
        Convoy { source, target, to, cause, forecast, sifting, numbers, moves, influx, onward }
    }

    /// Gives `false` for a message that the target takes for a duplicate.
    pub(super) fn board(
        &mut self,
        state: &State,
        traveller: &Traveller,
        dispatch: &mut Dispatch,
        now: Now,
    ) -> Result<bool, Refusal> {
        let Traveller { index, place, ref entry } = *traveller;
        let target = state.held.families.view(self.target).ok_or(Refusal::QueueNotFound)?;
        let digest = dispatch.digest(index, entry.flags, target);
        let Ok(claim) = digest.map_or(Ok(None), |digest| {
            self.sifting.judge(&state.held, target, (digest, entry.id, entry.flags), now)
        }) else {
            self.moves.add_decided(
                self.source,
                place,
                entry,
                Fate::new(To::Skip(self.target), Cause::Duplicate),
            );
            return Ok(false);
        };
        let cargo = Cargo { index, bytes: entry.bytes, flags: entry.flags, is_due: place == Place::Ready };
        self.forecast.admit(state, target, cargo, dispatch, now).map_err(|error| Refusal::of(&error))?;
        claim.into_iter().for_each(|claim| self.sifting.keep(claim));

        let amendment = self.amendment(state, target, traveller, now);
        if place == Place::Ready && passes_on_at_once(target, dispatch) {
            let mut entry = entry.clone();
            amendment.ttl.into_iter().for_each(|ttl| entry.live_for(ttl, now.wall));
            entry.flags = entry.flags.after_move(self.cause);
            target.seat(&mut entry, target.queue.next_arrival + self.influx.messages);
            self.onward.push(Traveller { index, place, entry });
        }
        self.moves.add_decided(self.source, place, entry, Fate::amended(self.to, self.cause, amendment));
        (self.influx, dispatch.copies) = (self.influx.with(entry.bytes, entry.flags), dispatch.copies + 1);
        Ok(true)
    }

    /// The target's time to live if that is shorter, and the message's session there.
    fn amendment(&mut self, state: &State, target: View<'_>, traveller: &Traveller, now: Now) -> Amendment {
        let Traveller { place, entry, .. } = traveller;
        let delay = if *place == Place::Parked { entry.rank - now.wall } else { 0 };
        let ttl = Some(time::ttl(target.options().ttl))
            .filter(|ttl| *ttl != 0)
            .map(|ttl| ttl.saturating_add(delay));
        let session = entry.session().filter(|_| target.has_sessions());
        let session = session.map(|session| self.numbers.tag(state, target, &session.name, entry.id));
        Amendment {
            ttl: ttl.filter(|ttl| time::after(now.wall, *ttl) < entry.expires_at()),
            remark: session
                .map(|session| Some(Arc::new(Remark { session: Some(session), ..fate::remark_of(entry) }))),
            ..Amendment::default()
        }
    }

    pub(super) fn depart(&mut self, step: &mut Step<'_>) {
        self.moves.execute(step);
        self.sifting.execute(step);
    }

    /// Has the target pass them on, or make room for them.
    pub(super) fn arrive(self, step: &mut Step<'_>, dispatch: &mut Dispatch) {
        if !self.onward.is_empty() {
            pass_on(step, self.target, self.onward, dispatch);
        } else if step.state.held.families.view(self.target).is_some_and(|view| view.kind() != Kind::Topic) {
            // A topic may be one that these came through, and still hold them for its other subscriptions.
            route::make_room(step, self.target, self.influx);
        }
    }
}
