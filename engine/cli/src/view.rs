//! Looking at a store read-only, so that no owner is kept out of it.

use std::io::ErrorKind;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use restante::{Error, Options, Store};
use rustix::fs::{Access, access};
use rustix::io::Errno;

use crate::{moment, relays, report, store};

/// How often in a row the store's owner may free a file that a question needs.
const REOPENS_MAX: usize = 50;
/// On a full disk the timers may never be done.
const TIMER_PATIENCE: Duration = Duration::from_secs(5);
const TIMER_POLL: Duration = Duration::from_millis(2);

const IN_USE: &str = "is in use";
const NOT_WRITABLE: &str = "cannot be written to";
const NOT_CLOSED: &str = "was not closed or is a replica, and is left as it is";

pub struct View<'a> {
    directory: &'a Path,
    store: Store,
    /// Why it may not show what a receiver would find, if so.
    obstacle: Option<&'static str>,
}

/// Opens the store read-only, runs `work`, and closes the store whatever came of it.
pub fn with_view(directory: &Path, work: impl FnOnce(&mut View<'_>) -> Result<()>) -> Result<()> {
    let mut view = View::open(directory)?;
    let worked = work(&mut view);
    store::finish(&view.store, worked)
}

/// Has the store do what fell due while it was closed, and closes it again. Gives what prevents that.
fn catch_up(directory: &Path) -> Result<Option<&'static str>> {
    if matches!(access(directory, Access::WRITE_OK), Err(Errno::ACCESS | Errno::PERM | Errno::ROFS)) {
        return Ok(Some(NOT_WRITABLE));
    }
    let store = match store::open(directory, Options::new().create(false)) {
        Err(Error::InUse { .. }) => return Ok(Some(IN_USE)),
        Err(Error::WrongKind { .. }) => return Ok(Some("is a replica")),
        Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::PermissionDenied => {
            return Ok(Some(NOT_WRITABLE));
        }
        opened => opened?,
    };
    let began = Instant::now();
    while store.stats().wait()?.is_behind && began.elapsed() < TIMER_PATIENCE {
        thread::sleep(TIMER_POLL);
    }
    store::finish(&store, relays::let_finish(&store)).map(|()| None)
}

impl<'a> View<'a> {
    /// A closed store would show what has expired as ready, so one that is behind catches up first. One that
    /// was not closed is left to its owner, who may be starting again.
    fn open(directory: &'a Path) -> Result<View<'a>> {
        if Store::is_in_use(directory) {
            return View::read_only(directory, Some(IN_USE));
        }
        let view = View::read_only(directory, None)?;
        let stats = view.store.stats().wait()?;
        if !stats.is_behind {
            Ok(view)
        } else if stats.was_closed {
            drop(view);
            View::read_only(directory, catch_up(directory)?)
        } else {
            Ok(View { obstacle: Some(NOT_CLOSED), ..view }.announced())
        }
    }

    fn read_only(directory: &'a Path, obstacle: Option<&'static str>) -> Result<View<'a>> {
        let store = store::open(directory, Options::new().read_only(true))?;
        Ok(View { directory, store, obstacle }.announced())
    }

    fn announced(self) -> View<'a> {
        if let Some(obstacle) = self.obstacle {
            report::note(&format!(
                "the store {obstacle}; this shows it as of {}",
                moment::show(self.store.as_of())
            ));
        }
        self
    }

    pub fn is_in_use(&self) -> bool {
        self.obstacle == Some(IN_USE)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The moment that it shows, unless the store is idle and up to date.
    pub fn frozen_at(&self) -> Option<SystemTime> {
        self.obstacle.map(|_| self.store.as_of())
    }

    /// Asks again, of a newer view, for as long as the store's owner has freed what the answer needs.
    pub fn ask<T>(&mut self, mut question: impl FnMut(&Store) -> Result<T>) -> Result<T> {
        for _ in 0..REOPENS_MAX {
            match question(&self.store) {
                Err(error) if matches!(error.downcast_ref(), Some(Error::Outdated)) => {
                    *self = View::read_only(self.directory, Some(IN_USE))?;
                }
                answer => return answer,
            }
        }
        question(&self.store).context("the store changes faster than it can be read")
    }
}
