//! Group commit: who writes the next frame, and who is woken when it is durable.
//!
//! One frame is in flight at a time. A thread that waits while none is takes the writer and leads,
//! so a lone caller does its own I/O. Tasks, and appends that nobody waits for, leave it to the flusher.

use std::ops::Range;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use super::flusher::Flusher;
use super::hold::Hold;
use super::patience::Patience;
use super::{FlushStats, Tail, Writer};
use crate::sync::{AtomicBool, AtomicU64, Condvar, Mutex, MutexGuard, Ordering, lock, now, unpoisoned};
use crate::{BATCH_BYTES_MAX, Batch, Error, Position, Result};

/// A waiter that is still runnable when its frame lands costs the leader no wake-up. In a model, more
/// than one yield would only repeat the same states.
const YIELDS_BEFORE_SLEEP: u32 = if cfg!(test) { 1 } else { 6 };
/// The first to wait for the next frame will lead it. Waking it would leave the drive idle meanwhile.
const NEXT_LEADER_LINGERS: Duration = Duration::from_micros(200);
/// With this much waiting and more arriving, the drive should not stand idle until someone waits.
pub(super) const EAGER_BYTES: u32 = 256 << 10;

pub(super) struct State {
    pub(super) tail: Tail,
    /// `None` while a frame is in flight, and after a failure or a close.
    pub(super) writer: Option<Writer>,
    pub(super) flusher: Flusher,
    pub(super) closed: bool,
    failure: Option<Arc<Error>>,
    /// Where the frame in flight ends.
    in_flight: Position,
    /// Which of the two groups waits for the frame in flight. The other waits for a later one.
    turn: usize,
    callers: [u32; 2],
    sleepers: [u32; 2],
    wakers: Vec<(Position, Waker)>,
    /// How many commits have ever told a task to come back.
    polls_begun: u64,
    hold: Hold,
    flushes: FlushStats,
}

impl State {
    /// Whether there is work that no waiting thread is sure to do.
    pub(super) fn needs_flusher(&self) -> bool {
        !self.wakers.is_empty() || self.has_much_unawaited()
    }

    fn has_much_unawaited(&self) -> bool {
        self.tail.holds(EAGER_BYTES) && self.callers[self.turn] == 0
    }

    pub(super) fn polls_woken(&self) -> u64 {
        self.polls_begun.saturating_sub(self.wakers.len() as u64)
    }

    pub(super) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    fn group_of(&self, position: Position) -> usize {
        if self.writer.is_some() || position <= self.in_flight { self.turn } else { self.turn ^ 1 }
    }
}

pub(crate) struct Group {
    state: Mutex<State>,
    groups: [Condvar; 2],
    pub(super) flusher_bell: Condvar,
    patience: Patience,
    // These change only under the lock, and are read without it.
    durable: AtomicU64,
    end: AtomicU64,
    unwritten_bytes: AtomicU64,
    free_bytes: AtomicU64,
    writing: AtomicBool,
    /// How many of the commits that told a task to come back have since been answered or dropped.
    pub(super) polls_ended: AtomicU64,
}

impl Group {
    /// Without a writer it is closed from the start.
    pub(crate) fn new(tail: Tail, writer: Option<Writer>) -> Group {
        let (end, free_bytes) = (tail.end(), tail.free_bytes());
        let state = State {
            tail,
            closed: writer.is_none(),
            writer,
            flusher: Flusher::Busy,
            failure: None,
            in_flight: end,
            turn: 0,
            callers: [0; 2],
            sleepers: [0; 2],
            wakers: Vec::new(),
            polls_begun: 0,
            hold: Hold::default(),
            flushes: FlushStats::default(),
        };
        Group {
            state: Mutex::new(state),
            groups: [Condvar::new(), Condvar::new()],
            flusher_bell: Condvar::new(),
            patience: Patience::default(),
            durable: AtomicU64::new(end.into()),
            end: AtomicU64::new(end.into()),
            unwritten_bytes: AtomicU64::new(0),
            free_bytes: AtomicU64::new(free_bytes),
            writing: AtomicBool::new(false),
            polls_ended: AtomicU64::new(0),
        }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    #[inline]
    pub(crate) fn durable(&self) -> Position {
        self.durable.load(Ordering::Acquire).into()
    }

    #[inline]
    pub(crate) fn end(&self) -> Position {
        self.end.load(Ordering::Acquire).into()
    }

    #[inline]
    pub(crate) fn unwritten_bytes(&self) -> u64 {
        self.unwritten_bytes.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn free_bytes(&self) -> u64 {
        self.free_bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn failure(&self) -> Option<Arc<Error>> {
        self.state().failure.clone()
    }

    pub(crate) fn flushes(&self) -> FlushStats {
        self.state().flushes
    }

    pub(crate) fn append(&self, batches: &[&Batch]) -> Result<Range<Position>> {
        let bytes: usize = batches.iter().map(|batch| batch.bytes()).sum();
        if bytes > BATCH_BYTES_MAX {
            return Err(Error::TooLarge { bytes });
        }
        let mut state = self.state();
        if let Some(failure) = &state.failure {
            return Err(Error::Stopped { cause: Arc::clone(failure) });
        } else if state.closed {
            return Err(Error::Closed);
        }
        let eager = state.writer.is_some() && state.has_much_unawaited();
        let span = self.append_locked(&mut state, batches, bytes as u32);
        if eager || state.flusher == Flusher::Asleep {
            self.ring_flusher(state);
        }
        Ok(span)
    }

    #[inline]
    pub(super) fn append_locked(&self, state: &mut State, batches: &[&Batch], bytes: u32) -> Range<Position> {
        let span = state.tail.append(batches, bytes);
        self.end.store(span.end.into(), Ordering::Release);
        self.free_bytes.store(state.tail.free_bytes(), Ordering::Relaxed);
        self.unwritten_bytes.store(self.unwritten_bytes() + u64::from(bytes), Ordering::Relaxed);
        span
    }

    fn ring_flusher(&self, mut state: MutexGuard<'_, State>) {
        let was = std::mem::replace(&mut state.flusher, Flusher::Busy);
        drop(state);
        if was != Flusher::Busy {
            self.flusher_bell.notify_one();
        }
    }

    /// The answer for a caller who waits for `position`, once there is one.
    fn outcome(&self, state: &State, position: Position) -> Option<Result<()>> {
        if self.durable() >= position {
            Some(Ok(()))
        } else if position > state.tail.end() {
            Some(Err(Error::OutOfRange { position }))
        } else {
            state.failure.clone().map(|failure| Err(Error::Unconfirmed { cause: failure }))
        }
    }

    pub(crate) fn wait(&self, position: Position) -> Result<()> {
        if self.durable() >= position {
            return Ok(());
        }
        let mut state = self.state();
        // A caller that is counted must stay to lead, or the flusher would leave a frame to nobody.
        if let Some(outcome) = self.outcome(&state, position) {
            return outcome;
        }
        let group = state.group_of(position);
        state.callers[group] += 1;
        let mut yields = 0;
        let mut may_linger = state.callers[group] == 1 && group != state.turn;
        loop {
            if let Some(outcome) = self.outcome(&state, position) {
                return outcome;
            }
            if state.writer.is_some() {
                self.lead(state);
            } else if std::mem::take(&mut may_linger) {
                drop(state);
                self.patience.linger(NEXT_LEADER_LINGERS, || {
                    self.writing.load(Ordering::Relaxed) && self.durable() < position
                });
            } else if yields < YIELDS_BEFORE_SLEEP {
                drop(state);
                while yields < YIELDS_BEFORE_SLEEP && self.durable() < position {
                    yields = if self.patience.try_yield() { yields + 1 } else { YIELDS_BEFORE_SLEEP };
                    if !self.writing.load(Ordering::Relaxed) {
                        break;
                    }
                }
            } else {
                let group = state.group_of(position);
                state.sleepers[group] += 1;
                state = unpoisoned(self.groups[group].wait(state));
                state.sleepers[group] -= 1;
                continue;
            }
            if self.durable() >= position {
                return Ok(());
            }
            state = self.state();
        }
    }

    pub(crate) fn poll(&self, position: Position, waker: &Waker, is_first: bool) -> Poll<Result<()>> {
        if self.durable() >= position {
            return Poll::Ready(Ok(()));
        }
        let waker = waker.clone();
        let mut state = self.state();
        if let Some(outcome) = self.outcome(&state, position) {
            return Poll::Ready(outcome);
        }
        state.polls_begun += u64::from(is_first);
        if !state.wakers.last().is_some_and(|(last, known)| *last == position && known.will_wake(&waker)) {
            let group = state.group_of(position);
            state.callers[group] += 1;
            state.wakers.push((position, waker));
        }
        if state.writer.is_some() {
            self.ring_flusher(state);
        }
        Poll::Pending
    }

    /// Writes the oldest frame, and wakes those who waited for it. The writer must be free.
    pub(super) fn lead<'a>(&'a self, mut state: MutexGuard<'a, State>) {
        let mut writer = state.writer.take().expect("the caller saw the writer");
        self.writing.store(true, Ordering::Relaxed);
        state.in_flight = Position::MAX;
        while !state.tail.holds(EAGER_BYTES) && {
            let callers = state.callers[state.turn];
            state.hold.should_wait(callers)
        } {
            drop(state);
            self.patience.give_way();
            state = self.state();
        }
        let mut frame = state.tail.take().expect("what is neither durable nor in flight is in the tail");
        state.in_flight = frame.end();
        drop(state);

        let began = now();
        let written = writer.write(&mut frame);

        let mut state = self.state();
        let callers = state.callers[0] + state.callers[1];
        let took = state.hold.note_write(began, callers);
        match written {
            Ok(()) => {
                state.writer = Some(writer);
                state.flushes.note(took, frame.appends, frame.records_bytes());
                self.durable.store(frame.end().into(), Ordering::Release);
                self.unwritten_bytes.store(self.unwritten_bytes() - frame.records_bytes(), Ordering::Relaxed);
            }
            // What a failed write or flush left on the drive is unknown, and a retry that succeeds proves nothing.
            Err(error) => {
                tracing::error!(%error, "the log has stopped");
                state.failure = Some(match error {
                    Error::Unconfirmed { cause } | Error::Stopped { cause } => cause,
                    cause => Arc::new(cause),
                });
            }
        }
        let _freed_outside_the_lock = state.tail.reuse(frame);
        self.end_turn(state);
    }

    fn end_turn(&self, mut state: MutexGuard<'_, State>) {
        self.writing.store(false, Ordering::Relaxed);
        let (done, next) = (state.turn, state.turn ^ 1);
        state.turn = next;
        state.callers[done] = 0;
        let (failed, sleepers) = (state.failure.is_some(), state.sleepers);
        let answered = if failed { Position::MAX } else { self.durable() };
        let wakers: Vec<_> = state.wakers.extract_if(.., |(position, _)| *position <= answered).collect();
        if state.needs_flusher() {
            self.ring_flusher(state);
        } else {
            drop(state);
        }
        if failed {
            self.groups[next].notify_all();
        } else if sleepers[next] > 0 {
            // One of them has to lead the next frame.
            self.groups[next].notify_one();
        }
        if sleepers[done] > 0 {
            self.groups[done].notify_all();
        }
        wakers.into_iter().for_each(|(_, waker)| waker.wake());
    }

    /// Refuses further appends, writes what there is, and records the end.
    pub(crate) fn close(&self) -> Result<()> {
        let mut state = self.state();
        state.closed = true;
        let end = state.tail.end();
        self.ring_flusher(state);
        self.wait(end)?;
        let writer = self.state().writer.take();
        writer.map_or(Ok(()), Writer::close)
    }
}
