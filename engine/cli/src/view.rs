//! Looking at a store, also one that another process has open.

use std::io::ErrorKind;
use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result};
use restante::{Error, Options, Store};
use rustix::fs::{Access, access};
use rustix::io::Errno;

use crate::{moment, relays, report, store};

/// How often in a row the store's owner may free a file that a question needs.
const REOPENS_MAX: usize = 50;

const IN_USE: &str = "is in use";
const NOT_WRITABLE: &str = "cannot be written to";

pub struct View<'a> {
    directory: &'a Path,
    store: Store,
    /// Why it is read-only, if it is.
    obstacle: Option<&'static str>,
}

/// Opens the store, read-only if need be, runs `work`, and closes the store whatever came of it.
pub fn with_view(directory: &Path, work: impl FnOnce(&mut View<'_>) -> Result<()>) -> Result<()> {
    let mut view = View::open(directory)?;
    let caught_up = if view.obstacle.is_none() { relays::let_finish(&view.store) } else { Ok(()) };
    let worked = caught_up.and_then(|()| work(&mut view));
    store::finish(&view.store, worked)
}

impl<'a> View<'a> {
    /// A full open comes first, since only that runs the timers which fell due while the store was closed.
    fn open(directory: &'a Path) -> Result<View<'a>> {
        let obstacle = if Store::is_in_use(directory) {
            IN_USE
        } else if matches!(
            access(directory, Access::WRITE_OK),
            Err(Errno::ACCESS | Errno::PERM | Errno::ROFS)
        ) {
            NOT_WRITABLE
        } else {
            match store::open(directory, Options::new().create(false)) {
                Err(Error::InUse { .. }) => IN_USE,
                Err(Error::WrongKind { .. }) => "is a replica",
                Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::PermissionDenied => NOT_WRITABLE,
                opened => return Ok(View { directory, store: opened?, obstacle: None }),
            }
        };
        View::read_only(directory, obstacle)
    }

    fn read_only(directory: &'a Path, obstacle: &'static str) -> Result<View<'a>> {
        let store = store::open(directory, Options::new().read_only(true))?;
        report::note(&format!("the store {obstacle}; this shows it as of {}", moment::show(store.as_of())));
        Ok(View { directory, store, obstacle: Some(obstacle) })
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The moment that a read-only view shows.
    pub fn frozen_at(&self) -> Option<SystemTime> {
        self.obstacle.map(|_| self.store.as_of())
    }

    /// Asks again, of a newer view, for as long as the store's owner has freed what the answer needs.
    pub fn ask<T>(&mut self, mut question: impl FnMut(&Store) -> Result<T>) -> Result<T> {
        for _ in 0..REOPENS_MAX {
            match question(&self.store) {
                Err(error) if matches!(error.downcast_ref(), Some(Error::Outdated)) => {
                    *self = View::read_only(self.directory, self.obstacle.unwrap_or(IN_USE))?;
                }
                answer => return answer,
            }
        }
        question(&self.store).context("the store changes faster than it can be read")
    }
}
