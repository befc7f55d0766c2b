//! How the queues are set up, which the store's figures leave out.

use std::collections::BTreeMap;

use anyhow::Result;
use restante::{Filter, QueueKind, QueueOptions, Store, StoreStats};

pub struct Setup {
    pub options: QueueOptions,
    /// Only a subscription has any.
    pub rules: Option<Vec<(String, Filter)>>,
}

/// By name. Dead-letter queues and journals have none of their own.
pub type Setups = BTreeMap<String, Setup>;

pub fn of_all(store: &Store, stats: &StoreStats) -> Result<Setups> {
    let mut setups = Setups::new();
    for figures in &stats.queues {
        let queue = store.queue(&figures.name)?;
        if queue.belongs_to().is_none() {
            let rules = (figures.kind == QueueKind::Subscription).then(|| queue.rules()).transpose()?;
            setups.insert(figures.name.clone(), Setup { options: queue.options()?, rules });
        }
    }
    Ok(setups)
}
