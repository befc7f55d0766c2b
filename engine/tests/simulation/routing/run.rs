//! A store and the model side by side. Each call is waited for.

use std::time::Duration;

use fastrand::Rng;
use restante::{Cause, ManualClock, Pending, Receiver, Session, Store, Token, simulation};

use super::model::{Answer, LIST, Model, Queue};
use super::picture::Picture;
use super::workload;
use crate::clock;
use crate::lives::Subject;
use crate::machine::{Machine, Outcome, Struck, is_failure};

const STEP_SECONDS_MAX: u64 = 3;

/// Gives the reply or the refusal. Only a fault makes a call wait in line.
pub fn wait<T>(store: &Store, pending: Pending<T>) -> Outcome<restante::Result<T>> {
    if simulation::has_line(store) {
        return Err(Struck::HeldUp);
    }
    match pending.wait() {
        Err(error) if is_failure(&error) => Err(error.into()),
        reply => Ok(reply),
    }
}

fn crashes(model: &Model) -> Vec<u32> {
    model.queues.values().flat_map(|queue| &queue.messages).map(|held| held.crashes).collect()
}

pub struct Tenant {
    pub session: Session,
    pub queue: String,
    pub id: &'static str,
    pub holder: u64,
    /// The whole seconds of its lock.
    pub lease: u64,
}

pub struct Run {
    pub chance: Rng,
    pub machine: Machine,
    pub clock: ManualClock,
    pub tenants: Vec<Tenant>,
    pub receivers: Vec<Receiver>,
    /// Each with the model's number for its delivery, and whether it is a dead letter. Some have ended.
    pub tokens: Vec<(Token, u64, bool)>,
    pub compares_replays: bool,
    /// Whether the wall clock has made a step that may not be on record.
    is_stepping: bool,
    /// The model after each step, from the last confirmed one on.
    states: Vec<Model>,
    store: Option<Store>,
}

impl Subject for Run {
    fn machine(&mut self) -> &mut Machine {
        &mut self.machine
    }

    fn open(&mut self) -> Outcome {
        let options = self.machine.options(&mut self.chance).clock(self.clock.clone());
        let store = self.store.insert(simulation::open(&options, &self.machine.disk)?).clone();
        self.machine.disk.end_recovery();
        let (found, now) = (self.picture(true)?, self.model().now);
        let mut differences = Vec::new();
        let mut candidates = self.states.iter().rev().cloned().map(|mut model| {
            model.now = now;
            model.stop(Cause::Crash);
            model.run_timers();
            model
        });
        while let Some(mut model) = candidates.next() {
            if let Some(difference) = found.difference(&Picture::of_model(&model, true)) {
                differences.push(difference);
                continue;
            }
            // Only its story tells a delivery that was abandoned from one that the crash has ended.
            let is_rival = |other: Model| {
                crashes(&other) != crashes(&model)
                    && found.difference(&Picture::of_model(&other, true)).is_none()
            };
            if found.has_forgotten && candidates.any(is_rival) {
                return Err(Struck::Undecidable);
            }
            model.next_id = simulation::next_id(&store)?;
            assert!(model.stories.keys().all(|id| *id < model.next_id), "an id is used twice");
            self.states = vec![model];
            return Ok(());
        }
        panic!("no prefix of the calls gives this store; the latest first:\n{}", differences.join("\n"));
    }

    fn furnish(&mut self) -> Outcome {
        workload::furnish(self)
    }

    fn step(&mut self) -> Outcome {
        workload::step(self)
    }

    fn forget(&mut self) {
        (self.tenants, self.receivers, self.tokens, self.store) = Default::default();
    }

    /// A step that is not on record passes for time, so it is open which duplicate windows have ended.
    fn stay_down(&mut self) {
        if std::mem::take(&mut self.is_stepping) {
            self.clock.advance(Duration::from_secs(3 * STEP_SECONDS_MAX));
            self.change(|model| model.now += 3 * STEP_SECONDS_MAX);
        }
    }
}

impl Run {
    pub fn new(chance: Rng, machine: Machine) -> Run {
        machine.disk.crash_at_harm();
        let mut model = Model::default();
        model.queues.insert(LIST.to_owned(), Queue::default());
        let (tenants, receivers, tokens, compares_replays, is_stepping, store) = Default::default();
        let (clock, states) = (ManualClock::new(clock::start()), vec![model]);
        Run {
            chance,
            machine,
            clock,
            tenants,
            receivers,
            tokens,
            compares_replays,
            is_stepping,
            states,
            store,
        }
    }

    pub fn store(&self) -> Store {
        self.store.clone().unwrap()
    }

    pub fn model(&self) -> &Model {
        self.states.last().unwrap()
    }

    pub fn change<T>(&mut self, change: impl FnOnce(&mut Model) -> T) -> T {
        self.states.push(self.model().clone());
        change(self.states.last_mut().unwrap())
    }

    pub fn confirm(&mut self) {
        self.states.drain(..self.states.len() - 1);
    }

    fn picture(&self, at_open: bool) -> Outcome<Picture> {
        let picture = Picture::of_store(&self.store(), at_open)?;
        assert!(!picture.has_forgotten || self.machine.has_lacked_space(), "history was forgotten");
        Ok(picture)
    }

    pub fn reopen(&mut self) -> Outcome {
        self.change(|model| model.stop(Cause::StoreClosed));
        self.store().close()?;
        self.confirm();
        self.forget();
        self.open()
    }

    /// Makes a call of the store and of the model. A reply means that it is durable.
    pub fn call<T>(
        &mut self,
        pending: Pending<T>,
        words: impl FnOnce(T) -> Vec<String>,
        rule: impl FnOnce(&mut Model) -> Answer,
    ) -> Outcome {
        let answer = self.change(rule);
        match (wait(&self.store(), pending)?.map(words), answer) {
            (Ok(found), Ok(answer)) if found == answer => self.confirm(),
            (Err(error), Err(name)) if format!("{error:?}").starts_with(name) => {}
            (found, answer) => panic!("the store says {found:?}, the model {answer:?}"),
        }
        Ok(())
    }

    /// The same for a call that gives nothing and is never refused.
    pub fn command<T>(&mut self, pending: Pending<T>, rule: impl FnOnce(&mut Model)) -> Outcome {
        self.call(
            pending,
            |_| Vec::new(),
            |model| {
                rule(model);
                Ok(Vec::new())
            },
        )
    }

    pub fn advance(&mut self) -> Outcome {
        self.clock.advance(Duration::from_secs(1));
        self.change(|model| model.now += 1);
        // The store ends each session in a record of its own, in an order of its own.
        let mut lapsed = Vec::new();
        let mut model = self.model().clone();
        while let Some(holder) = model.lapsed() {
            model.end_session(holder, Cause::LockExpired);
            lapsed.push(holder);
        }
        let before = self.model().clone();
        for subset in 1..1u32 << lapsed.len() {
            let mut model = before.clone();
            let ended = lapsed.iter().enumerate().filter(|(index, _)| subset >> index & 1 == 1);
            ended.for_each(|(_, holder)| model.end_session(*holder, Cause::LockExpired));
            self.states.push(model);
        }
        self.command(self.store().stats(), Model::run_timers)
    }

    pub fn step_clock(&mut self) -> Outcome {
        let now = self.model().now;
        let stepped = clock::stepped(&mut self.chance, now, STEP_SECONDS_MAX);
        self.machine.disk.count("clock steps");
        self.clock.set(clock::start() + Duration::from_secs(stepped));
        self.change(|model| model.step_clock(stepped));
        self.is_stepping = true;
        self.command(self.store().stats(), Model::run_timers)?;
        self.is_stepping = false;
        Ok(())
    }

    pub fn tick(&mut self) -> Outcome {
        for round in 0.. {
            assert!(round < 1000, "messages go round for ever");
            if !self.change(Model::pump) {
                break;
            }
        }
        let store = self.store();
        simulation::tick(&store)?;
        self.command(store.stats(), |_| {})?;
        if self.compares_replays {
            self.machine.assert_replays_to(&store)?;
        }
        Ok(())
    }

    pub fn compare_live(&mut self) -> Outcome {
        let found = self.picture(false)?;
        if let Some(difference) = found.difference(&Picture::of_model(self.model(), false)) {
            panic!("the live store differs in {difference}");
        }
        self.confirm();
        Ok(())
    }
}
