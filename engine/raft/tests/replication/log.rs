//! The log store: openraft's own suite, and then restarts, power cuts and damage.

use std::sync::Arc;

use restante_raft::openraft::entry::RaftEntry;
use restante_raft::openraft::storage::{RaftLogStorage, RaftLogStorageExt};
use restante_raft::openraft::testing::log::{StoreBuilder, Suite};
use restante_raft::openraft::testing::log_id;
use restante_raft::openraft::type_config::alias::{EntryOf, LogIdOf};
use restante_raft::openraft::{self, EntryPayload, RaftLogReader, StorageError, Vote};
use restante_raft::{LogStore, StateMachine, TypeConfig};
use restante_wal::disk::{Fault, SimulatedDisk};
use tempfile::TempDir;

use crate::group::folder;

struct Builder;

impl StoreBuilder<TypeConfig, LogStore<TypeConfig>, StateMachine, TempDir> for Builder {
    async fn build(&self) -> Result<(TempDir, LogStore<TypeConfig>, StateMachine), StorageError<TypeConfig>> {
        let folder = folder();
        let log = LogStore::open(folder.path().join("log")).unwrap();
        let machine = StateMachine::open(&folder, restante::Options::new()).unwrap();
        Ok((folder, log, machine))
    }
}

#[tokio::test]
async fn it_passes_the_suite_of_openraft() {
    Suite::test_all(Builder).await.unwrap();
}

openraft::declare_raft_types!(Other: D = String, R = ());

fn id(term: u64, index: u64) -> LogIdOf<Other> {
    log_id::<Other>(term, 1, index)
}

fn entry(term: u64, index: u64, bytes: usize) -> EntryOf<Other> {
    EntryOf::<Other>::new(id(term, index), EntryPayload::Normal(format!("{term}/{index:<bytes$}")))
}

fn recover(disk: &SimulatedDisk) -> std::io::Result<LogStore<Other>> {
    let options = restante_wal::Options::new().segment_bytes(64 << 10);
    LogStore::recover(options.recover_on(Arc::new(disk.clone())).map_err(std::io::Error::other)?)
}

#[tokio::test]
async fn what_it_has_confirmed_survives_a_power_cut_after_any_step() {
    for seed in 0..10 {
        let (mut chance, mut disk) = (fastrand::Rng::with_seed(seed), SimulatedDisk::new(seed));
        let (mut log, mut entries) = (recover(&disk).unwrap(), Vec::<EntryOf<Other>>::new());
        let (mut term, mut purged, mut vote) = (1, None::<LogIdOf<Other>>, None);
        for _ in 0..200 {
            let (last, some) =
                (entries.last().map(|entry| entry.log_id).or(purged), chance.usize(..=entries.len()));
            match chance.u8(..10) {
                0 => {
                    entries.truncate(some);
                    log.truncate_after(entries.last().map(|entry| entry.log_id).or(purged)).await.unwrap();
                    term += 1;
                }
                1 if some > 0 => {
                    purged = entries.drain(..some).next_back().map(|entry| entry.log_id);
                    log.purge(purged.unwrap()).await.unwrap();
                }
                2 => log.save_vote(vote.insert(Vote::new(term, 1))).await.unwrap(),
                3 => {
                    disk = disk.restart(Fault::PowerCut);
                    log = recover(&disk).unwrap();
                }
                _ => {
                    let indexes = (last.map_or(0, |last| last.index + 1)..).take(chance.usize(1..5));
                    let more = Vec::from_iter(indexes.map(|index| entry(term, index, chance.usize(..5000))));
                    log.blocking_append(more.clone()).await.unwrap();
                    entries.extend(more);
                }
            }
            assert!(log.try_get_log_entries(..).await.unwrap() == entries, "seed {seed}");
            let state = log.get_log_state().await.unwrap();
            let last = entries.last().map(|entry| entry.log_id).or(purged);
            assert_eq!((state.last_purged_log_id, state.last_log_id), (purged, last), "seed {seed}");
            assert_eq!(log.read_vote().await.unwrap(), vote, "seed {seed}");
        }
    }
}

#[tokio::test]
async fn a_purge_gives_up_the_segments_and_keeps_the_vote_that_was_in_them() {
    let disk = SimulatedDisk::new(0);
    let mut log = recover(&disk).unwrap();
    log.save_vote(&Vote::new(1, 1)).await.unwrap();
    for index in 0..1000 {
        log.blocking_append([entry(1, index, 3000)]).await.unwrap();
        if let Some(last) = log.last_beyond(128 << 10) {
            log.purge(id(1, last)).await.unwrap();
        }
    }
    assert!(disk.names().len() < 12, "{:?}", disk.names());
    let mut log = recover(&disk.restart(Fault::PowerCut)).unwrap();
    assert_eq!(log.read_vote().await.unwrap(), Some(Vote::new(1, 1)));
    assert!((20..60).contains(&log.try_get_log_entries(..).await.unwrap().len()));
}

#[tokio::test]
async fn entries_beyond_the_cache_are_read_from_the_disk_in_requests_of_bounded_size() {
    let folder = folder();
    let (mut log, entries) = (
        LogStore::<Other>::open(&folder).unwrap(),
        Vec::from_iter((0..400).map(|index| entry(1, index, 60_000))),
    );
    for some in entries.chunks(50) {
        log.blocking_append(some.to_vec()).await.unwrap();
    }
    assert!(log.try_get_log_entries(..).await.unwrap() == entries);
    assert!(log.limited_get_log_entries(3, 400).await.unwrap() == entries[3..20]);
}

#[tokio::test]
async fn damage_is_an_error_and_never_a_shorter_log() {
    let disk = SimulatedDisk::new(0);
    let mut log = recover(&disk).unwrap();
    log.blocking_append([entry(1, 0, 100)]).await.unwrap();
    log.close().unwrap();
    disk.edit("00000001.segment", |bytes| bytes[100] ^= 1);
    assert!(recover(&disk).unwrap_err().to_string().contains("checksum"));
}
