//! A receiver's hold on a session. Like a lock it runs on the steady clock, and no restart keeps it.

use std::sync::Arc;

use bytes::Bytes;

use super::Urgency;
use super::handout::{Extra, Handout};
use super::receivers::{Ask, Part, Seat};
use super::reply::Reply;
use super::turn::Turn;
use crate::model::cause::Cause;
use crate::model::error::{Error, Result};
use crate::model::queue::{QueueId, QueueRef};
use crate::model::time::{Lease, Millis};
use crate::rules::fate::Ending;
use crate::rules::{keys, receive, sessions};

pub(crate) struct Tenancy {
    pub(super) name: Arc<str>,
    lease: Lease,
    deadline: Millis,
}

impl Seat {
    pub(crate) fn accept(self: &Arc<Seat>, name: Arc<str>, ask: Ask) -> Reply<Handout> {
        self.call(Urgency::InOrder, move |turn, _, number| {
            let queue = turn.queue_of(number);
            let owner = sessions::check_has_sessions(turn.state(), queue)
                .map(|_| turn.state().sessions(queue.id)?.owner(&name));
            match owner {
                Ok(None) => Reply::at_once(Ok(turn.move_in(number, name, ask))),
                Ok(Some(owner)) => {
                    let holder = turn.core.receivers[owner as usize].holder.name.to_string();
                    Reply::at_once(Err(Error::SessionLocked { session: name.to_string(), holder }))
                }
                Err(refusal) => turn.reply(Err(refusal)),
            }
        })
    }

    pub(crate) fn renew_session(self: &Arc<Seat>) -> Reply<()> {
        self.call(Urgency::Settlement, |turn, _, number| {
            turn.start_session_lock(number);
            Reply::at_once(Ok(()))
        })
    }

    pub(crate) fn value(self: &Arc<Seat>, key: Bytes) -> Reply<Option<Bytes>> {
        self.call(Urgency::InOrder, move |turn, _, number| {
            let (held, queue) = (&turn.state().held, turn.queue_of(number));
            turn.reply(held.view(queue).map(|_| keys::get(held, queue.id, &key)))
        })
    }
}

impl Turn<'_> {
    fn queue_of(&self, number: u32) -> &QueueRef {
        &self.core.receivers[number as usize].watched[0]
    }

    /// The session that a receiver holds in that queue.
    pub(super) fn session_of(&self, number: u32, queue: QueueId) -> Option<Arc<str>> {
        let Part::Session(tenancy) = &self.core.receivers[number as usize].part else { return None };
        (self.queue_of(number).id == queue).then(|| Arc::clone(&tenancy.name))
    }

    pub(super) fn try_accept(&mut self, number: u32, ask: Ask) -> Option<Reply<Handout>> {
        let view = sessions::check_has_sessions(self.state(), self.queue_of(number));
        let name = view.map(|view| sessions::next_free(self.state(), view, self.now).cloned()).transpose()?;
        let accepted = name.map(|name| self.move_in(number, name, ask));
        // It shows only that a message of the session is there, so settlements need not be durable.
        let position = self.core.stored.max(self.core.returned.1);
        Some(if accepted.is_ok() {
            Reply::after(accepted, &self.driver.log, position)
        } else {
            self.reply(accepted)
        })
    }

    fn move_in(&mut self, number: u32, name: Arc<str>, ask: Ask) -> Handout {
        let queue = self.queue_of(number).id;
        let of_queue = || {
            self.state()
                .held
                .families
                .view(queue)
                .map_or(Lease::UNLIMITED, |view| Lease::new(view.options().lock))
        };
        let tenancy = Tenancy { name: Arc::clone(&name), lease: ask.lease.or(of_queue), deadline: 0 };
        self.core.receivers[number as usize].part = Part::Session(tenancy);
        self.core.state.set_session_owner(queue, &name, Some(number));
        self.start_session_lock(number);
        let mut handout = Handout::default();
        handout.extra = Extra::Session(name);
        handout
    }

    fn start_session_lock(&mut self, number: u32) {
        let core = &mut *self.core;
        let Part::Session(tenancy) = &mut core.receivers[number as usize].part else { return };
        let deadline = receive::deadline(tenancy.lease, self.now);
        core.session_deadlines.remove(&(std::mem::replace(&mut tenancy.deadline, deadline), number));
        core.session_deadlines.insert((deadline, number));
        if deadline < core.timer_due.steady {
            self.ring_timer();
        }
    }

    pub(super) fn free_session(&mut self, number: u32) {
        let core = &mut *self.core;
        let receiver = &core.receivers[number as usize];
        if let Part::Session(tenancy) = &receiver.part {
            core.session_deadlines.remove(&(tenancy.deadline, number));
            core.state.set_session_owner(receiver.watched[0].id, &tenancy.name, None);
        }
    }

    #[inline]
    pub(super) fn end_lapsed_sessions(&mut self) {
        while let Some(&(_, number)) =
            self.core.session_deadlines.first().filter(|(deadline, _)| *deadline <= self.now.steady)
        {
            let session = self.session_of(number, self.queue_of(number).id).unwrap_or_default().to_string();
            self.end_receiver(number, Ending::failed(Cause::LockExpired), Error::SessionLost { session });
            // What follows in this turn may show the messages that have gone back.
            let _ = self.append(&restante_wal::Batch::new());
        }
    }

    /// Refuses a commit that changes the state of a session which is no longer held.
    pub(super) fn check_is_held(&mut self, seat: &Seat) -> Result<()> {
        self.end_lapsed_sessions();
        let number = seat.number.clone()?;
        self.core.receivers[number as usize].ended.as_deref().cloned().map_or(Ok(()), Err)?;
        self.state().held.view(self.queue_of(number)).map(drop)
    }
}
