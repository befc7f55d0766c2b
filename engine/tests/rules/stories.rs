//! The story of a message.

use restante::Cause::{self, *};
use restante::{Redrive, Retention, Subject, WhenFull};

use crate::support::*;

/// Sends a message, has `act` do something to it, and expects that after the send in its story.
#[track_caller]
fn assert_told(options: QueueOptions, act: impl Fn(&World, &Queue, u64), expected: &[Cause]) {
    each_way(|world| {
        let (queue, [id]) = world.filled(options.clone(), ["a"]);
        act(world, &queue, id);
        // A receive that is dropped during its read gives the message back when that ends.
        eventually(|| stats(&queue).held.locked == 0);
        // A confirmed write takes all before it to the disk.
        world.store.keys().put("flush", "").wait().unwrap();
        world.interrupt_store();
        let story = story(world, id);
        assert_eq!((&story.subject, causes(&story)), (&Subject::Message(id), [&[Sent], expected].concat()));
        assert!(story.events.iter().all(|event| event.queue.starts_with("orders")), "{story:?}");
    });
}

#[test]
fn each_settlement_is_told() {
    let settlements = [
        (Settlement::complete(), Completed),
        (Settlement::abandon(), Abandoned),
        (Settlement::release(), Released),
        (Settlement::defer(), Deferred),
        (Settlement::dead_letter("bad", ""), Rejected),
    ];
    for (settlement, cause) in settlements {
        assert_told(defaults(), |_, queue, _| settle(queue, settlement.clone()), &[Delivered, cause]);
    }
    let delete = |queue: &Queue| queue.receiver("worker").receive(Receive::new().delete()).wait().unwrap();
    assert_told(defaults(), |_, queue, _| drop(delete(queue)), &[Delivered, Taken]);
}

#[test]
fn each_other_end_of_a_lock_is_told() {
    assert_told(defaults(), |_, queue, _| drop(take(queue)), &[Delivered, ReceiverDropped]);
    let outlast = |world: &World, queue: &Queue, _| {
        let delivery = take(queue);
        delivery.renew().wait().unwrap();
        world.outlast(seconds(60));
        stats(queue);
    };
    assert_told(defaults(), outlast, &[Delivered, Renewed, LockExpired]);
    let close = |_: &World, queue: &Queue, _| {
        let receiver = queue.receiver("worker");
        next(&receiver);
        receiver.close().wait().unwrap();
    };
    assert_told(defaults(), close, &[Delivered, ReceiverClosed]);
    let give_up = |_: &World, queue: &Queue, _| drop(queue.receiver("worker").receive(NOW));
    assert_told(defaults(), give_up, &[Delivered, NotHandedOver]);
    let abort = |world: &World, queue: &Queue, _| {
        let mut transaction = world.store.transaction();
        transaction.receive(&queue.receiver("worker"), NOW).wait().unwrap();
        transaction.abort().wait().unwrap();
    };
    assert_told(defaults(), abort, &[Delivered, Aborted]);
}

#[test]
fn each_discard_is_told() {
    assert_told(defaults(), |_, queue, id| queue.remove(id).wait().unwrap(), &[Removed]);
    assert_told(defaults(), |_, queue, _| assert_eq!(queue.purge().wait().unwrap(), 1), &[Purged]);
    let expiring = defaults().ttl(seconds(5)).discard_expired(true);
    assert_told(expiring, |world, _, _| world.outlast(seconds(5)), &[Expired]);
    let evicting = defaults().max_messages(1).when_full(WhenFull::DiscardOldest);
    assert_told(evicting, |_, queue, _| assert_eq!(send(queue, message("b")), 2), &[Evicted]);
    let trimming = defaults().journal(true).journal_retention(Retention::new().max_age(seconds(5)));
    let outlast = |world: &World, queue: &Queue, _| (drain(queue), world.outlast(HOUR)).1;
    assert_told(trimming, outlast, &[Delivered, Completed, Trimmed]);
}

#[test]
fn what_a_restart_does_is_told() {
    each_restart(|world| {
        let (queue, [locked]) = world.filled(defaults(), ["a"]);
        let _delivery = take(&queue);
        let express = send(&queue, message("b").express());
        send(&queue, message("takes those to the disk"));
        world.interrupt();
        let end = if world.way == Way::Reopen { StoreClosed } else { Crash };
        assert_eq!(causes(&story(world, locked)), [Sent, Delivered, end]);
        let story = story(world, express);
        assert_eq!((causes(&story), story.events[0].express), (vec![Sent, ExpressDiscarded], true));
    });
}

#[test]
fn a_story_has_the_names_the_times_the_reasons_and_where_the_message_is() {
    each_way(|world| {
        let (queue, began) = (world.create(defaults().max_deliveries(2)), world.clock.now());
        world.create_named("retries", defaults());
        let id = send(&queue.acting_as("shop"), message("a").priority(7).label("tea").delay(seconds(1)));
        assert_eq!(story(world, id).held[0].due_at, Some(began + seconds(1) + TICK));
        for name in ["billing-1", "billing-2"] {
            world.outlast(seconds(1));
            let delivery = next(&world.interrupt().receiver(name));
            assert_eq!(story(world, id).held[0].locked_by.as_deref(), Some(name));
            delivery.settle(Settlement::abandon().note("no stock")).wait().unwrap();
        }
        queue_as(world, "ada").dead_letters().redrive(Redrive::all().to("retries")).wait().unwrap();
        world.interrupt();
        let story = story(world, id);
        let told = story.events.iter().map(|event| {
            let second = event.time.duration_since(began).unwrap().as_secs();
            (second, event.cause, event.by.as_deref(), event.delivery, event.moved_to.as_deref())
        });
        let expected = [
            (0, Sent, Some("shop"), None, None),
            (1, Due, None, None, None),
            (1, Delivered, Some("billing-1"), Some(1), None),
            (1, Abandoned, Some("billing-1"), None, None),
            (2, Delivered, Some("billing-2"), Some(2), None),
            (2, Abandoned, Some("billing-2"), None, Some("orders/$deadletter")),
            (2, Redriven, Some("ada"), None, Some("retries")),
        ];
        assert_eq!(Vec::from_iter(told), expected);
        assert_eq!((story.label.as_deref(), story.events[0].priority), (Some("tea"), Some(7)));
        assert_eq!(story.events[3].detail.as_deref(), Some("no stock"));
        assert_eq!(story.events[5].reason, Some(DeadLetterReason::MaxDeliveries));
        assert_eq!((story.held.len(), &*story.held[0].queue), (1, "retries"));
    });
}

fn queue_as(world: &World, name: &str) -> Queue {
    world.store.acting_as(name).queue("orders").unwrap()
}

#[test]
fn a_purge_or_a_delete_ends_the_stories_of_just_the_messages_that_it_took() {
    each_way(|world| {
        let (queue, [done, dead, first]) = world.filled(defaults(), ["a", "b", "c"]);
        settle(&queue, Settlement::complete());
        settle(&queue, Settlement::dead_letter("bad", ""));
        queue_as(world, "ada").purge().wait().unwrap();
        let second = send(&world.interrupt(), message("d"));
        queue_as(world, "bob").purge().wait().unwrap();
        let last = send(&world.interrupt(), message("e"));
        queue_as(world, "eve").delete().wait().unwrap();
        world.create(defaults()).purge().wait().unwrap();
        world.interrupt();
        let endings = [
            (done, 3, Completed, "worker", "orders"),
            (dead, 4, QueueDeleted, "eve", "orders/$deadletter"),
            (first, 2, Purged, "ada", "orders"),
            (second, 2, Purged, "bob", "orders"),
            (last, 2, QueueDeleted, "eve", "orders"),
        ];
        for (id, events, cause, by, queue) in endings {
            let story = story(world, id);
            let end = story.events.last().unwrap();
            assert_eq!(
                (story.events.len(), end.cause, end.by.as_deref(), &*end.queue),
                (events, cause, Some(by), queue)
            );
            assert_eq!(story.held, []);
        }
    });
}

#[test]
fn an_id_that_was_never_given_is_said_to_be_unused() {
    each_restart(|world| {
        let (_, [before]) = world.filled(defaults(), ["a"]);
        let after = send(&world.interrupt(), message("b"));
        let skipped = Some(after - 1).filter(|id| *id > before && world.way != Way::CompactionAndPowerCut);
        for id in [0, after + 1, u64::MAX].into_iter().chain(skipped) {
            assert_eq!(story(world, id).subject, Subject::UnusedId(id));
        }
    });
}

#[test]
fn a_very_long_story_keeps_its_send_and_its_end() {
    let world = World::new(Way::Plain);
    let (queue, [id]) = world.filled(defaults(), ["a"]);
    (0..600).for_each(|_| settle(&queue, Settlement::release()));
    queue.purge().wait().unwrap();
    let story = story(&world, id);
    assert_eq!(story.events.len() as u64 + story.omitted_events, 1202);
    assert_eq!((story.events[0].cause, story.events.last().unwrap().cause), (Sent, Purged));
}

#[test]
fn a_trace_reads_as_a_story() {
    each_way(|world| {
        let queue = world.create(defaults().ttl(seconds(60)));
        let id = send(&queue, message("tea").message_id("order-99"));
        world.clock.advance(std::time::Duration::from_millis(7));
        let _delivery = next(&queue.receiver("billing-1"));
        world.outlast(seconds(60));
        assert_eq!(stats(&queue).left.dead_lettered, 1);
        world.interrupt();
        let printed = trace(world, id).to_string();
        // The hour and the minute depend on the time zone.
        let lines = printed.lines().map(|line| line.strip_prefix("  ").map_or(line, |event| &event[6..]));
        let expected = [
            "Message 1 (\"order-99\") is in orders/$deadletter.",
            "00.000  sent to orders, priority 3",
            "00.007  delivered to billing-1 (1st delivery)",
            "00.017  lock expired",
            "00.017  expired: its time to live of 60 s had passed; dead-lettered",
        ];
        assert_eq!(Vec::from_iter(lines), expected);
    });
}

#[test]
fn a_name_cannot_pass_for_a_line_of_the_story() {
    let world = World::new(Way::Plain);
    let id = send(&world.create(defaults()).acting_as("a\n\x1b[2J"), message("a").label("b\r\n"));
    let printed = trace(&world, id).to_string();
    assert_eq!(printed.matches(char::is_control).count(), 1, "{printed:?}");
}
