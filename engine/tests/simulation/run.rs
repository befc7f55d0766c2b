//! A store and the model side by side, from an open to a fault.

use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use restante::simulation::{self, Fault, SimulatedDisk};
use restante::{Error, ManualClock, Options, Pending, Receiver, Store, Token};

use crate::history::{AsNumbers, History, Reply};
use crate::model::{Answer, DUPLICATE, Model, receiver_name};
use crate::picture::{self, Picture};
use crate::workload::OpenTransaction;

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

pub fn is_failure(error: &Error) -> bool {
    matches!(error, Error::Io { .. } | Error::Unconfirmed(_) | Error::Stopped(_) | Error::StoreFull { .. })
}

/// A call lines up only when a segment could not be made for it, and the next try succeeds.
fn serve_line(store: &Store) -> restante::Result<()> {
    if simulation::has_line(store) {
        simulation::tick(store)?;
        assert!(!simulation::has_line(store), "a call waits for ever");
    }
    Ok(())
}

pub fn answer<T>(store: &Store, pending: Pending<T>) -> restante::Result<T> {
    serve_line(store).and_then(|()| pending.wait())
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
    pub transactions: Vec<OpenTransaction>,
    /// Whether the disk may be full, which is the only reason to forget history here.
    pub may_lack_space: bool,
    /// Whether to compare a replay with the live state whenever all is durable.
    pub compares_replays: bool,
    /// The failures that no call was there to return.
    pub reported: Arc<Mutex<Vec<Error>>>,
    store: Option<Store>,
    is_opening: bool,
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
            transactions: Vec::new(),
            may_lack_space: false,
            compares_replays: false,
            reported: Arc::default(),
            store: None,
            is_opening: false,
            in_flight: Vec::new(),
        }
    }

    /// What another process would find, on a drive of its own. The cache is as it was.
    pub fn fork(&self, seed: u64) -> Run {
        let (history, clock) = (self.history.clone(), ManualClock::new(self.clock.now()));
        Run {
            history,
            clock,
            may_lack_space: self.may_lack_space,
            ..Run::new(seed, self.disk.duplicate(seed))
        }
    }

    pub fn store(&self) -> Store {
        self.store.clone().unwrap()
    }

    pub fn now(&self) -> Duration {
        self.clock.now().duration_since(picture::start()).unwrap()
    }

    /// Opens the store, and checks that it is the model at some step since the last confirmed one.
    pub fn open(&mut self) -> Result<(), Struck> {
        self.is_opening = true;
        let reported = Arc::clone(&self.reported);
        let options = Options::new()
            .segment_bytes([64 << 10, 64 << 10, 96 << 10][self.chance.usize(..3)])
            .cache_bytes([0, 16 << 10, 256 << 10][self.chance.usize(..3)])
            .on_error(move |error| {
                assert!(is_failure(error), "{error}");
                reported.lock().unwrap().push(error.clone());
            })
            .clock(self.clock.clone());
        let store = self.store.insert(simulation::open(&options, &self.disk)?).clone();
        self.receivers = (0..RECEIVERS).map(|receiver| store.receiver(&receiver_name(receiver))).collect();
        // After a crash the model may give their numbers to other deliveries.
        self.tokens.iter_mut().for_each(|(_, number)| *number = 0);
        if let Some(error) = answer(&store, store.stats())?.background_error {
            assert!(is_failure(&error), "the open met damage: {error}");
        }
        let found = self.picture()?;
        self.history.resume(&found, self.now());
        let next_id = simulation::next_id(&store)?;
        assert!(next_id > self.history.shown_id, "id {next_id} is used twice");
        self.history.step(|model| model.next_id = next_id);
        self.is_opening = false;
        self.history.confirm_all();
        Ok(())
    }

    fn picture(&self) -> Result<Picture, Struck> {
        let picture = Picture::of_store(&self.store(), self.history.model())?;
        assert!(picture.stories.is_whole() || self.may_lack_space, "history was forgotten");
        Ok(picture)
    }

    pub fn close(&mut self) -> Result<(), Struck> {
        self.history.step(Model::close);
        self.store().close()?;
        self.transactions.clear();
        self.history.confirm_all();
        self.wait_for_all()
    }

    /// Ends the process, unless the planned fault has done so.
    pub fn crash(&mut self, fault: Fault) {
        self.disk = self.disk.restart(fault);
        self.in_flight.clear();
        self.transactions.clear();
        self.receivers.clear();
        self.store = None;
    }

    /// Not after an open that was cut short: the model opens once, at one time.
    pub fn stay_down(&mut self) {
        if !self.is_opening {
            self.clock.advance(Duration::from_secs(self.chance.u64(..3)));
        }
    }

    /// Makes a call of the store and of the model, and leaves it in flight unless it is answered at once.
    pub fn call<T: 'static>(
        &mut self,
        promise: Promise,
        reply: AsNumbers<T>,
        rule: impl FnOnce(&mut Model) -> Answer,
    ) -> Result<(), Struck> {
        self.call_then(promise, reply, rule, None)
    }

    /// The same for a call with a `sequel` that its reply does not wait for, and that follows a refusal too.
    pub fn call_then<T: 'static>(
        &mut self,
        promise: Promise,
        reply: AsNumbers<T>,
        rule: impl FnOnce(&mut Model) -> Answer,
        sequel: Option<&dyn Fn(&mut Model)>,
    ) -> Result<(), Struck> {
        let step = self.history.model().step + 1;
        let expected = Expected { answer: self.history.change(rule), step, promise };
        sequel.into_iter().for_each(|sequel| self.history.change(sequel));
        let mut reply: Box<dyn Reply> = Box::new(reply);
        self.serve_line()?;
        match reply.poll() {
            Poll::Pending => self.in_flight.push((reply, expected)),
            Poll::Ready(Err(error)) if is_failure(&error) && !error.may_have_happened() => {
                self.history.undo(step);
                sequel.into_iter().for_each(|sequel| self.history.change(sequel));
                return self.survive(Err(error));
            }
            Poll::Ready(found) => self.compare(found, expected)?,
        }
        Ok(())
    }

    pub fn serve_line(&mut self) -> Result<(), Struck> {
        Ok(serve_line(&self.store())?)
    }

    /// Any call but a send runs the timers first. This one keeps a send from getting ahead of them.
    pub fn catch_up(&mut self) -> Result<(), Struck> {
        if !std::mem::take(&mut self.history.owes_timers) {
            return Ok(());
        }
        self.call(Promise::Durable, (self.store().stats(), |_| Vec::new()), |model| {
            model.notes.write();
            Ok(Vec::new())
        })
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
                    let ids = found.iter().map(|id| id & !DUPLICATE);
                    self.history.shown_id = ids.fold(self.history.shown_id, u64::max);
                }
                // Who is told of a duplicate relies on the first.
                if expected.promise != Promise::Ids || found.iter().any(|id| id & DUPLICATE != 0) {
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
        self.history.step(|model| model.notes.write());
        if let Some(difference) = self.picture()?.difference(self.history.model()) {
            panic!("the live store differs in {difference}");
        }
        self.history.confirm_all();
        Ok(())
    }
}
