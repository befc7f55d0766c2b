//! Using a store as a broker and an operator would, whatever it has opened on.
//!
//! Any call may fail. None may panic, or go unanswered.

use std::hint::black_box;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, SystemTime};

use restante::simulation::{self, SimulatedDisk};
use restante::{
    Browse, Error, Find, ManualClock, Options, Pending, Queue, QueueKind, QueueOptions, Receive, Redrive,
    Result, Settlement, Store, StoredMessage,
};

use crate::image::{Image, UUID};
use crate::rescue;
use crate::specimen::{MACHINE, rich_message};

/// A tick does all that is due, so a call that needs more than a few is stuck.
const TICKS_MAX: usize = 50;
const START: Duration = Duration::from_secs(1_800_000_000);

/// A store without threads, on a simulated disk.
pub struct Subject {
    pub store: Store,
    pub clock: ManualClock,
    disk: SimulatedDisk,
    /// Whether a call or the background has told of damage or a failure.
    troubled: Arc<AtomicBool>,
}

/// Opens the store and does everything with it. Says whether it was sound throughout.
pub fn everything(disk: SimulatedDisk) -> bool {
    // A store that has fallen back to an older checkpoint has no more use for the bad bytes.
    let Some(subject) = rescue::then_open(disk).filter(Subject::is_sound) else { return false };
    subject.look();
    subject.work();
    subject.trace();
    subject.age();
    subject.assert_replays();
    subject.close()
}

impl Subject {
    pub fn open(disk: SimulatedDisk) -> Result<Subject> {
        Subject::open_with(disk, Options::new())
    }

    pub fn open_with(disk: SimulatedDisk, options: Options) -> Result<Subject> {
        let (clock, troubled) =
            (ManualClock::new(SystemTime::UNIX_EPOCH + START), Arc::new(AtomicBool::new(false)));
        let reported = Arc::clone(&troubled);
        let options = options.segment_bytes(64 << 10).cache_bytes(64 << 10).clock(clock.clone());
        let store = simulation::open(&options.on_error(move |_| reported.store(true, Relaxed)), &disk)?;
        Ok(Subject { store, clock, disk, troubled })
    }

    pub fn image(&self) -> Image {
        Image::read(&self.disk)
    }

    pub fn is_sound(&self) -> bool {
        !self.troubled.load(Relaxed)
    }

    pub fn note_trouble(&self, is_trouble: bool) {
        self.troubled.fetch_or(is_trouble, Relaxed);
    }

    /// A refusal by the rules is no trouble.
    fn note<T>(&self, outcome: Result<T>) -> Option<T> {
        if let Err(error) = &outcome {
            black_box(error.to_string());
            let is_damage =
                matches!(error, Error::Damaged { .. } | Error::Missing { .. } | Error::MessageDamaged { .. });
            let is_failure =
                matches!(error, Error::Stopped { .. } | Error::Unconfirmed { .. } | Error::Internal { .. });
            self.note_trouble(is_damage || is_failure);
        }
        outcome.ok()
    }

    pub fn answer<T>(&self, mut pending: Pending<T>) -> Option<T> {
        for _ in 0..TICKS_MAX {
            if let Poll::Ready(outcome) = Pin::new(&mut pending).poll(&mut Context::from_waker(Waker::noop()))
            {
                return self.note(outcome);
            }
            self.note(simulation::tick(&self.store))?;
        }
        panic!("a call is never answered");
    }

    /// Makes all the calls before it waits for any, so that they share a write.
    fn answers<T>(&self, calls: impl IntoIterator<Item = Pending<T>>) -> Vec<T> {
        Vec::from_iter(calls).into_iter().filter_map(|pending| self.answer(pending)).collect()
    }

    fn queues(&self) -> Vec<(Queue, QueueKind)> {
        let all = self.answer(self.store.stats()).into_iter().flat_map(|stats| stats.queues);
        let queues = all.filter_map(|stats| {
            black_box((stats.held.total(), stats.left.total()));
            Some((self.note(self.store.queue(&stats.name))?, stats.kind))
        });
        queues.collect()
    }

    /// The calls that change nothing.
    pub fn look(&self) {
        let (store, queues) = (&self.store, self.queues());
        for (queue, _) in &queues {
            black_box((queue.rules().ok(), self.answer(queue.peek())));
            let page = self.answer(queue.browse(Browse::new().max_messages(40)));
            let messages = page.map(|page| page.messages).unwrap_or_default();
            messages.iter().for_each(inspect);
            self.answers(messages.iter().step_by(5).map(|message| queue.peek_id(message.id())));
        }
        black_box((store.machines().ok(), store.topics().ok(), store.transfer_options().ok()));
        black_box(self.answer(store.keys().scan("")).map(Iterator::count));
    }

    pub fn trace(&self) {
        let ids = [1, 3, 5, 13, 19, 300, 100_001, 100_004, 100_013, 100_019, 100_290].map(Find::id);
        let others =
            [Find::label("label"), Find::message_id("once"), Find::queue("jobs"), Find::queue("doomed")];
        for trace in self.answers(ids.into_iter().chain(others).map(|find| self.store.trace(find))) {
            self.note_trouble(!trace.damage.is_empty());
            black_box(trace.to_string());
        }
    }

    /// Sends to every queue, receives from it, and settles in every way.
    pub fn work(&self) {
        let queues = Vec::from_iter(self.queues().into_iter().map(|(queue, _)| queue));
        self.answers(queues.iter().map(|queue| queue.send(rich_message("new"))));
        let sessions =
            self.answers(queues.iter().map(|queue| queue.accept_next_session("clerk", Receive::new())));
        let sessions = Vec::from_iter(sessions.into_iter().flatten());
        self.answers(sessions.iter().map(|session| session.state()));
        let receivers = queues.iter().map(|queue| queue.receiver("worker"));
        let receivers = receivers.chain(sessions.iter().map(|session| (**session).clone()));
        let batches = self.answers(receivers.map(|receiver| receiver.receive_batch(5, Receive::new())));
        let (abandoned, rejected) =
            (Settlement::abandon().priority(20), Settlement::dead_letter("bad", "why"));
        let endings = [abandoned, Settlement::complete(), Settlement::defer(), rejected];
        let settled = batches.iter().flat_map(|batch| batch.iter().zip(&endings));
        self.answers(settled.map(|(delivery, ending)| delivery.settle(ending.clone())));
        let first_of_each = queues.iter().flat_map(|queue| {
            batches.iter().filter_map(move |batch| {
                batch
                    .get(2)
                    .filter(|delivery| delivery.queue() == queue.name())
                    .map(|deferred| queue.make_ready(deferred.id()))
            })
        });
        self.answers(first_of_each);
        self.answers(queues.iter().map(|queue| queue.redrive(Redrive::all())));
        self.carry();
    }

    /// Takes the store's envelopes and receipts round to itself.
    pub fn carry(&self) -> Option<()> {
        let store = &self.store;
        let (outgoing, incoming) =
            (self.answer(store.outgoing(MACHINE))?, self.answer(store.incoming(UUID))?);
        let (envelopes, second_receipts) =
            (outgoing.take(9, Receive::new()), incoming.take(9, Duration::ZERO));
        let receipts = [self.answer(store.accept(self.answer(envelopes)?))?, self.answer(second_receipts)?];
        let thanks = self.answer(store.acknowledge(receipts.concat()))?;
        self.answer(store.accept(thanks)).map(drop)
    }

    /// Lets every timer run out, discards some queues, and has upkeep do all that it can.
    pub fn age(&self) {
        self.clock.advance(Duration::from_secs(3600));
        self.note(simulation::tick(&self.store));
        let queues = self.queues();
        let of_kind = |wanted| queues.iter().filter(move |(_, kind)| *kind == wanted).map(|(queue, _)| queue);
        let purges = of_kind(QueueKind::Queue).filter(|queue| queue.name() == "inbox").map(Queue::purge);
        self.answers(purges.chain(of_kind(QueueKind::Topic).map(Queue::delete)));
        self.answer(self.store.create_queue("later", QueueOptions::new()));
        self.compact();
    }

    pub fn compact(&self) {
        self.answer(self.store.compact());
    }

    /// What a sound store has written must give its state again.
    pub fn assert_replays(&self) {
        self.note(simulation::tick(&self.store));
        if let Some(live) = self.note(simulation::describe(&self.store)).filter(|_| self.is_sound()) {
            let replayed =
                simulation::describe_replayed(&self.disk).expect("a sound store can be opened again");
            assert!(replayed == live, "the replay gives\n{replayed}\nand the live state is\n{live}");
        }
    }

    /// Says whether it was sound throughout.
    pub fn close(self) -> bool {
        self.note(self.store.close());
        self.is_sound()
    }
}

fn inspect(message: &StoredMessage) {
    black_box((message.sent_at(), message.due_at(), message.expires_at(), message.ttl(), message.lock()));
    drop(black_box((message.dead_lettered(), message.journaled(), message.to_message())));
}
