//! Triggers beside a competing receiver, through stops, closes and faults.
//!
//! They need threads, so a seed picks the calls and the faults but not their interleaving, and the checks hold for any.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use fastrand::Rng;
use restante::simulation;
use restante::{
    Browse, Filter, Message, Queue, QueueOptions, Receive, Receiver, Result, Store, StoredMessage, Trigger,
    TriggerOptions,
};
use restante_wal::disk::sim::{Simulation, Trial};

use crate::chance::one_in;
use crate::machine::Machine;

const LIVES: usize = 5;
const STEPS: usize = 40;
const PATIENCE: Duration = Duration::from_secs(20);

/// A message's body is its serial number. The odd ones are work to be taken, and the even ones stay.
fn serial(message: &StoredMessage) -> u64 {
    u64::from_le_bytes(message.body()[..].try_into().unwrap())
}

fn is_work(serial: u64) -> bool {
    serial % 2 == 1
}

fn serials(queue: &Queue) -> Vec<u64> {
    queue.browse(Browse::new().max_messages(65_536)).wait().unwrap().messages.iter().map(serial).collect()
}

/// A busy machine may take long, so only a problem that stays the same is given up on.
#[track_caller]
fn eventually(problem: impl Fn() -> Option<String>) {
    let (mut last, mut since) = (String::new(), Instant::now());
    while let Some(problem) = problem() {
        if problem != last {
            (last, since) = (problem, Instant::now());
        }
        assert!(since.elapsed() < PATIENCE, "{last}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

type Sightings = Arc<Mutex<Vec<u64>>>;

/// What outlasts the store's lives.
struct World {
    chance: Rng,
    sent: u64,
    confirmed: BTreeSet<u64>,
    sightings: Sightings,
}

struct Life {
    peeking: Option<Trigger>,
    retrieving: Option<Trigger>,
    rival: Receiver,
    inputs: Queue,
    outputs: Queue,
    /// What the peeking trigger sends.
    echoes: Queue,
    store: Store,
}

fn peek(life: &Life, options: TriggerOptions, sightings: &Sightings) -> Result<Trigger> {
    let (sightings, echoes) = (Arc::clone(sightings), life.echoes.clone());
    life.inputs.trigger("peek", options, move |message, transaction| {
        sightings.lock().unwrap().push(serial(message));
        if serial(message).is_multiple_of(3) {
            transaction.send(&echoes, Message::new(message.body().clone()));
        }
        if serial(message).is_multiple_of(7) { Err("it is not tried again".into()) } else { Ok(()) }
    })
}

impl Life {
    fn begin(machine: &Machine, world: &mut World) -> Result<Life> {
        let store = simulation::open_on(&machine.options(&mut world.chance), machine.disk.clone())?;
        machine.disk.end_recovery();
        let inputs = store.create_queue("inputs", QueueOptions::new().max_deliveries(None)).wait()?;
        let outputs = store.create_queue("outputs", QueueOptions::new()).wait()?;
        let echoes = store.create_queue("echoes", QueueOptions::new()).wait()?;
        let rival = inputs.receiver("rival");
        let mut life = Life { peeking: None, retrieving: None, rival, inputs, outputs, echoes, store };
        life.switch_peeking(world)?;
        life.switch_retrieving(world)?;
        Ok(life)
    }

    fn switch_peeking(&mut self, world: &mut World) -> Result<()> {
        if self.peeking.take().is_none() {
            let options = TriggerOptions::peek().concurrency(world.chance.usize(1..4));
            self.peeking = Some(peek(self, options, &world.sightings)?);
        }
        Ok(())
    }

    fn switch_retrieving(&mut self, world: &mut World) -> Result<()> {
        if self.retrieving.take().is_some() {
            return Ok(());
        }
        let options = TriggerOptions::retrieve().concurrency(world.chance.usize(1..4));
        let (outputs, calls) = (self.outputs.clone(), AtomicU64::new(world.chance.u64(..8)));
        let options = options.filter(Filter::sql("work = 1")?);
        self.retrieving = Some(self.inputs.trigger("retrieve", options, move |message, transaction| {
            transaction.send(&outputs, Message::new(message.body().clone()));
            match calls.fetch_add(1, Ordering::Relaxed) % 8 {
                0 => Err("it is tried again".into()),
                4 => std::panic::resume_unwind(Box::new("a panic that prints nothing")),
                _ => Ok(()),
            }
        })?);
        Ok(())
    }

    fn send(&self, world: &mut World) -> Result<()> {
        let serials = world.sent..world.sent + world.chance.u64(1..12);
        world.sent = serials.end;
        let messages = serials.clone().map(|serial| {
            let message =
                Message::new(serial.to_le_bytes().to_vec()).property("work", i64::from(is_work(serial)));
            let message = message.priority(world.chance.choice([0, 3, 3, 7, 20]).unwrap());
            if one_in(&mut world.chance, 10) { message.delay(Duration::from_millis(2)) } else { message }
        });
        self.inputs.send_batch(messages).wait()?;
        world.confirmed.extend(serials);
        Ok(())
    }

    /// Does some of the work itself, and holds the rest across a send.
    fn compete(&self, world: &mut World) -> Result<()> {
        let deliveries = self.rival.receive_batch(world.chance.usize(1..40), Receive::new()).wait()?;
        self.send(world)?;
        let mut transaction = self.store.transaction();
        for delivery in &deliveries {
            if is_work(serial(delivery)) && world.chance.bool() {
                transaction.send(&self.outputs, Message::new(delivery.body().clone()));
                transaction.complete(delivery.token());
            } else if world.chance.bool() {
                transaction.settle(delivery.token(), restante::Settlement::abandon());
            } else {
                transaction.settle(delivery.token(), restante::Settlement::release());
            }
        }
        transaction.commit().wait().map(drop)
    }

    fn step(&mut self, world: &mut World) -> Result<()> {
        match world.chance.u32(..10) {
            0 => self.switch_peeking(world),
            1 => self.switch_retrieving(world),
            2..5 => self.compete(world),
            _ => self.send(world),
        }
    }

    fn check(mut self, world: &World, has_crashed: bool) {
        eventually(|| {
            let work = Vec::from_iter(serials(&self.inputs).into_iter().filter(|serial| is_work(*serial)));
            (!work.is_empty()).then(|| format!("{work:?} were never retrieved"))
        });
        let (stayed, done) = (serials(&self.inputs), serials(&self.outputs));
        let kept = BTreeSet::from_iter(stayed.iter().chain(&done).copied());
        assert_eq!(kept.len(), stayed.len() + done.len(), "an output appears twice");
        assert!(done.iter().all(|serial| is_work(*serial)), "what does not match was taken");
        assert!(kept.is_superset(&world.confirmed), "{:?} are lost", world.confirmed.difference(&kept));
        eventually(|| {
            let seen = BTreeSet::from_iter(world.sightings.lock().unwrap().iter().copied());
            let unseen = Vec::from_iter(stayed.iter().filter(|serial| !seen.contains(serial)));
            (!unseen.is_empty()).then(|| format!("{unseen:?} were never seen"))
        });
        self.peeking = None;
        let mut counts = BTreeMap::<u64, u32>::new();
        world.sightings.lock().unwrap().iter().for_each(|serial| *counts.entry(*serial).or_default() += 1);
        counts.retain(|_, count| *count > 1);
        assert!(has_crashed || counts.is_empty(), "seen more than once: {counts:?}");
        let echoes = serials(&self.echoes);
        assert_eq!(BTreeSet::from_iter(&echoes).len(), echoes.len(), "a commit was repeated: {echoes:?}");

        let (in_order, again) = (serials(&self.inputs), Sightings::default());
        self.peeking = Some(peek(&self, TriggerOptions::peek().serialized().start_over(), &again).unwrap());
        eventually(|| {
            let seen = again.lock().unwrap().len();
            (seen < in_order.len()).then(|| format!("starting over, it has seen only {seen}"))
        });
        self.store.close().unwrap();
        assert_eq!(*again.lock().unwrap(), in_order);
    }
}

fn live(trial: &mut Trial, has_faults: bool) {
    let (mut machine, (confirmed, sightings)) = (Machine::new(trial.disk()), Default::default());
    let mut world = World { chance: trial.chance.fork(), sent: 0, confirmed, sightings };
    machine.disk.crash_at_harm();
    for _ in 0..if has_faults { 4 * LIVES } else { LIVES } {
        let (is_endangered, mut life) = (has_faults && !one_in(&mut world.chance, 10), None);
        if is_endangered {
            machine.disk.endanger_recovery()
        } else {
            machine.disk.calm()
        }
        let outcome = Life::begin(&machine, &mut world).and_then(|begun| {
            is_endangered.then(|| machine.disk.endanger_work());
            let life = life.insert(begun);
            (0..STEPS).try_for_each(|_| life.step(&mut world))
        });
        outcome.unwrap_or_else(|error| machine.explain(&error.into()));
        if is_endangered {
            machine.crash();
        }
        let closed = life.map(|life| life.store.close());
        assert!(is_endangered || matches!(closed, Some(Ok(()))), "{closed:?}");
    }
    machine.disk.calm();
    Life::begin(&machine, &mut world).unwrap().check(&world, has_faults);
}

#[test]
fn triggers_handle_each_message_exactly_once_through_stops_and_closes() {
    Simulation { name: "triggers without faults", seeds: 6000..6006, per_mille: 0, has_threads: true }
        .run(|trial| live(trial, false));
}

#[test]
fn seeded_faults_of_every_kind_let_a_retrieve_trigger_act_once_and_a_peek_trigger_miss_nothing() {
    Simulation { name: "triggers", seeds: 7000..7010, per_mille: 2, has_threads: true }
        .run(|trial| live(trial, true));
}
