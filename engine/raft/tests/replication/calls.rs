//! The operations of a group whose nodes are all well.

use std::assert_matches;
use std::time::Duration;

use restante::MessageState::{Locked, Ready};
use restante::{Filter, Message, QueueOptions, Receive};
use restante_raft::openraft::async_runtime::WatchReceiver;
use restante_raft::{Error, Options, Store};

use crate::group::*;

fn entries(store: &Store) -> u64 {
    store.raft().metrics().borrow_watched().last_log_index.unwrap()
}

#[tokio::test]
async fn every_node_holds_what_the_leader_has_confirmed() {
    let (group, _, queue) = Group::found().await;
    send_all(&queue, &["done", "failed", "held", "waiting"]).await;
    let receiver = queue.receiver("billing");
    let taken = receiver.receive_batch(3, NOW).await.unwrap();
    taken[0].complete().await.unwrap();
    taken[1].abandon().await.unwrap();
    let expected = [("failed", Ready, 1), ("waiting", Ready, 0), ("held", Locked, 0)];
    assert_eq!(group.agreed().await, expected.map(|(body, state, failed)| (body.to_owned(), state, failed)));
}

#[tokio::test]
async fn a_follower_says_who_leads() {
    let (group, ..) = Group::found().await;
    let error = group.nodes[&2].queue(QUEUE).send(Message::new("")).await.unwrap_err();
    assert_eq!(error.to_string(), "this node does not lead; call node 1 at node-1");
    assert!(!error.may_have_happened());
    assert_matches!(group.nodes[&2].view().await, Err(Error::NotLeader { leader: Some(_), .. }));
    assert_eq!(group.nodes[&3].leader().unwrap().id, 1);
    assert_eq!(group.agreed().await, []);
}

#[tokio::test]
async fn calls_that_come_together_share_entries_and_keep_their_order() {
    let (group, leader, queue) = Group::found().await;
    let (before, bodies) = (entries(&leader), Vec::from_iter((0..1000).map(|number| number.to_string())));
    for sent in Vec::from_iter(bodies.iter().map(|body| queue.send(Message::new(body.clone())))) {
        sent.await.unwrap();
    }
    assert_eq!(group.bodies().await, bodies);
    assert!(entries(&leader) - before <= 2);
}

#[tokio::test]
async fn a_refusal_spares_the_other_calls_of_its_entry() {
    let (group, leader, queue) = Group::found().await;
    let (refused, sent) = (leader.queue("nowhere").send(Message::new("a")), queue.send(Message::new("b")));
    assert_matches!(refused.await, Err(Error::Store(restante::Error::QueueNotFound { .. })));
    sent.await.unwrap();
    assert_eq!(group.bodies().await, ["b"]);
}

#[tokio::test]
async fn waiting_receives_are_served_in_turn_and_cost_the_log_nothing_meanwhile() {
    let (group, leader, queue) = Group::found().await;
    let receiver = queue.receiver("billing");
    let (first, dropped, second) = (receiver.receive(LONG), receiver.receive(LONG), receiver.receive(LONG));
    assert!(receiver.receive(Duration::from_millis(50)).await.unwrap().is_none());
    drop(dropped);
    group.agreed().await;
    let before = entries(&leader);
    tokio::time::sleep(Duration::from_millis(600)).await;
    assert_eq!(entries(&leader), before);
    send_all(&queue, &["a", "b"]).await;
    assert_eq!(first.await.unwrap().unwrap().body(), "a");
    assert_eq!(second.await.unwrap().unwrap().body(), "b");
}

#[tokio::test]
async fn the_leader_ticks_the_timers() {
    let brief = Duration::from_millis(200);
    let (group, _, queue) = Group::found_with(Options::new(), QueueOptions::new().lock(brief)).await;
    queue.send(Message::new("later").delay(brief)).await.unwrap();
    let receiver = queue.receiver("billing");
    // On a busy machine a lock may run out before its message is read.
    let first = eventually(async || receiver.receive(LONG).await.unwrap()).await;
    let second = eventually(async || receiver.receive(LONG).await.unwrap()).await;
    assert!(second.delivery_count() > first.delivery_count());
    assert_matches!(first.complete().await, Err(Error::Store(restante::Error::LockLost { .. })));
    eventually(async || (group.agreed().await[0].1 == Ready).then_some(())).await;
}

#[tokio::test]
async fn a_wait_ends_when_its_receiver_is_closed_or_its_queue_deleted() {
    let (_group, _, queue) = Group::found().await;
    let (closed, open) = (queue.receiver("a"), queue.receiver("b"));
    let (first, second) = (closed.receive(LONG), open.receive(LONG));
    closed.close().await.unwrap();
    assert_matches!(first.await, Err(Error::Store(restante::Error::ReceiverClosed)));
    queue.delete().await.unwrap();
    assert_matches!(second.await, Err(Error::Store(restante::Error::QueueNotFound { .. })));
}

#[tokio::test]
async fn a_dropped_receive_counts_no_delivery_and_a_dropped_receiver_does() {
    let (_group, _, queue) = Group::found().await;
    send_all(&queue, &["a"]).await;
    let receiver = queue.receiver("billing");
    drop(receiver.receive(NOW));
    assert_eq!(receiver.receive(LONG).await.unwrap().unwrap().delivery_count(), 1);
    drop(receiver);
    let other = queue.receiver("other");
    assert_eq!(other.receive(LONG).await.unwrap().unwrap().delivery_count(), 2);
}

#[tokio::test]
async fn a_call_that_is_made_again_takes_effect_once() {
    let (group, leader, queue) = Group::found().await;
    let send = || queue.once(call(1)).send(Message::new("a"));
    assert_eq!(send().await.unwrap(), send().await.unwrap());
    send_all(&queue, &["b"]).await;

    let receiver = queue.receiver("billing");
    let receive = async || receiver.once(call(2)).receive(NOW).await.unwrap().unwrap().token();
    let token = receive().await;
    assert_eq!(receive().await, token);
    for _ in 0..2 {
        leader.once(call(3)).complete(token).await.unwrap();
    }
    assert_matches!(send().await, Err(Error::Store(restante::Error::Invalid { .. })));
    assert_eq!(group.bodies().await, ["b"]);
}

#[tokio::test]
async fn a_repeated_wait_gets_the_same_message_and_keeps_none_from_another() {
    let (_group, _, queue) = Group::found().await;
    let receiver = queue.receiver("billing");
    let [first, repeat] = [(); 2].map(|()| receiver.once(call(1)).receive(LONG));
    let other = receiver.receive(LONG);
    assert!(receiver.receive(NOW).await.unwrap().is_none());
    send_all(&queue, &["a"]).await;
    assert_eq!(first.await.unwrap().unwrap().body(), "a");
    assert_eq!(repeat.await.unwrap().unwrap().body(), "a");
    send_all(&queue, &["b"]).await;
    assert_eq!(other.await.unwrap().unwrap().body(), "b");
}

#[tokio::test]
async fn a_transaction_is_carried_out_whole_or_not_at_all() {
    let (group, leader, queue) = Group::found().await;
    send_all(&queue, &["order"]).await;
    let receiver = queue.receiver("billing");
    for expected in [Some(&b"other"[..]), None] {
        let mut transaction = leader.transaction();
        let order = transaction.receive(&receiver, LONG).await.unwrap().unwrap();
        assert_eq!(
            (&order.body()[..], order.failed_deliveries()),
            (&b"order"[..], expected.is_none().into())
        );
        transaction.send(&queue, Message::new("invoice"));
        transaction.compare_and_set("last", expected, Some(b"1"));
        assert_eq!(transaction.commit().await.is_ok(), expected.is_none());
    }
    assert_eq!(group.bodies().await, ["invoice"]);
    assert_eq!(group.nodes[&3].local_view().keys().get("last").await.unwrap().unwrap(), "1");
}

#[tokio::test]
async fn a_topic_routes_alike_on_every_node() {
    let (group, leader, _) = Group::found().await;
    let topic = leader
        .create_topic("events", QueueOptions::new().unmatched(restante::Unmatched::Discard))
        .await
        .unwrap();
    let large: Filter = "size > 5".parse().unwrap();
    topic.subscribe("large", large, QueueOptions::new().forward_to(QUEUE)).await.unwrap();
    topic
        .send_batch(
            [("small", 1), ("large", 9)].map(|(body, size)| Message::new(body).property("size", size)),
        )
        .await
        .unwrap();
    assert_eq!(group.bodies().await, ["large"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thread_can_wait_for_a_call() {
    let (group, _, queue) = Group::found().await;
    std::thread::spawn(move || queue.send(Message::new("a")).wait()).join().unwrap().unwrap();
    assert_eq!(group.bodies().await, ["a"]);
}

#[tokio::test]
async fn a_call_id_that_is_used_again_for_another_call_is_refused() {
    let (group, leader, queue) = Group::found().await;
    send_all(&queue, &["a", "b"]).await;
    let (taken, once) =
        (queue.receiver("billing").receive_batch(2, NOW).await.unwrap(), leader.once(call(1)));
    once.complete(taken[0].token()).await.unwrap();
    for refused in
        [once.complete(taken[1].token()).await.err(), once.queue(QUEUE).send(Message::new("c")).await.err()]
    {
        assert!(refused.unwrap().to_string().contains("used for another call"));
    }
    assert_eq!(group.bodies().await, ["b"]);
}

#[tokio::test]
async fn what_cannot_be_replicated_is_refused_before_it_does_harm() {
    let (group, leader, queue) =
        Group::found_with(Options::new().max_call_bytes(4 << 20), QueueOptions::new()).await;
    send_all(&queue, &["a"]).await;
    let mut transaction = leader.transaction();
    (0..5).for_each(|key| transaction.put([key], vec![0; 1 << 20]));
    assert_matches!(transaction.commit().await, Err(Error::TooLarge { .. }));
    let sessions = leader.create_queue("talks", QueueOptions::new().sessions(true)).await;
    assert_matches!(sessions, Err(Error::Store(restante::Error::Invalid { .. })));
    let deleted = queue.receiver("billing").receive(Receive::new().delete()).await;
    assert_matches!(deleted, Err(Error::DeleteNotOffered));
    assert_eq!(group.agreed().await, [("a".to_owned(), Ready, 0)]);
}

#[tokio::test]
async fn a_flood_of_sends_is_told_to_wait_and_what_makes_room_is_not() {
    let (group, _, queue) = Group::found_with(Options::new(), QueueOptions::new().max_messages(1)).await;
    send_all(&queue, &["a"]).await;
    // Nothing is proposed before this task waits.
    let body = restante::Bytes::from(vec![0; 16_000_000]);
    let flood = Vec::from_iter((0..17).map(|_| queue.send(Message::new(body.clone()))));
    let (busy, receiver) = (queue.send(Message::new("b")), queue.receiver("billing"));
    let taken = receiver.receive(NOW);
    assert!(busy.await.is_err_and(|error| matches!(error, Error::Busy) && !error.may_have_happened()));
    for sent in flood {
        assert_matches!(sent.await, Err(Error::Store(restante::Error::QueueFull { .. })));
    }
    taken.await.unwrap().unwrap().complete().await.unwrap();
    send_all(&queue, &["c"]).await;
    assert_eq!(group.bodies().await, ["c"]);
}

#[tokio::test]
async fn a_close_ends_a_wait_that_has_just_been_woken() {
    let (group, _, queue) = Group::found().await;
    let (closed, other) = (queue.receiver("a"), queue.receiver("b"));
    let waiting = closed.once(call(1)).receive(LONG * 2);
    assert!(other.receive(NOW).await.unwrap().is_none());
    // So that, as a rule, the send is in flight by itself, and the other two follow in the next entry.
    let sent = queue.send(Message::new("a"));
    for _ in 0..3 {
        tokio::task::yield_now().await;
    }
    let (taken, close) = (other.receive(LONG), closed.close());
    sent.await.and(close.await).unwrap();
    let ended = tokio::time::timeout(LONG, waiting).await.unwrap();
    assert_matches!(ended, Err(Error::Store(restante::Error::ReceiverClosed)));
    taken.await.unwrap().unwrap().complete().await.unwrap();
    assert_eq!(group.agreed().await, []);
}
