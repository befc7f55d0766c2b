//! Group commit under loom, which tries the orders in which a few threads can meet in it.
//!
//! No wait times out here, so the flusher's tick cannot hide a lost wake-up: that shows as a deadlock.

use std::cell::RefCell;
use std::io::ErrorKind;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::{Duration, Instant};

use loom::future::block_on;
use loom::sync::atomic::{AtomicU8, Ordering};
use loom::thread::{Builder, JoinHandle};

use crate::disk::{Fault, SimulatedDisk};
use crate::{Batch, Commit, Error, Log, Options, Result};

const PREEMPTIONS_MAX: usize = 2;
const STACK_WORDS: usize = 1 << 14;
/// A write is then long enough for the next leader to hold its frame once.
const IO_TIME: Duration = Duration::from_micros(4);
const READING_TIME: Duration = Duration::from_micros(1);

thread_local! {
    /// All threads of a model run on the thread of its test.
    static CLOCK: RefCell<Option<(Instant, SimulatedDisk)>> = const { RefCell::new(None) };
    static DRIVE: RefCell<Option<AtomicU8>> = const { RefCell::new(None) };
}

/// Comes before a write and before a power cut. Loom does not see the disk, so without a step that
/// both take it would never put a cut between the taking of a frame and its write.
pub(super) fn reach_drive() {
    DRIVE.with_borrow(|drive| drive.as_ref().unwrap().fetch_add(1, Ordering::Relaxed));
}

/// A clock that repeats exactly: it moves when it is read, and when the disk works.
pub(crate) fn now() -> Instant {
    CLOCK.with_borrow_mut(|clock| {
        let (readings, disk) = clock.as_mut().unwrap();
        *readings += READING_TIME;
        *readings + IO_TIME * disk.operations() as u32
    })
}

/// Loom's own would always let the leader finish, so that no waiter ever went to sleep.
pub(crate) fn yield_now() {}

fn spawn<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().stack_size(STACK_WORDS).spawn(work).unwrap()
}

type Wait = fn(Commit) -> Result<()>;

const THREAD: Wait = |commit| commit.wait();
const TASK: Wait = block_on;

#[derive(Clone)]
struct Rig {
    log: Arc<Log>,
    disk: SimulatedDisk,
}

impl Rig {
    fn new() -> Rig {
        let disk = SimulatedDisk::new(0);
        CLOCK.set(Some((Instant::now(), disk.clone())));
        DRIVE.set(Some(AtomicU8::new(0)));
        let options = Options::new().background(false).segment_bytes(16 << 10);
        Rig { log: Arc::new(options.recover_on(Arc::new(disk.clone())).unwrap().finish().unwrap()), disk }
    }

    /// Appends a record and waits. If that is confirmed, a power cut at once must leave it.
    fn confirm(&self, caller: u8, wait: Wait) -> Result<()> {
        let (payload, mut batch) = ([b'a' + caller; 8], Batch::new());
        batch.push(&payload);
        let span = self.log.append(&batch)?;
        wait(self.log.commit(span.end))?;
        reach_drive();
        let (cut, file) = (self.disk.only_flushed(), self.log.segments()[0].file);
        assert!(cut.edit(&file.to_string(), |bytes| bytes[..span.end.offset() as usize].ends_with(&payload)));
        Ok(())
    }

    /// The outcomes for callers that run side by side.
    fn race(&self, callers: &[Wait]) -> Vec<Result<()>> {
        let start = |(caller, &wait)| {
            let rig = self.clone();
            spawn(move || rig.confirm(caller, wait))
        };
        let others = Vec::from_iter((1..).zip(&callers[1..]).map(start));
        let own = self.confirm(0, callers[0]);
        others.into_iter().map(|other| other.join().unwrap()).chain([own]).collect()
    }

    /// The flusher must end with the close.
    fn with_flusher<T>(&self, work: impl FnOnce() -> T) -> T {
        let group = Arc::clone(&self.log.group);
        let flusher = spawn(move || group.run_flusher());
        let outcome = work();
        assert_eq!(self.log.close().is_ok(), self.log.check().is_ok());
        flusher.join().unwrap();
        outcome
    }
}

/// `LOOM_MAX_PREEMPTIONS` makes it try more orders.
fn explore(scenario: fn(Rig)) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(PREEMPTIONS_MAX);
    // The first thread's stack is too small for a log.
    model.check(move || spawn(move || scenario(Rig::new())).join().unwrap());
}

fn assert_all_confirmed(outcomes: Vec<Result<()>>) {
    outcomes.into_iter().for_each(Result::unwrap);
}

fn assert_all_failed(outcomes: Vec<Result<()>>) {
    assert!(
        outcomes
            .iter()
            .all(|outcome| matches!(outcome, Err(Error::Unconfirmed { .. } | Error::Stopped { .. })))
    );
}

#[test]
fn threads_take_turns_to_lead() {
    explore(|rig| assert_all_confirmed(rig.race(&[THREAD; 3])));
}

#[test]
fn the_flusher_writes_for_tasks() {
    explore(|rig| assert_all_confirmed(rig.with_flusher(|| rig.race(&[TASK; 2]))));
}

#[test]
fn a_task_counts_as_woken_from_its_write_until_it_runs_or_is_dropped() {
    explore(|rig| {
        let poll = |commit: &mut Commit| Pin::new(commit).poll(&mut Context::from_waker(Waker::noop()));
        let group = &rig.log.group;
        let woken = || group.state().polls_woken() - group.polls_ended.load(Ordering::Relaxed);
        let mut batch = Batch::new();
        batch.push(b"record");
        let mut commits = [(); 3].map(|()| {
            let mut commit = rig.log.commit(rig.log.append(&batch).unwrap().end);
            assert!(poll(&mut commit).is_pending() && poll(&mut commit).is_pending());
            commit
        });
        assert_eq!(woken(), 0);
        commits[2].wait().unwrap();
        assert_eq!(woken(), 3);
        assert!(poll(&mut commits[0]).is_ready());
        assert_eq!(woken(), 2);
        drop(commits);
        assert_eq!(woken(), 0);
    });
}

#[test]
fn a_task_behind_a_leading_thread_is_written_for() {
    explore(|rig| assert_all_confirmed(rig.with_flusher(|| rig.race(&[THREAD, TASK]))));
}

#[test]
fn the_flusher_writes_frames_that_pile_up_though_nobody_waits() {
    explore(|rig| {
        let mut batch = Batch::new();
        batch.push(&[0; 12 << 10]);
        let append = || rig.log.append(&batch).unwrap().end;
        rig.with_flusher(|| {
            // The flusher falls asleep first, or loom puts it off.
            loom::thread::yield_now();
            let [first, ..] = [append(), append(), append()];
            while rig.log.durable() < first {
                loom::thread::yield_now();
            }
        });
    });
}

#[test]
fn a_failed_write_reaches_every_thread() {
    explore(|rig| {
        rig.disk.plan(0, Fault::Error(ErrorKind::Other));
        assert_all_failed(rig.race(&[THREAD; 3]));
    });
}

#[test]
fn a_failed_write_reaches_a_task() {
    explore(|rig| {
        rig.disk.plan(0, Fault::Error(ErrorKind::Other));
        assert_all_failed(rig.with_flusher(|| rig.race(&[THREAD, TASK])));
    });
}

#[test]
fn an_append_that_meets_a_close_is_confirmed_or_refused() {
    explore(|rig| {
        let callers = [(0, THREAD), (1, TASK)].map(|(caller, wait)| {
            let rig = rig.clone();
            spawn(move || rig.confirm(caller, wait))
        });
        rig.log.close().unwrap();
        for caller in callers {
            assert!(matches!(caller.join().unwrap(), Ok(()) | Err(Error::Closed)));
        }
    });
}
