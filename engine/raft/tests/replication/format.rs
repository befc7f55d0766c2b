//! The log's records and the store's memo, written out by `docs/format.md`. Most of their bytes follow
//! from openraft's types, so a release of that which changed them would fail here.

use std::assert_matches;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use restante_raft::openraft::storage::{RaftLogStorage, RaftStateMachine};
use restante_raft::openraft::testing::log_id;
use restante_raft::openraft::{BasicNode, EntryPayload, Membership, RaftLogReader, Vote};
use restante_raft::{LogStore, StateMachine, TypeConfig};
use restante_wal::Batch;

use crate::group::{Group, folder};

/// One set of voters with node 3, and that node's address.
const MEMBERS: &[u8] = b"\x01\x01\x03\x01\x03\x04here";

fn members() -> Membership<u64, BasicNode> {
    Membership::new(vec![BTreeSet::from([3])], BTreeMap::from([(3, BasicNode::new("here"))])).unwrap()
}

fn log_with(path: &Path, records: &[&[u8]]) -> io::Result<LogStore<TypeConfig>> {
    let (log, mut batch) =
        (restante_wal::Options::new().recover(path).unwrap().finish().unwrap(), Batch::new());
    records.iter().for_each(|record| batch.push(record));
    log.append(&batch).and_then(|_| log.close()).unwrap();
    LogStore::open(path)
}

fn machine_with(path: &Path, memo: Vec<u8>) -> io::Result<StateMachine> {
    let store = restante::Options::new().open_driven(path.join("queues")).unwrap();
    store.set_memo(memo).and_then(|()| store.close()).unwrap();
    StateMachine::open(path, restante::Options::new())
}

#[tokio::test]
async fn each_kind_of_record_reads_as_it_did() {
    let (folder, id) = (folder(), |index| log_id::<TypeConfig>(2, 3, index));
    let records: [&[u8]; 6] = [
        &[1, 5, 2, 3, 5, 0],
        &[&[1, 6, 2, 3, 6, 2], MEMBERS].concat(),
        &[1, 7, 2, 3, 7, 1, 99, 88, 1, 4, 1, 0, 0, 0],
        &[1, 8, 2, 3, 8, 0],
        &[2, 8],
        &[3, 1, 2, 3, 1, 1, 2, 3, 6, 1, 2, 3, 4],
    ];
    let mut log = log_with(folder.path(), &records).unwrap();
    let entries = log.try_get_log_entries(..).await.unwrap();
    assert_eq!(Vec::from_iter(entries.iter().map(|entry| entry.log_id)), [5, 6, 7].map(id));
    assert_matches!(entries[0].payload, EntryPayload::Blank);
    assert_matches!(&entries[1].payload, EntryPayload::Membership(found) if *found == members());
    assert!(
        matches!(&entries[2].payload, EntryPayload::Normal(found) if found.to_string() == "1 commands at 99")
    );
    assert_eq!(log.read_vote().await.unwrap(), Some(Vote::new_committed(2, 3)));
    assert_eq!(log.read_committed().await.unwrap(), Some(id(6)));
    assert_eq!(log.get_log_state().await.unwrap().last_purged_log_id, Some(id(4)));
}

#[tokio::test]
async fn the_memo_reads_as_it_did() {
    let folder = folder();
    let mut machine = machine_with(folder.path(), [&[1, 1, 2, 3, 7, 1, 2, 3, 6], MEMBERS].concat()).unwrap();
    let (applied, membership) = machine.applied_state().await.unwrap();
    assert_eq!([applied, *membership.log_id()], [7, 6].map(|index| Some(log_id::<TypeConfig>(2, 3, index))));
    assert_eq!(*membership.membership(), members());
}

#[test]
fn an_unknown_kind_of_record_a_field_more_or_a_newer_memo_is_refused() {
    for refusal in [
        log_with(folder().path(), &[&[4, 0]]).unwrap_err(),
        log_with(folder().path(), &[&[2, 8, 0]]).unwrap_err(),
        machine_with(folder().path(), vec![2, 0, 0, 0, 0]).unwrap_err(),
    ] {
        assert!(refusal.to_string().contains("a later release"), "{refusal}");
    }
}

fn log_with_root(path: &Path, root: &[u8]) -> io::Result<LogStore<TypeConfig>> {
    let log = restante_wal::Options::new().recover(path).unwrap().finish().unwrap();
    log.publish(root, &[]).and_then(|()| log.close()).unwrap();
    LogStore::open(path)
}

#[tokio::test]
async fn the_root_reads_as_it_did_and_a_newer_one_asks_for_an_upgrade() {
    let (present, newer) = (folder(), folder());
    let mut log = log_with_root(present.path(), &[1, 3, 1, 2, 3, 1, 0, 0]).unwrap();
    assert_eq!(log.read_vote().await.unwrap(), Some(Vote::new_committed(2, 3)));
    assert!(log_with_root(newer.path(), &[2, 9]).unwrap_err().to_string().ends_with("; upgrade"));
}

#[tokio::test]
async fn a_node_whose_store_is_refused_leaves_its_log_as_it_was() {
    let (mut group, ..) = Group::found().await;
    group.stop(2).await;
    let node = group.folder.path().join("2");
    machine_with(&node, vec![2]).unwrap_err();
    let manifest = || std::fs::read(node.join("log/00000001.manifest")).unwrap();
    let before = manifest();
    let refusal = group.open(2, restante::Options::new()).await.unwrap_err();
    assert!(refusal.to_string().ends_with("; upgrade"), "{refusal}");
    assert!(manifest() == before);
}
