//! What a trigger does with one message: the filter, the handler, and the commit of what that did.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use restante_wal::panic_text;

use super::agenda::{self, Next, Shown};
use super::crew::Crew;
use crate::filter::Facts;
use crate::model::entry::Flags;
use crate::{Error, MessageState, Receive, Receiver, Result, StoredMessage, Traffic, Transaction};

impl Crew {
    pub(super) fn attend(&self, worker: usize, id: u64, mut shown: Option<Shown>) -> Next {
        let mut pauses = 0;
        loop {
            let message = shown.take().and_then(Shown::if_fresh);
            let message = message.map_or_else(|| self.queue.peek_id(id).wait(), Ok);
            let error = match message.and_then(|message| self.deal_with(worker, &message)) {
                Ok(next) => return next,
                Err(Error::MessageNotFound { .. }) => return Next::Done,
                Err(Error::MessageLocked { .. }) => return Next::WhenFree,
                Err(Error::Paused { what: Traffic::Deliveries, .. }) => return Next::WhenResumed,
                Err(error) => error,
            };
            let survives = self.survives(&error);
            if survives && matches!(error, Error::MessageDamaged { .. }) {
                return Next::Done;
            }
            // One that retrieves goes on with other messages, which may make room, unless it must keep their
            // order. One that peeks would only fail on those too.
            let goes_on = self.receiver.is_some() && self.options.concurrency > 1;
            if goes_on || !self.rest(agenda::pause(pauses)) {
                return Next::Later;
            }
            pauses += 1;
        }
    }

    fn deal_with(&self, worker: usize, message: &StoredMessage) -> Result<Next> {
        // Any other is shown again when it has become ready.
        let has_its_place = matches!(message.state(), MessageState::Ready | MessageState::Locked)
            || message.entry.flags.has(Flags::HOLDS_UP);
        match &self.receiver {
            _ if !has_its_place || !self.matches(message) => Ok(Next::Done),
            Some(receiver) => self.retrieve(receiver, message.id()),
            None => {
                let commit = |transaction| self.commit_with_progress(worker, transaction);
                self.call(message, self.store.transaction(), commit).map(|_| Next::Done)
            }
        }
    }

    fn matches(&self, message: &StoredMessage) -> bool {
        self.options.filter.as_ref().is_none_or(|filter| {
            let body = filter.reads_the_body().then(|| str::from_utf8(message.body()).ok()).flatten();
            let facts = Facts { metadata: message.metadata.as_deref(), priority: message.priority(), body };
            filter
                .matches(&facts)
                .unwrap_or_else(|failure| self.fail(message, format!("its filter failed: {failure}")))
        })
    }

    fn retrieve(&self, receiver: &Receiver, id: u64) -> Result<Next> {
        let mut receive = Receive::new().lock(Duration::MAX);
        receive.0.only_ready = true;
        let delivery = receiver.receive_id(&self.queue, id, receive).wait()?;
        let mut transaction = self.store.transaction();
        transaction.complete(delivery.token());
        let called = self.call(&delivery, transaction, |transaction| transaction.commit_with(drop).wait());
        if called.inspect_err(|_| drop(delivery.release()))? {
            return Ok(Next::Done);
        }
        match delivery.abandon().wait() {
            Ok(()) | Err(Error::LockLost { .. }) => Ok(Next::Again),
            Err(error) => Err(error),
        }
    }

    /// Runs the handler, commits what it did, and says whether both succeeded. What may pass, such
    /// as a full queue, is no failure of theirs.
    fn call(
        &self,
        message: &StoredMessage,
        mut transaction: Transaction,
        commit: impl FnOnce(Transaction) -> Result<()>,
    ) -> Result<bool> {
        let problem = match catch_unwind(AssertUnwindSafe(|| (self.handler)(message, &mut transaction))) {
            Ok(Ok(())) if transaction.draft().is_empty() => return Ok(true),
            Ok(Ok(())) => match commit(transaction) {
                Ok(()) => return Ok(true),
                Err(error) if error.may_pass() => return Err(error),
                Err(error) => format!("its commit failed: {error}"),
            },
            Ok(Err(error)) => error.to_string(),
            Err(panic) => format!("its handler panicked: {}", panic_text(&*panic)),
        };
        Ok(self.fail(message, problem))
    }

    fn fail(&self, message: &StoredMessage, problem: String) -> bool {
        let trigger = self.name().to_owned();
        self.store.handle.report(&Error::TriggerFailed { trigger, id: message.id(), problem });
        false
    }
}
