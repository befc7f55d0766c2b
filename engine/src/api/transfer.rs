//! Sending to queues on other machines. The store keeps and decides, and the broker carries the bytes.

use std::fmt;
use std::sync::Arc;

use crate::driver::handout::{Extra, Handout};
use crate::driver::receivers::{Ask, Part, Seat};
use crate::model::limits;
use crate::model::queue::{Kind, OUTGOING_PREFIX, QueueRef};
use crate::model::remark::Remark;
use crate::rules::transfer::{self, debts, incoming, outgoing};
use crate::{Envelope, Pending, Queue, Receipt, Receive, Result, Store, TransferOptions};

/// Takes from a queue what is to go to another store. What it has taken and is not answered for goes
/// out again when the queue's lock ends, which is after 30 s by default, or when it is dropped.
#[derive(Clone)]
struct Courier {
    queue: Queue,
    seat: Arc<Seat>,
}

impl Courier {
    fn new(store: &Store, queue: QueueRef) -> Courier {
        let seat = Seat::new(&store.handle, "the broker", Some(queue.clone()), Part::Courier);
        Courier { queue: store.queue_for(queue), seat }
    }

    fn take<T: 'static>(
        &self,
        count: usize,
        receive: Receive,
        make: impl Fn(&Handout) -> T + Send + Sync + 'static,
    ) -> Pending<T> {
        let (ask, seat) = (Ask { delete: false, ..receive.of_batch(count) }, Arc::clone(&self.seat));
        Pending::mapped(self.seat.receive(ask), move |mut handout| {
            let _open_until_now = &seat;
            handout.hand_over().map(|()| make(&handout))
        })
    }
}

impl fmt::Debug for Courier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.queue.name().fmt(formatter)
    }
}

/// The messages that wait for one other machine.
///
/// Keep one for each connection. The envelopes that it has taken and that have no receipt go out again
/// when it is dropped, or after 30 s. Clones count as one.
#[derive(Clone, Debug)]
pub struct Outgoing(Courier);

/// The second receipts that one other store is owed, for its transactional messages.
///
/// Keep one for each connection. The receipts that it has taken and that are not thanked for go out
/// again when it is dropped, or after 30 s. Clones count as one.
#[derive(Clone, Debug)]
pub struct Incoming(Courier, [u8; 16]);

impl Store {
    /// The random identity that the store got when it was made.
    pub fn uuid(&self) -> [u8; 16] {
        self.handle.log.uuid()
    }

    /// How it deals with other machines.
    pub fn transfer_options(&self) -> Result<TransferOptions> {
        self.handle.turn(|turn| transfer::options(&turn.state().held))
    }

    /// Replaces those options, which are stored. Until it has a name, it refuses every envelope.
    pub fn set_transfer_options(&self, options: TransferOptions) -> Pending<()> {
        if let Err(refusal) = options.names.iter().try_for_each(|name| limits::check_name(name)) {
            return Pending::refused(refusal);
        }
        self.own_queue().redefine(|definition, _| definition.store.get_or_insert_default().transfer = options)
    }

    /// The outgoing queue for the machine of that name, `$outgoing/MACHINE`. It is made if there is none.
    pub fn outgoing(&self, machine: &str) -> Pending<Outgoing> {
        let owned = machine.to_owned();
        let name = format!("{OUTGOING_PREFIX}{machine}");
        self.declare(
            &name,
            move |step| outgoing::queue(step, &owned),
            |store, queue| Outgoing(Courier::new(store, queue)),
        )
    }

    /// The machines that have an outgoing queue, in order.
    pub fn machines(&self) -> Result<Vec<String>> {
        self.list(|kind| kind == Kind::Outgoing, |_, queue| outgoing::machine_of(&queue.name).to_owned())
    }

    /// The receipts for the store with that UUID, in the queue `$incoming/UUID`. It is made if there is none.
    ///
    /// That queue also remembers which of the store's envelopes have come. Delete it only once that store is gone.
    pub fn incoming(&self, sender: [u8; 16]) -> Pending<Incoming> {
        let handle = move |store: &Store, queue| Incoming(Courier::new(store, queue), sender);
        self.declare(&incoming::name_of(sender), move |step| incoming::queue(step, sender), handle)
    }

    /// Takes in another store's envelopes, and gives a receipt for each message, to be brought back.
    ///
    /// A message enters its queue once, however often its envelope comes. After an error, bring the
    /// envelopes again, or leave that to the sender.
    pub fn accept(&self, envelopes: impl IntoIterator<Item = Envelope>) -> Pending<Vec<Receipt>> {
        self.handle.accept(envelopes.into_iter().collect()).map_or_else(Pending::refused, Pending::new)
    }

    /// Takes in the receipts for this store's messages. For second receipts it gives envelopes of
    /// thanks, to be brought to the store that those came from.
    pub fn acknowledge(&self, receipts: impl IntoIterator<Item = Receipt>) -> Pending<Vec<Envelope>> {
        self.handle.acknowledge(receipts.into_iter().collect()).map_or_else(Pending::refused, Pending::new)
    }
}

impl Outgoing {
    /// A handle for sending to the queue or topic of that name on the machine, in a transaction too.
    /// What looks into it shows all of [`Outgoing::queue`], and what would change that is refused.
    pub fn to(&self, queue: &str) -> Result<Queue> {
        limits::check_name(queue)?;
        let mut remote = self.0.queue.clone();
        remote.address.remote =
            Some(Arc::new(Remark { destination: Some(queue.to_owned()), ..Remark::default() }));
        Ok(remote)
    }

    /// The outgoing queue itself, to look into and manage. Its time to live is the default time to
    /// reach the queue, and its lock is how long an envelope may go unanswered.
    pub fn queue(&self) -> &Queue {
        &self.0.queue
    }

    /// Takes up to `max_envelopes`, in the order of sending, for the other store's [`Store::accept`].
    /// It waits only while there is none at all.
    pub fn take(&self, max_envelopes: usize, receive: impl Into<Receive>) -> Pending<Vec<Envelope>> {
        let sender = self.0.queue.handle.log.uuid();
        self.0.take(max_envelopes, receive.into(), move |handout| {
            let unsettled = if let Extra::Unsettled(unsettled) = handout.extra { unsettled } else { 0 };
            handout.messages.iter().map(|message| outgoing::envelope(message, sender, unsettled)).collect()
        })
    }
}

impl Incoming {
    /// Takes up to `max_receipts`, for the other store's [`Store::acknowledge`]. It waits only while there is none at all.
    pub fn take(&self, max_receipts: usize, receive: impl Into<Receive>) -> Pending<Vec<Receipt>> {
        let sender = self.1;
        self.0.take(max_receipts, receive.into(), move |handout| {
            handout.messages.iter().filter_map(|message| debts::receipt(&message.entry, sender)).collect()
        })
    }
}
