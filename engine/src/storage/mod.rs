//! Where the state and the bodies are kept: checkpoints, id tables, packs and caches.
//!
//! Queues hold ids, and this module alone knows where an id's body is. Recent ids are in the `ledger`.
//! Older ones are in the `catalog`, which splits the ids into spans that each lie in one log segment
//! or in packs. So compaction moves bodies without touching a queue.

mod blobs;
mod blocks;
pub(crate) mod bodies;
pub(crate) mod cache;
mod catalog;
mod census;
mod checkpoint;
mod compaction;
mod error;
mod ledger;
mod pack;
pub(crate) mod restart;
mod review;
pub(crate) mod upkeep;

use std::sync::Arc;

use self::catalog::Catalog;
pub(crate) use self::catalog::Class;
use self::ledger::Ledger;

/// Where every body is, as of one moment. A clone copies a few pointers.
#[derive(Clone, Default)]
pub(crate) struct Locations {
    pub(crate) ledger: Ledger,
    catalog: Arc<Catalog>,
}

impl Locations {
    /// A copy to read by.
    pub(crate) fn snapshot(&mut self) -> Locations {
        self.ledger.settle();
        self.clone()
    }

    fn switch_to(&mut self, catalog: Arc<Catalog>) {
        self.ledger.forget_below(catalog.sealed_below);
        self.catalog = catalog;
    }
}
