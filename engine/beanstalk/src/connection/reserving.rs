//! The commands with which a worker gets jobs. Those that come together share their reads and flushes.

use std::time::Duration;

use futures_util::future::join_all;
use restante::{Delivery, Error, Receive};

use super::{Connection, Counted, Failure, NOT_FOUND, Outcome};
use crate::reservations::Reservation;
use crate::wire::End;

/// What has come of one command.
enum Catch {
    Job(Delivery),
    Nothing(Failure),
    /// The job with this id is too large to be held beside the others, and is taken when its turn comes.
    Later(u64),
}

impl Catch {
    fn job(&self) -> Option<&Delivery> {
        if let Catch::Job(delivery) = self { Some(delivery) } else { None }
    }
}

impl Connection<'_> {
    /// Its answer comes from [`Connection::answer_reserves`].
    pub(super) fn reserve(&mut self, timeout_seconds: Option<u64>) -> Outcome {
        self.count_as_worker();
        self.reserves.push(timeout_seconds.map_or(Duration::MAX, Duration::from_secs));
        Ok(())
    }

    pub(super) async fn answer_reserves(&mut self) -> Result<(), End> {
        let mut timeouts = &std::mem::take(&mut self.reserves)[..];
        while !timeouts.is_empty() {
            let catches = match self.take_jobs(timeouts).await {
                Ok(deliveries) => deliveries.into_iter().map(Catch::Job).collect(),
                Err(failure) => vec![Catch::Nothing(failure)],
            };
            timeouts = &timeouts[catches.len()..];
            self.hand_over(catches).await?;
        }
        Ok(())
    }

    /// One job for the first reserve, and for those behind it any that are there.
    async fn take_jobs(&mut self, timeouts: &[Duration]) -> Outcome<Vec<Delivery>> {
        let at_once = Receive::new().max_bytes(self.shared.share_bytes());
        // A job that is there goes even to a client that has closed its side of the connection.
        let deliveries = self.receiver.receive_batch(timeouts.len(), at_once).await?;
        Ok(if deliveries.is_empty() { vec![self.wait_for_job(timeouts[0]).await?] } else { deliveries })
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
        let ids = std::mem::take(&mut self.claims);
        let Some(bytes_each) = self.shared.share_bytes().checked_div(ids.len() as u64) else { return Ok(()) };
        let outcomes = join_all(ids.iter().map(|id| self.take_job(*id, bytes_each))).await;
        let catches = ids.into_iter().zip(outcomes).map(|(id, outcome)| match outcome {
            Ok(delivery) => Catch::Job(delivery),
            Err(Failure::Store(Error::LimitExceeded { .. })) => Catch::Later(id),
            Err(failure) => Catch::Nothing(failure),
        });
        self.hand_over(catches.collect()).await
    }

    async fn take_job(&self, id: u64, bytes_max: u64) -> Outcome<Delivery> {
        if self.reservations.get(id).is_some_and(Reservation::is_running) {
            return Err(NOT_FOUND);
        }
        let forced = Receive::new().force().max_bytes(bytes_max);
        Ok(self.with_job(id, |place| self.receiver.receive_id(&place.queue, id, forced)).await?.1)
    }

    async fn hand_over(&mut self, catches: Vec<Catch>) -> Result<(), End> {
        // Their time runs already, however long the client takes to read them.
        catches.iter().filter_map(Catch::job).for_each(|delivery| self.note_reservation(delivery));
        let mut catches = catches.into_iter();
        while let Some(catch) = catches.next() {
            if let Err(end) = self.say_catch(catch).await.or_else(|failure| self.answer_failure(failure)) {
                // A worker cannot have died of the jobs that it was never sent.
                catches.as_slice().iter().filter_map(Catch::job).for_each(|unsent| drop(unsent.release()));
                return Err(end);
            }
        }
        tokio::task::coop::consume_budget().await;
        Ok(())
    }

    async fn say_catch(&mut self, catch: Catch) -> Outcome {
        let delivery = match catch {
            Catch::Job(delivery) => delivery,
            Catch::Nothing(failure) => return Err(failure),
            Catch::Later(id) => {
                self.take_job(id, u64::MAX).await.inspect(|job| self.note_reservation(job))?
            }
        };
        self.say_job("RESERVED", &delivery).await?;
        if self.wire.is_output_full() {
            self.wire.flush().await?;
        }
        Ok(())
    }

    fn note_reservation(&mut self, delivery: &Delivery) {
        self.count_as_worker();
        self.reservations.add(delivery);
    }

    fn count_as_worker(&mut self) {
        self.as_worker.get_or_insert_with(|| Counted::among(&self.shared.totals.workers));
    }
}
