//! The commands with which a worker gets jobs and keeps them.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use restante::{Delivery, Receive};

use super::{Connection, Counted, Failure, NOT_FOUND, Outcome};
use crate::reservations::Reservation;
use crate::wire::End;

impl Connection<'_> {
    pub(super) async fn watch(&mut self, name: &str) -> Outcome {
        if !self.watched.contains_key(name) {
            // Each reserve would fail, whatever else is watched.
            let uses_sessions = || {
                self.store.queue(name).and_then(|queue| queue.options()).is_ok_and(|options| options.sessions)
            };
            if self.store.topic(name).is_ok() || uses_sessions() {
                return Err(Failure::Refused("BAD_FORMAT"));
            }
            let tube = self.enter(name).await?;
            tube.counts.watching.fetch_add(1, Relaxed);
            let watched = self.receiver.watch(&tube.queue);
            self.watched.insert(name.to_owned(), tube);
            watched?;
        }
        self.say("WATCHING", &[self.watched.len() as u64])
    }

    pub(super) async fn ignore(&mut self, name: &str) -> Outcome {
        if self.watched.len() == 1 && self.watched.contains_key(name) {
            return Err(Failure::Refused("NOT_IGNORED"));
        } else if let Some(tube) = self.watched.swap_remove(name) {
            tube.counts.watching.fetch_sub(1, Relaxed);
            let unwatched = self.receiver.unwatch(&tube.queue);
            self.shared.tubes.leave(tube).await;
            unwatched?;
        }
        self.say("WATCHING", &[self.watched.len() as u64])
    }

    pub(super) async fn reserve(&mut self, timeout_seconds: Option<u64>) -> Outcome {
        self.as_worker.get_or_insert_with(|| Counted::among(&self.shared.totals.workers));
        // A job that is there goes even to a client that has closed its side of the connection.
        let delivery = match self.receiver.receive(Receive::new()).await? {
            Some(delivery) => delivery,
            None => self.wait_for_job(timeout_seconds.map_or(Duration::MAX, Duration::from_secs)).await?,
        };
        self.hand_over(&delivery).await
    }

    async fn wait_for_job(&mut self, timeout: Duration) -> Outcome<Delivery> {
        let (wait, word) = match self.reservations.time_to_margin() {
            Some(margin) if margin <= timeout => (margin, "DEADLINE_SOON"),
            _ => (timeout, "TIMED_OUT"),
        };
        if wait.is_zero() {
            return Err(Failure::Refused(word));
        }
        self.wire.flush().await?;
        let receive = self.receiver.receive(wait);
        let counts =
            self.watched.values().map(|tube| &tube.counts.waiting).chain([&self.shared.totals.waiting]);
        let _waiting = Vec::from_iter(counts.map(Counted::among));
        tokio::select! {
            biased;
            delivery = receive => delivery?.ok_or(Failure::Refused(word)),
            end = self.wire.end() => Err(if end == End::HungUp { Failure::Refused("TIMED_OUT") } else { end.into() }),
        }
    }

    pub(super) async fn reserve_job(&mut self, id: u64) -> Outcome {
        if self.reservations.get(id).is_some_and(Reservation::is_running) {
            return Err(NOT_FOUND);
        }
        let (_, delivery) = self
            .with_job(id, |place| self.receiver.receive_id(&place.queue, id, Receive::new().force()))
            .await?;
        self.as_worker.get_or_insert_with(|| Counted::among(&self.shared.totals.workers));
        self.hand_over(&delivery).await
    }

    async fn hand_over(&mut self, delivery: &Delivery) -> Outcome {
        self.reservations.add(delivery);
        self.say_job("RESERVED", delivery).await
    }

    pub(super) async fn touch(&mut self, id: u64) -> Outcome {
        let token = self.reservations.get(id).ok_or(NOT_FOUND)?.token;
        self.store.renew(token).await?;
        let reservation = self.reservations.take(token).ok_or(NOT_FOUND)?;
        self.reservations.start(reservation);
        self.say("TOUCHED", &[])
    }
}
