//! Whether a call runs now, waits in line, or is refused for want of space.
//!
//! A send waits while too much is not on disk yet, or while the log makes room for it. Later calls
//! line up behind it, so that all keep their order. Settlements pass them, since they free space.

use std::collections::VecDeque;
use std::time::Duration;

use restante_wal::Room;

use super::Driver;
use super::reply::Reply;
use super::turn::Turn;
use crate::model::error::{Error, Result};
use crate::storage::upkeep::{Outlook, Urge};

const UNWRITTEN_BYTES_MAX: u64 = 64 << 20;
/// What the newest segment must have left for a call that stores nothing. It covers a few frames,
/// so that an open or a close finds room after it.
const SETTLE_ROOM_BYTES: usize = 16 << 10;
/// Under a size limit: the files that the log makes ahead, the next segment, and a pack being written.
const SEGMENTS_IN_FLUX: u64 = 4;
/// One to settle into, and one to break up for checkpoints.
const RESERVE_FILES_MIN: usize = 2;
const LINE_CALLS_PER_TURN: usize = 64;
const OPEN_ROOM_INTERVAL: Duration = Duration::from_micros(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Urgency {
    /// It stores this many bytes. If its caller gives up while it waits for the disk to catch up, it is
    /// not carried out.
    Send(usize),
    InOrder,
    Settlement,
}

impl Urgency {
    fn bytes(self) -> u64 {
        if let Urgency::Send(bytes) = self { bytes as u64 } else { 0 }
    }
}

/// What a call that waited is told when its turn comes.
enum Summons<'t, 'a> {
    Run(&'t mut Turn<'a>),
    Refuse(&'t mut Vec<Box<dyn FnOnce() + Send>>, Error),
}

type Call = Box<dyn FnOnce(Summons<'_, '_>) + Send>;

#[derive(Default)]
pub(super) struct Line {
    calls: VecDeque<(Urgency, Call)>,
    /// Settlements wait only on a full disk, for upkeep to free a segment.
    settlements: VecDeque<(Urgency, Call)>,
    /// What the waiting sends store together.
    bytes: u64,
}

impl Line {
    pub(super) fn is_empty(&self) -> bool {
        self.calls.is_empty() && self.settlements.is_empty()
    }

    /// Gives the tasks that tell each waiting call of the error.
    pub(super) fn refuse_all(&mut self, error: &Error) -> Vec<Box<dyn FnOnce() + Send>> {
        let mut tasks = Vec::new();
        self.bytes = 0;
        for (_, call) in self.settlements.drain(..).chain(self.calls.drain(..)) {
            call(Summons::Refuse(&mut tasks, error.clone()));
        }
        tasks
    }

    fn of(&mut self, urgency: Urgency) -> &mut VecDeque<(Urgency, Call)> {
        if urgency == Urgency::Settlement { &mut self.settlements } else { &mut self.calls }
    }
}

impl Driver {
    /// Runs a command in its turn. `subject` is cloned only if it has to wait.
    #[inline]
    pub(crate) fn call<S, T, F>(&self, urgency: Urgency, subject: &S, command: F) -> Reply<T>
    where
        S: Clone + Send + 'static,
        T: Send + 'static,
        F: FnOnce(&mut Turn<'_>, &S) -> Reply<T> + Send + 'static,
    {
        let mut turn = match self.begin() {
            Ok(turn) => turn,
            Err(error) => return Reply::at_once(Err(error)),
        };
        let admitted = if turn.core.line.of(urgency).is_empty() { turn.admits(urgency) } else { Ok(false) };
        let reply = match admitted {
            Ok(true) => turn.run(urgency, subject, command),
            Ok(false) => turn.line_up(urgency, subject.clone(), command),
            Err(error) => {
                turn.later(move |_| drop(command));
                Reply::at_once(Err(error))
            }
        };
        turn.end();
        reply
    }

    /// Each open writes to the log. On a full disk, a store that keeps crashing before its upkeep
    /// has run would use up the reserve that way, and never open again.
    pub(super) fn make_room_to_open(&self) {
        while !self.log.fits(SETTLE_ROOM_BYTES) {
            let leave = self.core_regardless().reserve.checkpoint_bytes;
            match self.log.room(SETTLE_ROOM_BYTES, leave) {
                Room::Soon => std::thread::sleep(OPEN_ROOM_INTERVAL),
                Room::None(_) if matches!(self.round(Urge::Starved, None), Ok(Outlook::Progressing)) => {}
                Room::Enough | Room::None(_) => return,
            }
        }
    }

    #[cfg(feature = "simulation")]
    pub(crate) fn has_line(&self) -> bool {
        !self.core_regardless().line.is_empty()
    }
}

impl Turn<'_> {
    #[inline]
    fn run<S, T>(
        &mut self,
        urgency: Urgency,
        subject: &S,
        command: impl FnOnce(&mut Turn<'_>, &S) -> Reply<T>,
    ) -> Reply<T> {
        // A send does not depend on the timers, and must not wait for a slice of them.
        if !matches!(urgency, Urgency::Send(_)) {
            self.catch_up();
        }
        command(self, subject)
    }

    #[cold]
    fn line_up<S, T, F>(&mut self, urgency: Urgency, subject: S, command: F) -> Reply<T>
    where
        S: Send + 'static,
        T: Send + 'static,
        F: FnOnce(&mut Turn<'_>, &S) -> Reply<T> + Send + 'static,
    {
        let (promise, reply) = Reply::later();
        // A send that only waits for a file to be made is carried out even if it is dropped, or an
        // idle store would lose it by chance.
        let ahead_bytes = self.driver.log.unwritten_bytes() + self.core.line.bytes;
        let held_back = matches!(urgency, Urgency::Send(_)) && ahead_bytes >= UNWRITTEN_BYTES_MAX;
        self.core.line.bytes += urgency.bytes();
        let call = move |summons: Summons<'_, '_>| match summons {
            Summons::Run(turn) if held_back && promise.is_abandoned() => {
                turn.later(move |_| drop((promise, subject, command)));
            }
            Summons::Run(turn) => {
                let reply = turn.run(urgency, &subject, command);
                turn.keep(promise, reply);
                turn.later(move |_| drop(subject));
            }
            Summons::Refuse(tasks, error) => tasks.push(Box::new(move || {
                promise.keep(Reply::at_once(Err(error)));
                drop((subject, command));
            })),
        };
        self.core.line.of(urgency).push_back((urgency, Box::new(call)));
        self.ring_timer();
        reply
    }

    /// Runs or refuses some of the calls that have waited long enough. Says whether it stopped for lack of time.
    pub(super) fn serve_line(&mut self) -> bool {
        for line in [Urgency::Settlement, Urgency::InOrder] {
            for served in 0.. {
                let Some(&(urgency, _)) = self.core.line.of(line).front() else { break };
                let admitted = self.admits(urgency);
                if matches!(admitted, Ok(false)) {
                    break;
                } else if served == LINE_CALLS_PER_TURN {
                    return true;
                }
                let (_, call) = self.core.line.of(line).pop_front().expect("it was just seen");
                self.core.line.bytes -= urgency.bytes();
                let mut tasks = Vec::new();
                match admitted {
                    Err(error) => call(Summons::Refuse(&mut tasks, error)),
                    Ok(_) => call(Summons::Run(self)),
                }
                tasks.into_iter().for_each(|task| self.later(|_| task()));
                self.serve_waiters();
            }
        }
        false
    }

    /// Whether a call can run now, or else must wait.
    #[inline]
    fn admits(&mut self, urgency: Urgency) -> Result<bool> {
        match urgency {
            Urgency::Send(bytes) => self.admits_send(bytes),
            _ if self.has_room_to_settle() => Ok(true),
            // With the reserve used up and nothing to free, going on a little is better than refusing to drain.
            _ if self.driver.keeper.is_stuck() && matches!(self.driver.log.room(0, 0), Room::Enough) => {
                Ok(true)
            }
            _ if self.driver.keeper.is_stuck() => {
                Err(self.full("the disk has no space left, and the reserve is used up"))
            }
            _ => Ok(false),
        }
    }

    #[inline]
    fn admits_send(&mut self, bytes: usize) -> Result<bool> {
        let (log, settings) = (&self.driver.log, &self.driver.settings);
        let state_bytes = self.core.state.memory_bytes();
        if state_bytes >= settings.state_bytes_max {
            return Err(Error::LimitExceeded {
                what: "bytes of state in memory",
                found: state_bytes,
                limit: settings.state_bytes_max,
            });
        }
        let ahead_bytes = || self.core.reserve.bytes + SEGMENTS_IN_FLUX * log.segment_bytes_max();
        let disk_bytes =
            || self.core.files_bytes + log.segment_bytes() + ahead_bytes() + log.unwritten_bytes();
        if settings.disk_bytes_max.is_some_and(|limit| disk_bytes() + bytes as u64 > limit) {
            return Err(self.full("it has reached its size limit"));
        }
        match log.room(bytes, self.core.reserve.bytes) {
            Room::Enough => Ok(log.unwritten_bytes() < UNWRITTEN_BYTES_MAX),
            Room::Soon => Ok(false),
            Room::None(cause) if cause.is_disk_full() && self.needs_less_reserve(bytes) => Ok(true),
            Room::None(cause) if cause.is_over_quota() => Err(self.full("it has reached its size limit")),
            Room::None(cause) if cause.is_disk_full() => Err(self.full("the disk has no space left")),
            Room::None(cause) => Err(cause.into()),
        }
    }

    /// Segments that grew large on a small disk may never fit the full reserve again. A store that
    /// holds little needs little to be drained, or it would stay full when it is empty.
    fn needs_less_reserve(&self, bytes: usize) -> bool {
        let (log, totals) = (&self.driver.log, self.core.state.totals());
        let least = self.core.reserve.checkpoint_bytes + totals.weight + bytes as u64;
        log.spare_files() >= RESERVE_FILES_MIN + usize::from(!log.fits(bytes))
            && log.unwritten_bytes() < UNWRITTEN_BYTES_MAX
            && matches!(log.room(bytes, least), Room::Enough)
    }

    #[inline]
    pub(super) fn has_room_to_settle(&mut self) -> bool {
        self.driver.log.fits(SETTLE_ROOM_BYTES) || self.has_spare_to_settle()
    }

    fn has_spare_to_settle(&mut self) -> bool {
        let room = self.driver.log.room(SETTLE_ROOM_BYTES, self.core.reserve.checkpoint_bytes);
        if matches!(room, Room::None(_)) {
            self.later(|driver| driver.keeper.starve());
        }
        matches!(room, Room::Enough)
    }

    #[cold]
    fn full(&mut self, cause: &'static str) -> Error {
        self.later(|driver| driver.keeper.starve());
        Error::StoreFull { path: self.driver.log.directory().path().to_owned(), cause }
    }
}
