//! A send's way through the driver: encoded by the caller, given ids and a place under the lock.

use restante_wal::{Batch, Position, RECORD_HEADER_BYTES};

use super::reply::Reply;
use super::turn::Turn;
use super::{Driver, Urgency};
use crate::format::kind;
use crate::format::message::{self, KIND_BYTES};
use crate::model::entry::Place;
use crate::model::error::Result;
use crate::model::limits::{self, BATCH_BYTES_MAX, BATCH_OPERATIONS_MAX, METADATA_BYTES_MAX, NAME_BYTES_MAX};
use crate::model::message::Message;
use crate::model::queue::QueueRef;
use crate::rules::send::{self, Consignment};
use crate::storage::cache::SMALL_BYTES_MAX;

const RECORD_OVERHEAD_BYTES: usize = RECORD_HEADER_BYTES + KIND_BYTES as usize;
/// More than the events of a send take: for each message, and once.
const EVENT_BYTES_PER_MESSAGE: usize = 40;
const EVENT_BYTES: usize = 64;
const METADATA_BYTES_GUESS: usize = 128;

/// Messages that are checked, encoded and checksummed, so that the lock is held only to copy them.
pub(crate) struct Parcel {
    bodies: Batch,
    consignment: Consignment,
}

impl Parcel {
    #[inline]
    pub(crate) fn new(messages: &[Message], message_bytes_max: usize) -> Result<Parcel> {
        limits::check("messages in a batch", messages.len(), BATCH_OPERATIONS_MAX)?;
        let (mut body_bytes, mut other_bytes) = (0, 0);
        for message in messages {
            limits::check("bytes in a message", message.body.len(), message_bytes_max)?;
            body_bytes += message.body.len();
            other_bytes +=
                RECORD_OVERHEAD_BYTES + message.metadata.as_ref().map_or(0, |_| METADATA_BYTES_GUESS);
        }
        limits::check("bytes in a batch", body_bytes, BATCH_BYTES_MAX)?;
        let mut parcel = Parcel {
            bodies: Batch::with_capacity(body_bytes + other_bytes),
            consignment: Consignment::with_capacity(messages.len()),
        };
        let mut head = Vec::new();
        messages.iter().try_for_each(|message| parcel.push(message, &mut head, message_bytes_max))?;
        limits::check("bytes in a batch", parcel.consignment.bytes() as usize, BATCH_BYTES_MAX)?;
        Ok(parcel)
    }

    #[inline]
    fn push(&mut self, message: &Message, head: &mut Vec<u8>, message_bytes_max: usize) -> Result<()> {
        let mut bytes = message.body.len();
        if let Some(metadata) = &message.metadata {
            let length = |name: &Option<String>| name.as_ref().map_or(0, String::len);
            limits::check("bytes in a message id", length(&metadata.message_id), NAME_BYTES_MAX)?;
            limits::check("bytes in a session id", length(&metadata.session_id), NAME_BYTES_MAX)?;
            head.clear();
            message::encode_head(metadata, head);
            let metadata_bytes = head.len() - KIND_BYTES as usize;
            bytes += metadata_bytes;
            limits::check("bytes in a message's properties", metadata_bytes, METADATA_BYTES_MAX)?;
            limits::check("bytes in a message", bytes, message_bytes_max)?;
            limits::check("bytes in a batch", self.consignment.bytes() as usize + bytes, BATCH_BYTES_MAX)?;
            self.bodies.push_joined(head, &message.body);
        } else {
            self.bodies.push_joined(&[kind::BODY], &message.body);
        }
        self.consignment.push(message.terms, bytes as u32);
        Ok(())
    }
}

impl Driver {
    /// `answer` makes the reply from the first id and the number of messages.
    #[inline]
    pub(crate) fn send<T: Send + 'static>(
        &self,
        queue: &QueueRef,
        parcel: Parcel,
        answer: fn(u64, u64) -> T,
    ) -> Reply<T> {
        let messages = parcel.consignment.sizes().len();
        let bytes = parcel.bodies.bytes() + messages * EVENT_BYTES_PER_MESSAGE + EVENT_BYTES;
        self.call(Urgency::Send(bytes), queue, move |turn, queue| {
            if let Err(refusal) = send::admit(&turn.state().held, queue, &parcel.consignment, turn.now) {
                turn.later(move |_| drop(parcel));
                return turn.reply(Err(refusal));
            }
            match turn.store(queue, parcel) {
                Ok((first_id, position)) => {
                    Reply::after(Ok(answer(first_id, messages as u64)), &turn.driver.log, position)
                }
                Err(error) => Reply::at_once(Err(error)),
            }
        })
    }
}

impl Turn<'_> {
    /// Gives the first id, and the position that the reply waits for.
    #[inline]
    fn store(&mut self, queue: &QueueRef, Parcel { bodies, consignment }: Parcel) -> Result<(u64, Position)> {
        let (reserved_id, sizes) = (self.state().held.reserved_id, consignment.sizes());
        if sizes.is_empty() {
            return Ok((0, Position::ZERO));
        }
        let worth_caching = self.is_wanted_soon(queue, &consignment);
        let first_id = send::execute(&mut self.step(), queue.id, &consignment);
        let span = self.append(&bodies)?;
        let core = &mut *self.core;
        core.locations.ledger.record(first_id, span.start, sizes);
        if core.state.held.reserved_id != reserved_id {
            let durable = self.driver.log.durable();
            core.reservations.retain(|(_, position)| *position > durable);
            core.reservations.push_back((reserved_id, span.end));
        }
        if worth_caching {
            core.cache.add_sent((first_id, span.end), bodies, sizes, &mut core.afterwards.dropped);
        } else if bodies.bytes() > SMALL_BYTES_MAX {
            core.afterwards.dropped.push(bodies.into_bytes());
        }
        let position = if consignment.is_all_express() {
            self.reservation_of(first_id + sizes.len() as u64 - 1)
        } else {
            span.end
        };
        Ok((first_id, position))
    }

    /// Behind a backlog that is larger than the cache, a body would only push out others before its turn came.
    #[inline]
    fn is_wanted_soon(&self, queue: &QueueRef, consignment: &Consignment) -> bool {
        self.state().held.families.view(queue.id).is_none_or(|view| {
            let ready = view.place(Place::Ready);
            ready.totals().weight < self.core.cache.recent_bytes_max()
                || ready.first().is_some_and(|first| first.priority < consignment.highest_priority())
        })
    }

    /// How far the log must be durable before an id is shown, so that it is never used again.
    pub(super) fn reservation_of(&self, id: u64) -> Position {
        let mut newest_first = self.core.reservations.iter().rev();
        newest_first.find(|(first_id, _)| *first_id <= id).map_or(Position::ZERO, |(_, position)| *position)
    }
}
