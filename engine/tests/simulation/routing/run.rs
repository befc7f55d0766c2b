//! A store and the model side by side. Each call is waited for.

use std::time::Duration;

use fastrand::Rng;
use restante::simulation::{self, Fault, SimulatedDisk};
use restante::{Cause, Error, ManualClock, Options, Pending, Receiver, Session, Store, Token};

use super::model::{Answer, LIST, Model, Queue};
use super::picture::Picture;
use crate::picture::start;
use crate::run::{Struck, is_failure};

pub type Outcome<T = ()> = Result<T, Struck>;

/// Gives the reply or the refusal. Only a fault makes a call wait in line.
pub fn wait<T>(store: &Store, pending: Pending<T>) -> Outcome<restante::Result<T>> {
    if simulation::has_line(store) {
        return Err(Struck(Error::Closed));
    }
    match pending.wait() {
        Err(error) if is_failure(&error) => Err(Struck(error)),
        reply => Ok(reply),
    }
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
    pub disk: SimulatedDisk,
    pub clock: ManualClock,
    pub tenants: Vec<Tenant>,
    pub receivers: Vec<Receiver>,
    /// Each with the model's number for its delivery, and whether it is a dead letter. Some have ended.
    pub tokens: Vec<(Token, u64, bool)>,
    pub compares_replays: bool,
    /// The model after each step, from the last confirmed one on.
    states: Vec<Model>,
    store: Option<Store>,
}

impl Run {
    pub fn new(seed: u64, disk: SimulatedDisk) -> Run {
        let mut model = Model::default();
        model.queues.insert(LIST.to_owned(), Queue::default());
        let (tenants, receivers, tokens, store) = Default::default();
        let (chance, clock, states) = (Rng::with_seed(seed), ManualClock::new(start()), vec![model]);
        Run { chance, disk, clock, tenants, receivers, tokens, compares_replays: false, states, store }
    }

    pub fn store(&self) -> Store {
        self.store.clone().unwrap()
    }

    pub fn model(&self) -> &Model {
        self.states.last().unwrap()
    }

    pub fn step<T>(&mut self, change: impl FnOnce(&mut Model) -> T) -> T {
        self.states.push(self.model().clone());
        change(self.states.last_mut().unwrap())
    }

    pub fn confirm(&mut self) {
        self.states.drain(..self.states.len() - 1);
    }

    /// Opens the store, and checks that it is the model at some step since the last confirmed one.
    pub fn open(&mut self) -> Outcome {
        let options = Options::new()
            .segment_bytes(64 << 10)
            .cache_bytes([0, 16 << 10, 256 << 10][self.chance.usize(..3)])
            .on_error(|error| assert!(is_failure(error), "{error}"))
            .clock(self.clock.clone());
        let store = self.store.insert(simulation::open(&options, &self.disk)?).clone();
        let (found, now) = (Picture::of_store(&store, true)?, self.model().now);
        let mut differences = Vec::new();
        for mut model in self.states.iter().rev().cloned() {
            model.now = now;
            model.stop(Cause::Crash);
            model.run_timers();
            if let Some(difference) = found.difference(&Picture::of_model(&model, true)) {
                differences.push(difference);
                continue;
            }
            model.next_id = simulation::next_id(&store)?;
            assert!(model.stories.keys().all(|id| *id < model.next_id), "an id is used twice");
            self.states = vec![model];
            return Ok(());
        }
        panic!("no prefix of the calls gives this store; the latest first:\n{}", differences.join("\n"));
    }

    pub fn reopen(&mut self) -> Outcome {
        self.step(|model| model.stop(Cause::StoreClosed));
        self.store().close()?;
        self.confirm();
        self.forget();
        self.open()
    }

    pub fn crash(&mut self, fault: Fault) {
        self.disk = self.disk.restart(fault);
        self.forget();
    }

    fn forget(&mut self) {
        (self.tenants, self.receivers, self.tokens, self.store) = Default::default();
    }

    /// Makes a call of the store and of the model. A reply means that it is durable.
    pub fn call<T>(
        &mut self,
        pending: Pending<T>,
        words: impl FnOnce(T) -> Vec<String>,
        rule: impl FnOnce(&mut Model) -> Answer,
    ) -> Outcome {
        let answer = self.step(rule);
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
        self.step(|model| model.now += 1);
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

    pub fn tick(&mut self) -> Outcome {
        for round in 0.. {
            assert!(round < 1000, "messages go round for ever");
            if !self.step(Model::pump) {
                break;
            }
        }
        let store = self.store();
        simulation::tick(&store)?;
        self.command(store.stats(), |_| {})?;
        if self.compares_replays {
            let replayed = simulation::describe_replayed(&self.disk).unwrap();
            assert_eq!(replayed, simulation::describe(&store)?, "a replay differs from the live state");
        }
        Ok(())
    }

    pub fn compare_live(&mut self) -> Outcome {
        let found = Picture::of_store(&self.store(), false)?;
        if let Some(difference) = found.difference(&Picture::of_model(self.model(), false)) {
            panic!("the live store differs in {difference}");
        }
        self.confirm();
        Ok(())
    }
}
