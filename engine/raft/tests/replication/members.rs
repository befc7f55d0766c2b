//! Nodes that come, go, and catch up.

use restante::{Message, QueueOptions};
use restante_raft::openraft::async_runtime::WatchReceiver;
use restante_raft::{Options, Store};

use crate::group::*;

/// Passes messages through another queue until the start of the log is gone.
async fn outgrow_log(leader: &Store) {
    let last = leader.raft().metrics().borrow_watched().last_log_index;
    let filler = leader.create_queue("filler", QueueOptions::new()).await.unwrap();
    eventually(async || {
        filler.send(Message::new(vec![0; 256 << 10])).await.unwrap();
        filler.purge().await.unwrap();
        (leader.raft().metrics().borrow_watched().purged.map(|entry| entry.index) > last).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_node_is_replaced_by_a_new_one_which_can_lead() {
    let (mut group, leader, queue) = Group::found().await;
    send_all(&queue, &["a"]).await;
    group.stop(3).await;
    leader.remove_node(3).await.unwrap();
    group.start(4).await;
    for _ in 0..2 {
        leader.add_node(4, "node-4").await.unwrap();
    }
    group.agreed().await;
    group.stop(1).await;
    send_all(&group.elect(4).await.queue(QUEUE), &["b"]).await;
    assert_eq!(group.bodies().await, ["a", "b"]);
}

#[tokio::test]
async fn the_leader_can_remove_itself() {
    let (mut group, leader, _) = Group::found().await;
    leader.remove_node(1).await.unwrap();
    group.stop(1).await;
    group.agreed().await;
    send_all(&group.elect(2).await.queue(QUEUE), &["a"]).await;
    assert_eq!(group.bodies().await, ["a"]);
}

#[tokio::test]
async fn nodes_that_the_log_cannot_serve_get_snapshots_with_locks_and_answers() {
    let (mut group, leader, queue) =
        Group::found_with(Options::new().log_bytes(0), QueueOptions::new()).await;
    group.stop(3).await;
    send_all(&queue, &["held"]).await;
    let held = queue.receiver("billing").receive(NOW).await.unwrap().unwrap();
    let sent = queue.once(call(1)).send(Message::new("once")).await.unwrap();
    outgrow_log(&leader).await;

    group.start(3).await;
    group.start(4).await;
    leader.add_node(4, "node-4").await.unwrap();
    group.agreed().await;
    assert!(group.switch().snapshots >= 2);
    for id in [1, 4] {
        group.stop(id).await;
    }
    group.start(4).await;
    let leader = group.elect(4).await;
    assert_eq!(leader.queue(QUEUE).once(call(1)).send(Message::new("once")).await.unwrap(), sent);
    leader.complete(held.token()).await.unwrap();
    assert_eq!(group.bodies().await, ["once"]);
}
