//! The thread that searches the history, so that a long trace holds up neither its caller nor a receive.

use restante_wal::Batch;

use super::inbox::Inbox;
use super::reply::{Promise, Reply};
use super::turn::Turn;
use super::{Driver, Urgency};
use crate::model::error::{Error, Result};
use crate::model::time::{self, Millis};
use crate::model::trace::{Find, Trace};
use crate::rules::trace;
use crate::state::Snapshot;
use crate::storage::Locations;
use crate::storage::history::Archive;

pub(super) type Tracer = Inbox<(Find, Promise<Trace>)>;

impl Driver {
    /// It sees at least the calls that were made before it.
    pub(crate) fn trace(&self, find: Find) -> Reply<Trace> {
        self.call(Urgency::Look, &(), move |turn, ()| {
            turn.write_notes();
            let (promise, reply) = Reply::later();
            turn.later(move |driver| match driver.settings.background {
                true => driver.tracer.put((find, promise)),
                false => promise.keep(Reply::at_once(driver.search(&find))),
            });
            reply
        })
    }

    pub(super) fn run_tracer(&self) {
        for (find, promise) in &self.tracer.requests {
            self.guarded(|| promise.keep(Reply::at_once(self.search(&find))));
        }
    }

    fn search(&self, find: &Find) -> Result<Trace> {
        loop {
            let (held, locations, as_of, end) = self.turn(|turn| turn.survey_history())??;
            self.log.commit(end).wait().map_err(|error| Error::from(error).into_refusal())?;
            let trace = self.search_in(&held, &locations, find, as_of);
            if let Some(error) = trace.damage.iter().find(|error| !error.is_damage()) {
                return Err(error.clone());
            }
            // A file may only have been trimmed meanwhile.
            let is_missing = trace.damage.iter().any(|error| matches!(error, Error::Missing { .. }));
            if is_missing && self.log.is_outdated() {
                return Err(Error::Outdated);
            } else if !is_missing || self.core()?.locations.horizon() == locations.horizon() {
                return Ok(trace);
            }
        }
    }

    fn search_in(&self, held: &Snapshot, locations: &Locations, find: &Find, as_of: Millis) -> Trace {
        let (mut archive, horizon) = (Archive::new(self.log.directory(), locations), locations.horizon());
        let forgotten_id = horizon.map_or(0, |horizon| horizon.id);
        let (mut stories, more) =
            trace::run(held, &mut |query, read| archive.search(query, read), find, forgotten_id);
        if !archive.failures.is_empty() {
            stories.iter_mut().for_each(|story| story.doubt(held.next_id));
        }
        let repeated_within = trace::times_of_unlisted(find, &stories);
        Trace {
            stories,
            more,
            as_of: time::system_time(as_of),
            history_since: horizon.map(|horizon| time::system_time(horizon.time)),
            unlisted_sends: repeated_within.map_or(0, |times| archive.unlisted_sends(&times)),
            damage: archive.failures,
        }
    }
}

impl Turn<'_> {
    fn survey_history(&mut self) -> Result<(Snapshot, Locations, Millis, restante_wal::Position)> {
        let end = self.append(&Batch::new())?.end;
        Ok((self.state().held.clone(), self.core.locations_at(end), self.as_of(), end))
    }
}
