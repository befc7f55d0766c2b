//! What the commands of a driven store have in them, and their answers.

use super::codec::{codec_for_enum, codec_for_struct};
use crate::model::answer::{Answer, CallId};
use crate::model::message::Sent;
use crate::model::settlement::{Details, Settlement, Verb};
use crate::model::token::Token;

codec_for_enum!(Answer { 0 => Done, 1 => Count(count), 2 => Sent(all), 3 => Locked(tokens) });
codec_for_struct!(CallId { caller, number });
codec_for_struct!(Sent { id, duplicate, skipped });
codec_for_struct!(Token { queue, serial, epoch, id });
codec_for_struct!(Settlement { verb, details });
codec_for_struct!(Details { priority, delay, note, reason, description });
codec_for_enum!(Verb { 0 => Complete, 1 => Abandon, 2 => Release, 3 => DeadLetter, 4 => Defer });
