//! The log store beside raft-engine: one writer appends entries, and waits until they are durable.
//!
//! Both are trimmed as they go, so that they recycle their files. Only the appends are timed.

use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::Bytes;
use restante_raft::LogStore;
use restante_raft::openraft::entry::RaftEntry;
use restante_raft::openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use restante_raft::openraft::testing::log_id;
use restante_raft::openraft::type_config::alias::EntryOf;
use restante_raft::openraft::{self, EntryPayload};

use super::Options;
use crate::compare::figures::median;
use crate::contestants::{self, Batch, Pile, Workload};
use crate::{bodies, system};

const ENTRIES_BETWEEN_TRIMS: usize = 5000;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
struct Body(Bytes);

impl fmt::Display for Body {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} bytes", self.0.len())
    }
}

openraft::declare_raft_types!(Plain: D = Body, R = ());

pub async fn run(options: &Options) -> Result<()> {
    println!("one writer appends entries of {} bytes", options.bytes);
    println!("  {:<12}{:>16}{:>16}{:>10}", "at a time", "restante/s", "raft-engine/s", "ours is");
    for batch_size in [1, 100] {
        let workload = Workload { clients: 1, batch_size, body_bytes: options.bytes, pile: Pile::None };
        let (batches, mut rates) = (bodies::batches(1, batch_size, options.bytes), Vec::new());
        for _ in 0..options.rounds {
            let ours = ours(system::fresh_folder(&options.dir)?.path(), &batches, options.time()).await?;
            rates.push([
                ours,
                theirs(system::fresh_folder(&options.dir)?.path(), workload, &batches, options.time())
                    .await?,
            ]);
        }
        let [ours, theirs] =
            [0, 1].map(|who| median(rates.iter().map(|rates| rates[who])).unwrap_or(f64::NAN));
        println!("  {batch_size:<12}{ours:>16.0}{theirs:>16.0}{:>9.2}x", ours / theirs);
    }
    Ok(())
}

/// Gives entries a second. `append` and `trim` are told how many there have been.
async fn appends<L>(
    log: &mut L,
    (batches, time): (&[Batch], Duration),
    mut append: impl AsyncFnMut(&mut L, usize, &Batch) -> Result<()>,
    mut trim: impl AsyncFnMut(&mut L, usize) -> Result<()>,
) -> Result<f64> {
    let (mut entries, mut spent, mut batches) = (0, Duration::ZERO, batches.iter().cycle());
    while spent < time {
        let (batch, began) = (batches.next().context("there are no bodies")?, Instant::now());
        append(log, entries, batch).await?;
        (entries, spent) = (entries + batch.len(), spent + began.elapsed());
        if entries % ENTRIES_BETWEEN_TRIMS == 0 {
            trim(log, entries).await?;
        }
    }
    Ok(entries as f64 / spent.as_secs_f64())
}

async fn ours(folder: &Path, batches: &[Batch], time: Duration) -> Result<f64> {
    let id = |index: usize| log_id::<Plain>(1, 1, index as u64);
    let append = async |log: &mut LogStore<Plain>, first: usize, batch: &Batch| {
        let entry = |(index, body): (usize, &Bytes)| {
            EntryOf::<Plain>::new(id(index), EntryPayload::Normal(Body(body.clone())))
        };
        Ok(log.blocking_append(Vec::from_iter((first..).zip(batch.iter()).map(entry))).await?)
    };
    appends(&mut LogStore::open(folder)?, (batches, time), append, async |log, entries| {
        Ok(log.purge(id(entries - 1)).await?)
    })
    .await
}

async fn theirs(folder: &Path, workload: Workload, batches: &[Batch], time: Duration) -> Result<f64> {
    let store = contestants::named("raft-engine")?.open_store.context("it has no store")?(folder, workload)?;
    let mut group = store.client(0)?;
    let trim = async |group: &mut Box<dyn contestants::Client + '_>, _| {
        bodies::receive_checked(&mut **group, ENTRIES_BETWEEN_TRIMS)?;
        group.complete()
    };
    appends(&mut group, (batches, time), async |group, _, batch| group.send(batch), trim).await
}
