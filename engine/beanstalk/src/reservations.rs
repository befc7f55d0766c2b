//! The jobs that one connection has reserved. The store ends their locks; this only knows when it will.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use restante::{Delivery, Token};

use crate::job;

/// In a job's last second its worker is not made to wait for another.
const SAFETY_MARGIN: Duration = Duration::from_secs(1);
/// The store's deadline differs a little from ours, and decides.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct Reservation {
    pub(crate) token: Token,
    pub(crate) tube: Box<str>,
    pub(crate) delay_seconds: u32,
    time_to_run: Duration,
    deadline: Instant,
}

impl Reservation {
    pub(crate) fn is_running(&self) -> bool {
        Instant::now() < self.deadline
    }
}

#[derive(Default)]
pub(crate) struct Reservations {
    /// An id has several only if they are a topic's copies, from different tubes.
    by_id: HashMap<u64, Vec<Reservation>>,
    by_deadline: BTreeSet<(Instant, Token)>,
}

impl Reservations {
    pub(crate) fn add(&mut self, delivery: &Delivery) {
        let mut namesakes = self.by_id.get(&delivery.id()).into_iter().flatten();
        if let Some(lapsed) = namesakes.find(|earlier| *earlier.tube == *delivery.queue()) {
            self.take(lapsed.token);
        }
        self.start(Reservation {
            token: delivery.token(),
            tube: delivery.queue().into(),
            delay_seconds: job::delay_seconds(delivery),
            time_to_run: delivery.lock_duration().min(job::seconds(u32::MAX)),
            deadline: Instant::now(),
        });
    }

    /// Has its time to run count from now.
    pub(crate) fn start(&mut self, mut reservation: Reservation) {
        let (id, now) = (reservation.token.id(), Instant::now());
        while let Some(&(_, lapsed)) =
            self.by_deadline.first().filter(|(end, _)| *end + FORGOTTEN_AFTER < now)
        {
            self.take(lapsed);
        }
        reservation.deadline = now + reservation.time_to_run;
        self.by_deadline.insert((reservation.deadline, reservation.token));
        self.by_id.entry(id).or_insert_with(|| Vec::with_capacity(1)).push(reservation);
    }

    /// The one that has gone longest without a touch.
    pub(crate) fn get(&self, id: u64) -> Option<&Reservation> {
        self.by_id.get(&id)?.first()
    }

    pub(crate) fn take(&mut self, token: Token) -> Option<Reservation> {
        let namesakes = self.by_id.get_mut(&token.id())?;
        let reservation =
            namesakes.remove(namesakes.iter().position(|reservation| reservation.token == token)?);
        if namesakes.is_empty() {
            self.by_id.remove(&token.id());
        }
        self.by_deadline.remove(&(reservation.deadline, token));
        Some(reservation)
    }

    /// How long until the safety margin of a job that is still running begins.
    pub(crate) fn time_to_margin(&self) -> Option<Duration> {
        let now = Instant::now();
        let deadline = &self.by_deadline.range((now, Token::from_bytes([0; 32]))..).next()?.0;
        Some((*deadline - now).saturating_sub(SAFETY_MARGIN))
    }
}
