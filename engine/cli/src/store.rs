//! Opening and closing the store, so that no failure on the way goes unseen.

use std::path::Path;
use std::sync::Mutex;
use std::thread;

use anyhow::{Context, Result};
use restante::{Options, Store};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use crate::{progress, report};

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
