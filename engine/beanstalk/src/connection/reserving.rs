//! The commands with which a worker gets jobs. Those that come together share their reads and flushes.

use std::time::Duration;

use futures_util::future::join_all;
use restante::{Delivery, Receive};

use super::{Connection, Counted, Failure, NOT_FOUND, Outcome};
use crate::reservations::Reservation;
use crate::wire::End;

/// More would gain little, since these already share a flush.
const CLAIMS_AT_ONCE_MAX: u64 = 256;

impl Connection<'_> {
    /// Its answer comes from [`Connection::answer_reserves`].
    pub(super) fn reserve(&mut self, timeout_seconds: Option<u64>) -> Outcome {
        self.count_as_worker();
        self.reserves.push_back(timeout_seconds.map_or(Duration::MAX, Duration::from_secs));
        Ok(())
    }

    pub(super) async fn answer_reserves(&mut self) -> Result<(), End> {
        while let Some(&timeout) = self.reserves.front() {
            let outcomes = match self.take_jobs(timeout).await {
                Ok(deliveries) => deliveries.into_iter().map(Ok).collect(),
                Err(failure) => vec![Err(failure)],
            };
            self.reserves.drain(..outcomes.len());
            self.hand_over(outcomes).await?;
        }
        Ok(())
    }

    /// One job for the first reserve, and for those behind it any that are there.
    async fn take_jobs(&mut self, timeout: Duration) -> Outcome<Vec<Delivery>> {
        let at_once = Receive::new().max_bytes(self.shared.share_bytes());
        // A job that is there goes even to a client that has closed its side of the connection.
        let deliveries = self.receiver.receive_batch(self.reserves.len(), at_once).await?;
        Ok(if deliveries.is_empty() { vec![self.wait_for_job(timeout).await?] } else { deliveries })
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

    /// A `reserve-job`. Its answer comes from [`Connection::answer_claims`].
    pub(super) fn claim(&mut self, id: u64) -> Outcome {
        self.claims.insert(id);
        Ok(())
    }

    pub(super) async fn answer_claims(&mut self) -> Result<(), End> {
        if self.claims.is_empty() {
            return Ok(());
        }
        // A job's size is known only once it is read, so each counts as the largest that can be put.
        let at_once = self.shared.share_bytes() / u64::from(self.shared.job_bytes_max.max(1));
        let claims = Vec::from_iter(std::mem::take(&mut self.claims));
        for ids in claims.chunks(at_once.clamp(1, CLAIMS_AT_ONCE_MAX) as usize) {
            let outcomes = join_all(ids.iter().map(|id| self.take_job(*id))).await;
            self.hand_over(outcomes).await?;
        }
        Ok(())
    }

    async fn take_job(&self, id: u64) -> Outcome<Delivery> {
        if self.reservations.get(id).is_some_and(Reservation::is_running) {
            return Err(NOT_FOUND);
        }
        let forced = Receive::new().force();
        Ok(self.with_job(id, |place| self.receiver.receive_id(&place.queue, id, forced)).await?.1)
    }

    async fn hand_over(&mut self, outcomes: Vec<Outcome<Delivery>>) -> Result<(), End> {
        // Their time runs already, however long the client takes to read them.
        for delivery in outcomes.iter().flatten() {
            self.count_as_worker();
            self.reservations.add(delivery);
        }
        for outcome in outcomes {
            let said = match outcome {
                Ok(delivery) => self.say_job("RESERVED", &delivery).await,
                Err(failure) => Err(failure),
            };
            said.or_else(|failure| self.answer_failure(failure))?;
            if self.wire.is_output_full() {
                self.wire.flush().await?;
            }
        }
        tokio::task::coop::consume_budget().await;
        Ok(())
    }

    fn count_as_worker(&mut self) {
        self.as_worker.get_or_insert_with(|| Counted::among(&self.shared.totals.workers));
    }
}
