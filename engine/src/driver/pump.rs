//! The thread that passes on the messages which rest in a topic, or in a queue that forwards: those
//! that have become due, were redriven, or were there before. Their filters need a read of the disk.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::reply::Reply;
use super::sync::Parker;
use super::timer::BREATH;
use super::{Driver, Urgency};
use crate::model::entry::{MessageState, Place};
use crate::model::error::{Error, Result};
use crate::model::queue::QueueId;
use crate::model::stored::StoredMessage;
use crate::rules::browse::{self, Bookmark};
use crate::rules::relay::{self, Dispatch};
use crate::rules::select::Budget;

const SLICE: Budget = Budget { messages: 256, bytes: 8 << 20 };
const SLICE_COPIES: usize = 8192;
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

impl Driver {
    pub(super) fn run_pump(&self, parker: &Parker) {
        let mut last = QueueId::STORE;
        while !self.closing.load(Ordering::Acquire) {
            match self.pump_once(&mut last) {
                Ok(true) => std::thread::sleep(BREATH),
                Ok(false) => parker.park(),
                Err(Error::Closed | Error::Stopped { .. } | Error::Unconfirmed { .. }) => return,
                Err(error) => {
                    self.report(&error);
                    parker.park_timeout(RETRY_INTERVAL);
                }
            }
        }
    }

    /// Passes on a slice from the queue whose turn it is after `last`. Says whether there was one.
    pub(super) fn pump_once(&self, last: &mut QueueId) -> Result<bool> {
        let Some((queue, messages, mut dispatch)) = self.next_to_pass_on(last)? else { return Ok(false) };
        let damaged = messages.iter().filter(|message| message.place != Place::Ready);
        damaged.for_each(|message| self.report(&message.queue.message_damaged(message.id())));
        let passed = self.call(Urgency::Settlement, &(), move |turn, ()| {
            relay::pass_on_waiting(&mut turn.step(), queue, &messages, &mut dispatch);
            turn.later(move |_| drop((messages, dispatch)));
            Reply::at_once(Ok(true))
        });
        // Without threads nobody would serve a call that waits in line.
        if self.settings.background || !matches!(passed, Reply::Later(_)) { passed.wait() } else { Ok(false) }
    }

    /// Reads that slice, and runs its filters.
    pub(super) fn next_to_pass_on(
        &self,
        last: &mut QueueId,
    ) -> Result<Option<(QueueId, Vec<StoredMessage>, Dispatch)>> {
        let shown = self.turn(|turn| {
            let backlogged = &turn.core.state.relays.backlogged;
            let next = backlogged.range(QueueId(last.0 + 1)..).next().or(backlogged.first());
            let view = next.and_then(|queue| turn.core.state.held.families.view(*queue));
            let queue = view.map(|view| view.reference());
            turn.core.is_pumping = queue.is_some();
            let (queue, from) = (queue?, (Some(MessageState::Ready), Bookmark::default()));
            let router = turn.core.state.relays.router(queue.id).cloned();
            Some((queue.id, router, turn.show(browse::page(&turn.state().held, &queue, from, SLICE))))
        });
        let Some((queue, router, handout)) = shown? else { return Ok(None) };
        *last = queue;
        let mut handout = handout.wait()?;
        handout.hand_over()?;
        let mut messages = std::mem::take(&mut handout.messages);
        let mut dispatch = Dispatch::new(
            messages.iter_mut().map(|message| (message.metadata.take(), message.priority())).collect(),
            None,
        );
        if let Some(router) = router {
            let mut copies = 0;
            let fits = |index: &usize| {
                let before = copies;
                copies += dispatch.route(queue, &router, *index).len();
                before < SLICE_COPIES
            };
            messages.truncate((0..messages.len()).take_while(fits).count());
        }
        Ok(Some((queue, messages, dispatch)))
    }
}
