//! The directory of the state machine: the store in `queues`, and snapshots on their way in or out.
//!
//! A snapshot takes the store's place by two renames, and an open finishes or undoes what a crash left of that.

use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};
use std::{fs, io};

use restante::driven::Driven;
use tempfile::TempDir;
use tokio::sync::Notify;

const STORE: &str = "queues";
const REPLACED: &str = "queues.replaced";
const SCRATCH: &str = "snapshots";

pub(crate) struct Home {
    path: PathBuf,
    options: restante::Options,
    store: RwLock<Driven>,
    /// Rung when entries have been applied.
    pub(crate) changed: Notify,
}

fn remove_if_there(path: &Path) -> io::Result<()> {
    if fs::exists(path)? { fs::remove_dir_all(path) } else { Ok(()) }
}

impl Home {
    pub(super) fn open(path: &Path, options: restante::Options) -> io::Result<Home> {
        if !fs::exists(path.join(STORE))? && fs::exists(path.join(REPLACED))? {
            fs::rename(path.join(REPLACED), path.join(STORE))?;
        }
        let store = RwLock::new(options.open_driven(path.join(STORE)).map_err(io::Error::other)?);
        // Only now is it sure that no other process is using these.
        [REPLACED, SCRATCH].into_iter().try_for_each(|name| remove_if_there(&path.join(name)))?;
        Ok(Home { path: path.to_owned(), options, store, changed: Notify::new() })
    }

    /// While a snapshot is being installed, one that is closed.
    pub(crate) fn store(&self) -> Driven {
        self.store.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn scratch(&self) -> io::Result<TempDir> {
        // Not at the open, which must work on a full disk.
        fs::create_dir_all(self.path.join(SCRATCH))?;
        TempDir::new_in(self.path.join(SCRATCH))
    }

    /// Gives up the store for the one in `received`.
    pub(super) fn replace_store(&self, received: &Path) -> io::Result<Driven> {
        // It may have failed, which is no reason to keep it.
        let _ = self.store().close();
        fs::rename(self.path.join(STORE), self.path.join(REPLACED))?;
        fs::rename(received, self.path.join(STORE))?;
        fs::File::open(&self.path)?.sync_all()?;
        fs::remove_dir_all(self.path.join(REPLACED))?;
        let store = self.options.open_driven(self.path.join(STORE)).map_err(io::Error::other)?;
        *self.store.write().unwrap_or_else(PoisonError::into_inner) = store.clone();
        Ok(store)
    }
}
