//! Waiting for messages to be passed on. The store does that in the background, which a verb would otherwise outrun.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use restante::{QueueKind, Store};

use crate::{progress, report, units};

/// How long nothing may be passed on, as on a full disk, before a verb stops waiting for that.
const RELAY_PATIENCE: Duration = Duration::from_secs(2);
const RELAY_POLL: Duration = Duration::from_millis(2);

/// Waits until topics, and queues that forward, have passed on what fell due or was redriven there.
pub fn let_finish(store: &Store) -> Result<()> {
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
