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

use super::{Options, on_this_thread};
use crate::alternation::medians;
use crate::bodies;
use crate::contestants::{self, Batch, Pile, Workload};

const ENTRIES_BETWEEN_TRIMS: usize = 5000;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
struct Body(Bytes);

impl fmt::Display for Body {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} bytes", self.0.len())
    }
}

openraft::declare_raft_types!(Plain: D = Body, R = ());

pub fn run(options: &Options) -> Result<()> {
    println!("one writer appends entries of {} bytes", options.bytes);
    println!("  {:<12}{:>16}{:>16}{:>10}", "at a time", "restante/s", "raft-engine/s", "ours is");
    for batch_size in [1, 100] {
        let workload = Workload { clients: 1, batch_size, body_bytes: options.bytes, pile: Pile::None };
        let (batches, time) = (bodies::batches(1, batch_size, options.bytes), options.timing.duration);
        let [[ours], [theirs]] = medians(options.timing.rounds, [true, false], |&is_ours| {
            let folder = options.place.fresh_folder()?;
            Ok([match is_ours {
                true => on_this_thread(ours(folder.path(), &batches, time))?,
                false => on_this_thread(theirs(folder.path(), workload, &batches, time))?,
            }])
        })?;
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
