//! Makes a message of a line.

use anyhow::{Result, ensure};
use restante::{Bytes, Message};

use super::Attributes;
use crate::json;

/// JSON takes at most this many bytes for one, as in `\u0000`.
const ESCAPE_BYTES_MAX: usize = 6;
/// More than the keys, and all that `--json` tells about a message, can take.
const JSON_OVERHEAD_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub enum Format {
    Bodies,
    Json,
}

pub struct Parser {
    pub format: Format,
    pub defaults: Attributes,
    pub message_bytes_max: usize,
}

impl Parser {
    /// The longest line that can stand for a message within the limit.
    pub(super) fn line_bytes_max(&self) -> usize {
        match self.format {
            Format::Bodies => self.message_bytes_max,
            Format::Json => self.message_bytes_max * ESCAPE_BYTES_MAX + JSON_OVERHEAD_BYTES,
        }
    }

    /// Gives `None` for a line that stands for no message.
    pub(super) fn parse(&self, line: Bytes) -> Result<Option<Message>> {
        ensure!(line.len() <= self.line_bytes_max(), super::too_long(self.message_bytes_max));
        Ok(match self.format {
            Format::Bodies => Some(self.defaults.message(line)),
            Format::Json if line.trim_ascii().is_empty() => None,
            Format::Json => {
                let (body, attributes) = json::read_message(&line)?;
                Some(attributes.message_with_defaults(body, &self.defaults))
            }
        })
    }
}
