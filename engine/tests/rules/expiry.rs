//! Time to live.

use restante::Redrive;

use crate::support::*;

fn is_empty(queue: &Queue) -> bool {
    stats(queue).held.total() == 0
}

#[test]
fn a_message_lives_for_ever_by_default() {
    each_way(|world| {
        let (queue, [id]) = world.filled(defaults(), ["a"]);
        assert_eq!(peek_id(&queue, id).expires_at(), None);
        world.clock.advance(100 * YEAR);
        assert_eq!(drain(&world.interrupt()), ["a"]);
    });
}

#[test]
fn the_shorter_of_the_messages_and_the_queues_time_counts_from_the_send() {
    for (of_queue, of_message) in
        [(Some(60), None), (None, Some(60)), (Some(60), Some(90)), (Some(90), Some(60))]
    {
        each_way(|world| {
            let queue = world.create(defaults().ttl(of_queue.map(seconds)));
            let id = send(&queue, of_message.map_or(message("a"), |ttl| message("a").ttl(seconds(ttl))));
            assert_eq!(peek_id(&queue, id).expires_at(), Some(world.clock.now() + seconds(60) + TICK));
            world.clock.advance(seconds(30));
            let queue = world.interrupt();
            world.assert_takes(seconds(30), || is_empty(&queue));
        });
    }
}

#[test]
fn the_time_of_a_scheduled_message_counts_from_when_it_is_due() {
    each_way(|world| {
        send(&world.create(defaults()), message("a").delay(seconds(100)).ttl(seconds(10)));
        world.clock.advance(seconds(50));
        let queue = world.interrupt();
        world.assert_takes(seconds(60), || is_empty(&queue));
    });
}

#[test]
fn a_changed_time_to_live_applies_to_later_sends() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults(), ["before"]);
        queue.set_options(defaults().ttl(seconds(5))).wait().unwrap();
        send(&queue, message("after"));
        let queue = world.interrupt();
        world.outlast(seconds(5));
        assert_eq!(drain(&queue), ["before"]);
    });
}

#[test]
fn the_timer_dead_letters_an_expired_message_with_no_call_on_its_queue() {
    each_way(|world| {
        let id = send(&world.create(defaults()), message("a").label("tea").ttl(seconds(5)));
        let dead_letters = world.interrupt().dead_letters();
        let watcher = dead_letters.receiver("watcher");
        let waiting = watcher.receive(FOR_EVER);
        world.outlast(seconds(5));
        let dead = outcome(waiting).unwrap().unwrap();
        assert_eq!((dead.id(), text(&dead), dead.label()), (id, "a".to_owned(), Some("tea")));
        let why = dead.dead_lettered().unwrap();
        assert_eq!((why.reason, why.queue), (&DeadLetterReason::Expired, "orders"));
    });
}

#[test]
fn what_expired_while_the_store_was_closed_is_never_delivered() {
    for crash in [false, true] {
        let mut world = World::new(Way::Plain);
        let queue = world.create(defaults());
        send(&queue, message("short").ttl(seconds(5)));
        send(&queue, message("due and gone").delay(seconds(5)).ttl(seconds(5)));
        send(&queue, message("long").ttl(seconds(500)));
        world.restart_after(crash, |clock| clock.advance(seconds(60)));
        let queue = world.queue("orders");
        assert_eq!(drain(&queue), ["long"]);
        assert_eq!(drain(&queue.dead_letters()), ["short", "due and gone"]);
    }
}

#[test]
fn the_queue_or_the_message_may_say_to_discard_it() {
    for (by_queue, sent) in [(true, message("a")), (false, message("a").discardable())] {
        each_way(|world| {
            let queue = world.create(defaults().ttl(seconds(5)).discard_expired(by_queue).journal(true));
            send(&queue, sent.clone());
            world.interrupt();
            world.outlast(seconds(5));
            let queue = world.interrupt();
            assert_eq!((stats(&queue).left.expired, stats(&queue).left.total()), (1, 1));
            assert!(is_empty(&queue.dead_letters()) && is_empty(&queue.journal()));
        });
    }
}

#[test]
fn a_message_expires_while_it_is_deferred_or_delayed_or_its_queue_is_paused() {
    each_way(|world| {
        let (queue, [deferred, ..]) = world.filled(defaults().ttl(seconds(5)), ["a", "b", "c"]);
        settle(&queue, Settlement::defer());
        settle(&queue, Settlement::abandon().delay(seconds(500)));
        queue.pause_deliveries(FOR_EVER).wait().unwrap();
        let queue = world.interrupt();
        world.assert_takes(seconds(5), || stats(&queue).left.dead_lettered == 3);
        assert_fails!(queue.peek_id(deferred).wait(), Error::MessageNotFound { .. });
    });
}

#[test]
fn a_live_message_is_found_behind_any_number_of_expired_ones() {
    let looks: [fn(&Queue) -> Option<String>; 4] = [
        |queue| queue.peek().wait().unwrap().map(|found| text(&found)),
        |queue| queue.receiver("worker").receive(NOW).wait().unwrap().map(|found| text(&found)),
        |queue| {
            queue
                .receiver("worker")
                .receive(Receive::new().delete())
                .wait()
                .unwrap()
                .map(|found| text(&found))
        },
        |queue| Some(drain(queue).concat()),
    ];
    for (look, closed) in looks.into_iter().flat_map(|look| [(look, false), (look, true)]) {
        let mut world = World::with(Way::Plain, Options::new());
        let queue = world.create(defaults());
        queue.send_batch(vec![message("expired").ttl(seconds(5)); 40_000]).wait().unwrap();
        send(&queue, message("live"));
        if closed {
            world.restart_after(false, |clock| clock.advance(seconds(6)));
        } else {
            world.clock.advance(seconds(6));
        }
        let queue = world.queue("orders");
        assert_eq!(look(&queue).as_deref(), Some("live"));
        eventually(|| stats(&queue).left.dead_lettered == 40_000);
    }
}

#[test]
fn an_expired_message_is_not_given_by_id_while_the_timer_is_behind() {
    let world = World::with(Way::Plain, Options::new());
    let queue = world.create(defaults().ttl(seconds(5)));
    let last = queue.send_batch(vec![message("a"); 60_000]).wait().unwrap().pop().unwrap().id;
    world.clock.advance(seconds(6));
    let received = queue.receiver("worker").receive_id(&queue, last, Receive::new()).wait();
    assert_fails!(received, Error::MessageNotFound { .. });
}

#[test]
fn a_lock_holds_off_expiry_and_complete_still_succeeds() {
    each_way_without_restart(|world| {
        let (queue, _) = world.filled(defaults().ttl(seconds(5)), ["a"]);
        let delivery = take(&queue);
        world.outlast(seconds(30));
        assert_eq!(stats(&world.interrupt()).held.locked, 1);
        delivery.renew().wait().unwrap();
        delivery.complete().wait().unwrap();
        assert_eq!((stats(&queue).left.completed, stats(&queue).left.total()), (1, 1));
    });
}

#[test]
fn when_the_lock_ends_otherwise_the_message_expires_then() {
    let endings: [fn(&mut World, Delivery); 7] = [
        |_, delivery| delivery.abandon().wait().unwrap(),
        |_, delivery| delivery.release().wait().unwrap(),
        |_, delivery| delivery.defer().wait().unwrap(),
        |_, delivery| drop(delivery),
        |world, _delivery| (world.outlast(seconds(60)), stats(&world.queue("orders"))).0,
        |world, _delivery| world.reopen(),
        |world, _delivery| world.cut_power(),
    ];
    for end in endings {
        let mut world = World::new(Way::Plain);
        let (queue, [id]) = world.filled(defaults().ttl(seconds(5)), ["a"]);
        let delivery = take(&queue);
        world.outlast(seconds(30));
        end(&mut world, delivery);
        let queue = world.queue("orders");
        assert_eq!(drain(&queue), NOTHING);
        let dead = peek_id(&queue.dead_letters(), id);
        assert_eq!(dead.dead_lettered().unwrap().reason, &DeadLetterReason::Expired);
        assert!(is_empty(&queue));
        send(&queue, message("b"));
        assert_eq!(drain(&queue), ["b"]);
    }
}

#[test]
fn dead_letters_and_journal_entries_do_not_expire() {
    each_way(|world| {
        let (queue, _) = world.filled(defaults().ttl(seconds(5)).journal(true), ["done", "bad", "late"]);
        settle(&queue, Settlement::complete());
        settle(&queue, Settlement::dead_letter("bad", ""));
        world.clock.advance(YEAR);
        let queue = world.interrupt();
        world.clock.advance(YEAR);
        settle(&queue.dead_letters(), Settlement::abandon());
        assert_eq!(drain(&queue.dead_letters()), ["bad", "late"]);
        assert_eq!(drain(&queue.journal()), ["done"]);
    });
}

#[test]
fn a_redrive_restarts_the_time_to_live() {
    for (of_queue, sent) in [(Some(seconds(60)), message("a")), (None, message("a").ttl(seconds(60)))] {
        each_way(|world| {
            let queue = world.create(defaults().ttl(of_queue));
            send(&queue, sent.clone().delay(seconds(7)));
            world.outlast(seconds(1000));
            assert_eq!(world.interrupt().dead_letters().redrive(Redrive::all()).wait().unwrap(), 1);
            let queue = world.interrupt();
            world.assert_takes(seconds(60), || is_empty(&queue));
        });
    }
}

#[test]
fn a_message_that_is_redriven_elsewhere_takes_that_queues_time_to_live() {
    each_way(|world| {
        let (queue, [id]) = world.filled(defaults().ttl(seconds(5)), ["a"]);
        world.create_named("patient", defaults());
        world.outlast(seconds(5));
        queue.dead_letters().redrive(Redrive::id(id).to("patient")).wait().unwrap();
        world.interrupt();
        world.clock.advance(YEAR);
        assert_eq!(drain(&world.queue("patient")), ["a"]);
    });
}
