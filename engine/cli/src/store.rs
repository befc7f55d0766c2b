//! Opening and closing the store, so that no failure on the way goes unseen.

use std::path::Path;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use restante::{Options, QueueKind, Store};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::{progress, report, units};

/// How long nothing may be passed on, as on a full disk, before a verb stops waiting for that.
const RELAY_PATIENCE: Duration = Duration::from_secs(2);
const RELAY_POLL: Duration = Duration::from_millis(2);

/// Once an interrupt is closing the store, the errors that this gives the verb must not be reported.
static CLOSING: Mutex<()> = Mutex::new(());

/// Opens the store, runs `work`, and closes the store whatever came of it.
pub fn with_store(directory: &Path, options: Options, work: impl FnOnce(&Store) -> Result<()>) -> Result<()> {
    let store = open(directory, options)?;
    finish(&store, work(&store))
}

pub fn open(directory: &Path, options: Options) -> restante::Result<Store> {
    let options = options.on_error(report::from_background);
    progress::during(|| "opening the store".to_owned(), || options.open(directory))
}

/// Waits until topics, and queues that forward, have passed on what fell due or was redriven there.
/// The store does that in the background, which a verb would otherwise outrun.
pub fn let_relays_finish(store: &Store) -> Result<()> {
    let (mut backlog, mut changed_at) = (relay_backlog(store)?, Instant::now());
    if backlog == 0 {
        return Ok(());
    }
    let wait = || {
        while backlog > 0 && changed_at.elapsed() < RELAY_PATIENCE {
            thread::sleep(RELAY_POLL);
            let latest = relay_backlog(store)?;
            if std::mem::replace(&mut backlog, latest) != latest {
                changed_at = Instant::now();
            }
        }
        if backlog > 0 {
            report::warning(&format!(
                "topics and queues that forward have yet to pass on {}",
                units::show_messages(backlog)
            ));
        }
        Ok(())
    };
    progress::during(|| "passing messages on".to_owned(), wait)
}

fn relay_backlog(store: &Store) -> Result<u64> {
    let mut backlog = 0;
    for stats in
        store.stats().wait()?.queues.iter().filter(|stats| stats.held.ready > 0 && !stats.deliveries_paused)
    {
        let queue = store.queue(&stats.name)?;
        if queue.belongs_to().is_none()
            && (stats.kind == QueueKind::Topic || queue.options()?.forward_to.is_some())
        {
            backlog += stats.held.ready;
        }
    }
    Ok(backlog)
}

/// Reports how the work went, and closes the store.
pub fn finish(store: &Store, worked: Result<()>) -> Result<()> {
    let _closing = CLOSING.lock();
    if let Err(error) = worked {
        report::failure(&error);
    }
    progress::during(|| "closing the store".to_owned(), || close(store))
}

/// Has an interrupt close the store first. Otherwise it is a crash, and each lock a failed delivery.
pub fn close_on_interrupt(store: &Store) -> Result<()> {
    let mut signals = Signals::new([SIGINT, SIGTERM]).context("cannot watch for interrupts")?;
    let store = store.clone();
    let watch = move || {
        let Some(signal) = signals.forever().next() else { return };
        let _closing = CLOSING.lock();
        if let Err(error) = close(&store) {
            report::failure(&error);
        }
        progress::clear();
        let _ = emulate_default_handler(signal);
    };
    thread::Builder::new().spawn(watch).map(drop).context("cannot start a thread")
}

fn close(store: &Store) -> Result<()> {
    store.close().context("the store did not close cleanly")
}
