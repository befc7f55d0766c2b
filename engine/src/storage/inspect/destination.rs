//! The directory that a copy or a snapshot goes into. It ends up with a whole store, or with none.

use std::sync::Arc;

use restante_wal::disk::{Directory, Disk, FileName};
use restante_wal::{Options, Recovery};

use crate::model::error::{Error, Result};
use crate::storage::blobs::FileKind;

/// Has `fill` write into a directory that has no store, under its lock. If that fails, it leaves none.
pub(super) fn fill_new_directory<T>(
    disk: Arc<dyn Disk>,
    fill: impl FnOnce(&Directory, Recovery) -> Result<T>,
) -> Result<T> {
    let directory = Directory::new(Arc::clone(&disk));
    let refuse_if_taken = || match store_files(&directory)?.is_empty() {
        true => Ok(()),
        false => Err(Error::StoreExists { path: directory.path().to_owned() }),
    };
    refuse_if_taken()?;
    let recovery = Options::new().background(false).recover_on(disk)?;
    // Only now is the directory locked.
    refuse_if_taken()?;
    // What cannot be removed makes an open fail, so it never passes for a whole store.
    fill(&directory, recovery).inspect_err(|_| drop(remove_store(&directory)))
}

pub(super) fn remove_store(directory: &Directory) -> Result<()> {
    Ok(store_files(directory)?.into_iter().try_for_each(|file| directory.remove(file))?)
}

/// The manifest comes first, so that removing them in this order never leaves a store that lacks a part.
/// A snapshot numbers the kinds in this order.
pub(super) fn kinds() -> Vec<&'static str> {
    ["manifest", "segment"].into_iter().chain(FileKind::ALL.map(FileKind::extension)).collect()
}

pub(super) fn store_files(directory: &Directory) -> Result<Vec<FileName>> {
    Ok(kinds()
        .into_iter()
        .map(|kind| directory.list(kind))
        .collect::<restante_wal::Result<Vec<_>>>()?
        .concat())
}
