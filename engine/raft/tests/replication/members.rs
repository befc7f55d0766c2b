//! Nodes that come, go, and catch up.

use std::assert_matches;

use restante::{Message, QueueOptions};
use restante_raft::openraft::async_runtime::WatchReceiver;
use restante_raft::{Error, Options, Store};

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

#[track_caller]
fn assert_bad(outcome: restante_raft::Result<()>, cause: &str) {
    let error = outcome.unwrap_err();
    assert!(matches!(error, Error::BadMembership { .. }) && error.to_string().contains(cause), "{error}");
    assert!(!error.may_have_happened());
}

fn voters(node: &Store) -> Vec<u64> {
    node.raft().metrics().borrow_watched().membership_config.voter_ids().collect()
}

async fn await_listed(leader: &Store, id: u64) {
    let is_listed = || leader.raft().metrics().borrow_watched().membership_config.get_node(&id).is_some();
    eventually(async || is_listed().then_some(())).await;
}

#[tokio::test]
async fn only_the_leader_changes_the_group_and_only_a_founder_founds_one() {
    let (mut group, leader, _) = Group::found().await;
    for refused in [group.nodes[&2].add_node(4, "node-4"), group.nodes[&2].remove_node(3)] {
        assert_matches!(refused.await, Err(Error::NotLeader { leader: Some(node), .. }) if node.id == 1);
    }
    let new = group.start(4).await;
    assert_bad(new.initialize([(5, "node-5".to_owned())]).await, "not among those");
    assert_bad(new.initialize([]).await, "not among those");
    leader.initialize([(1, "node-1".to_owned())]).await.unwrap();
    assert_eq!((voters(&leader), voters(&new)), (vec![1, 2, 3], vec![]));
}

#[tokio::test]
async fn a_number_is_not_given_twice_and_the_last_node_stays() {
    let (_group, leader, queue) = Group::found().await;
    assert_bad(leader.add_node(3, "elsewhere").await, "a new number");
    for id in [9, 3, 2] {
        leader.remove_node(id).await.unwrap();
    }
    assert_bad(leader.remove_node(1).await, "the last node");
    send_all(&queue, &["a"]).await;
    assert_eq!(voters(&leader), [1]);
}

#[tokio::test]
async fn removing_a_node_that_never_caught_up_calls_its_addition_off() {
    let (group, leader, _) = Group::found().await;
    let added = leader.add_node(4, "node-4");
    await_listed(&leader, 4).await;
    group.agreed().await;
    leader.remove_node(4).await.unwrap();
    let error = added.await.unwrap_err();
    // The addition may hear of the removal before that is committed.
    assert!(
        matches!(error, Error::MembershipChanging) || error.to_string().contains("was removed"),
        "{error}"
    );
    assert_eq!(voters(&leader), [1, 2, 3]);
}

#[tokio::test]
async fn a_change_of_the_group_waits_for_the_one_before() {
    let (mut group, leader, _) = Group::found().await;
    group.start(4).await;
    group.switch().cut_off.insert(1);
    let added = leader.add_node(4, "node-4");
    await_listed(&leader, 4).await;
    assert_matches!(leader.remove_node(3).await, Err(Error::MembershipChanging));
    group.switch().cut_off.clear();
    added.await.unwrap();
    eventually(async || (voters(&leader) == [1, 2, 3, 4]).then_some(())).await;
}

#[tokio::test]
async fn a_directory_that_is_in_use_is_refused_as_for_a_local_store() {
    let (group, ..) = Group::found().await;
    let again = group.open(2, restante::Options::new()).await;
    assert_matches!(again, Err(Error::Store(restante::Error::InUse { .. })));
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
