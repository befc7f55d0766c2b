//! A queue: sending to it, looking into it, and managing it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::StoredMessage;
use crate::driver::handout::Handout;
use crate::driver::receivers::Seat;
use crate::driver::send::Parcel;
use crate::driver::{Handle, Urgency};
use crate::model::queue::{Definition, QueueRef, Role};
use crate::model::time::{self, Millis};
use crate::rules::{Step, browse, queues, receive, redrive, stats};
use crate::{
    Browse, Message, Page, Pending, QueueOptions, QueueStats, Receiver, ReceiverStats, Redrive, Result, Sent,
};

/// A queue of a [`Store`](crate::Store). It delivers by priority, highest first, and then by arrival.
///
/// It is cheap to clone and can be shared between threads. Once the queue is deleted the handle is
/// of no more use, even if another queue takes the name.
#[derive(Clone)]
pub struct Queue {
    pub(super) handle: Arc<Handle>,
    pub(super) queue: QueueRef,
}

impl Queue {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.queue.name
    }

    /// Sends a message. Unless it is express, it survives a power cut once this is confirmed.
    #[inline]
    pub fn send(&self, message: Message) -> Pending<Sent> {
        self.send_all(&[message], |id, _| Sent { id })
    }

    /// Sends up to 65,536 messages of up to 256 MiB together, all or none. They get consecutive ids.
    #[inline]
    pub fn send_batch(&self, messages: impl IntoIterator<Item = Message>) -> Pending<Vec<Sent>> {
        let messages: Vec<Message> = messages.into_iter().collect();
        self.send_all(&messages, |first_id, count| {
            (first_id..first_id + count).map(|id| Sent { id }).collect()
        })
    }

    #[inline]
    fn send_all<T: Send + 'static>(&self, messages: &[Message], answer: fn(u64, u64) -> T) -> Pending<T> {
        match Parcel::new(messages, self.handle.settings.message_bytes_max) {
            Ok(parcel) => Pending::new(self.handle.send(&self.queue, parcel, answer)),
            Err(refusal) => Pending::refused(refusal),
        }
    }

    /// A receiver that watches this queue. The store shows its name, of 1 to 255 bytes, with its locks.
    pub fn receiver(&self, name: &str) -> Receiver {
        Receiver { seat: Seat::new(&self.handle, name, vec![self.queue.clone()]) }
    }

    /// The open receivers that watch this queue or hold locks in it.
    pub fn receivers(&self) -> Result<Vec<ReceiverStats>> {
        self.handle.turn(|turn| turn.receivers_of(&self.queue))?
    }

    /// The next message to be delivered, past any that are damaged. It stays as it is.
    pub fn peek(&self) -> Pending<Option<StoredMessage>> {
        Pending::messages(self.handle.peek(&self.queue, browse::Bookmark::default()), first_intact)
    }

    /// The message with that id, in whatever state. It stays as it is.
    pub fn peek_id(&self, id: u64) -> Pending<StoredMessage> {
        let shown = self.handle.call(Urgency::InOrder, &self.queue, move |turn, queue| {
            turn.show(browse::by_id(&turn.state().held, queue, id).map(|message| (vec![message], None)))
        });
        let queue = self.queue.clone();
        Pending::mapped(shown, move |handout| {
            first_intact(handout)?.ok_or_else(|| queue.message_not_found(id))
        })
    }

    /// A page of the messages, in one state or in all. They stay as they are.
    pub fn browse(&self, browse: Browse) -> Pending<Page> {
        let shown = self.handle.call(Urgency::InOrder, &self.queue, move |turn, queue| {
            turn.show(browse::page(&turn.state().held, queue, (browse.state, browse.from), browse.budget))
        });
        Pending::mapped(shown, move |handout| Page::of(handout, browse))
    }

    /// Discards the message with that id, unless a receiver holds it. It is counted as removed.
    pub fn remove(&self, id: u64) -> Pending<()> {
        self.command(move |step, queue| receive::remove(step, queue, id))
    }

    /// Makes a scheduled or deferred message ready now.
    ///
    /// A damaged one gets another chance, for when the drive or the file has been mended. If it is
    /// still bad, the receive that meets it sets it aside again.
    pub fn make_ready(&self, id: u64) -> Pending<()> {
        self.command(move |step, queue| receive::make_ready(step, queue, id))
    }

    /// Where its messages go when their last delivery has failed, or a receiver dead-letters them.
    pub fn dead_letters(&self) -> Queue {
        self.member(Role::DeadLetters)
    }

    /// Where its messages go when they cannot be forwarded.
    pub fn transfer_dead_letters(&self) -> Queue {
        self.member(Role::TransferDeadLetters)
    }

    /// Where its messages go when a receiver removes them, if [`QueueOptions::journal`] is on.
    pub fn journal(&self) -> Queue {
        self.member(Role::Journal)
    }

    /// Moves messages out of this dead-letter queue, back to where they came from or on to another
    /// queue, and gives their number. Each moves atomically, and starts again at its first delivery.
    ///
    /// Later calls go on while thousands are moved. Only a purge or delete of this queue, or of the
    /// one that it belongs to, waits for the end.
    pub fn redrive(&self, redrive: Redrive) -> Pending<u64> {
        Pending::new(self.handle.call(Urgency::InOrder, &self.queue, |turn, queue| {
            let mut job = redrive::Job::new(queue.clone(), redrive.0);
            turn.start_job(queue.id, move |step| match step {
                Ok(mut step) => job.advance(&mut step),
                Err(no_room) => job.give_up(no_room),
            })
        }))
    }

    /// Its options. A dead-letter queue or journal gives those of its queue.
    pub fn options(&self) -> Result<QueueOptions> {
        self.handle.turn(|turn| Ok(turn.state().held.view(&self.queue)?.options().clone()))?
    }

    /// Replaces its options. The messages that it holds stay, whatever the new quota.
    pub fn set_options(&self, options: QueueOptions) -> Pending<()> {
        self.redefine(|definition, _| definition.options = options)
    }

    /// Refuses sends for that long, or with `Duration::MAX` until they are resumed.
    pub fn pause_sends(&self, duration: Duration) -> Pending<()> {
        self.redefine(move |definition, now| definition.sends_paused_until = pause_end(now, duration))
    }

    /// Ends a pause of sends.
    pub fn resume_sends(&self) -> Pending<()> {
        self.pause_sends(Duration::ZERO)
    }

    /// Delivers nothing for that long, or with `Duration::MAX` until deliveries are resumed.
    pub fn pause_deliveries(&self, duration: Duration) -> Pending<()> {
        self.redefine(move |definition, now| definition.deliveries_paused_until = pause_end(now, duration))
    }

    /// Ends a pause of deliveries.
    pub fn resume_deliveries(&self) -> Pending<()> {
        self.pause_deliveries(Duration::ZERO)
    }

    /// Discards all its messages, locked ones too, and gives their number. It takes no longer for many.
    pub fn purge(&self) -> Pending<u64> {
        self.run(Urgency::Discard(self.queue.id), queues::purge)
    }

    /// Deletes it with its dead letters and its journal, and gives the number of messages that went.
    pub fn delete(&self) -> Pending<u64> {
        self.run(Urgency::Discard(self.queue.id), |step, queue| queues::delete(step, queue, false))
    }

    /// Deletes it, unless it, its dead-letter queues or its journal hold a message.
    pub fn delete_if_empty(&self) -> Pending<()> {
        self.run(Urgency::Discard(self.queue.id), |step, queue| queues::delete(step, queue, true).map(drop))
    }

    /// Figures about it.
    pub fn stats(&self) -> Pending<QueueStats> {
        self.command(|step, queue| Ok(stats::of_queue(step.state.held.view(queue)?, step.now)))
    }

    pub(super) fn member(&self, role: Role) -> Queue {
        let family = Role::parse(self.name()).0.into();
        let queue = QueueRef { id: self.queue.id.with(role), name: role.name_in(&family) };
        Queue { handle: Arc::clone(&self.handle), queue }
    }

    fn redefine(&self, change: impl FnOnce(&mut Definition, Millis) + Send + 'static) -> Pending<()> {
        self.command(|step, queue| {
            let now = step.now.wall;
            queues::redefine(step, queue, |definition| change(definition, now))
        })
    }

    fn command<T: Send + 'static>(
        &self,
        rule: impl FnOnce(&mut Step<'_>, &QueueRef) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        self.run(Urgency::InOrder, rule)
    }

    fn run<T: Send + 'static>(
        &self,
        urgency: Urgency,
        rule: impl FnOnce(&mut Step<'_>, &QueueRef) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        Pending::new(self.handle.call(urgency, &self.queue, |turn, queue| {
            let result = rule(&mut turn.step(), queue);
            turn.reply(result)
        }))
    }
}

fn pause_end(now: Millis, duration: Duration) -> Millis {
    if duration.is_zero() { 0 } else { time::after(now, time::millis(duration)) }
}

fn first_intact(mut handout: Handout) -> Result<Option<StoredMessage>> {
    if let Some(damaged) = handout.messages.iter().find(|message| message.record.is_empty()) {
        return Err(damaged.queue.message_damaged(damaged.entry.id));
    }
    handout.hand_over()?;
    Ok(handout.messages.pop())
}

impl fmt::Debug for Queue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Queue").field(&self.name()).finish()
    }
}
