//! Settling, deferring, max deliveries and back-off.

use crate::support::*;

#[test]
fn each_settlement_lasts_once_it_has_returned() {
    each_way(|world| {
        let (mut queue, ids) =
            world.filled(defaults(), ["done", "abandoned", "released", "dead", "deferred"]);
        let settlements = [
            Settlement::complete(),
            Settlement::abandon(),
            Settlement::release(),
            Settlement::dead_letter("", ""),
            Settlement::defer(),
        ];
        for (id, settlement) in ids.into_iter().zip(settlements) {
            let locked = take_id(&queue, id);
            locked.settle(settlement).wait().unwrap();
            queue = world.interrupt();
        }
        let left = queue.browse(Browse::new()).wait().unwrap().messages;
        let left: Vec<_> = left.iter().map(|one| (one.id(), one.state(), one.failed_deliveries())).collect();
        let (ready, deferred) = (MessageState::Ready, MessageState::Deferred);
        assert_eq!(left, [(ids[1], ready, 1), (ids[2], ready, 0), (ids[4], deferred, 0)]);
        assert_eq!(drain(&queue.dead_letters()), ["dead"]);
    });
}

#[test]
fn a_settlement_does_not_return_before_it_is_on_disk() {
    let world = World::new(Way::Plain);
    let (queue, _) = world.filled(defaults(), ["a"; 5]);
    let [a, b, c, d, e] = [(); 5].map(|()| take(&queue));
    let _stall = world.gates.writes.stall();
    assert!(
        [a.complete(), b.abandon(), c.release(), d.defer(), e.dead_letter("", "")].iter_mut().all(is_waiting)
    );
}

#[test]
fn a_settlement_that_keeps_the_message_can_set_its_priority_delay_and_note() {
    for keep in [Settlement::abandon(), Settlement::release(), Settlement::defer()] {
        each_way(|world| {
            let (queue, [id, _]) = world.filled(defaults(), ["a", "b"]);
            settle(&queue, keep.clone().priority(90).delay(seconds(30)).note("later"));
            let queue = world.interrupt();
            let kept = peek_id(&queue, id);
            assert_eq!(
                (kept.state(), kept.priority(), kept.note()),
                (MessageState::Scheduled, 90, Some("later"))
            );
            world.assert_takes(seconds(30), || queue.peek().wait().unwrap().unwrap().id() == id);
            settle(&queue, Settlement::release());
            assert_eq!(queue.peek().wait().unwrap().unwrap().note(), Some("later"));
        });
    }
}

#[test]
fn a_new_priority_without_a_delay_keeps_the_order_of_arrival() {
    each_way(|world| {
        let queue = world.create(defaults());
        let ids = [("a", 1), ("b", 3), ("c", 1)].map(|(body, p)| send(&queue, message(body).priority(p)));
        settle(&queue, Settlement::release().priority(1));
        let queue = world.interrupt();
        assert_eq!(ids.map(|id| text(&peek_id(&queue, id))), ["a", "b", "c"]);
        assert_eq!(drain(&queue), ["a", "b", "c"]);
    });
}

#[test]
fn a_settlement_that_makes_no_sense_is_refused_and_leaves_the_lock() {
    let world = World::new(Way::Plain);
    let locked = take(&world.filled(defaults(), ["a"]).0);
    for nonsense in [Settlement::complete().note("n"), Settlement::dead_letter("", "").delay(seconds(1))] {
        assert_fails!(locked.settle(nonsense).wait(), Error::Invalid { .. });
    }
    locked.complete().wait().unwrap();
}

#[test]
fn many_tokens_are_settled_all_or_none() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults(), ["a", "b", "c", "d"]);
        let other = world.create_named("other", defaults());
        send(&other, message("e"));
        let held = [&queue, &queue, &queue, &queue, &other].map(take);
        let [a, b, c, d, e] = held.each_ref().map(Delivery::token);
        world.store.settle_batch([d, b], Settlement::release()).wait().unwrap();
        let refused = world.store.complete_batch([a, b, c, d, e]).wait();
        assert_fails!(refused, Error::LockLost { token, others, .. } if *token == b && others == &[d]);
        world.store.complete_batch([e, c, a, c]).wait().unwrap();
        assert_eq!(drain(&world.interrupt()), ["b", "d"]);
        assert_eq!(drain(&world.queue("other")), NOTHING);
    });
}

#[test]
fn a_message_is_delivered_exactly_max_deliveries_times() {
    for (options, max) in [(defaults(), 10), (defaults().max_deliveries(1), 1)] {
        each_way(|world| {
            let (mut queue, [id]) = world.filled(options.clone(), ["a"]);
            for count in 1..=max {
                if count == max {
                    queue = world.interrupt();
                }
                let locked = take(&queue);
                assert_eq!(locked.delivery_count(), count);
                locked.abandon().wait().unwrap();
            }
            assert_eq!(stats(&queue).held.total(), 0);
            let dead = peek_id(&queue.dead_letters(), id);
            assert_eq!(dead.dead_lettered().unwrap().reason, &DeadLetterReason::MaxDeliveries);
        });
    }
}

#[test]
fn any_kind_of_last_failure_dead_letters_the_message() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults().max_deliveries(1), ["dropped", "delayed", "expired"]);
        drop(take(&queue));
        settle(&queue, Settlement::abandon().delay(seconds(500)));
        let _expired = take(&queue);
        world.outlast(seconds(60));
        assert_eq!(stats(&queue).left.dead_lettered, 3);
        assert_eq!(drain(&world.interrupt().dead_letters()), ["dropped", "delayed", "expired"]);
    });
}

#[test]
fn deliveries_can_be_unlimited() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults().max_deliveries(None), ["a"]);
        (0..25).for_each(|_| settle(&queue, Settlement::abandon()));
        assert_eq!(take(&world.interrupt()).delivery_count(), 26);
    });
}

#[test]
fn the_back_off_doubles_up_to_its_limit_and_follows_only_failures() {
    each_way(|world| {
        let (mut queue, _) = world.filled(defaults().backoff(seconds(10)).max_backoff(seconds(30)), ["a"]);
        for wait in [10, 20, 30, 30] {
            settle(&queue, Settlement::release());
            settle(&queue, Settlement::abandon());
            queue = world.interrupt();
            world.assert_takes(seconds(wait), || stats(&queue).held.ready == 1);
        }
        settle(&queue, Settlement::abandon().delay(NOW));
        assert_eq!(drain(&queue), ["a"]);
    });
}

#[test]
fn a_deferred_message_is_delivered_only_by_id_and_has_not_failed() {
    each_way(|world| {
        let (queue, [id, _]) = world.filled(defaults().max_deliveries(2), ["a", "b"]);
        settle(&queue, Settlement::defer());
        world.outlast(seconds(1 << 30));
        let queue = world.interrupt();
        assert_eq!(drain(&queue), ["b"]);
        let locked = take_id(&queue, id);
        assert_eq!((text(&locked), locked.delivery_count()), ("a".to_owned(), 1));
        locked.abandon().wait().unwrap();
        let _locked = take_id(&queue, id);
        world.reopen();
        let queue = world.queue("orders");
        assert_eq!((stats(&queue).held.deferred, drain(&queue).len()), (1, 0));
        take_id(&queue, id).complete().wait().unwrap();
    });
}
