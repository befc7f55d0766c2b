//! Envelopes and receipts as bytes: a letter that tells which, a version, the fields, and a checksum.

use super::codec::{Codec, Input, codec_for_enum, codec_for_struct};
use crate::model::error::{Error, Result};
use crate::model::message::Message;
use crate::model::transfer::{Contents, Debt, Envelope, Letter, Postmark, Receipt, Verdict};
use crate::model::window::{Stretch, Window};

const VERSION: u8 = 1;
const ENVELOPE: u8 = b'E';
const RECEIPT: u8 = b'R';

codec_for_struct!(Envelope { postmark, machine, contents });
codec_for_struct!(Postmark { sender, stream, sequence, id, sent_at });
codec_for_struct!(Letter { unsettled, queue, reach_by, expires_at, message });
codec_for_struct!(Message { terms, metadata, body });
codec_for_struct!(Receipt { postmark, verdict, kept_as });
codec_for_struct!(Debt { incoming, queue, stream, sequence_lead, id_lead, sent_at, loss });
codec_for_struct!(Window { unsettled, stretches });
codec_for_struct!(Stretch { first, end, verdict });
codec_for_enum!(Contents { 0 => Letter(letter), 1 => Thanks(id) });
codec_for_enum!(Verdict { 0 => Accepted, 1 => Later, 2 => Refused(why), 3 => Received, 4 => NotReceived(why) });

fn seal(kind: u8, value: &impl Codec) -> Vec<u8> {
    let mut bytes = vec![kind, VERSION];
    value.encode(&mut bytes);
    bytes.extend_from_slice(&crc32c::crc32c(&bytes).to_le_bytes());
    bytes
}

/// Every version has the letter, the version and the checksum, so a newer one is told from damage.
fn unseal<T: Codec>(kind: u8, bytes: &[u8]) -> Result<T> {
    let decoded = match bytes.split_last_chunk() {
        Some((sealed @ [found, version, fields @ ..], checksum)) if *found == kind => match *version {
            _ if crc32c::crc32c(sealed).to_le_bytes() != *checksum => Err("they fail their checksum"),
            VERSION => Input(fields).whole().map_err(|bad| bad.0),
            ..VERSION => Err("their version is unknown"),
            _ => Err("a later release wrote them; upgrade"),
        },
        _ => Err("they do not begin as one does"),
    };
    decoded.map_err(|problem| Error::BadTransfer { problem })
}

impl Envelope {
    /// The envelope as bytes, which later releases read too.
    pub fn to_bytes(&self) -> Vec<u8> {
        seal(ENVELOPE, self)
    }

    /// The envelope that [`Envelope::to_bytes`] gave these bytes for. Others get [`Error::BadTransfer`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Envelope> {
        let envelope: Envelope = unseal(ENVELOPE, bytes)?;
        if envelope.postmark.sequence == u64::MAX {
            return Err(Error::BadTransfer { problem: "a value is out of range" });
        }
        Ok(envelope)
    }
}

impl Receipt {
    /// The receipt as bytes, which later releases read too.
    pub fn to_bytes(&self) -> Vec<u8> {
        seal(RECEIPT, self)
    }

    /// The receipt that [`Receipt::to_bytes`] gave these bytes for. Others get [`Error::BadTransfer`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Receipt> {
        unseal(RECEIPT, bytes)
    }
}
