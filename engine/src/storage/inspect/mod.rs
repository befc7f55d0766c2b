//! Checking, copying and printing a store's files. Nothing here writes to the store that it reads.
//!
//! A check, a backup and a salvage are one pass: load the state, read every body that it needs, and
//! read the history. A copy writes all that into a new store as packs and checkpoints. The owner may
//! free files meanwhile, so the pass goes up the ids, and carries on from a newer state when it has to.

mod audit;
mod destination;
mod dump;
mod gaps;
mod pass;
mod reading;
pub(crate) mod stream;
mod twin;

use std::collections::HashSet;
use std::sync::Arc;

use restante_wal::Inspection;
use restante_wal::disk::Disk;

pub(crate) use self::dump::dump;
use self::pass::Pass;
use self::twin::Twin;
use crate::model::error::{Error, Result};
use crate::model::report::Report;
use crate::model::time::Millis;
use crate::storage::catalog::Root;

/// A store's files, and what the work on them needs from outside.
#[derive(Clone, Copy)]
pub(crate) struct Site<'a> {
    pub(crate) disk: &'a Arc<dyn Disk>,
    pub(crate) wall: &'a dyn Fn() -> Millis,
    /// Hears how many more bytes have been read.
    pub(crate) progress: &'a dyn Fn(u64),
}

/// Reads the manifest as it is now. Every way in begins here, so each refuses a newer format.
fn begin(disk: &Arc<dyn Disk>) -> Result<(Inspection, Root)> {
    let inspection = Inspection::begin(Arc::clone(disk))?;
    let root = Root::read(inspection.directory(), inspection.root())?;
    Ok((inspection, root))
}

pub(crate) fn verify(site: Site<'_>) -> Result<Report> {
    examine(site, None)
}

pub(crate) fn backup(site: Site<'_>, to: Arc<dyn Disk>) -> Result<Report> {
    let mut damage = Damage::default();
    damage.extend(begin(site.disk)?.0.check_manifest()?.map(Error::from));
    Twin::make(to, |twin| Pass::new(site, Some(twin), false).run(damage))
}

pub(crate) fn salvage(site: Site<'_>, to: Arc<dyn Disk>) -> Result<Report> {
    let _lock = begin(site.disk)?.0.directory().lock()?;
    Twin::make(to, |twin| examine(site, Some(twin)))
}

/// A check is a salvage that writes nothing, so the two report the same.
fn examine<'a>(site: Site<'a>, twin: Option<&'a mut Twin>) -> Result<Report> {
    let mut damage = Damage::default();
    audit::run(site, &mut damage)?;
    Pass::new(site, twin, true).run(damage)
}

/// The places found so far, each once.
#[derive(Default)]
struct Damage {
    errors: Vec<Error>,
    known: HashSet<String>,
}

impl Damage {
    fn extend(&mut self, errors: impl IntoIterator<Item = Error>) {
        self.errors.extend(errors.into_iter().filter(|error| self.known.insert(error.to_string())));
    }
}
