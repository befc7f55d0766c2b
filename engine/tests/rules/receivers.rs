//! Waiting, batches, sets of queues, caps, and the life of a receiver.

use crate::support::*;

fn listed(queue: &Queue) -> Vec<(String, u64, bool)> {
    queue.receivers().unwrap().into_iter().map(|one| (one.name, one.locks, one.waiting)).collect()
}

#[test]
fn a_receive_waits_no_longer_than_it_was_told() {
    let world = World::new(Way::Plain);
    let queue = world.create(defaults());
    let receiver = queue.receiver("worker");
    assert!(receiver.receive(NOW).wait().unwrap().is_none());
    let (short, mut long) = (receiver.receive_batch(5, seconds(1)), receiver.receive(seconds(10)));
    world.outlast(seconds(9));
    assert!(outcome(short).unwrap().is_empty() && is_waiting(&mut long));
    world.outlast(seconds(1));
    assert!(outcome(long).unwrap().is_none());
}

#[test]
fn waiting_receivers_are_served_in_turn_and_before_a_newcomer() {
    each_way_without_restart(|world| {
        let queue = world.create(defaults());
        let mut waiting =
            ["one", "gone", "two", "three"].map(|name| Some(queue.receiver(name).receive(FOR_EVER)));
        waiting[1] = None;
        world.interrupt();
        send(&queue, message("a"));
        assert_eq!(drain(&queue), NOTHING);
        queue.send_batch(["b", "c", "d"].map(message)).wait().unwrap();
        let served: Vec<_> =
            waiting.into_iter().flatten().map(|one| outcome(one).unwrap().unwrap()).collect();
        assert_eq!(texts(&served), ["a", "b", "c"]);
    });
}

#[test]
fn a_waiting_receive_wakes_for_whatever_makes_a_message_ready() {
    each_way_without_restart(|world| {
        let (queue, _) = world.filled(defaults(), ["a"]);
        let mut held = take(&world.interrupt());
        let causes: [&dyn Fn(Delivery) -> Option<Delivery>; 4] = [
            &|held| held.abandon().wait().map(|()| None).unwrap(),
            &|_dropped| None,
            &|held| {
                world.outlast(seconds(60));
                Some(held)
            },
            &|held| {
                held.settle(Settlement::release().delay(seconds(5))).wait().unwrap();
                world.outlast(seconds(5));
                None
            },
        ];
        for cause in causes {
            let waiting = queue.receiver("next").receive(FOR_EVER);
            let _kept = cause(held);
            held = outcome(waiting).unwrap().unwrap();
        }
        let waiting = queue.dead_letters().receiver("undertaker").receive(FOR_EVER);
        held.dead_letter("", "").wait().unwrap();
        assert_eq!(text(&outcome(waiting).unwrap().unwrap()), "a");
    });
}

#[test]
fn a_batch_is_bounded_by_count_and_bytes_but_never_starves_a_large_message() {
    each_way(|world| {
        world.filled(defaults(), ["a", "b", "cc", "dd", "far too large", "e"]);
        let receiver = world.interrupt().receiver("worker");
        let batch = |count, bytes| {
            texts(
                &receiver
                    .receive_batch(count, Receive::new().wait(FOR_EVER).max_bytes(bytes))
                    .wait()
                    .unwrap(),
            )
        };
        assert_eq!(batch(0, 100), NOTHING);
        assert_eq!(batch(2, 100), ["a", "b"]);
        assert_eq!(batch(9, 5), ["cc", "dd"]);
        assert_eq!(batch(9, 5), ["far too large"]);
        assert_eq!(batch(9, 5), ["e"]);
    });
}

#[test]
fn several_queues_are_served_by_priority_and_then_id() {
    each_way(|world| {
        let queues = [world.create(defaults()), world.create_named("other", defaults())];
        for (queue, body, priority) in [(1, "b", 3), (0, "c", 3), (0, "e", 1), (1, "d", 3), (0, "a", 8)] {
            send(&queues[queue], message(body).priority(priority));
        }
        let receiver = world.interrupt().receiver("worker");
        receiver.watch(&world.queue("other")).unwrap();
        let batch = receiver.receive_batch(9, NOW).wait().unwrap();
        assert_eq!((texts(&batch).concat(), batch[1].queue()), ("abcde".to_owned(), "other"));
        world.store.complete_batch(batch.iter().map(Delivery::token)).wait().unwrap();
    });
}

#[test]
fn the_watched_set_can_change_while_a_receive_waits() {
    let world = World::new(Way::Plain);
    let (queue, other) = (world.create(defaults()), world.create_named("other", defaults()));
    let receiver = world.store.receiver("worker");
    let mut waiting = receiver.receive(FOR_EVER);
    receiver.watch(&queue).unwrap();
    receiver.unwatch(&queue).unwrap();
    send(&queue, message("unwatched"));
    send(&other, message("watched"));
    assert!(is_waiting(&mut waiting));
    receiver.watch(&other).unwrap();
    assert_eq!(text(&outcome(waiting).unwrap().unwrap()), "watched");
    receiver.unwatch(&other).unwrap();
    assert_eq!(listed(&other), [("worker".to_owned(), 1, false)]);
    drop(receiver);
    assert_eq!(drain(&other), ["watched"]);
}

#[test]
fn a_receiver_takes_no_queue_of_another_store() {
    let (world, elsewhere) = (World::new(Way::Plain), World::new(Way::Plain));
    let (receiver, foreign) = (world.create(defaults()).receiver("worker"), elsewhere.create(defaults()));
    assert_fails!(receiver.watch(&foreign), Error::Invalid { .. });
    assert_fails!(receiver.receive_id(&foreign, 1, Receive::new()).wait(), Error::Invalid { .. });
}

#[test]
fn a_receiver_at_its_cap_waits_for_a_lock_to_end_and_holds_up_nobody() {
    each_way_without_restart(|world| {
        let (queue, ids) = world.filled(defaults(), ["a", "b", "c", "d", "e"]);
        let receiver = world.interrupt().receiver("capped");
        receiver.set_max_locks(2);
        let held = receiver.receive_batch(9, NOW).wait().unwrap();
        assert_eq!(texts(&held), ["a", "b"]);
        let by_id = receiver.receive_id(&queue, ids[4], Receive::new());
        assert_fails!(by_id.wait(), Error::LimitExceeded { limit: 2, .. });
        let (first, mut second) = (receiver.receive_batch(9, FOR_EVER), receiver.receive(FOR_EVER));
        settle(&queue, Settlement::complete());
        held[0].complete().wait().unwrap();
        assert_eq!(texts(&outcome(first).unwrap()), ["d"]);
        assert!(is_waiting(&mut second));
        receiver.set_max_locks(None);
        assert_eq!(text(&outcome(second).unwrap().unwrap()), "e");
    });
}

#[test]
fn deleting_a_queue_wakes_its_receivers_with_an_error() {
    let world = World::new(Way::Plain);
    let queue = world.create(defaults());
    let waiting =
        [&queue, &queue.dead_letters(), &queue.journal()].map(|one| one.receiver("r").receive(FOR_EVER));
    queue.delete().wait().unwrap();
    for waiting in waiting {
        assert_fails!(outcome(waiting), Error::QueueNotFound { .. });
    }
}

#[test]
fn deleting_a_queue_wakes_a_receiver_that_is_at_its_cap_too() {
    let world = World::new(Way::Plain);
    let (receiver, other) =
        (world.filled(defaults(), ["a"]).0.receiver("r"), world.create_named("b", defaults()));
    receiver.watch(&other).unwrap();
    receiver.set_max_locks(1);
    next(&receiver);
    let waiting = receiver.receive(FOR_EVER);
    other.delete().wait().unwrap();
    assert_eq!(listed(&world.queue("orders")), [("r".to_owned(), 1, false)]);
    assert_fails!(outcome(waiting), Error::QueueNotFound { .. });
}

#[test]
fn closing_a_receiver_or_the_store_wakes_the_receives_and_refuses_later_ones() {
    let world = World::new(Way::Plain);
    let queue = world.create(defaults());
    let (one, other) = (queue.receiver("one"), queue.receiver("other"));
    let (first, second) = (one.receive(FOR_EVER), other.receive(FOR_EVER));
    one.close().wait().unwrap();
    assert_fails!(outcome(first), Error::ReceiverClosed);
    assert_fails!(one.receive(NOW).wait(), Error::ReceiverClosed);
    world.store.close().unwrap();
    assert_fails!(outcome(second), Error::Closed);
    assert_fails!(queue.receiver("late").receive(NOW).wait(), Error::Closed);
    assert_fails!(queue.send(message("a")).wait(), Error::Closed);
}

#[test]
fn the_store_lists_the_open_receivers_and_who_holds_each_lock() {
    each_way_without_restart(|world| {
        let (queue, [a, b]) = world.filled(defaults(), ["a", "b"]);
        let [one, two, closed] = ["one", "two", "closed"].map(|name| queue.receiver(name));
        let _held = (next(&one), next(&two), two.receive(FOR_EVER));
        closed.close().wait().unwrap();
        drop(queue.receiver("dropped"));
        world.interrupt();
        assert_eq!(listed(&queue), [("one".to_owned(), 1, false), ("two".to_owned(), 1, true)]);
        assert_eq!(
            (peek_id(&queue, a).locked_by(), peek_id(&queue, b).locked_by()),
            (Some("one"), Some("two"))
        );
    });
}

#[test]
fn locks_end_only_when_the_receiver_and_all_its_deliveries_are_dropped() {
    each_way_without_restart(|world| {
        let (queue, _) = world.filled(defaults(), ["a", "b", "c", "d"]);
        let receiver = queue.receiver("worker");
        let (token, _) = (next(&receiver).token(), next(&receiver).token());
        let (_of_another, last) = (take(&queue), next(&receiver.clone()));
        drop(receiver);
        world.interrupt();
        assert_eq!(stats(&queue).held.locked, 4);
        world.store.complete(token).wait().unwrap();
        drop(last);
        assert_eq!(drain(&queue), ["b", "d"]);
    });
}

#[test]
fn a_waiting_receive_keeps_its_receiver_open_until_it_ends_or_is_dropped() {
    let world = World::new(Way::Plain);
    let (queue, _) = world.filled(defaults(), ["a"]);
    for times_out in [false, true] {
        let receiver = queue.receiver("worker");
        next(&receiver);
        let mut waiting = receiver.receive(seconds(1));
        drop(receiver);
        assert!(is_waiting(&mut waiting));
        if times_out {
            world.outlast(seconds(1));
            eventually(|| !is_waiting(&mut waiting));
        } else {
            drop(waiting);
        }
        assert_eq!((listed(&queue).len(), stats(&queue).held.ready), (0, 1));
    }
}
