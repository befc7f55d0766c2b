//! Messages that are checked, encoded and checksummed, so that the lock is held only to copy them.

use std::sync::Arc;

use restante_wal::{Batch, RECORD_HEADER_BYTES};

use crate::format::codec::Input;
use crate::format::kind;
use crate::format::message::{self, KIND_BYTES};
use crate::model::error::{Error, Result};
use crate::model::limits::{self, BATCH_BYTES_MAX, BATCH_OPERATIONS_MAX, METADATA_BYTES_MAX, NAME_BYTES_MAX};
use crate::model::message::{Message, Metadata};
use crate::model::note::Tags;
use crate::model::properties::PROPERTY_BYTES_GUESS;
use crate::model::remark::{Remark, SessionTag};
use crate::rules::relay::{Dispatch, List};
use crate::rules::send::Consignment;

const RECORD_OVERHEAD_BYTES: usize = RECORD_HEADER_BYTES + KIND_BYTES as usize;
/// More than the events of a send take: for each message, and once.
const EVENT_BYTES_PER_MESSAGE: usize = 100;
const EVENT_BYTES: usize = 400;
const METADATA_BYTES_GUESS: usize = 96;

#[derive(Default)]
pub(crate) struct Parcel {
    pub(super) bodies: Batch,
    pub(super) consignment: Consignment,
    pub(super) has_metadata: bool,
    /// The first thing that is wrong with it. From then on it takes only what the history wants of a message.
    pub(super) refusal: Option<Box<Error>>,
    /// Whether its refusal stays off the record.
    pub(crate) is_offer: bool,
    /// For messages that are passed on.
    pub(super) dispatch: Option<Box<Dispatch>>,
    head: Vec<u8>,
    /// That of the last message, which the next may share.
    session: Option<Arc<Remark>>,
}

impl Parcel {
    /// Messages for one target.
    #[inline]
    pub(crate) fn new(
        messages: &[Message],
        remote: Option<&Arc<Remark>>,
        message_bytes_max: usize,
    ) -> Parcel {
        let (mut body_bytes, mut other_bytes, mut largest_bytes) = (0, 0, 0);
        for message in messages {
            (body_bytes, largest_bytes) =
                (body_bytes + message.body.len(), message.body.len().max(largest_bytes));
            other_bytes += RECORD_OVERHEAD_BYTES
                + message.metadata.as_ref().map_or(0, |metadata| {
                    METADATA_BYTES_GUESS + metadata.properties.len() * PROPERTY_BYTES_GUESS
                });
        }
        let mut parcel = Parcel::default();
        parcel.require(limits::check("messages in a batch", messages.len(), BATCH_OPERATIONS_MAX));
        parcel.require(limits::check("bytes in a message", largest_bytes, message_bytes_max));
        parcel.require(limits::check("bytes in a batch", body_bytes, BATCH_BYTES_MAX));
        if parcel.refusal.is_none() {
            parcel.bodies = Batch::with_capacity(body_bytes + other_bytes);
            parcel.consignment = Consignment::with_capacity(messages.len());
        }
        messages.iter().for_each(|message| parcel.push((0, remote), message, message_bytes_max));
        parcel
    }

    /// Has the parcel refused unless the check has passed.
    #[inline]
    pub(crate) fn require(&mut self, check: Result<()>) {
        if let Err(refusal) = check {
            self.refusal.get_or_insert(Box::new(refusal));
        }
    }

    /// `remote` names the queue on another machine, if the target is an outgoing queue.
    #[inline]
    pub(crate) fn push(
        &mut self,
        (target, remote): (usize, Option<&Arc<Remark>>),
        message: &Message,
        message_bytes_max: usize,
    ) {
        let metadata_bytes = message.metadata.as_ref().map_or(0, |metadata| self.encode_head(metadata));
        let bytes = metadata_bytes + message.body.len();
        self.require(limits::check("bytes in a message", bytes, message_bytes_max));
        self.require(limits::check(
            "bytes in a batch",
            self.consignment.bytes() as usize + bytes,
            BATCH_BYTES_MAX,
        ));
        if self.refusal.is_some() {
            return self.push_refused(target, message);
        }
        let session = message
            .metadata
            .as_ref()
            .and_then(|metadata| metadata.session_id.as_deref())
            .filter(|_| remote.is_none());
        if session != self.session.as_ref().and_then(|remark| Some(&*remark.session.as_ref()?.name)) {
            let tag = |name: &str| Some(SessionTag { number: 0, name: name.into() });
            self.session = session.map(|name| Arc::new(Remark { session: tag(name), ..Remark::default() }));
        }
        self.consignment.push(target, message.terms, remote.or(self.session.as_ref()), bytes as u32);
        let Some(metadata) = &message.metadata else {
            return self.bodies.push_joined(&[kind::BODY], &message.body);
        };
        self.bodies.push_joined(&self.head, &message.body);
        metadata.message_id.iter().for_each(|message_id| self.consignment.identify(message_id));
    }

    /// Gives the size of the metadata.
    fn encode_head(&mut self, metadata: &Metadata) -> usize {
        let length = |name: &Option<String>| name.as_ref().map_or(0, String::len);
        self.require(limits::check("bytes in a message id", length(&metadata.message_id), NAME_BYTES_MAX));
        self.require(limits::check("bytes in a session id", length(&metadata.session_id), NAME_BYTES_MAX));
        self.has_metadata = true;
        self.head.clear();
        message::encode_head(metadata, &mut self.head);
        let bytes = self.head.len() - KIND_BYTES as usize;
        self.require(limits::check("bytes in a message's properties", bytes, METADATA_BYTES_MAX));
        bytes
    }

    #[cold]
    fn push_refused(&mut self, target: usize, message: &Message) {
        if self.len() <= BATCH_OPERATIONS_MAX {
            self.head.clear();
            message::encode_tags(
                message.metadata.as_deref().map(Tags::of).unwrap_or_default(),
                &mut self.head,
            );
            self.bodies.push_joined(&[kind::BODY_WITH_METADATA], &self.head);
        }
        self.consignment.push(target, message.terms, None, 0);
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.consignment.sizes().len()
    }

    /// The size of its messages together.
    #[inline]
    pub(crate) fn message_bytes(&self) -> usize {
        self.consignment.bytes() as usize
    }

    /// No less than it takes in the log.
    #[inline]
    pub(super) fn log_bytes(&self) -> usize {
        self.bodies.bytes()
            + self.len() * EVENT_BYTES_PER_MESSAGE
            + EVENT_BYTES
            + self.dispatch.as_ref().map_or(0, |dispatch| dispatch.event_bytes)
    }

    /// The target and the tags of each message.
    pub(super) fn tags(&self) -> impl Iterator<Item = (usize, Tags<&str>)> {
        let tags = self.bodies.payloads().map(|record| message::tags(record).unwrap_or_default());
        self.consignment
            .messages()
            .map(|(target, ..)| target)
            .zip(tags.chain(std::iter::repeat_with(Tags::default)))
    }

    /// Leaves the messages whose index is `kept`.
    pub(super) fn retain(&mut self, kept: impl Fn(usize) -> bool) {
        self.consignment = self.consignment.filtered(&kept);
        self.dispatch.iter_mut().for_each(|dispatch| dispatch.retain(&kept));
        self.bodies.retain(kept);
    }

    /// Reads the metadata back for the filters, unless that was done.
    pub(crate) fn prepare_dispatch(&mut self, list: Option<List>) {
        if self.dispatch.is_none() && self.refusal.is_none() {
            let metadata = self
                .bodies
                .payloads()
                .map(|record| message::metadata(&mut Input(record)).unwrap_or_default());
            let priorities = self.consignment.messages().map(|(_, terms, _)| terms.priority);
            self.dispatch = Some(Box::new(Dispatch::new(metadata.zip(priorities).collect(), list)));
        }
    }
}
