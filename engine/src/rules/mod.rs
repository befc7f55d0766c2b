//! What the engine decides, as pure functions of the state and the time.
//!
//! Each command has two phases. Admission reads the state and may refuse. Execution cannot fail, and
//! changes the state only by emitting events. The special cases live in three policies: `route` says
//! whether a send may land, `select` what is delivered next, and `fate` where a message goes after.

pub(crate) mod browse;
pub(crate) mod callers;
pub(crate) mod duplicates;
mod expiry;
pub(crate) mod fate;
pub(crate) mod keys;
pub(crate) mod lifecycle;
pub(crate) mod moves;
pub(crate) mod queues;
pub(crate) mod receive;
pub(crate) mod redrive;
pub(crate) mod relay;
mod route;
pub(crate) mod select;
pub(crate) mod send;
pub(crate) mod sessions;
pub(crate) mod settle;
pub(crate) mod stats;
pub(crate) mod timers;
pub(crate) mod topics;
pub(crate) mod trace;
pub(crate) mod transaction;
pub(crate) mod transfer;
pub(crate) mod watch;

use std::sync::Arc;

use crate::format;
use crate::format::codec::{Decoded, Malformed};
use crate::format::history::Teller;
use crate::model::event::Event;
use crate::model::note::Note;
use crate::model::time::Now;
use crate::state::State;

/// How many entries a long job deals with before it lets other commands in.
pub(crate) const SLICE_ENTRIES: usize = 2048;

/// What events are encoded into.
#[derive(Default)]
pub(crate) struct Transcript {
    /// The record for the log.
    pub(crate) record: Vec<u8>,
    pub(crate) history: Teller,
    /// Why an event did not fit the state. That is then half changed, and nothing more may be written.
    pub(crate) misfit: Option<Malformed>,
}

/// One command's hold on the state.
pub(crate) struct Step<'a> {
    pub(crate) state: &'a mut State,
    pub(crate) now: Now,
    /// The receiver or the caller behind the command.
    pub(crate) by: Option<&'a Arc<str>>,
    pub(crate) transcript: &'a mut Transcript,
}

impl Step<'_> {
    #[inline]
    fn emit(&mut self, event: &Event<'_>) {
        if self.transcribe(event) {
            let applied = self.state.apply(event, self.by, self.now.wall);
            self.follow_up(applied);
        }
    }

    /// The queue may not show it, and nothing else may be emitted, before [`Step::enter_gathered`].
    fn emit_soon(&mut self, event: &Event<'_>) {
        if self.transcribe(event) {
            self.transcript.misfit = self.state.apply_soon(event, self.by, self.now.wall).err();
        }
    }

    fn enter_gathered(&mut self) {
        let applied = self.state.enter_gathered();
        self.follow_up(applied);
    }

    /// Says whether it did, which it does not after a misfit.
    #[inline]
    fn transcribe(&mut self, event: &Event<'_>) -> bool {
        let (by, time) = (self.by.map(|by| &**by), self.now.wall);
        self.transcript.misfit.is_none() && {
            format::event::encode(event, by, time, &mut self.transcript.record);
            self.transcript.history.tell(event, by, time);
            true
        }
    }

    /// The rules emit only events that fit a sound state, but a checkpoint may have given another.
    #[inline]
    fn follow_up(&mut self, applied: Decoded<()>) {
        if let Err(misfit) = applied {
            self.transcript.misfit = Some(misfit);
        } else if !self.state.effects.owed.is_empty() || self.state.effects.written_off {
            transfer::debts::follow_up(self);
        }
    }

    pub(crate) fn note(&mut self, note: Note) {
        self.emit(&Event::Note(Box::new(note)));
    }
}
