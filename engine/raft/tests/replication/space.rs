//! A group that runs out of space.

use std::assert_matches;
use std::io::Write;

use restante::{Bytes, Message, QueueOptions};
use restante_raft::{Error, Options, Queue};

use crate::group::*;

/// The tests that fill it take turns.
static SMALL_DISK: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

async fn small_disk() -> (tokio::sync::MutexGuard<'static, ()>, tempfile::TempDir) {
    (SMALL_DISK.lock().await, tempfile::tempdir_in(std::env::var("RESTANTE_SMALL_DISK").unwrap()).unwrap())
}

fn is_full<T>(outcome: &restante_raft::Result<T>) -> bool {
    matches!(outcome, Err(Error::Store(restante::Error::StoreFull { .. })))
}

/// Sends 64 messages of 1 MiB at once, and gives how many were taken.
async fn burst(queue: &Queue) -> usize {
    let body = Bytes::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(1 << 20));
    let mut taken = 0;
    for sent in Vec::from_iter((0..64).map(|_| queue.send(Message::new(body.clone())))) {
        let sent = sent.await;
        assert!(sent.is_ok() || is_full(&sent), "{sent:?}");
        taken += usize::from(sent.is_ok());
    }
    taken
}

async fn drain(queue: &Queue) -> usize {
    let (receiver, mut count) = (queue.receiver("billing"), 0);
    while let Some(delivery) = receiver.receive(NOW).await.unwrap() {
        delivery.complete().await.unwrap();
        count += 1;
    }
    count
}

#[tokio::test]
async fn the_sends_that_wait_count_against_the_size_limit() {
    let (mut group, ..) = Group::found().await;
    group.stop(1).await;
    group.start_with(1, restante::Options::new().max_disk_bytes(32 << 20)).await;
    let queue = group.elect(1).await.queue(QUEUE);
    let taken = burst(&queue).await;
    assert!((16..32).contains(&taken), "{taken}");
    assert_eq!(drain(&queue).await, taken);
}

#[tokio::test]
async fn a_leader_whose_disk_is_nearly_full_refuses_sends_and_still_drains() {
    let (mut group, _, queue) = Group::found().await;
    let sent = queue.once(call(1)).send(Message::new("a")).await.unwrap();
    group.agreed().await;
    group.stop(1).await;
    group.options = group.options.clone().min_free_bytes(u64::MAX);
    group.start(1).await;
    let queue = group.elect(1).await.queue(QUEUE);
    assert!(is_full(&queue.send(Message::new("")).await));
    assert_eq!(queue.once(call(1)).send(Message::new("a")).await.unwrap(), sent);
    assert_eq!((drain(&queue).await, group.agreed().await), (1, vec![]));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it fills the filesystem of RESTANTE_SMALL_DISK, which should have 1 GiB"]
async fn a_group_on_a_disk_with_no_byte_free_restarts_drains_and_takes_sends_again() {
    let (_turn, folder) = small_disk().await;
    let (mut group, _, queue) = Group::found_in(folder, Options::new(), QueueOptions::new()).await;
    let mut held = 0;
    while let taken @ 1.. = burst(&queue).await {
        held += taken;
    }
    let mut ballast = tempfile::tempfile_in(&group.folder).unwrap();
    while ballast.write_all(&[1; 4096]).is_ok() {}
    for id in 1..=3 {
        group.stop(id).await;
        group.start(id).await;
    }
    let (leader, absent) = (group.elect(1).await, QUEUE.repeat(40));
    let queue = leader.queue(QUEUE);
    // The restart may have freed some spare files.
    while ballast.write_all(&[1; 4096]).is_ok() {}
    held += burst(&queue).await;
    // More calls than the log has spare files for.
    for _ in 0..1200 {
        while ballast.write_all(&[1; 4096]).is_ok() {}
        for refused in Vec::from_iter((0..400).map(|_| leader.queue(&absent).purge())) {
            assert_matches!(refused.await, Err(Error::Store(restante::Error::QueueNotFound { .. })));
        }
    }
    assert_eq!(drain(&queue).await, held);
    drop(ballast);
    eventually(async || queue.send(Message::new("a")).await.ok()).await;
    assert_eq!(group.bodies().await, ["a"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it fills the filesystem of RESTANTE_SMALL_DISK, which should have 1 GiB"]
async fn a_node_whose_disk_fills_stops_and_can_lead_once_it_has_room_again() {
    let ((_turn, small), folder) = (small_disk().await, folder());
    std::os::unix::fs::symlink(small.path(), folder.path().join("3")).unwrap();
    let (mut group, _, queue) = Group::found_in(folder, Options::new(), QueueOptions::new()).await;
    let (mut ballast, mut held) = (tempfile::tempfile_in(&small).unwrap(), 0);
    while !matches!(group.nodes[&3].view().await, Err(Error::Stopped { .. })) {
        assert!(held < 1000, "the node outlasts its reserves");
        while ballast.write_all(&[1; 4096]).is_ok() {}
        assert_eq!(burst(&queue).await, 64);
        held += 64;
    }
    drop(group.nodes.remove(&3).unwrap().close().await);
    drop(ballast);
    group.start(3).await;
    group.agreed().await;
    group.stop(1).await;
    assert_eq!(drain(&group.elect(3).await.queue(QUEUE)).await, held);
}
