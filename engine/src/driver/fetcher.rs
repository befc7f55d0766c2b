//! The thread that reads cold bodies: first those that somebody waits for, then those that are guessed.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, RwLock, RwLockReadGuard};

use restante_wal::{Log, Position};

use super::handout::Handout;
use super::inbox::Inbox;
use super::read_ahead::{Guess, Guessed};
use super::reply::{Promise, Reply};
use super::{Driver, lock};
use crate::model::entry::{DAMAGED, Place};
use crate::model::error::{Error, Result};
use crate::model::stored::StoredMessage;
use crate::rules::settle::Ruling;
use crate::storage::bodies::{Bodies, Found, Need};
use crate::storage::{Class, Locations, cache};

/// How much is read on a guess before the thread looks for somebody who waits.
const GUESS_SLICE_BYTES: u64 = 8 << 20;
const GUESS_SLICE_IDS: usize = 16_384;
const GUESSES_MAX: usize = 64;

struct Demand {
    handout: Handout,
    position: Position,
    promise: Promise<Handout>,
}

enum Request {
    Demand(Demand),
    Guess(Guess),
}

/// The ids of a guess that are left to read.
struct Errand {
    ids: Vec<u64>,
    class: Class,
    bytes_per_id: u64,
}

pub(super) struct Fetcher {
    inbox: Inbox<Request>,
    bodies: Mutex<Bodies>,
    /// Held for reading while bodies are read, so that upkeep can wait for that before it frees a file.
    pub(super) pins: RwLock<()>,
}

impl Fetcher {
    pub(super) fn new(log: &Log, cache_bytes: usize) -> Fetcher {
        let bodies = Mutex::new(Bodies::new(log, cache_bytes));
        Fetcher { inbox: Inbox::new(), bodies, pins: RwLock::new(()) }
    }

    pub(super) fn close(&self) {
        self.inbox.close();
    }
}

impl Driver {
    pub(super) fn fetch(&self, handout: Handout, position: Position, promise: Promise<Handout>) {
        self.request(Request::Demand(Demand { handout, position, promise }));
    }

    pub(super) fn fetch_ahead(&self, guess: Guess) {
        self.request(Request::Guess(guess));
    }

    fn request(&self, request: Request) {
        if !self.settings.background {
            let mut errands = VecDeque::new();
            self.serve(vec![request], &mut errands);
            while !errands.is_empty() {
                self.run_errand(&mut errands);
            }
            return;
        }
        self.fetcher.inbox.put(request);
    }

    pub(super) fn run_fetcher(&self) {
        let (inbox, mut errands) = (&self.fetcher.inbox.requests, VecDeque::new());
        loop {
            let first = if errands.is_empty() { inbox.recv().map(Some) } else { Ok(None) };
            let Ok(first) = first else { return };
            self.guarded(|| {
                self.serve(first.into_iter().chain(inbox.try_iter().take(1024)).collect(), &mut errands);
                self.run_errand(&mut errands);
            });
        }
    }

    fn serve(&self, requests: Vec<Request>, errands: &mut VecDeque<Errand>) {
        let mut demands = Vec::new();
        for request in requests {
            match request {
                Request::Demand(demand) => demands.push(demand),
                Request::Guess(guess) if errands.len() < GUESSES_MAX => errands.push_back(errand_of(guess)),
                Request::Guess(_) => {}
            }
        }
        if demands.is_empty() {
            return;
        }
        let found = self.read_demanded(&mut demands);
        for Demand { mut handout, position, promise } in demands {
            let reply = match &found {
                Ok(found) => {
                    for message in handout.messages.iter_mut().filter(|message| message.needs_record()) {
                        let bundle = cache::find(&found.bundles, message.entry.id);
                        message.record =
                            bundle.map(|bundle| bundle.record(message.entry.id)).unwrap_or_default();
                    }
                    self.finish(handout, position, found)
                }
                Err(error) => {
                    drop(handout);
                    Reply::at_once(Err(error.clone()))
                }
            };
            promise.keep(reply);
        }
    }

    fn pin(&self) -> RwLockReadGuard<'_, ()> {
        self.fetcher.pins.read().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    fn read_demanded(&self, demands: &mut [Demand]) -> Result<Found> {
        let pin = self.pin();
        // A guess that was being read when they asked may have brought some of the bodies since.
        let mut turn = self.begin()?;
        for demand in demands.iter_mut() {
            demand.position = demand.position.max(turn.attach_records(&mut demand.handout.messages).position);
        }
        let locations = turn.core.locations.snapshot();
        drop(turn);
        let missing = || {
            demands
                .iter()
                .flat_map(|demand| &demand.handout.messages)
                .filter(|message| message.needs_record())
        };
        let class = missing().next().map_or(Class::Queued, |message| Class::of(message.queue.id));
        let mut ids: Vec<u64> = missing().map(|message| message.entry.id).collect();
        let found = self.read(&locations, &mut ids, class, Need::Now);
        drop(pin);
        found.got_round.iter().for_each(|damage| self.report(damage));
        if !found.failures.is_empty() && self.log.is_outdated() { Err(Error::Outdated) } else { Ok(found) }
    }

    fn read(&self, locations: &Locations, ids: &mut Vec<u64>, class: Class, need: Need) -> Found {
        ids.sort_unstable();
        ids.dedup();
        lock(&self.fetcher.bodies).read(&self.log, locations, (ids, class), need)
    }

    /// Answers a demand whose bodies were looked for. Nobody gets a message whose body is bad or gone.
    fn finish(&self, mut handout: Handout, mut position: Position, found: &Found) -> Reply<Handout> {
        let failures = handout
            .messages
            .iter()
            .filter(|message| message.needs_record())
            .filter_map(|message| found.failure(message.entry.id));
        if let Some(error) = failures.clone().find(|error| !error.is_damage()) {
            return Reply::at_once(Err(error.clone()));
        }
        let Some((epoch, ask, by_id)) =
            handout.grant.as_ref().map(|grant| (grant.epoch, grant.ask, grant.by_id))
        else {
            if let Some(passed) =
                handout.messages.first().filter(|message| handout.is_peek && message.needs_record())
            {
                return match handout.next {
                    Some(next) => self.peek(&passed.queue, next),
                    None => Reply::after(Ok(Handout::default()), &self.log, position),
                };
            }
            self.mark_unreadable(&mut handout.messages, found);
            return Reply::after(Ok(handout), &self.log, position);
        };
        let mut unreadable: Vec<_> =
            handout.messages.extract_if(.., |message| message.needs_record()).collect();
        let asked_for = unreadable.first().map(|message| (message.queue.clone(), message.entry.id));
        if ask.delete || !unreadable.is_empty() {
            let passed = self.turn(|turn| {
                turn.pass(Ruling::SetAside, &mut unreadable, epoch);
                if ask.delete {
                    turn.pass(Ruling::MarkTaken, &mut handout.messages, epoch);
                }
                turn.append(&restante_wal::Batch::new())
            });
            match passed.flatten() {
                Ok(span) => position = span.end,
                Err(error) => return Reply::at_once(Err(error)),
            }
        }
        for message in &unreadable {
            let cause = found.failure(message.entry.id).cloned().map(Arc::new);
            self.report(&Error::MessageDamaged {
                queue: message.queue.name.to_string(),
                id: message.entry.id,
                cause,
            });
        }
        let none_left = handout.messages.is_empty();
        match (handout.grant.take_if(|_| none_left), asked_for) {
            (Some(grant), Some((queue, id))) if by_id => grant.seat.receive_id(queue, id, ask),
            (Some(grant), _) if !by_id => grant.seat.receive(ask),
            _ => Reply::after(Ok(handout), &self.log, position),
        }
    }

    /// A look changes nothing, so it only shows a message as damaged. One that has left since is left out.
    fn mark_unreadable(&self, messages: &mut Vec<StoredMessage>, found: &Found) {
        let is_held = |message: &StoredMessage| {
            let find = |view: crate::state::View<'_>| view.contents().find(message.entry.id).is_some();
            self.turn(|turn| turn.state().held.view(&message.queue).is_ok_and(find)).unwrap_or(false)
        };
        messages.retain(|message| {
            !message.needs_record() || found.failure(message.entry.id).is_some() || is_held(message)
        });
        for message in messages.iter_mut().filter(|message| message.needs_record()) {
            (message.place, message.entry.rank) = (Place::Parked, DAMAGED);
        }
    }

    /// Reads a slice of the oldest guess into the cache. What fails is met again by whoever wants it.
    fn run_errand(&self, errands: &mut VecDeque<Errand>) {
        let Some(errand) = errands.front_mut() else { return };
        let count = errand
            .ids
            .len()
            .min(GUESS_SLICE_IDS)
            .min((GUESS_SLICE_BYTES / errand.bytes_per_id).max(1) as usize);
        let mut ids: Vec<u64> = errand.ids.drain(..count).collect();
        let (class, need) = (errand.class, Need::Ahead(count as u64 * errand.bytes_per_id));
        errands.pop_front_if(|errand| errand.ids.is_empty());

        let pin = self.pin();
        let Ok(mut core) = self.core() else { return errands.clear() };
        core.cache.retain_missing(&mut ids);
        let locations = core.locations.snapshot();
        drop(core);
        let found = self.read(&locations, &mut ids, class, need);
        drop(pin);
        found.got_round.iter().for_each(|damage| self.report(damage));
        let _: Result<(), Error> = self.turn(|turn| {
            let core = &mut *turn.core;
            found
                .bundles
                .into_iter()
                .for_each(|bundle| core.cache.add_fetched(bundle, &mut core.afterwards.dropped));
        });
    }
}

fn errand_of(guess: Guess) -> Errand {
    let ids: Vec<u64> = match guess.what {
        Guessed::Ids(ids) => ids.collect(),
        Guessed::Entries(ready, from, range) => {
            ready.from(from).skip(range.start).take(range.len()).map(|entry| entry.id).collect()
        }
    };
    Errand { bytes_per_id: (guess.bytes / ids.len().max(1) as u64).max(1), ids, class: guess.class }
}
