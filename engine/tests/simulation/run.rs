//! A store and the model side by side, from an open to a fault.

use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use restante::simulation::{self, Fault, SimulatedDisk};
use restante::{Error, ManualClock, Options, Receiver, Store, Token};

use crate::history::{AsNumbers, History, Reply};
use crate::model::{Answer, Model};
use crate::picture::{self, Picture};

const RECEIVERS: usize = 3;

/// The fault has reached a caller, so the run is over.
#[derive(Debug)]
pub struct Struck(pub Error);

impl From<Error> for Struck {
    fn from(error: Error) -> Struck {
        assert!(is_failure(&error), "an error that no fault explains: {error}");
        Struck(error)
    }
}

fn is_failure(error: &Error) -> bool {
    matches!(error, Error::Io { .. } | Error::Unconfirmed(_) | Error::Stopped(_) | Error::StoreFull { .. })
}

/// What the reply to a call means.
#[derive(Clone, Copy, PartialEq)]
pub enum Promise {
    Durable,
    DurableIds,
    /// Only that the ids are never used again.
    Ids,
}

struct Expected {
    answer: Answer,
    step: usize,
    promise: Promise,
}

pub struct Run {
    pub chance: Rng,
    pub disk: SimulatedDisk,
    pub history: History,
    pub clock: ManualClock,
    pub receivers: Vec<Receiver>,
    /// Each with the model's number for its delivery. Some have ended.
    pub tokens: Vec<(Token, u64)>,
    /// Whether to compare a replay with the live state whenever all is durable.
    pub compares_replays: bool,
    store: Option<Store>,
    in_flight: Vec<(Box<dyn Reply>, Expected)>,
}

impl Run {
    pub fn new(seed: u64, disk: SimulatedDisk) -> Run {
        Run {
            chance: Rng::with_seed(seed),
            disk,
            history: History::new(),
            clock: ManualClock::new(picture::start()),
            receivers: Vec::new(),
            tokens: Vec::new(),
            compares_replays: false,
            store: None,
            in_flight: Vec::new(),
        }
    }

    /// What another process would find, on a drive of its own. The cache is as it was.
    pub fn fork(&self, seed: u64) -> Run {
        let (history, clock) = (self.history.clone(), ManualClock::new(self.clock.now()));
        Run { history, clock, ..Run::new(seed, self.disk.duplicate(seed)) }
    }

    pub fn store(&self) -> Store {
        self.store.clone().unwrap()
    }

    pub fn now(&self) -> Duration {
        self.clock.now().duration_since(picture::start()).unwrap()
    }

    /// Opens the store, and checks that it is the model at some step since the last confirmed one.
    pub fn open(&mut self) -> Result<(), Struck> {
        let options = Options::new()
            .segment_bytes([64 << 10, 64 << 10, 96 << 10][self.chance.usize(..3)])
            .cache_bytes([0, 16 << 10, 256 << 10][self.chance.usize(..3)])
            .on_error(|error| assert!(is_failure(error), "{error}"))
            .clock(self.clock.clone());
        let store = self.store.insert(simulation::open(&options, &self.disk)?).clone();
        self.receivers = (0..RECEIVERS).map(|_| store.receiver("receiver")).collect();
        // After a crash the model may give their numbers to other deliveries.
        self.tokens.iter_mut().for_each(|(_, number)| *number = 0);
        let probe = store.stats();
        self.serve_line()?;
        if let Some(error) = probe.wait()?.background_error {
            assert!(is_failure(&error), "the open met damage: {error}");
        }
        self.history.resume(&Picture::of_store(&store)?, self.now());
        let next_id = simulation::next_id(&store)?;
        assert!(next_id > self.history.shown_id, "id {next_id} is used twice");
        self.history.step(|model| model.next_id = next_id);
        self.history.confirm_all();
        Ok(())
    }

    pub fn close(&mut self) -> Result<(), Struck> {
        self.history.step(Model::close);
        self.store().close()?;
        self.history.confirm_all();
        self.wait_for_all()
    }

    /// Ends the process, unless the planned fault has done so.
    pub fn crash(&mut self, fault: Fault) {
        self.disk = self.disk.restart(fault);
        self.in_flight.clear();
        self.receivers.clear();
        self.store = None;
    }

    /// Makes a call of the store and of the model, and leaves it in flight unless it is answered at once.
    pub fn call<T: 'static>(
        &mut self,
        promise: Promise,
        reply: AsNumbers<T>,
        rule: impl FnOnce(&mut Model) -> Answer,
    ) -> Result<(), Struck> {
        let expected = Expected { answer: self.history.step(rule), step: self.history.model().step, promise };
        let mut reply: Box<dyn Reply> = Box::new(reply);
        self.serve_line()?;
        match reply.poll() {
            Poll::Pending => self.in_flight.push((reply, expected)),
            Poll::Ready(Err(error)) if is_failure(&error) && !error.may_have_happened() => {
                self.history.undo();
                return self.survive(Err(error));
            }
            Poll::Ready(found) => self.compare(found, expected)?,
        }
        Ok(())
    }

    /// A call lines up only when a segment could not be made for it, and the next try succeeds.
    pub fn serve_line(&mut self) -> Result<(), Struck> {
        if simulation::has_line(&self.store()) {
            simulation::tick(&self.store())?;
            assert!(!simulation::has_line(&self.store()), "a call waits for ever");
        }
        Ok(())
    }

    /// Goes on after a failure that has not stopped the store.
    pub fn survive(&mut self, outcome: restante::Result<()>) -> Result<(), Struck> {
        match outcome {
            Err(Error::Io { .. } | Error::StoreFull { .. }) if !self.disk.has_crashed() => Ok(()),
            other => Ok(other?),
        }
    }

    pub fn wait_for_one(&mut self) -> Result<(), Struck> {
        if self.in_flight.is_empty() {
            return Ok(());
        }
        let (reply, expected) = self.in_flight.remove(self.chance.usize(..self.in_flight.len()));
        self.compare(reply.wait(), expected)
    }

    pub fn wait_for_all(&mut self) -> Result<(), Struck> {
        (0..self.in_flight.len()).try_for_each(|_| self.wait_for_one())
    }

    fn compare(&mut self, found: restante::Result<Vec<u64>>, expected: Expected) -> Result<(), Struck> {
        match (found, expected.answer) {
            (Err(error), _) if is_failure(&error) => return Err(Struck(error)),
            (Err(error), Err(name)) if format!("{error:?}").starts_with(name) => {}
            (Ok(found), Ok(answer)) if found == answer => {
                if expected.promise != Promise::Durable {
                    self.history.shown_id = found.into_iter().fold(self.history.shown_id, u64::max);
                }
                if expected.promise != Promise::Ids {
                    self.history.confirm(expected.step);
                }
            }
            (found, answer) => {
                panic!("step {}: the store says {found:?}, the model {answer:?}", expected.step)
            }
        }
        Ok(())
    }

    pub fn tick(&mut self) -> Result<(), Struck> {
        let ticked = simulation::tick(&self.store());
        if ticked.is_ok() && self.compares_replays {
            let replayed = simulation::describe_replayed(&self.disk).unwrap();
            assert_eq!(
                replayed,
                simulation::describe(&self.store())?,
                "a replay differs from the live state"
            );
        }
        self.survive(ticked)
    }

    pub fn compare_live(&mut self) -> Result<(), Struck> {
        let probe = self.store().stats();
        self.serve_line()?;
        probe.wait()?;
        let (found, model) = (Picture::of_store(&self.store())?, Picture::of_model(self.history.model()));
        assert!(found == model, "the live store differs in {}", found.difference(&model));
        self.history.confirm_all();
        Ok(())
    }
}
