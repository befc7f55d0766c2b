//! All that a sender sets besides the body, from flags or from a line of JSON.

use std::sync::Once;
use std::time::{Duration, SystemTime};

use clap::Args;
use restante::{Bytes, Message, Value};

use crate::{json, moment, report, units};

#[derive(Args, Default)]
pub struct Attributes {
    /// Higher priorities are delivered first [default: 3]
    #[arg(short, long, value_name = "N")]
    pub priority: Option<u32>,
    /// A property: NAME=TEXT, or NAME:=JSON for a number, a boolean, bytes or a time
    #[arg(long = "property", value_name = "NAME=VALUE", value_parser = parse_property)]
    pub properties: Vec<(String, Value)>,
    /// A short description
    #[arg(long, value_name = "TEXT")]
    pub label: Option<String>,
    /// The sender's own name for the message
    #[arg(long, value_name = "TEXT")]
    pub message_id: Option<String>,
    /// What the message answers or belongs to
    #[arg(long, value_name = "TEXT")]
    pub correlation_id: Option<String>,
    /// Where an answer should go
    #[arg(long, value_name = "TEXT")]
    pub reply_to: Option<String>,
    /// The media type of the body
    #[arg(long, value_name = "TEXT")]
    pub content_type: Option<String>,
    /// The session that the message belongs to
    #[arg(long = "session", visible_alias = "session-id", value_name = "TEXT")]
    pub session_id: Option<String>,
    #[arg(skip)]
    pub header: Option<Bytes>,
    /// How long a receiver may hold the message, in place of the queue's time
    #[arg(long, value_name = "DURATION", value_parser = units::lock)]
    pub lock: Option<Duration>,
    /// How long it may wait to be received; the shorter of this and the queue's time counts
    #[arg(long, value_name = "DURATION", value_parser = units::ttl)]
    pub ttl: Option<Duration>,
    /// If it expires, discard and count it, in place of dead-lettering it
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub discardable: Option<bool>,
    /// Keep it from receivers for this long
    #[arg(long, value_name = "DURATION", value_parser = units::duration_or_unlimited)]
    pub delay: Option<Duration>,
    /// Keep it from receivers until this time, such as '2030-01-31 09:00' or 'tomorrow 9am'
    #[arg(long, value_name = "TIME", value_parser = moment::due, conflicts_with = "delay")]
    pub at: Option<SystemTime>,
    /// Mark it as from a sender who has been checked
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub authenticated: Option<bool>,
    /// Mark it as encrypted; the store itself encrypts nothing
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub encrypted: Option<bool>,
    /// Keep the message in the store's $journal once it is received
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub journal: Option<bool>,
    /// Do not wait for the disk; the message is discarded when the store is next opened
    #[arg(long, num_args = 0, default_missing_value = "true")]
    pub express: Option<bool>,
}

impl Attributes {
    pub fn message(&self, body: Bytes) -> Message {
        Attributes::default().message_with_defaults(body, self)
    }

    pub fn message_with_defaults(self, body: Bytes, defaults: &Attributes) -> Message {
        let mut message = Message::new(body);
        macro_rules! set {
            ($($field:ident),*) => {$(
                if let Some(value) = self.$field.or_else(|| defaults.$field.clone()) {
                    message = message.$field(value);
                }
            )*};
        }
        set!(priority, label, message_id, correlation_id, reply_to, content_type, session_id, header);
        set!(lock, ttl);
        // A line's delay replaces the flags' time too, and the other way round.
        match (self.delay, self.at) {
            (None, None) => {
                set!(delay, at);
            }
            (_, Some(time)) => message = message.at(time),
            (Some(delay), None) => message = message.delay(delay),
        }
        macro_rules! mark {
            ($($field:ident),*) => {$(
                if self.$field.or(defaults.$field) == Some(true) {
                    message = message.$field();
                }
            )*};
        }
        mark!(journal, discardable, authenticated, encrypted);
        if self.express.or(defaults.express) == Some(true) {
            warn_of_express();
            message = message.express();
        }
        for (name, value) in &defaults.properties {
            message = message.property(name, value.clone());
        }
        self.properties.into_iter().fold(message, |message, (name, value)| message.property(name, value))
    }

    /// Roughly the memory that these add to each message.
    pub(super) fn bytes(&self) -> usize {
        let texts = [
            &self.label,
            &self.message_id,
            &self.correlation_id,
            &self.reply_to,
            &self.content_type,
            &self.session_id,
        ];
        let properties = self.properties.iter().map(|(name, value)| {
            let value_bytes = match value {
                Value::Text(text) => text.len(),
                Value::Bytes(bytes) => bytes.len(),
                _ => 0,
            };
            size_of::<(String, Value)>() + name.len() + value_bytes
        });
        texts.into_iter().flatten().map(String::len).chain(properties).sum()
    }
}

/// Each command opens the store anew, so no later one will find these messages.
fn warn_of_express() {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| report::warning("express messages are discarded when the store is next opened"));
}

fn parse_property(text: &str) -> Result<(String, Value), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=TEXT or NAME:=JSON")?;
    match name.strip_suffix(':') {
        Some(name) => Ok((name.to_owned(), json::read_value(value).map_err(|error| format!("{error:#}"))?)),
        None => Ok((name.to_owned(), value.into())),
    }
}
