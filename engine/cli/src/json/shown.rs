//! A message as `--json` prints it. A key that is added here must be added to `read` too.

use std::collections::BTreeMap;
use std::ops::Not;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use restante::{Delivery, MessageState, StoredMessage};
use serde::Serialize;

use super::base64;
use super::value::ShownValue;
use crate::moment::timestamp;
use crate::units;

#[derive(Serialize)]
pub struct Shown<'a> {
    id: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
    priority: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    correlation_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reply_to: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_type: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    header: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    header_base64: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    properties: BTreeMap<&'a str, ShownValue<'a>>,
    #[serde(skip_serializing_if = "Not::not")]
    express: bool,
    #[serde(skip_serializing_if = "Not::not")]
    journal: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    lock: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl: Option<String>,
    #[serde(skip_serializing_if = "Not::not")]
    discardable: bool,
    #[serde(skip_serializing_if = "Not::not")]
    authenticated: bool,
    #[serde(skip_serializing_if = "Not::not")]
    encrypted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    due_at: Option<Timestamp>,
    /// Only for a message that is scheduled for ever, and so has no time.
    #[serde(skip_serializing_if = "Option::is_none")]
    delay: Option<String>,

    queue: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    destination: Option<&'a str>,
    sent_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<String>,
    failed_deliveries: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    delivery_count: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Not::not")]
    transactional: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    locked_by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dead_letter: Option<DeadLetter<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    journal_entry: Option<JournalEntry<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    as_of: Option<Timestamp>,
}

#[derive(Serialize)]
struct DeadLetter<'a> {
    reason: String,
    description: &'a str,
    time: Timestamp,
    origin: &'a str,
}

#[derive(Serialize)]
struct JournalEntry<'a> {
    receiver: &'a str,
    time: Timestamp,
    origin: &'a str,
}

impl<'a> Shown<'a> {
    pub fn delivery(delivery: &'a Delivery) -> Shown<'a> {
        Shown { delivery_count: Some(delivery.delivery_count()), ..Shown::stored(delivery) }
    }

    pub fn peeked(message: &'a StoredMessage, as_of: Option<SystemTime>) -> Shown<'a> {
        Shown {
            state: Some(message.state().to_string()),
            as_of: as_of.map(timestamp),
            ..Shown::stored(message)
        }
    }

    fn stored(message: &'a StoredMessage) -> Shown<'a> {
        // With no body at all, a damaged message cannot be sent on as an empty one.
        let is_intact = message.state() != MessageState::Damaged;
        let (body, body_base64) = text_or_base64(is_intact.then(|| &message.body()[..]));
        let (header, header_base64) = text_or_base64(message.header().map(|header| &header[..]));
        let is_never_due = message.state() == MessageState::Scheduled && message.due_at().is_none();
        Shown {
            id: message.id(),
            body,
            body_base64,
            priority: message.priority(),
            label: message.label(),
            message_id: message.message_id(),
            correlation_id: message.correlation_id(),
            reply_to: message.reply_to(),
            content_type: message.content_type(),
            session_id: message.session_id(),
            header,
            header_base64,
            properties: message.properties().map(|(name, value)| (name, ShownValue(value))).collect(),
            express: message.is_express(),
            journal: message.wants_journal(),
            lock: message.lock().map(units::show_duration),
            ttl: message.ttl().map(units::show_duration),
            discardable: message.is_discardable(),
            authenticated: message.is_authenticated(),
            encrypted: message.is_encrypted(),
            due_at: message.due_at().map(timestamp),
            delay: is_never_due.then(|| units::show_duration(Duration::MAX)),
            queue: message.queue(),
            destination: message.destination(),
            sent_at: timestamp(message.sent_at()),
            state: None,
            failed_deliveries: message.failed_deliveries(),
            delivery_count: None,
            expires_at: message.expires_at().map(timestamp),
            transactional: message.is_transactional(),
            as_of: None,
            locked_by: message.locked_by(),
            note: message.note(),
            dead_letter: message.dead_lettered().map(|letter| DeadLetter {
                reason: letter.reason.to_string(),
                description: letter.description,
                time: timestamp(letter.time),
                origin: letter.queue,
            }),
            journal_entry: message.journaled().map(|entry| JournalEntry {
                receiver: entry.receiver,
                time: timestamp(entry.time),
                origin: entry.queue,
            }),
        }
    }
}

pub(super) fn text_or_base64(bytes: Option<&[u8]>) -> (Option<&str>, Option<String>) {
    match bytes.map(str::from_utf8).transpose() {
        Ok(text) => (text, None),
        Err(_) => (None, bytes.map(base64::encode)),
    }
}
