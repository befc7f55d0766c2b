//! A store and the model side by side, from an open to a fault.

use std::task::Poll;
use std::time::Duration;

use fastrand::Rng;
use restante::{Error, ManualClock, Receiver, Store, Token, simulation};

use super::history::{AsNumbers, History, Reply};
use super::model::{Answer, DUPLICATE, Model, receiver_name};
use super::picture::Picture;
use super::workload::{self, OpenTransaction, STEP_SECONDS_MAX};
use crate::chance::one_in;
use crate::clock;
use crate::lives::Subject;
use crate::machine::{Machine, Outcome, Struck, is_failure, serve_line};

const RECEIVERS: usize = 3;
/// Fewer cannot use up the 128 KiB in which a second's refusals and duplicates are listed.
const FLOOD_MESSAGES_MIN: usize = 2048;

/// What follows a call without its reply waiting for it. It is told whether the store had room for the call.
type Sequel<'a> = &'a dyn Fn(&mut Model, bool);

/// What the reply to a call means.
#[derive(Clone, Copy, PartialEq)]
pub enum Promise {
    Durable,
    DurableIds,
    /// Only that the ids are never used again.
    Ids,
    /// Only that an earlier step is durable.
    Step(usize),
}

struct Expected {
    answer: Answer,
    step: usize,
    promise: Promise,
}

pub struct Run {
    pub chance: Rng,
    pub machine: Machine,
    pub history: History,
    pub clock: ManualClock,
    pub receivers: Vec<Receiver>,
    /// Each with the model's number for its delivery. Some have ended.
    pub tokens: Vec<(Token, u64)>,
    pub transactions: Vec<OpenTransaction>,
    /// Whether to compare a replay with the live state whenever all is durable.
    pub compares_replays: bool,
    pub is_in_upkeep: bool,
    store: Option<Store>,
    is_opening: bool,
    /// Whether the wall clock has made a step that may not be on record.
    is_stepping: bool,
    in_flight: Vec<(Box<dyn Reply>, Expected)>,
}

impl Subject for Run {
    fn machine(&mut self) -> &mut Machine {
        &mut self.machine
    }

    fn open(&mut self) -> Outcome {
        self.is_opening = true;
        let options = self.machine.options(&mut self.chance).clock(self.clock.clone());
        let store = self.store.insert(simulation::open(&options, &self.machine.disk)?).clone();
        self.machine.disk.end_recovery();
        self.receivers = (0..RECEIVERS).map(|receiver| store.receiver(&receiver_name(receiver))).collect();
        // After a crash the model may give their numbers to other deliveries.
        self.tokens.iter_mut().for_each(|(_, number)| *number = 0);
        let (found, next_id) = (self.picture()?, simulation::next_id(&store)?);
        let is_earlier = self.now() < self.history.model().now;
        self.history.resume(&found, self.now())?;
        assert!(next_id > self.history.shown_id, "id {next_id} is used twice");
        self.history.step(|model| model.next_id = next_id);
        self.is_opening = false;
        self.history.confirm_all();
        if is_earlier { self.outlast_windows() } else { Ok(()) }
    }

    fn furnish(&mut self) -> Outcome {
        workload::furnish(self)
    }

    fn step(&mut self) -> Outcome {
        workload::step(self)
    }

    fn forget(&mut self) {
        self.in_flight.clear();
        self.transactions.clear();
        self.receivers.clear();
        self.store = None;
    }

    /// Not after an open that was cut short: the model opens once, at one time.
    fn stay_down(&mut self) {
        // A step that is not on record passes for time, so it is open which duplicate windows have ended.
        let least = if std::mem::take(&mut self.is_stepping) { 2 * STEP_SECONDS_MAX } else { 0 };
        if self.is_opening {
            return;
        }
        if least == 0 && one_in(&mut self.chance, 6) {
            self.set_clock_back();
        } else {
            self.clock.advance(Duration::from_secs(least + self.chance.u64(..3)));
        }
    }
}

impl Run {
    pub fn new(chance: Rng, machine: Machine) -> Run {
        Run {
            chance,
            machine,
            history: History::new(),
            clock: ManualClock::new(clock::start()),
            receivers: Vec::new(),
            tokens: Vec::new(),
            transactions: Vec::new(),
            compares_replays: false,
            is_in_upkeep: false,
            store: None,
            is_opening: false,
            is_stepping: false,
            in_flight: Vec::new(),
        }
    }

    /// What another process would find, on a drive of its own.
    pub fn fork(&self, seed: u64) -> Run {
        let (history, clock) = (self.history.clone(), ManualClock::new(self.clock.now()));
        Run { history, clock, ..Run::new(Rng::with_seed(seed), self.machine.fork(seed)) }
    }

    pub fn store(&self) -> Store {
        self.store.clone().unwrap()
    }

    pub fn now(&self) -> Duration {
        clock::since_start(self.clock.now())
    }

    fn picture(&self) -> Outcome<Picture> {
        let picture = Picture::of_store(&self.store(), self.history.model())?;
        assert!(picture.stories.is_whole() || self.machine.has_lacked_space(), "history was forgotten");
        let may_flood = self.history.drafts >= FLOOD_MESSAGES_MIN;
        assert!(picture.stories.unlisted_sends == 0 || may_flood, "sends were only counted");
        Ok(picture)
    }

    pub fn close(&mut self) -> Outcome {
        self.history.step(Model::close);
        self.store().close()?;
        self.transactions.clear();
        self.history.confirm_all();
        self.wait_for_all()
    }

    fn set_clock_back(&mut self) {
        self.machine.disk.count("opens on an earlier clock");
        let to = self.now().saturating_sub(Duration::from_secs(self.chance.u64(1..=STEP_SECONDS_MAX)));
        self.clock.set(clock::start() + to);
        // A store that is still here was closed. That records both clocks, so the open sees the step.
        if self.store.is_some() {
            self.history.step(|model| model.step_clock(to));
            self.history.confirm_all();
        }
    }

    /// After a crash, a step back lengthens the duplicate windows by an amount that the model cannot know.
    fn outlast_windows(&mut self) -> Outcome {
        let Some(end) = self.history.model().last_window_end().filter(|end| *end > self.now()) else {
            return Ok(());
        };
        let now = Duration::from_secs(end.as_secs() + 1);
        self.clock.advance(now - self.now());
        self.history.change(|model| model.now = now);
        self.catch_up()
    }

    pub fn step_clock(&mut self, to: Duration) -> Outcome {
        self.machine.disk.count("clock steps");
        self.clock.set(clock::start() + to);
        self.history.change(|model| model.step_clock(to));
        (self.is_stepping, self.history.owes_timers) = (true, true);
        self.catch_up()?;
        self.wait_for_all()?;
        self.is_stepping = false;
        Ok(())
    }

    /// Makes a call of the store and of the model, and leaves it in flight unless it is answered at once.
    pub fn call<T: 'static>(
        &mut self,
        promise: Promise,
        reply: AsNumbers<T>,
        rule: impl FnOnce(&mut Model) -> Answer,
    ) -> Outcome {
        self.call_then(promise, reply, rule, None)
    }

    /// The same for a call with a `sequel` that its reply does not wait for, and that follows a refusal too.
    pub fn call_then<T: 'static>(
        &mut self,
        promise: Promise,
        reply: AsNumbers<T>,
        rule: impl FnOnce(&mut Model) -> Answer,
        sequel: Option<Sequel<'_>>,
    ) -> Outcome {
        let step = self.history.model().step + 1;
        let expected = Expected { answer: self.history.change(rule), step, promise };
        sequel.into_iter().for_each(|sequel| self.history.change(|model| sequel(model, true)));
        let mut reply: Box<dyn Reply> = Box::new(reply);
        // A fault that strikes the line may come after the call was refused, and its sequel written.
        let served = self.serve_line().inspect_err(|struck| self.machine.explain(struck));
        match reply.poll() {
            Poll::Ready(Err(error)) if is_failure(&error) && !error.may_have_happened() => {
                self.history.undo(step);
                let had_room = matches!(error, Error::Stopped { .. });
                sequel.into_iter().for_each(|sequel| self.history.change(|model| sequel(model, had_room)));
                // Where more than sends are refused, the timers may not have run.
                let is_send = matches!(promise, Promise::DurableIds | Promise::Ids) && sequel.is_none();
                return if is_send { self.survive(Err(error)).and(served) } else { Err(error.into()) };
            }
            _ if served.is_err() => {}
            Poll::Pending => self.in_flight.push((reply, expected)),
            Poll::Ready(found) => self.compare(found, expected)?,
        }
        served
    }

    pub fn serve_line(&mut self) -> Outcome {
        match self.is_in_upkeep && simulation::has_line(&self.store()) {
            true => Err(Struck::HeldUp),
            false => serve_line(&self.store()),
        }
    }

    /// Any call but a send runs the timers first. This one keeps a send from getting ahead of them.
    pub fn catch_up(&mut self) -> Outcome {
        if !std::mem::take(&mut self.history.owes_timers) {
            return Ok(());
        }
        self.call(Promise::Durable, (self.store().stats(), |_| Vec::new()), |model| {
            model.notes.write();
            Ok(Vec::new())
        })
    }

    /// Goes on after a failure that has not stopped the store.
    pub fn survive(&mut self, outcome: restante::Result<()>) -> Outcome {
        match outcome {
            Err(error @ (Error::Io { .. } | Error::StoreFull { .. })) if !self.machine.disk.has_crashed() => {
                self.machine.explain(&error.into());
                Ok(())
            }
            other => Ok(other?),
        }
    }

    pub fn wait_for_one(&mut self) -> Outcome {
        if self.in_flight.is_empty() {
            return Ok(());
        }
        let (reply, expected) = self.in_flight.remove(self.chance.usize(..self.in_flight.len()));
        self.compare(reply.wait(), expected)
    }

    pub fn wait_for_all(&mut self) -> Outcome {
        (0..self.in_flight.len()).try_for_each(|_| self.wait_for_one())
    }

    fn compare(&mut self, found: restante::Result<Vec<u64>>, expected: Expected) -> Outcome {
        match (found, expected.answer) {
            (Err(error), _) if is_failure(&error) => return Err(error.into()),
            (Err(error), Err(name)) if format!("{error:?}").starts_with(name) => {}
            (Ok(found), Ok(answer)) if found == answer => {
                if let Promise::Step(step) = expected.promise {
                    self.history.confirm(step);
                    return Ok(());
                }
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

    pub fn tick(&mut self) -> Outcome {
        let ticked = simulation::tick(&self.store());
        if ticked.is_ok() && self.compares_replays {
            self.machine.assert_replays_to(&self.store())?;
        }
        self.survive(ticked)
    }

    pub fn compare_live(&mut self) -> Outcome {
        self.history.step(|model| model.notes.write());
        if let Some(difference) = self.picture()?.difference(self.history.model()) {
            panic!("the live store differs in {difference}");
        }
        self.history.confirm_all();
        Ok(())
    }
}
