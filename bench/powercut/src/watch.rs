//! Waiting that Ctrl-C turns into an error, so that children are ended and mounts undone on the way out.

use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::flag;

const POLL_INTERVAL: Duration = Duration::from_millis(1);
/// A minute or more. Counting polls leaves out the time for which the processes were suspended.
const POLLS_MAX: u32 = 60_000;

/// Handlers cannot be taken back, so they are set once, and told whether any watch is left.
static HANDLERS: Mutex<Option<Handlers>> = Mutex::new(None);

#[derive(Default)]
struct Handlers {
    watches: usize,
    unwatched: Arc<AtomicBool>,
    signalled: Arc<AtomicBool>,
}

/// While one lives, the signals that ask a process to end make its waits fail instead.
pub struct Watch {
    signalled: Arc<AtomicBool>,
}

impl Watch {
    /// Begins to catch the signals.
    pub fn new() -> Result<Watch> {
        let mut guard = HANDLERS.lock();
        let is_first = guard.is_none();
        let handlers = guard.get_or_insert_default();
        for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM].into_iter().filter(|_| is_first) {
            flag::register_conditional_default(signal, Arc::clone(&handlers.unwatched))?;
            flag::register(signal, Arc::clone(&handlers.signalled))?;
        }
        handlers.watches += 1;
        handlers.unwatched.store(false, SeqCst);
        Ok(Watch { signalled: Arc::clone(&handlers.signalled) })
    }

    /// Whether one of the signals has come.
    pub fn is_interrupted(&self) -> bool {
        self.signalled.load(SeqCst)
    }

    /// Polls until there is an answer, and gives up after a minute or so.
    pub fn until<T>(&self, awaited: &str, mut poll: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        for _ in 0..POLLS_MAX {
            if let Some(answer) = poll()? {
                return Ok(answer);
            }
            self.rest(POLL_INTERVAL)?;
        }
        bail!("waited in vain for {awaited}")
    }

    /// Runs a command to its end, however long that takes.
    pub fn run(&self, command: &mut Command) -> Result<ExitStatus> {
        let mut running = Running::start(command)?;
        loop {
            if let Some(status) = running.status()? {
                return Ok(status);
            }
            // Rarely enough not to disturb a benchmark.
            self.rest(50 * POLL_INTERVAL)?;
        }
    }

    fn rest(&self, time: Duration) -> Result<()> {
        ensure!(!self.is_interrupted(), "interrupted");
        thread::sleep(time);
        Ok(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(handlers) = &mut *HANDLERS.lock() {
            handlers.watches -= 1;
            handlers.unwatched.store(handlers.watches == 0, SeqCst);
        }
    }
}

/// A child process, which is killed and waited for when this is dropped.
pub struct Running(Child);

impl Running {
    /// Starts it.
    pub fn start(command: &mut Command) -> Result<Running> {
        let child = command.spawn();
        Ok(Running(child.with_context(|| format!("cannot start {}", command.get_program().display()))?))
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.0.id()
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.0.try_wait()?)
    }

    /// Sends SIGKILL, and does not wait.
    pub fn kill(&mut self) -> Result<()> {
        Ok(self.0.kill()?)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
