//! A queue: sending to it, looking into it, and managing it.

use std::fmt;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use crate::driver::handout::Handout;
use crate::driver::parcel::Parcel;
use crate::driver::receivers::{Part, Seat};
use crate::driver::send::Posted;
use crate::driver::turn::Turn;
use crate::driver::{Handle, Urgency};
use crate::model::queue::{Address, Definition, QueueRef, Role, pause_end};
use crate::model::time::{self, Millis, Now};
use crate::rules::{SLICE_ENTRIES, Step, browse, queues, receive, redrive, stats};
use crate::{
    Browse, Message, Page, Pending, QueueOptions, QueueStats, Receiver, ReceiverStats, Redrive, Result, Sent,
    Store, StoredMessage,
};

/// A queue of a [`Store`]. It delivers by priority, highest first, and then by arrival.
///
/// It is cheap to clone and can be shared between threads. Once the queue is deleted the handle is
/// of no more use, even if another queue takes the name.
///
/// ```
/// # use restante::*;
/// # let folder = tempfile::tempdir()?;
/// # let store = Store::open(folder.path())?;
/// # let orders = store.create_queue("orders", QueueOptions::new()).wait()?;
/// let orders = store.queue("orders")?;
/// orders.send_batch([Message::new("tea"), Message::new("fire").priority(9)]).wait()?;
/// assert_eq!(orders.peek().wait()?.expect("two were sent").body(), "fire");
/// assert_eq!(orders.purge().wait()?, 2);
/// # Ok::<_, Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Queue {
    pub(super) handle: Arc<Handle>,
    pub(super) address: Address,
}

impl Queue {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.address.queue.name
    }

    /// The name of the queue that it is a dead-letter queue or journal of. That is empty for the store's own.
    pub fn belongs_to(&self) -> Option<&str> {
        (!self.address.queue.id.is_main()).then(|| Role::parse(self.name()).0)
    }

    /// Sends a message. Unless it is express, it survives a power cut once this is confirmed.
    #[inline]
    pub fn send(&self, message: Message) -> Pending<Sent> {
        Pending::new(self.handle.send(&self.address, self.parcel(&[message]), Posted::one))
    }

    /// Sends up to 65,536 messages of up to 256 MiB together, all or none. Those that are no
    /// duplicates get consecutive ids.
    #[inline]
    pub fn send_batch(&self, messages: impl IntoIterator<Item = Message>) -> Pending<Vec<Sent>> {
        let messages: Vec<Message> = messages.into_iter().collect();
        Pending::new(self.handle.send(&self.address, self.parcel(&messages), Posted::all))
    }

    /// The same, but a refusal is neither counted nor traced. It is for a caller that then tries the
    /// messages in parts, so that only the one which is at fault goes on record.
    pub fn offer_batch(&self, messages: &[Message]) -> Pending<Vec<Sent>> {
        let mut parcel = self.parcel(messages);
        parcel.is_offer = true;
        Pending::new(self.handle.send(&self.address, parcel, Posted::all))
    }

    #[inline]
    fn parcel(&self, messages: &[Message]) -> Parcel {
        Parcel::new(messages, self.address.remote.as_ref(), self.handle.settings.message_bytes_max)
    }

    /// The same queue under a name for traces. See [`Store::acting_as`].
    #[must_use]
    pub fn acting_as(&self, name: &str) -> Queue {
        let address = Address { by: super::store::actor(name), ..self.address.clone() };
        Queue { handle: Arc::clone(&self.handle), address }
    }

    /// A receiver that watches this queue. The store shows its name, of 1 to 255 bytes, with its locks.
    pub fn receiver(&self, name: &str) -> Receiver {
        Receiver { seat: Seat::new(&self.handle, name, Some(self.address.queue.clone()), Part::Plain) }
    }

    /// The open receivers that watch this queue or hold locks in it.
    pub fn receivers(&self) -> Result<Vec<ReceiverStats>> {
        self.handle.turn(|turn| turn.receivers_of(&self.address.queue))?
    }

    /// The next message to be delivered, past any that are damaged. It stays as it is.
    pub fn peek(&self) -> Pending<Option<StoredMessage>> {
        Pending::messages(self.handle.peek(&self.address.queue, browse::Bookmark::default()), first_intact)
    }

    /// The message with that id, in whatever state. It stays as it is.
    pub fn peek_id(&self, id: u64) -> Pending<StoredMessage> {
        let shown = self.handle.call(Urgency::Look, &self.address.queue, move |turn, queue| {
            turn.show(browse::by_id(&turn.state().held, queue, id).map(|message| (vec![message], None)))
        });
        let queue = self.address.queue.clone();
        Pending::mapped(shown, move |handout| {
            first_intact(handout)?.ok_or_else(|| queue.message_not_found(id))
        })
    }

    /// A page of the messages, in one state or in all. They stay as they are.
    pub fn browse(&self, browse: Browse) -> Pending<Page> {
        let shown = self.handle.call(Urgency::Look, &self.address.queue, move |turn, queue| {
            turn.show(browse::page(&turn.state().held, queue, (browse.state, browse.from), browse.budget))
        });
        Pending::mapped(shown, move |handout| Page::of(handout, browse))
    }

    /// Discards the message with that id, which cancels a scheduled one, unless a receiver holds it. It is counted as removed.
    pub fn remove(&self, id: u64) -> Pending<()> {
        self.command(move |step, queue| receive::remove(step, queue, id))
    }

    /// Makes a scheduled or deferred message ready now. Gives `false` if it was ready already.
    ///
    /// A damaged one gets another chance, for when the drive or the file has been mended. If it is
    /// still bad, the receive that meets it sets it aside again.
    pub fn make_ready(&self, id: u64) -> Pending<bool> {
        self.command(move |step, queue| receive::make_ready(step, queue, id))
    }

    /// Makes up to `count` scheduled messages ready now, the earliest first, and gives their number.
    /// Later calls go on meanwhile, as in a [`redrive`](Queue::redrive).
    pub fn make_first_ready(&self, count: u64) -> Pending<u64> {
        let (queue, mut done) = (self.address.queue.clone(), 0);
        self.in_slices(move |step, room| {
            match room.and_then(|()| receive::make_first_ready(step, &queue, count - done)) {
                Ok(made) if made < SLICE_ENTRIES as u64 => Poll::Ready(Ok(done + made)),
                Ok(made) => {
                    done += made;
                    Poll::Pending
                }
                Err(error) => Poll::Ready(Err(error.after(done))),
            }
        })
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
    /// queue, and gives their number. Each moves atomically, and starts again at its first delivery
    /// and with its whole time to live. It keeps its note.
    ///
    /// Later calls go on while thousands are moved. Only a purge or delete of this queue, or of the
    /// one that it belongs to, waits for the end.
    pub fn redrive(&self, redrive: Redrive) -> Pending<u64> {
        let mut job = redrive::Job::new(self.address.queue.clone(), redrive.0);
        self.in_slices(move |step, room| match room {
            Ok(()) => job.advance(step),
            Err(no_room) => job.give_up(no_room),
        })
    }

    /// Runs `advance` until it is ready, and lets other calls in between. It is told if there is no room for events.
    fn in_slices(
        &self,
        mut advance: impl FnMut(&mut Step<'_>, Result<()>) -> Poll<Result<u64>> + Send + 'static,
    ) -> Pending<u64> {
        if let Err(refusal) = self.check_is_local() {
            return Pending::refused(refusal);
        }
        Pending::new(self.handle.call(Urgency::InOrder, &self.address, |turn, Address { queue, by, .. }| {
            let by = by.clone();
            let mut slice =
                move |turn: &mut Turn<'_>, room| match advance(&mut turn.step_by(by.as_ref()), room) {
                    Poll::Ready(result) => Some(turn.reply(result)),
                    Poll::Pending => None,
                };
            slice(turn, Ok(())).unwrap_or_else(|| turn.start_job(Some(queue.id), slice))
        }))
    }

    /// Its options. A dead-letter queue or journal gives those of its queue.
    pub fn options(&self) -> Result<QueueOptions> {
        self.handle.turn(|turn| Ok(turn.state().held.view(&self.address.queue)?.options().clone()))?
    }

    /// Replaces its options. The messages that it holds stay, whatever the new quota.
    pub fn set_options(&self, options: QueueOptions) -> Pending<()> {
        self.redefine(|definition, _| definition.options = options)
    }

    /// Refuses sends for that long, or with `Duration::MAX` until they are resumed.
    pub fn pause_sends(&self, duration: Duration) -> Pending<()> {
        self.redefine(move |definition, now| {
            definition.sends_paused_until = pause_end(now, time::millis(duration))
        })
    }

    /// Ends a pause of sends.
    pub fn resume_sends(&self) -> Pending<()> {
        self.pause_sends(Duration::ZERO)
    }

    /// Delivers nothing for that long, or with `Duration::MAX` until deliveries are resumed.
    pub fn pause_deliveries(&self, duration: Duration) -> Pending<()> {
        self.redefine(move |definition, now| {
            definition.deliveries_paused_until = pause_end(now, time::millis(duration))
        })
    }

    /// Ends a pause of deliveries.
    pub fn resume_deliveries(&self) -> Pending<()> {
        self.pause_deliveries(Duration::ZERO)
    }

    /// Discards all its messages, locked ones too, and gives their number. It takes no longer for many.
    pub fn purge(&self) -> Pending<u64> {
        self.run(Urgency::Discard(self.address.queue.id), queues::purge)
    }

    /// Deletes it with its dead letters, its journal and, if it is a topic, its subscriptions, and gives the number of messages that went.
    pub fn delete(&self) -> Pending<u64> {
        self.run(Urgency::Discard(self.address.queue.id), |step, queue| queues::delete(step, queue, false))
    }

    /// Deletes it, unless it, its dead-letter queues or its journal hold a message.
    pub fn delete_if_empty(&self) -> Pending<()> {
        self.run(Urgency::Discard(self.address.queue.id), |step, queue| {
            queues::delete(step, queue, true).map(drop)
        })
    }

    /// Figures about it.
    pub fn stats(&self) -> Pending<QueueStats> {
        Pending::new(self.handle.call(Urgency::Look, &self.address.queue, |turn, queue| {
            turn.write_notes();
            let now = Now { wall: turn.as_of(), ..turn.now };
            turn.reply(turn.state().held.view(queue).map(|view| stats::of_queue(view, now)))
        }))
    }

    /// A purge of one queue on another machine must not take what waits for all the others.
    fn check_is_local(&self) -> Result<()> {
        let problem = "a handle to a queue on another machine only sends; manage `Outgoing::queue` instead";
        self.address.remote.as_ref().map_or(Ok(()), |_| Err(self.address.queue.not_allowed(problem)))
    }

    pub(super) fn store(&self) -> Store {
        Store { handle: Arc::clone(&self.handle), by: self.address.by.clone() }
    }

    pub(super) fn member(&self, role: Role) -> Queue {
        let family = Role::parse(self.name()).0.into();
        let queue = QueueRef { id: self.address.queue.id.with(role), name: role.name_in(&family) };
        Queue { handle: Arc::clone(&self.handle), address: Address::new(queue, self.address.by.clone()) }
    }

    pub(super) fn redefine(
        &self,
        change: impl FnOnce(&mut Definition, Millis) + Send + 'static,
    ) -> Pending<()> {
        self.command(|step, queue| {
            let now = step.now.wall;
            queues::redefine(step, queue, |definition| change(definition, now))
        })
    }

    pub(super) fn command<T: Send + 'static>(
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
        if let Err(refusal) = self.check_is_local() {
            return Pending::refused(refusal);
        }
        Pending::new(self.handle.call(urgency, &self.address, |turn, Address { queue, by, .. }| {
            let result = rule(&mut turn.step_by(by.as_ref()), queue);
            turn.reply(result)
        }))
    }
}

fn first_intact(mut handout: Handout) -> Result<Option<StoredMessage>> {
    handout.hand_over_intact()?;
    Ok(handout.messages.pop())
}

impl fmt::Debug for Queue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Queue").field(&self.name()).finish()
    }
}
