//! The commands that end a reservation. Those for different jobs do not depend on each other, so they share a flush.

use restante::{Error, Pending, Settlement, Token};

use super::{Connection, NOT_FOUND, Outcome, let_others_join};
use crate::job;
use crate::wire::End;

#[derive(Clone, Copy)]
pub(super) enum Verdict {
    Delete,
    Release { priority: u32, delay_seconds: u32 },
    Bury { priority: u32 },
}

/// A verdict that the store has yet to confirm.
pub(super) struct Settling {
    verdict: Verdict,
    token: Token,
    settled: Pending<()>,
}

impl Connection<'_> {
    /// Whether a verdict on the job need not wait for the answers to earlier ones.
    pub(super) fn is_free_to_settle(&self, id: u64) -> bool {
        self.reservations.get(id).is_some() && !self.settlings.contains_key(&id)
    }

    /// For a job that is reserved, the answer comes from [`Connection::answer_settlings`].
    pub(super) async fn settle(&mut self, id: u64, verdict: Verdict) -> Outcome {
        let Some(reserved) = self.reservations.get(id) else {
            return self.settle_unreserved(id, verdict).await;
        };
        let settlement = match verdict {
            Verdict::Delete => Settlement::complete(),
            Verdict::Release { priority, delay_seconds } => {
                job::release(priority, delay_seconds, reserved.delay_seconds)
            }
            Verdict::Bury { priority } => job::bury(priority),
        };
        let token = reserved.token;
        self.settlings.insert(id, Settling { verdict, token, settled: self.store.settle(token, settlement) });
        Ok(())
    }

    pub(super) async fn answer_settlings(&mut self) -> Result<(), End> {
        if !self.settlings.is_empty() {
            let_others_join().await;
        }
        for (id, settling) in std::mem::take(&mut self.settlings) {
            if let Err(failure) = self.answer_settling(id, settling).await {
                self.answer_failure(failure)?;
            }
        }
        Ok(())
    }

    async fn answer_settling(&mut self, id: u64, Settling { verdict, token, settled }: Settling) -> Outcome {
        match self.shared.confirm(settled).await {
            Ok(()) => {}
            Err(Error::LockLost { .. }) => {
                self.reservations.take(token);
                return self.settle_unreserved(id, verdict).await;
            }
            // The reservation stays, so the client can try again.
            Err(refusal) => return Err(refusal.into()),
        }
        let reservation = self.reservations.take(token).ok_or(NOT_FOUND)?;
        match verdict {
            Verdict::Delete => self.say_deleted(&reservation.tube).await,
            Verdict::Release { .. } => self.say("RELEASED", &[]),
            Verdict::Bury { .. } => self.say("BURIED", &[]),
        }
    }

    /// Anybody may delete a job that is not reserved, also one whose time has just run out.
    async fn settle_unreserved(&mut self, id: u64, verdict: Verdict) -> Outcome {
        let Verdict::Delete = verdict else { return Err(NOT_FOUND) };
        let (place, ()) = self.with_job(id, |place| place.queue.remove(id)).await?;
        self.say_deleted(place.tube()).await
    }

    async fn say_deleted(&mut self, tube: &str) -> Outcome {
        self.shared.tubes.note_delete(tube).await;
        self.say("DELETED", &[])
    }
}
