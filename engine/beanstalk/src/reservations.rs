//! The jobs that one connection has reserved. The store ends their locks; this only knows when it will.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use restante::{Delivery, Token};

use crate::job;

/// In a job's last second its worker is not made to wait for another.
const SAFETY_MARGIN: Duration = Duration::from_secs(1);
/// The store's deadline is a little later than ours, and decides.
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
    by_id: HashMap<u64, Reservation>,
    by_deadline: BTreeSet<(Instant, u64)>,
}

impl Reservations {
    pub(crate) fn add(&mut self, delivery: &Delivery) {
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
        self.take(id);
        while let Some(&(_, lapsed)) =
            self.by_deadline.first().filter(|(end, _)| *end + FORGOTTEN_AFTER < now)
        {
            self.take(lapsed);
        }
        reservation.deadline = now + reservation.time_to_run;
        self.by_deadline.insert((reservation.deadline, id));
        self.by_id.insert(id, reservation);
    }

    pub(crate) fn get(&self, id: u64) -> Option<&Reservation> {
        self.by_id.get(&id)
    }

    pub(crate) fn take(&mut self, id: u64) -> Option<Reservation> {
        let reservation = self.by_id.remove(&id)?;
        self.by_deadline.remove(&(reservation.deadline, id));
        Some(reservation)
    }

    /// How long until the safety margin of a job that is still running begins.
    pub(crate) fn time_to_margin(&self) -> Option<Duration> {
        let now = Instant::now();
        let (deadline, _) = self.by_deadline.range((now, 0)..).next()?;
        Some((*deadline - now).saturating_sub(SAFETY_MARGIN))
    }
}
