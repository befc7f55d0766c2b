//! A group that loses its leader.

use std::assert_matches;

use restante::Message;
use restante::MessageState::Locked;
use restante_raft::Error;

use crate::group::*;

#[tokio::test]
async fn locks_and_express_messages_outlast_the_leader() {
    let (mut group, _, queue) = Group::found().await;
    queue.send_batch([Message::new("held"), Message::new("express").express()]).await.unwrap();
    let held = queue.receiver("billing").receive(NOW).await.unwrap().unwrap();
    group.agreed().await;
    group.stop(1).await;
    let leader = group.elect(2).await;
    let taken = leader.queue(QUEUE).receiver("other").receive_batch(2, NOW).await.unwrap();
    assert_eq!(Vec::from_iter(taken.iter().map(|delivery| delivery.body())), ["express"]);
    leader.complete(held.token()).await.unwrap();
    group.start(1).await;
    assert_eq!(group.agreed().await, [("express".to_owned(), Locked, 0)]);
}

#[tokio::test]
async fn the_locks_of_a_client_that_went_with_its_node_can_be_ended_by_its_name() {
    let (mut group, _, queue) = Group::found().await;
    send_all(&queue, &["a"]).await;
    let _held = queue.receiver("billing").receive(NOW).await.unwrap();
    group.agreed().await;
    group.stop(1).await;
    let queue = group.elect(3).await.queue(QUEUE);
    assert_eq!(queue.abandon_locks_of("billing").await.unwrap(), 1);
    assert_eq!(queue.receiver("other").receive(NOW).await.unwrap().unwrap().delivery_count(), 2);
}

#[tokio::test]
async fn a_new_leader_that_nobody_calls_ends_the_locks_that_run_out() {
    let (mut group, _, queue) = Group::found().await;
    send_all(&queue, &["a"]).await;
    let brief = restante::Receive::new().lock(std::time::Duration::from_secs(1));
    let _held = queue.receiver("billing").receive(brief).await.unwrap();
    group.agreed().await;
    group.stop(1).await;
    group.elect(2).await;
    eventually(async || (group.agreed().await[0].2 == 1).then_some(())).await;
}

#[tokio::test]
async fn a_leader_that_is_cut_off_confirms_nothing_and_its_entries_are_cut() {
    let (group, old, queue) = Group::found().await;
    let receiver = queue.receiver("billing");
    let waiting = receiver.receive(LONG);
    assert!(receiver.receive(NOW).await.unwrap().is_none());
    group.agreed().await;
    group.switch().cut_off.insert(1);
    let lost = queue.send(Message::new("lost"));
    let leader = group.elect(2).await;
    assert!(old.view().await.is_err());
    group.switch().cut_off.clear();
    assert!(lost.await.is_err());
    assert_matches!(waiting.await, Err(Error::NotLeader { .. }));
    send_all(&leader.queue(QUEUE), &["kept"]).await;
    assert_eq!(group.bodies().await, ["kept"]);
}

#[tokio::test]
async fn a_send_whose_confirmation_was_lost_is_made_again_with_no_duplicate() {
    use restante_raft::openraft::async_runtime::WatchReceiver;
    let (group, _, queue) = Group::found().await;
    let last_entry = |id| group.nodes[&id].raft().metrics().borrow_watched().last_log_index;
    let before = last_entry(2);
    group.switch().deaf.insert(1);
    let unconfirmed = queue.once(call(1)).send(Message::new("a"));
    eventually(async || (last_entry(2) > before).then_some(())).await;
    group.switch().cut_off.insert(1);
    let leader = group.elect(2).await;
    assert_eq!(listing(leader.view().await.unwrap()).await.unwrap().len(), 1);
    let sent = leader.queue(QUEUE).once(call(1)).send(Message::new("a")).await.unwrap();

    group.switch().cut_off.clear();
    group.switch().deaf.clear();
    match unconfirmed.await {
        Ok(late) => assert_eq!(late, sent),
        Err(error) => assert!(error.may_have_happened(), "{error}"),
    }
    assert_eq!(group.bodies().await, ["a"]);
}

#[tokio::test]
async fn a_group_that_was_stopped_whole_goes_on_where_it_was() {
    let (mut group, _, queue) = Group::found().await;
    send_all(&queue, &["done", "held", "waiting"]).await;
    let taken = queue.receiver("billing").receive_batch(2, NOW).await.unwrap();
    taken[0].complete().await.unwrap();
    let before = group.agreed().await;
    for id in 1..=3 {
        group.stop(id).await;
    }
    assert!(queue.send(Message::new("late")).await.is_err_and(|error| !error.may_have_happened()));
    for id in 1..=3 {
        group.start(id).await;
    }
    let leader = group.elect(3).await;
    assert_eq!(group.agreed().await, before);
    leader.complete(taken[1].token()).await.unwrap();
}

#[tokio::test]
async fn a_node_whose_clock_has_run_for_longer_ends_no_lock_and_forgets_no_call() {
    let (mut group, _, queue) = Group::found().await;
    let clock = restante::ManualClock::new(std::time::SystemTime::now());
    group.stop(2).await;
    group.start_with(2, restante::Options::new().clock(clock.clone())).await;
    clock.advance(LONG * 100);
    let sent = queue.once(call(1)).send(Message::new("a")).await.unwrap();
    let _held = queue.receiver("billing").receive(NOW).await.unwrap();
    group.agreed().await;
    group.stop(1).await;
    let queue = group.elect(2).await.queue(QUEUE);
    assert!(queue.receiver("other").receive(NOW).await.unwrap().is_none());
    assert_eq!(queue.once(call(1)).send(Message::new("a")).await.unwrap(), sent);
}

#[tokio::test]
async fn the_limits_of_a_node_bind_only_new_calls_while_it_leads() {
    let (mut group, ..) = Group::found().await;
    group.stop(2).await;
    group.start_with(2, restante::Options::new().max_message_bytes(10).max_disk_bytes(16 << 20)).await;
    let large = || Message::new(vec![0; 8 << 20]);
    let filler = group.nodes[&1].create_queue("filler", restante::QueueOptions::new()).await.unwrap();
    for _ in 0..2 {
        filler.send(large()).await.unwrap();
    }
    let sent = filler.once(call(1)).send(large()).await.unwrap();
    group.agreed().await;
    group.stop(1).await;
    let filler = group.elect(2).await.queue("filler");
    assert_eq!(filler.once(call(1)).send(large()).await.unwrap(), sent);
    let refused = filler.once(call(2)).send(large()).await;
    assert_matches!(refused, Err(Error::Store(restante::Error::LimitExceeded { .. })));
    assert_eq!(filler.purge().await.unwrap(), 3);
}

#[tokio::test]
async fn a_new_leader_that_could_not_tick_at_first_tries_again_without_a_call() {
    let (mut group, _, queue) = Group::found().await;
    let delay = std::time::Duration::from_secs(3);
    queue.send(Message::new("a").delay(delay)).await.unwrap();
    let due = tokio::time::Instant::now() + delay;
    group.agreed().await;
    group.stop(1).await;
    group.elect(2).await;
    group.switch().cut_off.insert(3);
    tokio::time::sleep_until(due + delay / 6).await;
    group.switch().cut_off.clear();
    eventually(async || (group.agreed().await[0].1 == restante::MessageState::Ready).then_some(())).await;
}
