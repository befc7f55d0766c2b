//! The commands with which a worker chooses its tubes, and keeps its jobs.

use std::sync::atomic::Ordering::Relaxed;

use super::{Connection, Failure, NOT_FOUND, Outcome};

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

    pub(super) async fn touch(&mut self, id: u64) -> Outcome {
        let token = self.reservations.get(id).ok_or(NOT_FOUND)?.token;
        self.store.renew(token).await?;
        let reservation = self.reservations.take(token).ok_or(NOT_FOUND)?;
        self.reservations.start(reservation);
        self.say("TOUCHED", &[])
    }
}
