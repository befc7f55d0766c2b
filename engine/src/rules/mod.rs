//! What the engine decides, as pure functions of the state and the time.
//!
//! Each command has two phases. Admission reads the state and may refuse. Execution cannot fail, and
//! changes the state only by emitting events. The special cases live in three policies: `route` says
//! whether a send may land, `select` what is delivered next, and `fate` where a message goes after.

pub(crate) mod browse;
pub(crate) mod fate;
pub(crate) mod lifecycle;
pub(crate) mod moves;
pub(crate) mod queues;
pub(crate) mod receive;
pub(crate) mod redrive;
mod route;
pub(crate) mod select;
pub(crate) mod send;
pub(crate) mod settle;
pub(crate) mod stats;
pub(crate) mod timers;

use crate::format;
use crate::model::event::Event;
use crate::model::time::Now;
use crate::state::State;

/// How many entries a long job deals with before it lets other commands in.
pub(crate) const SLICE_ENTRIES: usize = 2048;

/// One command's hold on the state.
pub(crate) struct Step<'a> {
    pub(crate) state: &'a mut State,
    pub(crate) now: Now,
    /// The record that the command's events are encoded into.
    pub(crate) record: &'a mut Vec<u8>,
}

impl Step<'_> {
    #[inline]
    fn emit(&mut self, event: &Event<'_>) {
        format::event::encode(event, self.now.wall, self.record);
        self.state.apply(event, self.now.wall).expect("the rules emit only events that fit the state");
    }
}
