//! Where the state and the bodies are kept: checkpoints, id tables, packs, caches and the history.
//!
//! Queues hold ids, and this module alone knows where an id's body is. Recent ids are in the `ledger`.
//! Older ones are in the `catalog`, which splits the ids into spans that each lie in one log segment
//! or in packs. So compaction moves bodies without touching a queue.

mod blobs;
mod block_reader;
mod blocks;
pub(crate) mod bodies;
pub(crate) mod cache;
mod catalog;
mod census;
mod checkpoint;
mod compaction;
mod error;
pub(crate) mod history;
mod id_tables;
pub(crate) mod inspect;
mod ledger;
mod pack;
mod replay;
pub(crate) mod restart;
mod review;
mod squeeze;
mod tape;
pub(crate) mod upkeep;

use std::sync::Arc;

use self::catalog::Catalog;
pub(crate) use self::catalog::Class;
#[cfg(feature = "simulation")]
pub use self::catalog::root_round_trips;
use self::history::{Horizon, Recent};
use self::ledger::Ledger;

/// Where every body and the history are, as of one moment. A clone copies a few pointers.
#[derive(Clone, Default)]
pub(crate) struct Locations {
    pub(crate) ledger: Ledger,
    pub(crate) recent: Recent,
    catalog: Arc<Catalog>,
}

impl Locations {
    /// A copy to read by.
    pub(crate) fn snapshot(&mut self) -> Locations {
        self.ledger.settle();
        self.clone()
    }

    /// Where the history ends, unless it has all since the store was made.
    pub(crate) fn horizon(&self) -> Option<Horizon> {
        self.catalog.history.horizon
    }

    /// Whether the catalog's ids come before the ledger's, and before those that are yet to be given.
    fn is_in_order(&self, next_id: u64) -> bool {
        let first_unsealed = self.ledger.segments.first().map_or(next_id, |ledger| ledger.ids().first);
        self.catalog.spans.last().is_none_or(|span| span.ids.last < first_unsealed)
    }

    fn switch_to(&mut self, catalog: Arc<Catalog>) {
        self.ledger.forget_below(catalog.sealed_below);
        self.recent.forget_through(catalog.history.saved);
        self.catalog = catalog;
    }
}
