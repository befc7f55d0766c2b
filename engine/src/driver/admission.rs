//! Whether a call runs now, waits in line, or is refused for want of space.
//!
//! A send waits while too much is not on disk yet, or while the log makes room for it. Later calls
//! line up behind it, so that all keep their order. Settlements pass them, since they free space.

use std::time::Duration;

use restante_wal::Room;

use super::reply::Reply;
use super::turn::Turn;
use super::{Driver, Mode};
use crate::model::error::{Error, Result, STATE_BYTES};
use crate::model::queue::QueueId;
use crate::storage::upkeep::{Outlook, Urge};

pub(super) const UNWRITTEN_BYTES_MAX: u64 = 64 << 20;
/// What the newest segment must have left for a call that stores nothing. It covers a few frames,
/// so that an open or a close finds room after it.
pub(super) const SETTLE_ROOM_BYTES: usize = 16 << 10;
/// Under a size limit: the files that the log makes ahead, the next segment, and a pack being written.
const SEGMENTS_IN_FLUX: u64 = 4;
/// One to settle into, and one to break up for checkpoints.
const RESERVE_FILES_MIN: usize = 2;
/// How soon a call that waits for room is looked at again.
pub(super) const ROOM_INTERVAL: Duration = Duration::from_micros(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Urgency {
    /// It stores this many bytes. If its caller gives up while it waits for the disk to catch up, it is
    /// not carried out.
    Send(usize),
    InOrder,
    /// It changes nothing, so a store that is read-only takes it too.
    Look,
    /// It discards from this queue's family, so it also waits for the jobs there that began before it.
    Discard(QueueId),
    Settlement,
    /// A settlement that comes from a drop.
    Cleanup,
}

impl Urgency {
    pub(super) fn passes_the_line(self) -> bool {
        matches!(self, Urgency::Settlement | Urgency::Cleanup)
    }

    pub(super) fn bytes(self) -> u64 {
        if let Urgency::Send(bytes) = self { bytes as u64 } else { 0 }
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
        self.call_or_refuse(urgency, subject, move |turn, subject, admitted| match admitted {
            Ok(()) => command(turn, subject),
            Err(error) => {
                turn.later(move |_| drop(command));
                Reply::at_once(Err(error))
            }
        })
    }

    /// The same for a command that wants to hear of its own refusal.
    #[inline]
    pub(super) fn call_or_refuse<S, T, F>(&self, urgency: Urgency, subject: &S, command: F) -> Reply<T>
    where
        S: Clone + Send + 'static,
        T: Send + 'static,
        F: FnOnce(&mut Turn<'_>, &S, Result<()>) -> Reply<T> + Send + 'static,
    {
        let mut turn = match self.begin() {
            Ok(turn) => turn,
            Err(error) => return Reply::at_once(Err(error)),
        };
        let admitted = if turn.core.line.is_ahead_of(urgency) { Ok(false) } else { turn.admits(urgency) };
        let reply = match admitted {
            Ok(false) => turn.line_up(urgency, subject.clone(), command),
            _ => turn.run(urgency, subject, admitted.map(drop), command),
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
                Room::Soon => std::thread::sleep(ROOM_INTERVAL),
                Room::Enough => return,
                Room::None(cause) => {
                    self.keeper.note_shortage(cause.is_disk_full());
                    if !matches!(self.round(Urge::Starved, None), Ok(Outlook::Progressing)) {
                        return;
                    }
                }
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
    pub(super) fn run<S, T>(
        &mut self,
        urgency: Urgency,
        subject: &S,
        admitted: Result<()>,
        command: impl FnOnce(&mut Turn<'_>, &S, Result<()>) -> Reply<T>,
    ) -> Reply<T> {
        // A send does not depend on the timers, and must not wait for a slice of them.
        if !matches!(urgency, Urgency::Send(_)) && admitted.is_ok() {
            self.catch_up();
        }
        command(self, subject, admitted)
    }

    /// Whether a call can run now, or else must wait.
    #[inline]
    pub(super) fn admits(&mut self, urgency: Urgency) -> Result<bool> {
        match urgency {
            _ if self.driver.settings.mode != Mode::Alone => {
                (urgency == Urgency::Look).then_some(true).ok_or(Error::ReadOnly)
            }
            Urgency::Send(bytes) => self.admits_send(bytes),
            Urgency::Discard(queue) if self.has_job_in(queue) => Ok(false),
            // Nobody is there to be told of a refusal, and the locks would never end.
            Urgency::Cleanup => self.room_to_settle().or(Ok(true)),
            _ => self.room_to_settle(),
        }
    }

    #[inline]
    pub(super) fn admits_send(&mut self, bytes: usize) -> Result<bool> {
        let (log, settings) = (&self.driver.log, &self.driver.settings);
        let state_bytes = self.core.state.memory_bytes();
        if state_bytes >= settings.state_bytes_max {
            return Err(Error::LimitExceeded {
                what: STATE_BYTES,
                found: state_bytes,
                limit: settings.state_bytes_max,
            });
        }
        self.check_size_limit(bytes as u64)?;
        match log.room(bytes, self.core.reserve.bytes) {
            Room::Enough => Ok(log.unwritten_bytes() < UNWRITTEN_BYTES_MAX),
            Room::Soon => Ok(false),
            Room::None(cause) if cause.is_disk_full() && self.needs_less_reserve(bytes) => Ok(true),
            Room::None(cause) if cause.is_over_quota() => Err(self.full("it has reached its size limit")),
            Room::None(cause) if cause.is_disk_full() => Err(self.full("the disk has no space left")),
            Room::None(cause) => Err(cause.into()),
        }
    }

    #[inline]
    pub(super) fn check_size_limit(&mut self, bytes: u64) -> Result<()> {
        let (log, settings) = (&self.driver.log, &self.driver.settings);
        let ahead_bytes = || self.core.reserve.bytes + SEGMENTS_IN_FLUX * log.segment_bytes_max();
        let disk_bytes = || self.core.files_bytes + log.used_bytes() + ahead_bytes() + log.unwritten_bytes();
        if settings.disk_bytes_max.is_some_and(|limit| disk_bytes() + bytes > limit) {
            return Err(self.full("it has reached its size limit"));
        }
        Ok(())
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

    /// Whether there is room for events that store nothing, or else upkeep may yet make some.
    #[inline]
    pub(super) fn room_to_settle(&mut self) -> Result<bool> {
        if self.driver.settings.mode != Mode::Alone {
            return Err(Error::ReadOnly);
        }
        if self.driver.log.fits(SETTLE_ROOM_BYTES) { Ok(true) } else { self.spare_to_settle() }
    }

    fn spare_to_settle(&mut self) -> Result<bool> {
        let log = &self.driver.log;
        match log.room(SETTLE_ROOM_BYTES, self.core.reserve.checkpoint_bytes) {
            Room::Enough => Ok(true),
            Room::Soon => Ok(false),
            Room::None(cause) if !self.driver.keeper.is_stuck_at(log.end()) => {
                self.later(move |driver| driver.keeper.starve(cause.is_disk_full()));
                Ok(false)
            }
            // With nothing to free, spending the checkpoints' share is better than refusing to drain.
            Room::None(cause) if matches!(log.room(SETTLE_ROOM_BYTES / 2, 0), Room::Enough) => {
                self.later(move |driver| driver.keeper.starve(cause.is_disk_full()));
                Ok(true)
            }
            Room::None(cause) if cause.is_disk_full() => {
                Err(self.full("the disk has no space left, and the reserve is used up"))
            }
            Room::None(cause) => {
                self.later(|driver| driver.keeper.starve(false));
                Err(cause.into())
            }
        }
    }

    #[cold]
    pub(super) fn full(&mut self, cause: &'static str) -> Error {
        self.later(|driver| driver.keeper.starve(true));
        Error::StoreFull { path: self.driver.log.directory().path().to_owned(), cause }
    }
}
